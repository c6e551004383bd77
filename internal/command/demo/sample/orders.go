// Package sample generates the orders that the demo, the tests and the benchmarks deliver.
package sample

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// OrderColumns declares a ClickHouse column for each field of an order.
const OrderColumns = "id UInt64, customer_id UInt32, sku String, title String, status String, country String, qty Int32, " +
	"price Decimal(18,4), discount Float64, is_gift Bool, note Nullable(String), order_uuid UUID, created_at DateTime64(6), " +
	"updated_at DateTime64(3), ship_date Date, tags Array(String), warehouse Int32"

// Order is one record. Times are in UTC, and already cut to their columns' precision.
type Order struct {
	ID         uint64
	CustomerID uint32
	SKU        string
	Title      string
	Status     string
	Country    string
	Qty        int32
	PriceCents int64
	Discount   float64
	IsGift     bool
	Note       *string
	UUID       uuid.UUID
	CreatedAt  time.Time
	UpdatedAt  time.Time
	ShipDate   time.Time
	Tags       []string
	Warehouse  int32
}

var (
	epoch     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	materials = []string{"cotton", "steel", "oak", "glass", "linen", "copper", "bamboo", "wool", "ceramic", "leather", "crème", "漆器"}
	rooms     = []string{"garden", "kitchen", "office", "travel", "studio", "camping", "bath", "nursery"}
	products  = []string{"set", "lamp", "chair", "basket", "kettle", "shelf", "blanket", "mirror"}
	statuses  = []string{"placed", "paid", "packed", "shipped", "delivered", "returned"}
	countries = []string{"US", "DE", "GB", "FR", "JP", "AU", "BR", "IN", "CA", "SE"}
	notes     = []string{
		"Leave at the \"side\" door.\nRing twice.",
		"Gate code:\t4471, then left",
		"Invoice to accounts\\payable",
		"Fragile!\r\nThis way up",
	}
)

// NewOrder returns the order with that id. It depends on nothing but its arguments,
// so a checker can rebuild any record without keeping the stream.
func NewOrder(seed, id uint64) Order {
	var source rand.PCG
	source.Seed(seed, id*0x9e3779b97f4a7c15) // neighbouring states would give related values
	below := func(n int) int { return int(source.Uint64() % uint64(n)) }
	pick := func(words []string) string { return words[below(len(words))] }

	created := epoch.Add(time.Duration(id)*100*time.Millisecond + time.Duration(below(1_000_000))*time.Microsecond)
	order := Order{
		ID:         id,
		CustomerID: uint32(1 + below(1_000_000)),
		SKU:        "SKU-" + strconv.Itoa(1_000_000 + below(100_000))[1:],
		Title:      pick(materials) + " " + pick(rooms) + " " + pick(products),
		Status:     pick(statuses),
		Country:    pick(countries),
		Qty:        int32(1 + below(9)),
		PriceCents: int64(100 + below(200_000)),
		Discount:   float64(below(1000)) / 1000,
		IsGift:     below(10) == 0,
		CreatedAt:  created,
		UpdatedAt:  created.Add(time.Hour).Truncate(time.Millisecond),
		ShipDate:   created.Truncate(24 * time.Hour).Add(time.Duration(1+below(5)) * 24 * time.Hour),
		Tags:       []string{pick(materials), pick(rooms), pick(products)}[:below(4)],
		Warehouse:  int32(1 + below(20)),
	}

	if below(4) == 0 {
		note := pick(notes)
		order.Note = &note
	}

	binary.BigEndian.PutUint64(order.UUID[:8], source.Uint64()&^0xf000|0x4000) // version 4
	binary.BigEndian.PutUint64(order.UUID[8:], source.Uint64()>>2|1<<63)       // RFC 4122 variant

	return order
}
