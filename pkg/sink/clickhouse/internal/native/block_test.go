package native

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// sampleBlock returns runs of 1,000 rows of the usual kinds of column.
func sampleBlock(t testing.TB, runs int) (columns []Column, rows []batch.Rows) {
	var fields []schema.Field
	for i, name := range []string{"Int64", "String", "LowCardinality(String)", "Nullable(Int32)", "UUID", "Array(String)"} {
		typ, err := schema.ParseType(name)
		if err != nil {
			t.Fatal(err)
		}

		fields, columns = append(fields, schema.Field{Name: name, Type: typ}), append(columns, Column{Name: name, Declared: name, Source: i, Type: &typ})
	}

	b := batch.NewBuilder(schema.New("t", fields), batch.Rules{})
	for i := range int64(1000) {
		element, err := b.Column(5).Element()
		err = errors.Join(err, b.Column(0).Int(i), b.Column(1).Text(fmt.Append(nil, "customer ", i)), b.Column(2).Text(fmt.Append(nil, "c", i*i%23)),
			b.Column(4).Bytes(fmt.Appendf(nil, "%016d", i)), element.Text([]byte("tag")), b.Column(5).EndList())
		if i%3 > 0 {
			err = errors.Join(err, b.Column(3).Int(i))
		}

		if err = errors.Join(err, b.EndRow(i, 0)); err != nil {
			t.Fatal(err)
		}
	}

	sealed, _ := b.Seal()
	columns[3].Fill = &batch.Column{Len: 1, Data: []byte{7, 0, 0, 0}}

	for range runs {
		rows = append(rows, batch.Rows{Batch: sealed, To: sealed.Len()})
	}

	return columns, rows
}

func TestEncodingNeitherCopiesTheBlockNorAllocatesPerRow(t *testing.T) {
	columns, rows := sampleBlock(t, 100)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	if err := wire.WriteBlock(io.Discard, nil, func(w *wire.Writer) { Write(w, columns, rows) }, nil); err != nil {
		t.Fatal(err)
	}

	runtime.ReadMemStats(&after)

	// Even with nothing pooled yet, which is when the buffer and the dictionary's indexes are made.
	objects, size := after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc
	if held := uint64(len(rows) * rows[0].Size()); objects > 200 || size > held/5 {
		t.Errorf("%d objects and %d bytes for %d rows that hold %d", objects, size, Count(rows), held)
	}
}

func TestFenceComesBeforeTheLastByte(t *testing.T) {
	columns, rows := sampleBlock(t, 10)
	for _, write := range []func(*wire.Writer){
		func(w *wire.Writer) { Write(w, columns, rows) },
		func(w *wire.Writer) { w.Raw(make([]byte, 1<<20)) },
	} {
		var out bytes.Buffer
		atFence := 0
		if err := wire.WriteBlock(&out, nil, write, func() error { atFence = out.Len(); return nil }); err != nil || atFence != out.Len()-1 {
			t.Errorf("the fence came after %d of %d bytes: %v", atFence, out.Len(), err)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	columns, rows := sampleBlock(b, 100)
	b.ReportAllocs()

	for b.Loop() {
		if err := wire.WriteBlock(io.Discard, nil, func(w *wire.Writer) { Write(w, columns, rows) }, nil); err != nil {
			b.Fatal(err)
		}
	}

	b.ReportMetric(float64(b.Elapsed())/float64(b.N*Count(rows)), "ns/row")
}
