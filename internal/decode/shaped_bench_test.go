package decode_test

import (
	"testing"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/decode"
)

// shapedOrders has the keys of the benchmark's workload.
const shapedOrders = `transform: {where: "id >= 0 AND country != 'test'", set: {sku: "concat(sku, '')"}}, ` +
	`routes: [{where: "status = 'paid'", table: t_1}, {where: "status = 'packed'", table: t_2}, ` +
	`{where: "status = 'shipped'", table: t_3}, {where: "status = 'delivered'", table: t_4}]`

const ordersInSegment = 2000

// orderDecoder returns a function that decodes the same orders at each call.
func orderDecoder(t testing.TB, keys string) func() {
	var orders []string

	for id := range uint64(ordersInSegment) {
		order := sample.NewOrder(1, id)
		orders = append(orders, string(order.AppendJSON(nil)))
	}

	m, segment := newTable(t, sample.OrderColumns, keys), segmentOf(orders...)
	layouts := decode.Layouts{Codec: m.codec, Default: m.layout(), Routed: map[string]*decode.Layout{}}

	for _, route := range []string{"t_1", "t_2", "t_3", "t_4"} {
		layouts.Routed[route] = m.layout()
	}

	return func() {
		result := layouts.Decode(t.Context(), segment, decode.Options{})
		defer result.Release()

		if result.Stored() != ordersInSegment {
			t.Fatalf("%d rows: %v", result.Stored(), result.Bad)
		}
	}
}

func TestShapingAllocatesNothingForARow(t *testing.T) {
	// The race detector makes pools drop buffers at random, which costs some hundreds.
	if allocations := testing.AllocsPerRun(5, orderDecoder(t, shapedOrders)); allocations >= ordersInSegment {
		t.Errorf("%v allocations for %d rows", allocations, ordersInSegment)
	}
}

func BenchmarkShaping(b *testing.B) {
	for name, keys := range map[string]string{"orders": "", "shaped": shapedOrders} {
		b.Run(name, func(b *testing.B) {
			decodeOrders := orderDecoder(b, keys)

			b.ReportAllocs()

			for b.Loop() {
				decodeOrders()
			}
		})
	}
}
