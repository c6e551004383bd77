package protobuf

import (
	"fmt"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

const (
	// An absent field takes no bytes and still gives a value, so a record's length alone does not bound the work in it.
	freeValues    = 1 << 20
	valuesPerByte = 8
	// maxKept is the longest scratch that is kept from one record for the next.
	maxKept = 1 << 16
)

type walker struct {
	*shape
	binders []batch.Binder
	body    []byte
	depth   int
	budget  int

	// Stacks, with a frame for each message that is open.
	slots   []slot
	used    int    // of slots
	parts   []part // the first is never used, so that 0 means none
	entries []entry

	leaf    [leafSlots]slot
	text    []byte
	scratch logical.Scratch
}

func (s *shape) newWalker() *walker {
	w := &walker{shape: s, binders: make([]batch.Binder, len(s.names))}
	for i, name := range s.names {
		w.binders[i].Name = name
	}

	return w
}

func (w *walker) Walk(body []byte, into batch.Appender) error {
	w.body, w.depth, w.used = body, 0, 0
	w.budget = freeValues + valuesPerByte*len(body)
	w.parts = append(w.parts[:0], part{})
	w.entries = w.entries[:0]

	err := w.message(w.root, part{value: span(0, len(body))}, into)
	w.body = nil

	if cap(w.parts) > maxKept {
		w.parts, w.entries = nil, nil
	}

	return err
}

func (w *walker) malformed(path, reason string) error {
	if path != "" {
		reason += " in field " + path
	}

	return fmt.Errorf("invalid Protobuf: %s; %s", reason, w.remedy)
}

// open scans the occurrences of a message, from first on, into a new frame of slots.
func (w *walker) open(m *message, first part) ([]slot, error) {
	w.budget -= m.slots
	if w.budget < 0 {
		return nil, w.malformed(m.path, "it stands for far more values than it has bytes")
	}

	if w.used+m.slots > len(w.slots) {
		w.slots = make([]slot, 2*(w.used+m.slots)) // the open frames stay where they are
	}

	slots := w.slots[w.used:][:m.slots]
	w.used += m.slots
	clear(slots)

	for p := first; ; p = w.parts[p.next] {
		if err := w.scan(m, slots, p.value); err != nil || p.next == 0 {
			return slots, err
		}
	}
}

func (w *walker) message(m *message, first part, into batch.Appender) error {
	used, parts := w.used, len(w.parts)

	slots, err := w.open(m, first)
	switch {
	case err != nil:
	case m.give != nil:
		err = m.give(w, m, slots, into)
	default:
		err = w.object(m, slots, into)
	}

	w.used, w.parts = used, w.parts[:parts]

	return err
}

func (w *walker) object(m *message, slots []slot, into batch.Appender) error {
	w.depth++
	if w.depth > w.maxDepth {
		return format.TooDeep(w.maxDepth)
	}

	if err := into.BeginObject(); err != nil {
		return err
	}

	fields := m.fields
	binders := w.binders[m.firstBinder:][:len(fields)]

	slots = slots[:len(fields)]

	for i := range fields {
		member, err := binders[i].Bind(into)
		if err != nil {
			return err
		}

		// The commonest kinds of field skip the calls to field and scalar.
		f, s := &fields[i], &slots[i]
		switch {
		case f.message != nil && s.head == whole && f.message.leaf:
			w.leaf = [leafSlots]slot{}
			if err = w.scan(f.message, w.leaf[:], s.value); err == nil {
				err = f.message.give(w, f.message, w.leaf[:], member)
			}
		case f.message != nil && s.head == whole:
			err = w.message(f.message, part{value: s.value}, member)
		case !f.plain || s.head == 0 && f.absent != zero:
			err = w.field(f, *s, member)
		case f.kind == protoreflect.StringKind:
			err = member.Text(w.bytes(s.value))
		case f.kind == protoreflect.Int32Kind:
			err = member.Int(int32Of(*s))
		default:
			err = w.scalar(f, s.value, member)
		}

		if err != nil {
			return err
		}
	}

	w.depth--

	return into.EndObject()
}

func (w *walker) field(f *field, s slot, into batch.Appender) error {
	switch {
	case f.form == list:
		return w.list(f, s.head, into)
	case f.form == mapping:
		return w.mapping(f, s.head, into)
	case s.head > 0:
		return w.message(f.message, w.parts[s.head], into)
	case s.head == whole || f.absent == zero:
		if f.message != nil {
			return w.message(f.message, part{value: s.value}, into)
		}

		return w.scalar(f, s.value, into)
	case f.absent == null:
		return into.Null()
	case f.absent == preset:
		return f.preset(into)
	}

	return w.malformed(f.path, "a required value is missing")
}

// integer decodes a value of an integer kind. For the unsigned 64-bit kinds it returns the same bits.
func integer(kind protoreflect.Kind, value uint64) int64 {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return int64(int32(value))
	case protoreflect.Uint32Kind:
		return int64(uint32(value))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(uint64(uint32(value)))
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(value)
	case protoreflect.BoolKind:
		return int64(min(value, 1))
	default:
		return int64(value)
	}
}

func (w *walker) scalar(f *field, value uint64, into batch.Appender) error {
	switch f.kind {
	case protoreflect.StringKind:
		return into.Text(w.bytes(value))
	case protoreflect.BytesKind:
		return into.Bytes(w.bytes(value))
	case protoreflect.BoolKind:
		return into.Bool(value != 0)
	case protoreflect.FloatKind:
		return into.Float(float64(math.Float32frombits(uint32(value))), 32)
	case protoreflect.DoubleKind:
		return into.Float(math.Float64frombits(value), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return w.scratch.Unsigned(into, value)
	case protoreflect.EnumKind:
		if name := f.enum.name(int32(value)); name != nil {
			return into.Text(name)
		}

		// As text, since an Enum column numbers its labels in its own way.
		w.text = strconv.AppendInt(w.text[:0], int64(int32(value)), 10)
		return into.Text(w.text)
	default:
		return into.Int(integer(f.kind, value))
	}
}

func (w *walker) list(f *field, head int32, into batch.Appender) error {
	w.depth++
	if w.depth > w.maxDepth {
		return format.TooDeep(w.maxDepth)
	}

	err := into.BeginList()
	for at := head; at != 0 && err == nil; at = w.parts[at].next {
		if p := w.parts[at]; p.packed {
			err = w.packed(f, p.value, into)
		} else {
			err = w.element(f, p.value, into)
		}
	}

	w.depth--

	if err != nil {
		return err
	}

	return into.EndList()
}

func (w *walker) element(f *field, value uint64, list batch.Appender) error {
	into, err := list.Element()
	switch {
	case err != nil:
		return err
	case f.message != nil:
		return w.message(f.message, part{value: value}, into)
	case f.kind == protoreflect.StringKind:
		return into.Text(w.bytes(value))
	}

	return w.scalar(f, value, into)
}

func (w *walker) packed(f *field, within uint64, list batch.Appender) error {
	b := w.bytes(within)
	for at := 0; at < len(b); {
		var value uint64
		if f.wire == protowire.VarintType {
			value, at = varint(b, at)
		} else {
			value, at = fixed(b, at, f.wire)
		}

		if at < 0 {
			return w.malformed(f.path, cutShort)
		}

		if err := w.element(f, value, list); err != nil {
			return err
		}
	}

	return nil
}
