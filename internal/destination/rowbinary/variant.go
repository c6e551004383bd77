package rowbinary

import (
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// NoAlternative is the number that a Variant's or a Dynamic's null has in place of its alternative's.
const NoAlternative = 0xFF

// AlternativeAt returns the number of the alternative that a Variant has in a slot. The column may be nil.
func AlternativeAt(c *batch.Column, slot int) byte {
	if c != nil && c.Len > 0 {
		for i := range c.Children {
			if c.Children[i].Mark(slot) == batch.Present {
				return byte(i)
			}
		}
	}

	return NoAlternative
}

// addAlternative adds the RowBinary value at the start of data to a Variant's children. Nil data leaves them all Absent.
func addAlternative(c *batch.Column, t *schema.Type, data []byte) (rest []byte, err error) {
	chosen := NoAlternative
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
