package native

import (
	"github.com/sinkd/sinkd/internal/destination/rowbinary"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// writeVariant writes the number of each slot's alternative, and then each alternative's values.
func writeVariant(w *wire.Writer, t *schema.Type, slots runs) {
	for r := range slots {
		for i := r.from; i < r.to; i++ {
			w.Repeat(rowbinary.AlternativeAt(r.Column, i), 1)
		}
	}

	for i := range t.Fields {
		writeColumn(w, &t.Fields[i].Type, present(members(slots, i)))
	}
}

// writeDynamicPrefix declares no types, which leaves one alternative: the shared one, whose values carry their types.
func writeDynamicPrefix(w *wire.Writer) {
	const version, typeCount = 1, 0

	w.UInt64(version)
	w.Count(typeCount)
	w.Count(typeCount)
	w.UInt64(plainAlternatives)
}

func writeDynamic(w *wire.Writer, slots runs) {
	writeMarks(w, slots, [...]byte{batch.Present: 0, batch.Null: rowbinary.NoAlternative, batch.Absent: rowbinary.NoAlternative})

	for r := range present(slots) {
		writeStrings(w, r)
	}
}

// present returns the slots that hold values.
func present(slots runs) runs {
	return func(yield func(run) bool) {
		for r := range slots {
			start := r.from
			for i := r.from; r.Column != nil && i <= r.to; i++ {
				if i < r.to && r.Mark(i) == batch.Present {
					continue
				}

				if i > start && !yield(run{r.Column, start, i}) {
					return
				}

				start = i + 1
			}
		}
	}
}
