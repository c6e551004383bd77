package readback

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Cell stands for one value of a column. Only a record's cell can be Absent.
type Cell struct {
	Mark batch.Mark
	// Digest is a value of up to eight bytes itself, and a hash of any other.
	Digest uint64
}

// isSmall reports whether a type's digest is its value.
func isSmall(t *schema.Type) bool { return t.Width() > 0 && t.Width() <= 8 }

// digester makes the digests that digestSQL has ClickHouse make.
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

// digest takes a nil column for the type's empty value.
func (d *digester) digest(t *schema.Type, c *batch.Column, i int) uint64 {
	if t.Kind == schema.String || t.Kind == schema.JSON {
		return xxhash.Sum64(textAt(c, i))
	}

	d.scratch = appendValue(d.scratch[:0], t, c, i)
	if !isSmall(t) {
		return xxhash.Sum64(d.scratch)
	}

	var padded [8]byte
	copy(padded[:], d.scratch)

	return binary.LittleEndian.Uint64(padded[:])
}

func textAt(c *batch.Column, i int) []byte {
	if c == nil {
		return nil
	}

	return c.Bytes(i)
}

// appendValue writes ClickHouse's RowBinary for a value that is not null.
func appendValue(data []byte, t *schema.Type, c *batch.Column, i int) []byte {
	width := t.Width()
	switch {
	case t.Kind == schema.String || t.Kind == schema.JSON:
		text := textAt(c, i)
		return append(binary.AppendUvarint(data, uint64(len(text))), text...)
	case t.Kind == schema.Tuple:
		return appendParts(data, t, c, i)
	case t.Kind == schema.Array || t.Kind == schema.Map:
		if c == nil {
			return append(data, 0)
		}

		data = binary.AppendUvarint(data, uint64(int(c.Ends[i])-c.Start(i)))
		for element := c.Start(i); element < int(c.Ends[i]); element++ {
			data = appendParts(data, t, c, element)
		}

		return data
	case c == nil && t.Kind == schema.Enum:
		return binary.LittleEndian.AppendUint16(data, uint16(t.Labels[0].Value))[:len(data)+width]
	case c == nil:
		return append(data, make([]byte, width)...)
	case t.Kind == schema.UUID:
		data = binary.LittleEndian.AppendUint64(data, binary.BigEndian.Uint64(c.Data[i*width:]))
		return binary.LittleEndian.AppendUint64(data, binary.BigEndian.Uint64(c.Data[i*width+8:]))
	default:
		return append(data, c.Data[i*width:(i+1)*width]...)
	}
}

// appendParts writes slot i of each of a nested column's children.
func appendParts(data []byte, t *schema.Type, c *batch.Column, i int) []byte {
	for n := range t.Fields {
		partType := &t.Fields[n].Type
		var part *batch.Column
		if c != nil {
			part = &c.Children[n]
		}

		switch {
		case !partType.Nullable:
			data = appendValue(data, partType, part, i)
		case part == nil || part.Mark(i) != batch.Present:
			data = append(data, 1)
		default:
			data = appendValue(append(data, 0), partType, part, i)
		}
	}

	return data
}
