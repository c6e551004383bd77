package protobuf

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// entry is a scanned entry of a map.
type entry struct {
	key   uint64
	value slot
	order int32
}

// mapping gives a map's entries in the order of their keys. Of those with one key, the last counts.
func (w *walker) mapping(f *field, head int32, into batch.Appender) error {
	w.depth++
	if w.depth > w.maxDepth {
		return format.TooDeep(w.maxDepth)
	}

	base, used := len(w.entries), w.used
	for at := head; at != 0; at = w.parts[at].next {
		slots, err := w.open(f.message, part{value: w.parts[at].value})
		if err != nil {
			return err
		}

		w.entries = append(w.entries, entry{key: slots[0].value, value: slots[1], order: at})
		w.used = used
	}

	entries, kind := w.entries[base:], f.message.fields[0].kind
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(w.compareKeys(kind, a.key, b.key), cmp.Compare(a.order, b.order)) })

	if err := into.BeginObject(); err != nil {
		return err
	}

	for i, e := range entries {
		if i+1 < len(entries) && w.compareKeys(kind, e.key, entries[i+1].key) == 0 {
			continue
		}

		member, _, err := into.Member(w.keyText(kind, e.key))
		if err == nil {
			err = w.field(&f.message.fields[1], e.value, member)
		}

		if err != nil {
			return err
		}
	}

	w.entries = w.entries[:base]
	w.depth--

	return into.EndObject()
}

func (w *walker) compareKeys(kind protoreflect.Kind, a, b uint64) int {
	if kind == protoreflect.StringKind {
		return bytes.Compare(w.bytes(a), w.bytes(b))
	}

	return cmp.Compare(integer(kind, a), integer(kind, b))
}

func (w *walker) keyText(kind protoreflect.Kind, key uint64) []byte {
	switch kind {
	case protoreflect.StringKind:
		return w.bytes(key)
	case protoreflect.BoolKind:
		w.text = strconv.AppendBool(w.text[:0], key != 0)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		w.text = strconv.AppendUint(w.text[:0], key, 10)
	default:
		w.text = strconv.AppendInt(w.text[:0], integer(kind, key), 10)
	}

	return w.text
}
