package decode_test

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/test/workload"
)

func TestOnePlanForEachSchema(t *testing.T) {
	m := newTable(t, "a Int64, b Int64", "")
	segment := segmentOf(slices.Repeat([]string{
		`{"a":1,"b":2}`, `{"b":2,"a":1}`, connect("a:int32", `{"a":1}`), connect("a:int64 b:int8", `{"a":1,"b":2}`),
	}, 250)...)

	for range 2 {
		layout := m.layout()
		var decoders sync.WaitGroup
		for range 4 {
			decoders.Go(func() {
				if rows := layout.Decode(t.Context(), segment, decode.Options{}).Rows().Len(); rows != 1000 {
					t.Errorf("%d rows", rows)
				}
			})
		}

		decoders.Wait()
	}

	if builds := m.builds.Load(); builds != 3 {
		t.Errorf("%d plans for bare JSON and two schemas", builds)
	}
}

func TestNewPlanWhenColumnsChangeUnderOneIdentity(t *testing.T) {
	m := newTable(t, "a Int64, b Int64", "schema: {new_fields: add}")
	record := connect("a:int64 b:int64", `{"a":1,"b":2}`)
	m.expect(record, "a=1 b=2")
	m.columns[1].DefaultKind = schema.Alias
	m.expect(record, "a=1")

	if m.builds.Load() != 2 {
		t.Errorf("%d plans for two definitions", m.builds.Load())
	}

	m.columns = m.columns[:1]
	m.expect(record, "a=1 b=2")
	m.expectColumns("a Int64, b Int64")
}

const segmentRows = 1000

func workloadSegment(w workload.Workload) (segment records.Segment, size int) {
	var entries []kmsg.Record
	for value := range w.Records(0, segmentRows) {
		entries, size = append(entries, kmsg.Record{Value: bytes.Clone(value)}), size+len(value)
	}

	return recordstest.Segment(kgo.Lz4Compression(), entries...), size
}

var workloads = []workload.Workload{workload.Orders(1), workload.Shuffled(1), workload.Wide(1)}

func TestDecodingAllocatesAlmostNothing(t *testing.T) {
	const maxPerRow = 0.05

	for _, w := range workloads {
		layout := newTable(t, w.Columns+", _topic String, _offset UInt64", "").layout()
		segment, _ := workloadSegment(w)

		// The race detector makes pools lose what they are given, so the best run counts.
		least := float64(segmentRows)
		for run := 0; run < 10 && least/segmentRows >= maxPerRow; run++ {
			least = min(least, testing.AllocsPerRun(1, func() {
				result := layout.Decode(t.Context(), segment, decode.Options{})
				if result.Rows().Len() != segmentRows {
					t.Fatalf("%s: %d rows: %v", w.Name, result.Rows().Len(), result.Bad[0].Err)
				}

				result.Release()
			}))
		}

		if least/segmentRows >= maxPerRow {
			t.Errorf("%s: %g allocations a row", w.Name, least/segmentRows)
		}
	}
}

// BenchmarkDecode has no sink. Compare -cpu 1 with -cpu 2 to see how decoding scales.
func BenchmarkDecode(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.Name, func(b *testing.B) {
			layout := newTable(b, w.Columns, "").layout()
			segment, size := workloadSegment(w)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					result := layout.Decode(b.Context(), segment, decode.Options{})
					if result.Rows().Len() != segmentRows {
						b.Errorf("%d rows", result.Rows().Len())
					}

					result.Release()
				}
			})
		})
	}
}
