package native

import (
	"encoding/binary"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// The serialisations that a column's prefix chooses.
const (
	sharedDictionaries = 1
	jsonAsText         = 1
	plainAlternatives  = 0
)

var emptyObject = []byte("{}")

// writePrefix writes what every level of a type needs before any level's data.
func writePrefix(w *wire.Writer, t *schema.Type) {
	if t.LowCardinality {
		w.UInt64(sharedDictionaries)
	}

	switch t.Kind {
	case schema.JSON:
		w.UInt64(jsonAsText)
	case schema.Variant:
		w.UInt64(plainAlternatives)
	case schema.Dynamic:
		writeDynamicPrefix(w)
	default:
	}

	for i := range t.Fields {
		writePrefix(w, &t.Fields[i].Type)
	}
}

func writeColumn(w *wire.Writer, t *schema.Type, slots runs) {
	if t.LowCardinality {
		writeDictionary(w, t, slots)
		return
	}

	if t.Nullable {
		writeMarks(w, slots, [...]byte{batch.Present: 0, batch.Null: 1, batch.Absent: 1})
	}

	switch t.Kind {
	case schema.Array, schema.Map:
		announce(w, wire.Words, slots)
		writeOffsets(w, slots)
		w.Expect(wire.Mixed)

		for i := range t.Fields {
			writeColumn(w, &t.Fields[i].Type, elements(slots, i))
		}
	case schema.Tuple:
		for i := range t.Fields {
			writeColumn(w, &t.Fields[i].Type, members(slots, i))
		}

		if len(t.Fields) == 0 {
			writePlaceholders(w, slots)
		}
	case schema.Variant:
		writeVariant(w, t, slots)
	case schema.Dynamic:
		writeDynamic(w, slots)
	case schema.Nothing:
		writePlaceholders(w, slots)
	default:
		width := t.Width()
		announce(w, contentOf(t), slots)

		for r := range slots {
			writeValues(w, t, width, r)
		}

		w.Expect(wire.Mixed)
	}
}

func contentOf(t *schema.Type) wire.Content {
	switch {
	case t.Kind == schema.String:
		return wire.Strings
	case t.Width() == 8:
		return wire.Words
	default:
		return wire.Mixed
	}
}

// announce tells the writer what a column holds, if it is long enough for that to matter.
func announce(w *wire.Writer, content wire.Content, slots runs) {
	const minSlots = 8192

	if content != wire.Mixed && countSlots(slots) >= minSlots {
		w.Expect(content)
	}
}

// writePlaceholders writes the byte that a value with no content takes.
func writePlaceholders(w *wire.Writer, slots runs) {
	for r := range slots {
		w.Repeat('0', r.len())
	}
}

// writeMarks writes a byte for each slot, chosen by its mark.
func writeMarks(w *wire.Writer, slots runs, bytes [3]byte) {
	for r := range slots {
		switch {
		case r.Column == nil:
			w.Repeat(bytes[batch.Absent], r.len())
		case len(r.Marks) == 0:
			w.Repeat(bytes[batch.Present], r.len())
		default:
			for marks := r.Marks[r.from:r.to]; len(marks) > 0; {
				n := min(len(marks), w.Reserve(1))
				buf := w.Buf
				for _, mark := range marks[:n] {
					buf = append(buf, bytes[mark])
				}

				w.Buf, marks = buf, marks[n:]
			}
		}
	}
}

func writeOffsets(w *wire.Writer, slots runs) {
	var total uint64
	for r := range slots {
		if r.Column == nil {
			for range r.len() {
				w.UInt64(total)
			}

			continue
		}

		base := total - uint64(r.Start(r.from))
		for ends := r.Ends[r.from:r.to]; len(ends) > 0; {
			n := min(len(ends), w.Reserve(8))
			buf := w.Buf
			for _, end := range ends[:n] {
				buf = binary.LittleEndian.AppendUint64(buf, base+uint64(end))
			}

			w.Buf, ends = buf, ends[n:]
		}

		total = base + uint64(r.Start(r.to))
	}
}

func writeValues(w *wire.Writer, t *schema.Type, width int, r run) {
	switch {
	case t.Kind == schema.JSON:
		for i := r.from; i < r.to; i++ {
			if r.Column == nil || len(r.Bytes(i)) == 0 {
				w.String(emptyObject)
			} else {
				w.String(r.Bytes(i))
			}
		}
	case r.Column == nil && t.Kind == schema.Enum:
		var first [2]byte
		binary.LittleEndian.PutUint16(first[:], uint16(t.Labels[0].Value))

		for range r.len() {
			w.Reserve(width)
			w.Buf = append(w.Buf, first[:width]...)
		}
	case r.Column == nil:
		w.Repeat(0, r.len()*max(width, 1))
	case t.Kind == schema.String:
		writeStrings(w, r)
	case t.Kind == schema.UUID:
		writeUUIDs(w, r.Data[r.from*width:r.to*width])
	default:
		w.Raw(r.Data[r.from*width : r.to*width])
	}
}

func writeStrings(w *wire.Writer, r run) {
	buf, data, start := w.Buf, r.Data, r.Start(r.from)
	for _, end := range r.Ends[r.from:r.to] {
		value := data[start:end]
		start = int(end)

		// Copies of 16 bytes need no call, and no branch on the length. One of 32 would be a call.
		const short, step = 64, 16

		if at := len(buf); len(value) <= short && cap(value) >= short && cap(buf)-at > short {
			to, from := (*[1 + short]byte)(buf[at:at+1+short]), (*[short]byte)(value[:short])
			to[0] = byte(len(value))
			*(*[step]byte)(to[1:]) = [step]byte(from[:])
			*(*[step]byte)(to[1+step:]) = [step]byte(from[step:])
			*(*[step]byte)(to[1+2*step:]) = [step]byte(from[2*step:])
			*(*[step]byte)(to[1+3*step:]) = [step]byte(from[3*step:])
			buf = buf[:at+1+len(value)]

			continue
		}

		if len(value) < 0x80 && len(value) < cap(buf)-len(buf) {
			buf = append(append(buf, byte(len(value))), value...)
			continue
		}

		w.Buf = buf
		w.String(value)
		buf = w.Buf
	}

	w.Buf = buf
}

// writeUUIDs writes each half as a little-endian number.
func writeUUIDs(w *wire.Writer, data []byte) {
	for len(data) > 0 {
		n := min(len(data), 8*w.Reserve(8))
		buf := w.Buf
		for i := 0; i < n; i += 8 {
			buf = binary.LittleEndian.AppendUint64(buf, binary.BigEndian.Uint64(data[i:]))
		}

		w.Buf, data = buf, data[n:]
	}
}
