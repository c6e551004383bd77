package pipeline

import (
	"cmp"
	"slices"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/metrics"
)

// FieldCount is how many of a field's values went to the overflow column.
type FieldCount struct {
	Field  string `json:"field"`
	Values int64  `json:"values"`
}

const (
	maxShownFields = 10
	// A lane that counts this many fields forgets the rarer half, as keys that never repeat would fill its memory.
	maxCountedFields = 2048
	maxFieldLength   = 256
)

// CommonestFields adds up lists of counts, and returns the few that are highest.
func CommonestFields(lists ...[]FieldCount) []FieldCount {
	sums := map[string]int64{}
	for _, count := range slices.Concat(lists...) {
		sums[count.Field] += count.Values
	}

	return commonest(sums, maxShownFields)
}

func commonest(counts map[string]int64, n int) (list []FieldCount) {
	for field, values := range counts {
		list = append(list, FieldCount{field, values})
	}

	slices.SortFunc(list, func(a, b FieldCount) int {
		return cmp.Or(cmp.Compare(b.Values, a.Values), cmp.Compare(a.Field, b.Field))
	})

	return list[:min(n, len(list))]
}

// noteValues counts the values of a result that did not simply go into their columns.
func (l *lane) noteValues(result *decode.Result) {
	l.metrics.Ignored(int64(result.Ignored))
	l.metrics.Clamped(int64(result.Clamped))

	for _, part := range result.Parts {
		if part.Rows.Len() == 0 {
			continue
		}

		series, counts := l.metricsOf(part.Route), part.Counts
		series.Adjusted(metrics.Rounded, int64(counts.Adjusted[batch.Rounded]))
		series.Adjusted(metrics.Nulled, int64(counts.Adjusted[batch.Nulled]))
		series.Adjusted(metrics.Replaced, int64(counts.Adjusted[batch.Replaced]))

		if counts.Overflowed > 0 {
			series.Overflowed(int64(counts.Overflowed), int64(counts.OverflowedRows))
			l.noteOverflow(counts)
		}
	}
}

func (l *lane) noteOverflow(counts bind.Counts) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.progress.Overflowed += int64(counts.Overflowed)
	l.progress.overflowedRecords += int64(counts.OverflowedRows)

	if len(l.progress.overflowedFields) >= maxCountedFields || l.progress.overflowedFields == nil {
		kept := map[string]int64{}
		for _, count := range commonest(l.progress.overflowedFields, maxCountedFields/2) {
			kept[count.Field] = count.Values
		}

		l.progress.overflowedFields = kept
	}

	for field, n := range counts.OverflowedFields {
		if len(field) > maxFieldLength {
			field = field[:maxFieldLength] + "..."
		}

		l.progress.overflowedFields[field] += int64(n)
	}
}
