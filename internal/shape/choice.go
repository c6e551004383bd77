package shape

import (
	"encoding/binary"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// textChoice decides the leading routes with one look at a field, if each of them compares that field with a text.
// Kinds of record come in no order, so it takes no branch on which text it is.
type textChoice struct {
	field *value.Path
	// prints has one for each of those routes.
	prints []fingerprint
	// settled has, for each of them and for none of them, the route that then takes a row. It has nil where more must be looked at.
	settled []*route
}

func newTextChoice(routes []*route) (c textChoice) {
	for _, r := range routes {
		if r.where == nil {
			break
		}

		field, text := r.where.EqualsText()
		if field == nil || c.field != nil && field.String() != c.field.String() {
			break
		}

		c.field, c.prints = field, append(c.prints, fingerprintOf([]byte(text)))

		if len(text) <= maxWholePrint {
			c.settled = append(c.settled, r)
		} else {
			c.settled = append(c.settled, nil)
		}
	}

	var otherwise *route

	switch rest := routes[len(c.prints):]; {
	case len(rest) == 0:
		otherwise = ownTable
	case rest[0].where == nil:
		otherwise = rest[0]
	}

	c.settled = append(c.settled, otherwise)

	return c
}

// decide returns the route that takes a row, or else nil and the place of the first that may.
func (c *textChoice) decide(row *value.Value) (by *route, first int) {
	if c.field == nil {
		return nil, 0
	}

	v := c.field.Among(row.Items())
	if v == nil || v.Kind != value.Text {
		return nil, 0
	}

	first = fingerprintOf(v.Text()).placeAmong(c.prints)

	return c.settled[first], first
}

// fingerprint has a text's size and both its ends. Up to maxWholePrint bytes, that is all of it.
type fingerprint struct{ size, front, back uint64 }

const maxWholePrint = 16

func fingerprintOf(text []byte) fingerprint {
	size := len(text)

	switch {
	case size == 0:
		return fingerprint{}
	case size < 4:
		return fingerprint{uint64(size), uint64(text[0])<<8 | uint64(text[size/2]), uint64(text[size-1])}
	}

	// Four reads of four bytes, which overlap in a short text.
	at := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(text[i:])) }
	step, last := (size>>1|size>>2)&4, size-4 // the step is 0 below 8 bytes, and 4 from there to 16

	return fingerprint{uint64(size), at(0) | at(step)<<32, at(last) | at(last-step)<<32}
}

// placeAmong returns the length of the list if it lacks f. Inlined, it would be compiled with branches.
//
//go:noinline
func (f fingerprint) placeAmong(prints []fingerprint) (place int) {
	place = len(prints)

	for i := len(prints) - 1; i >= 0; i-- {
		if p := &prints[i]; (p.size^f.size)|(p.front^f.front)|(p.back^f.back) == 0 {
			place = i
		}
	}

	return place
}
