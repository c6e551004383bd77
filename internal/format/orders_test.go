package format_test

import (
	"bytes"
	"context"
	"reflect"
	"testing"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/avro"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/protobuf"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/test/workload"
)

// encoding stores the same orders, written in one format, in the workload's table.
type encoding struct {
	name     string
	reader   format.Reader
	walker   format.Walker
	builder  *batch.Builder
	messages [][]byte
}

const orders = 2000

func encodings(t testing.TB) (all []*encoding) {
	server := registrytest.Start(t)
	client := server.Client(t)
	add := func(w workload.Workload, f format.Format) {
		e := &encoding{name: w.Name, reader: f.NewReader(), builder: formattest.NewBuilder(formattest.Tuple(t, sample.OrderColumns), batch.Rules{})}
		for message := range w.Records(0, orders) {
			e.messages = append(e.messages, bytes.Clone(message))
		}

		shape, _ := formattest.Open(t, f, e.messages[0])
		e.walker, all = shape.NewWalker(), append(all, e)
	}

	add(workload.Orders(1), connect.New(64))
	add(workload.Avro(1, server.Register("a", registry.Avro, workload.OrderAvroSchema)), avro.New(client, 64))
	add(workload.Protobuf(1, server.Register("p", registry.Protobuf, workload.OrderProtoSchema)), protobuf.New(client, "", 64))

	return all
}

func (e *encoding) store(t testing.TB, i int) {
	_, body, err := e.reader.Open(context.Background(), e.messages[i], formattest.Nowhere)
	if err == nil {
		err = e.walker.Walk(body, e.builder.Column(0))
	}

	if err == nil {
		err = e.builder.EndRow(0, 0)
	}

	if err != nil {
		t.Fatalf("%s, order %d: %v", e.name, i, err)
	}
}

func TestEveryFormatGivesTheSameOrders(t *testing.T) {
	var want []batch.Column
	for _, e := range encodings(t) {
		for i := range orders {
			e.store(t, i)
		}

		rows, _ := e.builder.Seal()
		if want == nil {
			want = rows.Columns[0].Children
		}

		for i, column := range rows.Columns[0].Children {
			if column.Len != orders || !reflect.DeepEqual(column, want[i]) {
				t.Errorf("%s: column %d differs from JSON's", e.name, i)
			}
		}

		next := 0
		if n := testing.AllocsPerRun(orders-1, func() { e.store(t, next); next++ }); n != 0 {
			t.Errorf("%s allocates %v times a record", e.name, n)
		}
	}
}

func BenchmarkOrder(b *testing.B) {
	for _, e := range encodings(b) {
		b.Run(e.name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%orders == 0 {
					e.builder.Rest()
					e.builder.Wake()
				}

				e.store(b, i%orders)
			}
		})
	}
}
