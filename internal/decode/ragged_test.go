package decode_test

import (
	"bytes"
	"testing"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/test/workload"
)

func raggedLayout(t testing.TB) *decode.Layout {
	return newTable(t, workload.Ragged(1).Columns, "schema: {overflow: "+workload.RaggedOverflow+"}").layout()
}

func TestATenthOfRaggedOverflows(t *testing.T) {
	segment, size := workloadSegment(workload.Ragged(1))
	result := raggedLayout(t).Decode(t.Context(), segment, decode.Options{})
	defer result.Release()

	values := 0
	for record := range workload.Ragged(1).Records(0, segmentRows) {
		values += bytes.Count(record, []byte(`":`))
	}

	share := float64(result.Parts[0].Counts.Overflowed) / float64(values)
	if result.Rows().Len() != segmentRows || share < 0.09 || share > 0.12 || size/segmentRows < 2700 || size/segmentRows > 3300 {
		t.Errorf("%d rows of %d bytes, and %.3f of the values overflowed", result.Rows().Len(), size/segmentRows, share)
	}
}

func BenchmarkDecodeRagged(b *testing.B) {
	layout := raggedLayout(b)
	segment, size := workloadSegment(workload.Ragged(1))
	b.SetBytes(int64(size))
	b.ReportAllocs()

	for b.Loop() {
		layout.Decode(b.Context(), segment, decode.Options{}).Release()
	}
}
