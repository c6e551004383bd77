package value

import (
	"slices"
	"unsafe"
)

// An arena that one large record has grown past these gives its memory back.
const maxKeptValues, maxKeptBytes = 1 << 13, 1 << 20

// Arena is the memory of the values of one record. It serves one goroutine.
type Arena struct {
	// Bytes may be appended to, to build a text.
	Bytes  []byte
	values []Value

	// MaxValues bounds what recorders may hold at once.
	MaxValues int
	// earlier counts the values of other records, which MaxValues leaves out.
	earlier int
	// open has the items of the lists and objects that are being recorded, and starts where each of those begins.
	open   []Value
	starts []int
	// awaited has a bit for each selected member that the walk has yet to give.
	awaited uint64
	// body is the document that is being recorded.
	body []byte
	// names counts those that recorders remember. When there are too many, a new generation forgets them.
	names, generation int
}

// Mark is a point to which an arena can be rewound.
type Mark struct{ bytes, values int }

// Mark returns the present point.
func (a *Arena) Mark() Mark { return Mark{len(a.Bytes), len(a.values)} }

// Rewind frees the values that were made since a mark.
func (a *Arena) Rewind(m Mark) { a.Bytes, a.values = a.Bytes[:m.bytes], a.values[:m.values] }

// Reset frees all values.
func (a *Arena) Reset() {
	a.Rewind(Mark{})
	a.body, a.earlier = nil, 0

	if cap(a.values) > maxKeptValues || cap(a.open) > maxKeptValues || cap(a.Bytes) > maxKeptBytes {
		a.Bytes, a.values, a.open = nil, nil, nil
	}

	if a.names >= maxNames {
		a.names = 0
		a.generation++
	}
}

// StartAnother is Reset for an arena that must keep the values of the records so far.
func (a *Arena) StartAnother() { a.earlier = len(a.values) }

// Size returns the bytes that the values take.
func (a *Arena) Size() int { return len(a.Bytes) + len(a.values)*int(unsafe.Sizeof(Value{})) }

// TextSince returns what has been appended to Bytes since it had a length.
func (a *Arena) TextSince(start int) Value { return OfText(a.Bytes[start:len(a.Bytes):len(a.Bytes)]) }

// Copy returns a text's bytes in the arena.
func (a *Arena) Copy(text []byte) []byte {
	start := len(a.Bytes)
	a.Bytes = append(a.Bytes, text...)

	return a.Bytes[start:len(a.Bytes):len(a.Bytes)]
}

// keep is Copy, except for a text that lies within the document.
func (a *Arena) keep(text []byte) []byte {
	// Two slices of one array that reach its end have capacities that differ by their distance.
	start := cap(a.body) - cap(text)
	if len(text) > 0 && start >= 0 && start+len(text) <= len(a.body) && &a.body[start] == &text[0] {
		return text
	}

	return a.Copy(text)
}

// Items returns a copy of some items, with room to append more.
func (a *Arena) Items(items []Value, room int) []Value {
	start := len(a.values)
	a.values = append(a.values, items...)
	a.values = append(a.values, make([]Value, room)...)

	return a.values[start : start+len(items) : len(a.values)]
}

// reserve returns room for n values, which is not cleared.
func (a *Arena) reserve(n int) []Value {
	start := len(a.values)
	if cap(a.values)-start < n {
		a.values = slices.Grow(a.values, n)
	}

	a.values = a.values[:start+n]

	return a.values[start : start+n : start+n]
}
