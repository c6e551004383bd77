package sample

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestOrderJSONHoldsTheOrdersValues(t *testing.T) {
	const count = 4000

	size, noted, uuids := 0, 0, map[uuid.UUID]bool{}
	for id := range uint64(count) {
		want := NewOrder(1, id)
		text := want.AppendJSON(nil)

		var got struct {
			Order
			CustomerID uint32    `json:"customer_id"`
			Price      float64   `json:"price"`
			IsGift     bool      `json:"is_gift"`
			UUID       uuid.UUID `json:"order_uuid"`
			CreatedAt  time.Time `json:"created_at"`
			UpdatedAt  time.Time `json:"updated_at"`
			ShipDate   string    `json:"ship_date"`
		}

		if err := json.Unmarshal(text, &got); err != nil {
			t.Fatalf("%s: %v", text, err)
		}

		order := got.Order
		order.CustomerID, order.PriceCents, order.IsGift = got.CustomerID, int64(math.Round(got.Price*100)), got.IsGift
		order.UUID, order.CreatedAt, order.UpdatedAt = got.UUID, got.CreatedAt, got.UpdatedAt
		order.ShipDate, _ = time.Parse(time.DateOnly, got.ShipDate)

		if !reflect.DeepEqual(order, want) {
			t.Fatalf("%s\nread as %+v\nwant    %+v", text, order, want)
		}

		size += len(text)
		uuids[want.UUID] = true

		if want.Note != nil {
			noted++
		}
	}

	if size/count < 360 || size/count > 410 || noted < count/5 || noted > count*3/10 || len(uuids) != count {
		t.Errorf("%d orders have %d bytes on average, %d notes and %d distinct UUIDs", count, size/count, noted, len(uuids))
	}
}

func TestOrderDependsOnSeedAndIDAlone(t *testing.T) {
	first, again, other := NewOrder(1, 5), NewOrder(1, 5), NewOrder(2, 5)
	if !reflect.DeepEqual(first, again) || first.UUID == other.UUID {
		t.Errorf("seed 1 gave %+v and %+v; seed 2 gave %+v", first, again, other)
	}
}
