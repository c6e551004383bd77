package scaffold

import (
	"testing"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

func TestTheSampleIsSpreadOverPartitionsAndTime(t *testing.T) {
	const start, end = 500, 1_000_000

	for _, partitions := range []int{1, 5, 1000} {
		var held []window
		for i := range partitions {
			held = append(held, window{records.Partition{Index: int32(i)}, start, end})
		}

		var sampled int64
		var hasMiddle bool

		windows := spread(held)
		for _, w := range windows {
			sampled += w.to - w.from
			hasMiddle = hasMiddle || w.from > end/3 && w.to < 2*end/3
		}

		first, last := windows[0], windows[len(windows)-1]
		if first.from != start || last.to != end || !hasMiddle || int(last.partition.Index) < (partitions-1)*9/10 {
			t.Errorf("%d partitions: %v", partitions, windows)
		}

		if sampled > maxSampleRecords || sampled < maxSampleRecords*9/10 {
			t.Errorf("%d partitions: %d records", partitions, sampled)
		}
	}
}
