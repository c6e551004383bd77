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
type digester struct{ scratch []byte }

func (d *digester) cell(t *schema.Type, c *batch.Column, i int) Cell {
	switch {
	case c.Len == 0:
		return Cell{Mark: batch.Absent}
	case c.Mark(i) != batch.Present:
		return Cell{Mark: c.Mark(i)}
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
