// Package rowset works on the rows of a unit, which are runs of rows from several batches.
package rowset

import (
	"iter"
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Row is one row of a batch.
type Row struct {
	Batch *batch.Batch
	Index int
}

// Refusal names the row's record.
func (r Row) Refusal(reason string) sink.Refusal {
	return sink.Refusal{Topic: r.Batch.Topic, Partition: r.Batch.Partition, Offset: r.Batch.Offsets[r.Index], Reason: reason}
}

// FirstOfRecord returns the first row of the batch that came from the same record.
func (r Row) FirstOfRecord() Row {
	if offsets := r.Batch.Offsets; r.Index > 0 && offsets[r.Index-1] == offsets[r.Index] {
		r.Index, _ = slices.BinarySearch(offsets, offsets[r.Index])
	}

	return r
}

// All yields each row, in order.
func All(runs []batch.Rows) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for _, run := range runs {
			for i := run.From; i < run.To; i++ {
				if !yield(Row{run.Batch, i}) {
					return
				}
			}
		}
	}
}

// Keep returns the rows for which keep is true, in order.
func Keep(runs []batch.Rows, keep func(Row) bool) (kept []batch.Rows) {
	for _, run := range runs {
		start := run.From
		for i := run.From; i <= run.To; i++ {
			if i < run.To && keep(Row{run.Batch, i}) {
				continue
			}

			if i > start {
				kept = append(kept, batch.Rows{Batch: run.Batch, From: start, To: i})
			}

			start = i + 1
		}
	}

	return kept
}

// Slice returns the rows [from, to), counted across all runs.
func Slice(runs []batch.Rows, from, to int) (part []batch.Rows) {
	for _, run := range runs {
		if start, end := max(from, 0), min(to, run.Len()); start < end {
			part = append(part, batch.Rows{Batch: run.Batch, From: run.From + start, To: run.From + end})
		}

		from, to = from-run.Len(), to-run.Len()
	}

	return part
}
