package avro

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

type pendingDefault struct {
	field *schema.Field
	node  *node
	value any // as the schema's parser gives it
}

// setDefaults encodes each default and walks it, so that it means what the same value in a record would.
func (c *compiler) setDefaults() {
	w := c.newWalker()
	for _, pending := range c.pending {
		if body, ok := c.encode(nil, pending.node, pending.value, 0); ok {
			logical.SetDefault(pending.field, func(into batch.Appender) error { return w.walk(pending.node, body, into) })
		}
	}
}

// encode appends a default value, and reports whether it suits the node.
func (c *compiler) encode(dst []byte, n *node, value any, depth int) ([]byte, bool) {
	if depth > c.maxDepth {
		return nil, false
	}

	if n.op == opUnion || n.op == opTagged {
		for i, branch := range n.children {
			if out, ok := c.encode(binary.AppendVarint(dst, int64(i)), branch, value, depth); ok {
				return out, true
			}
		}

		return nil, false
	}

	switch v := value.(type) {
	case nil:
		return dst, n.op == opNull
	case bool:
		if v {
			return append(dst, 1), n.op == opBool
		}

		return append(dst, 0), n.op == opBool
	case int32:
		return binary.AppendVarint(dst, int64(v)), n.op == opInt
	case int64:
		return binary.AppendVarint(dst, v), n.op == opLong
	case float32:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(v)), n.op == opFloat
	case float64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v)), n.op == opDouble
	case string:
		if i := slices.IndexFunc(n.symbols, func(s []byte) bool { return string(s) == v }); i >= 0 {
			return binary.AppendVarint(dst, int64(i)), true
		}

		return appendSized(dst, v), n.op == opString
	case []byte:
		if n.op == opFixed {
			return append(dst, v...), len(v) == n.size
		}

		return appendSized(dst, string(v)), n.op == opBytes
	case []any:
		return c.encodeArray(dst, n, v, depth+1)
	case map[string]any:
		return c.encodeObject(dst, n, v, depth+1)
	}

	return nil, false
}

func appendSized(dst []byte, v string) []byte {
	return append(binary.AppendVarint(dst, int64(len(v))), v...)
}

func (c *compiler) encodeArray(dst []byte, n *node, items []any, depth int) ([]byte, bool) {
	ok := n.op == opArray
	for i := 0; ok && i < len(items); i++ {
		dst, ok = c.encode(binary.AppendVarint(dst, 1), n.children[0], items[i], depth)
	}

	return append(dst, 0), ok
}

func (c *compiler) encodeObject(dst []byte, n *node, members map[string]any, depth int) ([]byte, bool) {
	if n.op == opRecord {
		ok := true
		for i := 0; ok && i < len(n.children); i++ {
			value, given := members[string(c.names[n.firstBinder+i])]
			if !given {
				value = c.defaultOf(n.children[i])
			}

			dst, ok = c.encode(dst, n.children[i], value, depth)
		}

		return dst, ok
	}

	ok := n.op == opMap
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !ok {
			break
		}

		// Each entry is a block of one.
		dst = appendSized(binary.AppendVarint(dst, 1), key)
		dst, ok = c.encode(dst, n.children[0], members[key], depth)
	}

	return append(dst, 0), ok
}

// defaultOf returns the default of the field whose type is n, or nil.
func (c *compiler) defaultOf(n *node) any {
	if i := slices.IndexFunc(c.pending, func(p pendingDefault) bool { return p.node == n }); i >= 0 {
		return c.pending[i].value
	}

	return nil
}
