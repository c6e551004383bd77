package readback

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/destination/rowbinary"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Cell stands for one value, and Column is one that can be compared.
type (
	Cell   = feature.Cell
	Column = feature.Column
)

// digester makes the digests that feature.Cell describes.
type digester struct {
	scratch []byte
	// emptyIsNull makes a list or an object with no values the same as null, at any depth.
	emptyIsNull bool
}

func (d *digester) cell(t *schema.Type, c *batch.Column, i int) Cell {
	switch {
	case c.Len == 0:
		return Cell{Mark: batch.Absent}
	case c.Mark(i) != batch.Present:
		return Cell{Mark: c.Mark(i)}
	case d.emptyIsNull && len(t.Fields) > 0:
		d.scratch = appendValues(d.scratch[:0], t, c, i)
		if len(d.scratch) == 0 {
			return Cell{Mark: batch.Null}
		}

		return Cell{Digest: xxhash.Sum64(d.scratch)}
	default:
		return Cell{Digest: d.digest(t, c, i)}
	}
}

// digest takes a column with no slots for the type's empty value.
func (d *digester) digest(t *schema.Type, c *batch.Column, i int) uint64 {
	if t.Kind == schema.String || t.Kind == schema.JSON {
		if c.Len == 0 {
			return xxhash.Sum64(nil)
		}

		return xxhash.Sum64(c.Bytes(i))
	}

	d.scratch = rowbinary.AppendPresent(d.scratch[:0], t, c, i)
	if !feature.IsOwnDigest(t) {
		return xxhash.Sum64(d.scratch)
	}

	var padded [8]byte
	copy(padded[:], d.scratch)

	return binary.LittleEndian.Uint64(padded[:])
}

// appendValues spells slot i of a column for a digest. It appends nothing for null, or for what holds nothing else.
func appendValues(dst []byte, t *schema.Type, c *batch.Column, i int) []byte {
	if c.Mark(i) != batch.Present {
		return dst
	}

	if len(t.Fields) == 0 {
		return rowbinary.AppendPresent(dst, t, c, i)
	}

	from, to := i, i+1
	if t.Kind != schema.Tuple {
		from, to = c.Start(i), c.Start(i+1)
	}

	start := len(dst)

	for entry := from; entry < to; entry++ {
		for part := range t.Fields {
			before := len(dst)

			dst = appendValues(dst, &t.Fields[part].Type, &c.Children[part], entry)
			if len(dst) > before {
				dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(entry-from)), uint64(part))
			}
		}
	}

	if len(dst) > start || t.Kind != schema.Tuple && to > from {
		dst = binary.AppendUvarint(dst, uint64(to-from))
	}

	return dst
}
