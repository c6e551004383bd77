package avro

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

// Some values take no bytes, so a short record could claim any number of them. A walk has a budget of values.
const (
	freeValues    = 1 << 16
	valuesPerByte = 8
)

type walker struct {
	*shape
	binders     []batch.Binder
	conversions []logical.Site
	body        []byte
	depth       int
	budget      int
}

func (s *shape) newWalker() *walker {
	w := &walker{shape: s, binders: make([]batch.Binder, len(s.names)), conversions: make([]logical.Site, s.sites)}
	for i, name := range s.names {
		w.binders[i].Name = name
	}

	return w
}

func (w *walker) Walk(body []byte, into batch.Appender) error { return w.walk(w.root, body, into) }

func (w *walker) walk(n *node, body []byte, into batch.Appender) error {
	w.body, w.depth = body, 0
	w.budget = freeValues + w.nodes + valuesPerByte*len(body)

	end, err := w.value(n, 0, into)

	w.body = nil
	if err == nil && end != len(body) {
		return w.malformed(n, fmt.Sprintf("%d bytes follow the value", len(body)-end))
	}

	return err
}

func (w *walker) malformed(n *node, reason string) error {
	if n.path != "" {
		reason += " in field " + n.path
	}

	return fmt.Errorf("invalid Avro: %s; %s", reason, w.remedy)
}

const cutShort = "the record ends early, or holds an invalid number or length"

// long reads a zigzag varint at an index, and returns the index after it, or -1.
func long(b []byte, at int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(b)); shift += 7 {
		c := b[at]
		at++

		if shift == 63 && c > 1 {
			break
		}

		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}

	return 0, -1
}

// sized reads a length and that many bytes, and returns the index after them, or -1.
func sized(b []byte, at int) ([]byte, int) {
	size, at := long(b, at)
	if at < 0 || uint64(size) > uint64(len(b)-at) {
		return nil, -1
	}

	return b[at : at+int(size)], at + int(size)
}

// value gives the value at an index to an appender, and returns the index after it.
func (w *walker) value(n *node, at int, into batch.Appender) (int, error) {
	b := w.body
	if n.op == opUnion {
		i, next := long(b, at)
		if next < 0 || uint64(i) >= uint64(len(n.children)) {
			return 0, w.badIndex(n, next, "union has no branch", i)
		}

		n, at = n.children[i], next
	}

	if n.convert != nil {
		into = w.conversions[n.site].For(into, n.convert)
	}

	switch n.op {
	case opNull:
		return at, into.Null()
	case opBool:
		if at < len(b) {
			if b[at] > 1 {
				return 0, w.badIndex(n, at, "boolean cannot be", int64(b[at]))
			}

			return at + 1, into.Bool(b[at] == 1)
		}
	case opInt, opLong:
		if v, next := long(b, at); next >= 0 && (n.op == opLong || v == int64(int32(v))) {
			return next, into.Int(v)
		}
	case opFloat:
		if len(b)-at >= 4 {
			return at + 4, into.Float(float64(math.Float32frombits(binary.LittleEndian.Uint32(b[at:]))), 32)
		}
	case opDouble:
		if len(b)-at >= 8 {
			return at + 8, into.Float(math.Float64frombits(binary.LittleEndian.Uint64(b[at:])), 64)
		}
	case opString:
		if size, next := long(b, at); next >= 0 && uint64(size) <= uint64(len(b)-next) {
			return next + int(size), into.Text(b[next : next+int(size)])
		}
	case opBytes:
		if v, next := sized(b, at); next >= 0 {
			return next, into.Bytes(v)
		}
	case opRest:
		return len(b), into.Bytes(b[at:])
	case opFixed:
		if len(b)-at >= n.size {
			return at + n.size, into.Bytes(b[at : at+n.size])
		}
	case opEnum:
		i, next := long(b, at)
		if next < 0 || uint64(i) >= uint64(len(n.symbols)) {
			return 0, w.badIndex(n, next, "enum has no symbol", i)
		}

		return next, into.Text(n.symbols[i])
	default:
		return w.nested(n, at, into)
	}

	return 0, w.malformed(n, cutShort)
}

func (w *walker) badIndex(n *node, next int, what string, i int64) error {
	if next < 0 {
		return w.malformed(n, cutShort)
	}

	return w.malformed(n, fmt.Sprintf("the %s %d", what, i))
}

func (w *walker) nested(n *node, at int, into batch.Appender) (next int, err error) {
	w.depth++
	if w.depth > w.maxDepth {
		return 0, format.TooDeep(w.maxDepth)
	}

	switch n.op {
	case opRecord:
		next, err = w.members(n, n.children, n.firstBinder, at, into)
	case opTagged:
		next, err = w.tagged(n, at, into)
	case opArray:
		next, err = w.array(n, at, into)
	default:
		next, err = w.mapping(n, at, into)
	}

	w.depth--

	return next, err
}

func (w *walker) array(n *node, at int, into batch.Appender) (int, error) {
	if err := into.BeginList(); err != nil {
		return 0, err
	}

	next, err := w.blocks(n, at, into)
	if err != nil {
		return 0, err
	}

	return next, into.EndList()
}

func (w *walker) mapping(n *node, at int, into batch.Appender) (int, error) {
	if err := into.BeginObject(); err != nil {
		return 0, err
	}

	next, err := w.blocks(n, at, into)
	if err != nil {
		return 0, err
	}

	return next, into.EndObject()
}

const tooManyValues = "it claims far more values than it has bytes"

func (w *walker) members(n *node, children []*node, firstBinder, at int, into batch.Appender) (int, error) {
	w.budget -= len(children)
	if w.budget < 0 {
		return 0, w.malformed(n, tooManyValues)
	}

	if err := into.BeginObject(); err != nil {
		return 0, err
	}

	binders := w.binders[firstBinder:][:len(children)]
	for i, child := range children {
		member, err := binders[i].Bind(into)
		if err != nil {
			return 0, err
		}

		if at, err = w.value(child, at, member); err != nil {
			return 0, err
		}
	}

	return at, into.EndObject()
}

func (w *walker) tagged(n *node, at int, into batch.Appender) (int, error) {
	i, at := long(w.body, at)
	if at < 0 || uint64(i) >= uint64(len(n.children)) {
		return 0, w.badIndex(n, at, "union has no branch", i)
	}

	if n.children[i].op == opNull {
		return at, into.Null()
	}

	return w.members(n, n.children[i:i+1], n.firstBinder+int(i), at, into)
}

// blocks reads the entries of an array or a map.
func (w *walker) blocks(n *node, at int, into batch.Appender) (int, error) {
	for {
		var count int64
		count, at = long(w.body, at)
		if count < 0 {
			count = -count
			_, at = long(w.body, at) // the block's size, which only helps to skip it
		}

		switch {
		case at < 0:
			return 0, w.malformed(n, cutShort)
		case count == 0:
			return at, nil
		case uint64(count) > uint64(w.budget):
			return 0, w.malformed(n, tooManyValues)
		}

		w.budget -= int(count)

		for range count {
			var entry batch.Appender
			var err error
			if n.op == opArray {
				entry, err = into.Element()
			} else {
				var key []byte
				key, at = sized(w.body, at)
				if at < 0 {
					return 0, w.malformed(n, cutShort)
				}

				entry, _, err = into.Member(key)
			}

			if err == nil {
				at, err = w.value(n.children[0], at, entry)
			}

			if err != nil {
				return 0, err
			}
		}
	}
}
