package protobuf

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A length before a message can pass for a tag, and the record would then give a row of wrong values.
// So a record that can be read both ways is taken in the way that a serializer is likelier to have written.

var errDelimited = errors.New("the record holds Protobuf messages that each follow their length; set split: true to read them")

// isDelimited reports whether a record is one or more messages, each after its length.
func (s *shape) isDelimited(record []byte) bool {
	// Nearly all plain messages stop here: no field of the schema follows what would be the length.
	_, at := varint(record, 0)
	tag, _ := varint(record, at)
	if !s.root.find(tag >> 3).accepts(protowire.Type(tag & 7)) {
		return false
	}

	var delimited oddities
	for rest := record; len(rest) > 0; {
		piece, size := protowire.ConsumeBytes(rest)
		if size < 0 {
			return false
		}

		delimited.count(s.root, piece, s.maxDepth)

		if delimited.malformed {
			return false
		}

		rest = rest[size:]
	}

	var plain oddities
	plain.count(s.root, record, s.maxDepth)

	return plain.malformed || delimited.unknown == 0 && delimited.unusual < plain.unknown+plain.unusual
}

// find returns the field with a number, or nil.
func (m *message) find(number uint64) *field {
	position := m.position(number)
	if position == 0 {
		return nil
	}

	return &m.fields[position-1]
}

// accepts reports whether there is such a field, and it can have a wire type.
func (f *field) accepts(wire protowire.Type) bool {
	return f != nil && (wire == f.wire || wire == protowire.BytesType && f.form == list && f.message == nil)
}

// oddities are what speaks against some bytes being a message of the schema.
type oddities struct {
	malformed bool
	// unknown counts the fields that the schema lacks.
	unknown int
	// unusual counts the fields that are out of order, repeat an earlier one, or are strings that hold no text.
	unusual int
}

func (o *oddities) count(m *message, data []byte, depth int) {
	previous := protowire.Number(0)

	for len(data) > 0 && !o.malformed {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 || depth == 0 {
			o.malformed = true
			return
		}

		f := m.find(uint64(number))
		switch {
		case f == nil:
			o.unknown++
		case !f.accepts(wire):
			o.malformed = true
		case number < previous || number == previous && f.form == single:
			o.unusual++
		}

		if f != nil && wire == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			o.countWithin(f, value, depth)
		}

		previous, data = number, data[size:]
	}
}

func (o *oddities) countWithin(f *field, value []byte, depth int) {
	switch {
	case f.message != nil:
		o.count(f.message, value, depth-1)
	case f.kind == protoreflect.StringKind && !looksLikeText(value):
		o.unusual++
	}
}

// looksLikeText is false for a string that has swallowed tags and lengths, which are mostly control characters.
func looksLikeText(value []byte) bool {
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return len(value) == 0 || value[0] >= ' ' && utf8.Valid(value) && !bytes.ContainsFunc(value, isControl)
}
