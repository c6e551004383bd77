// Package native writes batches in ClickHouse's Native format, straight from their buffers.
package native

import (
	"iter"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// Column is one column of a block.
type Column struct {
	Name string
	// Declared is the type as the server spells it.
	Declared string
	// Source is the column's index in each batch.
	Source int
	// Type is that of the values. If nil, the column is a UInt8 that is 1 where the source is not Absent.
	Type *schema.Type
	// Fill, if not nil, holds the one value that stands in for Absent.
	Fill *batch.Column
}

// Write writes the rows as one block.
func Write(w *wire.Writer, columns []Column, rows []batch.Rows) {
	count := Count(rows)
	w.Count(len(columns))
	w.Count(count)

	for i := range columns {
		c := &columns[i]
		w.String([]byte(c.Name))
		w.String([]byte(c.Declared))

		switch {
		case count == 0:
		case c.Type == nil:
			writeMarks(w, c.runs(rows), [...]byte{batch.Present: 1, batch.Null: 1, batch.Absent: 0})
		default:
			writePrefix(w, c.Type)
			writeColumn(w, c.Type, c.runs(rows))
		}
	}
}

// ShowsACut reports whether ClickHouse is sure to refuse a block of these columns that lacks its end. It only counts the
// last column's rows, and an Array, a Map or a Tuple has them all before its values. Such a block may be stored, or crash the server.
func ShowsACut(columns []Column) bool {
	t := columns[len(columns)-1].Type
	return t == nil || !t.Nullable && !t.LowCardinality && (t.Kind == schema.String || t.Width() > 0)
}

// Count returns the number of rows.
func Count(rows []batch.Rows) (n int) {
	for _, r := range rows {
		n += r.Len()
	}

	return n
}

// run is the slots [from, to) of a column, and never empty. With no column they are all Absent.
type run struct {
	*batch.Column
	from, to int
}

func (r run) len() int { return r.to - r.from }

type runs = iter.Seq[run]

func countSlots(slots runs) (count int) {
	for r := range slots {
		count += r.len()
	}

	return count
}

func (c *Column) runs(rows []batch.Rows) runs {
	return func(yield func(run) bool) {
		for _, part := range rows {
			r := run{&part.Batch.Columns[c.Source], part.From, part.To}
			if r.Len == 0 {
				r.Column = nil
			}

			if r.len() > 0 && !r.fill(c.Fill, yield) {
				return
			}
		}
	}
}

// fill yields the run, with the value in place of each Absent slot.
func (r run) fill(value *batch.Column, yield func(run) bool) bool {
	if value == nil || r.Column != nil && len(r.Marks) == 0 {
		return yield(r)
	}

	for i := r.from; i < r.to; i++ {
		if r.Column != nil && r.Marks[i] != batch.Absent {
			continue
		}

		if i > r.from && !yield(run{r.Column, r.from, i}) || !yield(run{value, 0, 1}) {
			return false
		}

		r.from = i + 1
	}

	return r.len() == 0 || yield(r)
}

// elements returns child i of the arrays or maps.
func elements(parents runs, i int) runs {
	return func(yield func(run) bool) {
		for r := range parents {
			if r.Column == nil {
				continue
			}

			if child := (run{&r.Children[i], r.Start(r.from), r.Start(r.to)}); child.len() > 0 && !yield(child) {
				return
			}
		}
	}
}

// members returns member i of the tuples.
func members(parents runs, i int) runs {
	return func(yield func(run) bool) {
		for r := range parents {
			if r.Column != nil {
				r.Column = &r.Children[i]
			}

			if !yield(r) {
				return
			}
		}
	}
}
