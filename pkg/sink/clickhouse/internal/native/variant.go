package native

import (
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// noAlternative is the number that a Variant's or a Dynamic's null has in place of its alternative's.
const noAlternative = 0xFF

// writeVariant writes the number of each slot's alternative, and then each alternative's values.
func writeVariant(w *wire.Writer, t *schema.Type, slots runs) {
	for r := range slots {
		for i := r.from; i < r.to; i++ {
			w.Repeat(alternativeAt(r.Column, i), 1)
		}
	}

	for i := range t.Fields {
		writeColumn(w, &t.Fields[i].Type, present(members(slots, i)))
	}
}

func alternativeAt(c *batch.Column, slot int) byte {
	if c != nil && c.Len > 0 {
		for i := range c.Children {
			if c.Children[i].Mark(slot) == batch.Present {
				return byte(i)
			}
		}
	}

	return noAlternative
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
	writeMarks(w, slots, [...]byte{batch.Present: 0, batch.Null: noAlternative, batch.Absent: noAlternative})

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

// addAlternative adds the RowBinary value at the start of data to a Variant's children. Nil data leaves them all Absent.
func addAlternative(c *batch.Column, t *schema.Type, data []byte) (rest []byte, err error) {
	chosen := noAlternative
	if data != nil {
		chosen, rest = int(data[0]), data[1:]
	}

	for i := range t.Fields {
		if i != chosen {
			_, _ = AddValue(&c.Children[i], &t.Fields[i].Type, nil) // reads nothing
		} else if rest, err = AddValue(&c.Children[i], &t.Fields[i].Type, rest); err != nil {
			return nil, err
		}
	}

	return rest, nil
}
