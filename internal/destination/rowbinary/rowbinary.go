// Package rowbinary moves single values between columns and ClickHouse's RowBinary format, in which sinkd compares them.
package rowbinary

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// AppendValue appends slot i of a column in the RowBinary format, with JSON as text. A column with no slots gives the empty value.
func AppendValue(dst []byte, t *schema.Type, c *batch.Column, i int) []byte {
	if t.Nullable {
		if c.Len == 0 || c.Mark(i) != batch.Present {
			return append(dst, 1)
		}

		dst = append(dst, 0)
	}

	return AppendPresent(dst, t, c, i)
}

// AppendPresent is AppendValue as if the type were not nullable.
func AppendPresent(dst []byte, t *schema.Type, c *batch.Column, i int) []byte {
	empty := c.Len == 0

	switch width := t.Width(); {
	case t.Kind == schema.Variant:
		chosen := AlternativeAt(c, i)

		dst = append(dst, chosen)
		if chosen != NoAlternative {
			dst = AppendValue(dst, &t.Fields[chosen].Type, &c.Children[chosen], i)
		}
	case t.Kind == schema.Dynamic && !empty && c.Mark(i) == batch.Present:
		dst = append(dst, c.Bytes(i)...)
	case t.Kind == schema.Tuple:
		for j := range t.Fields {
			member := c
			if !empty {
				member = &c.Children[j]
			}

			dst = AppendValue(dst, &t.Fields[j].Type, member, i)
		}
	case empty && t.Kind == schema.Enum:
		dst = binary.LittleEndian.AppendUint16(dst, uint16(t.Labels[0].Value))[:len(dst)+width]
	case empty:
		dst = append(dst, make([]byte, max(width, 1))...)
	case t.Kind == schema.Array || t.Kind == schema.Map:
		dst = binary.AppendUvarint(dst, uint64(c.Start(i+1)-c.Start(i)))
		for entry := c.Start(i); entry < c.Start(i+1); entry++ {
			for j := range t.Fields {
				dst = AppendValue(dst, &t.Fields[j].Type, &c.Children[j], entry)
			}
		}
	case width == 0:
		dst = append(binary.AppendUvarint(dst, uint64(len(c.Bytes(i)))), c.Bytes(i)...)
	default:
		dst = appendFixed(dst, t, c.Data[i*width:][:width])
	}

	return dst
}

// appendFixed works in both directions, since the only difference is the order of a UUID's bytes.
func appendFixed(dst []byte, t *schema.Type, value []byte) []byte {
	dst = append(dst, value...)
	if t.Kind == schema.UUID {
		slices.Reverse(dst[len(dst)-16:][:8])
		slices.Reverse(dst[len(dst)-8:])
	}

	return dst
}

var (
	errShortValue   = errors.New("the server sent a value that is shorter than its type")
	errDynamicValue = errors.New("a stored Dynamic value cannot be read back; give the column another type")
)

// AddValue adds the RowBinary value at the start of data to a column, and returns the rest. Nil data adds an Absent slot.
func AddValue(c *batch.Column, t *schema.Type, data []byte) (rest []byte, err error) {
	mark := batch.Present
	switch {
	case data == nil:
		mark = batch.Absent
	case len(data) == 0:
		return nil, errShortValue
	case t.Kind == schema.Dynamic && data[0] != 0:
		return nil, errDynamicValue
	case t.Nullable && data[0] != 0, t.Kind == schema.Dynamic:
		mark, data = batch.Null, data[1:]
	case t.Nullable:
		data = data[1:]
	}

	c.Len++
	c.Marks = append(c.Marks, mark)

	if c.Children == nil && len(t.Fields) > 0 {
		c.Children = make([]batch.Column, len(t.Fields))
	}

	if t.Kind == schema.Variant {
		return addAlternative(c, t, data)
	}

	if mark == batch.Present {
		return addPresent(c, t, data)
	}

	switch width := t.Width(); {
	case t.Kind == schema.Tuple:
		for j := range t.Fields {
			_, _ = AddValue(&c.Children[j], &t.Fields[j].Type, nil) // reads nothing
		}
	case width == 0:
		c.Ends = append(c.Ends, uint32(c.Start(c.Len-1)))
	default:
		c.Data = AppendPresent(c.Data, t, new(batch.Column), 0)
	}

	return data, nil
}

func addPresent(c *batch.Column, t *schema.Type, data []byte) (rest []byte, err error) {
	if width := t.Width(); width > len(data) {
		return nil, errShortValue
	} else if width > 0 {
		c.Data = appendFixed(c.Data, t, data[:width])
		return data[width:], nil
	}

	count := uint64(1)
	if t.Kind != schema.Tuple {
		var n int
		count, n = binary.Uvarint(data)
		if n <= 0 || count > uint64(len(data)-n) {
			return nil, errShortValue
		}

		data = data[n:]
	}

	if len(t.Fields) == 0 {
		c.Data = append(c.Data, data[:count]...)
		c.Ends = append(c.Ends, uint32(len(c.Data)))

		return data[count:], nil
	}

	for range count {
		for j := range t.Fields {
			if data, err = AddValue(&c.Children[j], &t.Fields[j].Type, data); err != nil {
				return nil, err
			}
		}
	}

	if t.Kind != schema.Tuple {
		c.Ends = append(c.Ends, uint32(c.Children[0].Len))
	}

	return data, nil
}
