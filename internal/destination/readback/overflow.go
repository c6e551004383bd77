package readback

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// SetOverflow names the overflow column. Its null, [] and {} members are then left out of its digests: whether
// they are written there depends on the columns that the table had at the time, and a column need not tell them from absence.
func (r *Reader) SetOverflow(name string) {
	// Files do tell an empty list from null, and have null where the empty list went to the overflow.
	r.digester.emptyIsNull = r.server == nil

	for i := range r.Compared {
		column := &r.Compared[i]
		if column.Name != name {
			continue
		}

		column.IsOverflow = true

		if column.Type.Kind == schema.String {
			column.CellOfText = (&overflowDigester{unset: column.Unset, Scanner: json.Scanner{MaxDepth: maxOverflowDepth}}).cell
		}
	}
}

const maxOverflowDepth = 10_000

type overflowDigester struct {
	json.Scanner
	unset Cell
	kept  []byte
}

func (d *overflowDigester) cell(text []byte) Cell {
	d.kept = d.kept[:0]

	if len(text) == 0 {
		return d.unset
	}

	end, err := d.keep(text, 0, 0)
	switch {
	case err != nil || end < len(text):
		return Cell{Digest: xxhash.Sum64(text)}
	case len(d.kept) == 0:
		return d.unset
	default:
		return Cell{Mark: batch.Present, Digest: xxhash.Sum64(d.kept)}
	}
}

// keep copies the value at text[i], unless nothing is left of it without its empty members.
func (d *overflowDigester) keep(text []byte, i, depth int) (next int, err error) {
	if json.At(text, i) != '{' {
		next, err = d.Skip(text, i, depth)
		if err == nil && string(text[i:next]) != "null" && string(text[i:next]) != "[]" {
			d.kept = append(d.kept, text[i:next]...)
		}

		return next, err
	}

	start := len(d.kept)

	more, i, err := d.Enter(text, i, depth)
	for more {
		if i, err = d.keepMember(text, i, depth+1); err != nil {
			return 0, err
		}

		more, i, err = json.Next(text, i, '}')
	}

	if len(d.kept) > start {
		d.kept = append(d.kept, '}')
	}

	return i, err
}

func (d *overflowDigester) keepMember(text []byte, i, depth int) (next int, err error) {
	_, value, err := d.Key(text, i)
	if err != nil {
		return 0, err
	}

	beforeName := len(d.kept)
	d.kept = append(d.kept, text[i:value]...)

	beforeValue := len(d.kept)

	next, err = d.keep(text, value, depth)

	if len(d.kept) == beforeValue {
		d.kept = d.kept[:beforeName]
	}

	return next, err
}
