package protobuf

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sinkd/sinkd/internal/format"
)

// A message is read in two steps, because its fields may come in any order
// and any number of times: scan notes where they are, and the walker then gives each once.

// slot is what a scan found of one field.
type slot struct {
	// value is a number's bits, or the span of a string or a message.
	value uint64
	// head is 0 if the field is absent, and whole if value is all of it. Otherwise it and tail index the walker's parts.
	// A oneof has a slot too, whose head is the position of the member that is set.
	head, tail int32
}

const whole = -1

// part is one occurrence of a repeated field, or of a message that comes in pieces.
type part struct {
	value  uint64
	next   int32
	packed bool
}

// span packs a range of the message into one word.
func span(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

func (w *walker) bytes(span uint64) []byte { return w.body[span>>32 : uint32(span)] }

// varint reads a varint at an index, and returns the index after it, or -1.
func varint(b []byte, at int) (u uint64, next int) {
	for shift := uint(0); uint(at) < uint(len(b)); shift += 7 {
		c := b[at]
		at++

		if shift == 63 && c > 1 {
			break
		}

		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return u, at
		}
	}

	return 0, -1
}

// longVarint is varint with no branch on the length, which is rarely the same twice.
func longVarint(b []byte, at int) (u uint64, next int) {
	if cap(b)-at < 8 {
		return varint(b, at)
	}

	u = binary.LittleEndian.Uint64(b[at : at+8])
	ends := ^u & 0x8080808080808080

	next = at + bits.TrailingZeros64(ends)>>3 + 1
	if ends == 0 || next > len(b) {
		return varint(b, at)
	}

	// Keep the varint's own bytes, then close the gaps that their high bits leave.
	u &= ends ^ (ends - 1)
	u = u&0x007f007f007f007f | u&0x7f007f007f007f00>>1
	u = u&0x00003fff00003fff | u&0x3fff00003fff0000>>2

	return u&0x0fffffff | u&0x0fffffff00000000>>4, next
}

// fixed reads a value of one of the two fixed widths, and returns the index after it, or -1.
func fixed(b []byte, at int, wire protowire.Type) (uint64, int) {
	switch {
	case wire == protowire.Fixed64Type && len(b)-at >= 8:
		return binary.LittleEndian.Uint64(b[at:]), at + 8
	case wire == protowire.Fixed32Type && len(b)-at >= 4:
		return uint64(binary.LittleEndian.Uint32(b[at:])), at + 4
	}

	return 0, -1
}

const cutShort = "the record ends early, or holds an invalid tag or length"

// scan notes the fields in a span. A second scan into the same slots merges, as the encoding asks.
func (w *walker) scan(m *message, slots []slot, within uint64) (err error) {
	b := w.body[:uint32(within)]
	for at := int(within >> 32); uint(at) < uint(len(b)); {
		// Most fields come once, with a tag of one byte and then a number or a short length.
		if i := uint(m.byTag[b[at]]) - 1; i < uint(len(slots)) && at+1 < len(b) && slots[i].head == 0 {
			value, next := uint64(b[at+1]), at+2

			wire := protowire.Type(b[at] & 7)
			if wire == protowire.Fixed64Type {
				value, next = fixed(b, at+1, wire)
			} else if value >= 0x80 {
				value, next = longVarint(b, at+1)
			}

			if wire != protowire.BytesType && next >= 0 {
				slots[i].value, slots[i].head = value, whole
				at = next

				continue
			}

			if next >= 0 && value <= uint64(len(b)-next) {
				at = next + int(value)
				slots[i].value, slots[i].head = span(next, at), whole

				continue
			}
		}

		if at, err = w.scanField(m, slots, b, at); err != nil {
			return err
		}
	}

	return nil
}

// position returns the index plus one of the field with a number, or 0.
func (m *message) position(number uint64) int32 {
	if number < uint64(len(m.small)) {
		return m.small[number]
	}

	return m.large[number]
}

// scanField notes any field, and returns the index after it.
func (w *walker) scanField(m *message, slots []slot, b []byte, at int) (next int, err error) {
	var value uint64
	tag, at := varint(b, at)

	number, wire := tag>>3, protowire.Type(tag&7)
	if number-1 >= uint64(protowire.MaxValidNumber) {
		return 0, w.malformed(m.path, cutShort)
	}

	switch wire {
	case protowire.VarintType:
		value, at = varint(b, at)
	case protowire.BytesType:
		value, at = varint(b, at)
		if at < 0 || value > uint64(len(b)-at) {
			return 0, w.malformed(m.path, cutShort)
		}

		end := at + int(value)
		value, at = span(at, end), end
	case protowire.StartGroupType:
		if value, at, err = w.group(b, at, number, w.depth+1); err != nil {
			return 0, err
		}
	default:
		value, at = fixed(b, at, wire)
	}

	if at < 0 {
		return 0, w.malformed(m.path, cutShort)
	}

	position := m.position(number)
	if position == 0 {
		return at, nil // a field that the schema lacks has no name, and no type
	}

	if f := &m.fields[position-1]; !f.plain || wire != f.wire {
		return at, w.note(f, slots, position, wire, value)
	}

	slots[position-1].value, slots[position-1].head = value, whole

	return at, nil
}

// note keeps an occurrence of a field that is repeated, a message, or in a oneof.
func (w *walker) note(f *field, slots []slot, position int32, wire protowire.Type, value uint64) error {
	if !f.accepts(wire) {
		// Libraries skip such a field as unknown, which here would lose its value in silence.
		return w.malformed(f.path, fmt.Sprintf("wire type %d is not that of a %s", wire, f.kind))
	}

	if f.oneof != 0 {
		chosen := &slots[f.oneof].head
		if *chosen != 0 && *chosen != position {
			slots[*chosen-1] = slot{}
		}

		*chosen = position
	}

	s := &slots[position-1]
	if f.form == single && (f.message == nil || s.head == 0) {
		s.value, s.head = value, whole
		return nil
	}

	if s.head == whole {
		s.head = 0
		w.addPart(s, s.value, false)
	}

	w.addPart(s, value, wire != f.wire)

	return nil
}

func (w *walker) addPart(s *slot, value uint64, packed bool) {
	index := int32(len(w.parts))
	w.parts = append(w.parts, part{value: value, packed: packed})
	if s.head == 0 {
		s.head = index
	} else {
		w.parts[s.tail].next = index
	}

	s.tail = index
}

// group finds the end of a group whose first field is at an index. It returns the index after the end tag, or -1.
func (w *walker) group(b []byte, start int, number uint64, depth int) (fields uint64, next int, err error) {
	if depth > w.maxDepth {
		return 0, 0, format.TooDeep(w.maxDepth)
	}

	for at := start; at >= 0 && err == nil; {
		end := at
		var tag, size uint64

		tag, at = varint(b, at)
		if tag>>3 == 0 {
			break
		}

		switch wire := protowire.Type(tag & 7); wire {
		case protowire.EndGroupType:
			if tag>>3 != number {
				at = -1
			}

			return span(start, end), at, nil
		case protowire.StartGroupType:
			_, at, err = w.group(b, at, tag>>3, depth+1)
		case protowire.VarintType:
			_, at = varint(b, at)
		case protowire.BytesType:
			size, at = varint(b, at)
			if at < 0 || size > uint64(len(b)-at) {
				return 0, -1, nil
			}

			at += int(size)
		default:
			_, at = fixed(b, at, wire)
		}
	}

	return 0, -1, err
}
