package pqread

import (
	"errors"
	"fmt"
	"io"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A Walker reads files of one Signature, one after another. It serves one goroutine.
type Walker struct {
	fields  []*node
	leaves  int
	own     bool
	memory  allowance
	headers *headerDecoder
	key     keySpeller

	picked  []*node
	columns []*column

	file *File
	// group is the next row group, and left counts the rows of the one before it.
	group int
	left  int64
	// rowBytes is roughly what the last row takes in a batch.
	rowBytes int
	newNulls bool
}

// NewWalker compiles a file's schema. It has picked every field.
func NewWalker(f *File) (*Walker, error) {
	root, rest, err := nest(f.meta.Schema, maxDepth)
	if err != nil {
		return nil, err
	}

	if len(rest) > 0 || len(root.children) == 0 {
		return nil, damaged("its schema is not one list of columns")
	}

	w := &Walker{headers: newHeaderDecoder(), key: keySpeller{Refuser: batch.Refuser{Holds: "the key of a map"}}}
	top, err := w.structure(root, place{})
	if err != nil {
		return nil, err
	}

	w.fields = top.parts
	w.Pick(func(int) bool { return true })

	if stored := f.model(); stored != "" {
		w.own = true
		return w, w.adoptModel(stored)
	}

	return w, nil
}

// WrittenBySinkd reports whether the files have sinkd's column model.
func (w *Walker) WrittenBySinkd() bool { return w.own }

// Fields returns the files' fields, as they are declared.
func (w *Walker) Fields() []schema.Field { return w.describe(false) }

// FieldsSeen is Fields, but with types that are nullable only where a null has been read.
func (w *Walker) FieldsSeen() []schema.Field { return w.describe(true) }

// NewNulls reports whether FieldsSeen has changed since the last call.
func (w *Walker) NewNulls() (changed bool) {
	changed, w.newNulls = w.newNulls, false
	return changed
}

func (w *Walker) describe(seenOnly bool) []schema.Field {
	fields := make([]schema.Field, len(w.fields))
	for i, n := range w.fields {
		fields[i] = n.describe(seenOnly)
	}

	return fields
}

// Pick chooses the fields to read, by their index. The others are never fetched.
func (w *Walker) Pick(keep func(field int) bool) {
	w.picked, w.columns = nil, nil
	for i, n := range w.fields {
		if keep(i) {
			w.picked = append(w.picked, n)
			w.columns = append(w.columns, n.columns...)
		}
	}
}

// Start makes a row of a file the next.
func (w *Walker) Start(f *File, row int64) error {
	w.file, w.group, w.left, w.memory.limit = f, 0, 0, f.limit
	for groups := f.meta.RowGroups; w.group < len(groups) && groups[w.group].NumRows <= row; w.group++ {
		row -= groups[w.group].NumRows
	}

	for ; row > 0; row-- {
		if _, err := w.Next(batch.Discard); err != nil {
			return err
		}
	}

	return nil
}

// Stop lets go of the file, and of buffers that are too large to keep idle.
func (w *Walker) Stop() {
	const maxIdleBytes = 2 << 20

	drop := w.memory.used > maxIdleBytes
	for _, c := range w.columns {
		c.chunk = chunk{}
		if drop {
			c.buffers = buffers{}
		}
	}

	w.file, *w.headers = nil, *newHeaderDecoder()

	if drop {
		w.memory.used = 0
	}
}

// Next gives the next row's picked fields to an open object, and returns roughly their size.
// After the last row it returns io.EOF. After any other error the walker must be started again.
func (w *Walker) Next(into batch.Appender) (size int, err error) {
	for w.left == 0 {
		if err := w.nextGroup(); err != nil {
			return 0, err
		}
	}

	w.rowBytes = 0
	if err := w.members(w.picked, into, 0); err != nil {
		return w.rowBytes, err
	}

	w.left--
	if w.left == 0 {
		for _, c := range w.columns {
			if c.at < c.entries || c.left > 0 {
				return 0, c.fail(damaged("it has more rows than its row group"))
			}
		}
	}

	return w.rowBytes, nil
}

func (w *Walker) nextGroup() error {
	if w.group == len(w.file.meta.RowGroups) {
		return io.EOF
	}

	group := &w.file.meta.RowGroups[w.group]
	w.group++
	if group.NumRows == 0 {
		return nil
	}

	if len(group.Columns) != w.leaves {
		return damaged("a row group has %d columns, and the schema %d", len(group.Columns), w.leaves)
	}

	for _, c := range w.columns {
		if err := c.start(w.file, group); err != nil {
			return err
		}
	}

	w.left = group.NumRows

	return nil
}

func (w *Walker) members(members []*node, into batch.Appender, repetition uint8) error {
	for _, n := range members {
		member, err := n.binder.Bind(into)
		if err == nil {
			err = w.walk(n, member, repetition)
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// walk gives one value, whose first entry in each column repeats at the given level.
func (w *Walker) walk(n *node, into batch.Appender, repetition uint8) error {
	first := n.columns[0]
	definition, err := first.peek(repetition)
	if err != nil {
		return err
	}

	w.rowBytes += 8
	switch {
	case definition < n.floor:
		return first.fail(errLevels)
	case definition < n.definition:
		if !n.sawNull {
			n.sawNull, w.newNulls = true, true
		}

		if err := n.skip(definition, repetition); err != nil {
			return err
		}

		return into.Null()
	case n.emit != nil:
		raw, ok := first.value()
		if !ok {
			return first.fail(errShortPage)
		}

		w.rowBytes += len(raw)

		return n.emit(raw, into)
	case n.field.Type.Kind == schema.Tuple:
		return w.tuple(n, into, repetition)
	case n.field.Type.Kind == schema.Map:
		if err := into.BeginObject(); err != nil {
			return err
		}

		if err := w.entries(n, into, definition, repetition); err != nil {
			return err
		}

		return into.EndObject()
	default:
		if err := into.BeginList(); err != nil {
			return err
		}

		if err := w.entries(n, into, definition, repetition); err != nil {
			return err
		}

		return into.EndList()
	}
}

// skip consumes the one entry that each column has for a null, or for an empty list.
func (n *node) skip(definition, repetition uint8) error {
	for _, c := range n.columns {
		own, err := c.peek(repetition)
		if err != nil {
			return err
		}

		if own != definition {
			return c.fail(errLevels)
		}

		c.at++
	}

	return nil
}

func (w *Walker) tuple(n *node, into batch.Appender, repetition uint8) error {
	if !n.byPosition {
		if err := into.BeginObject(); err != nil {
			return err
		}

		if err := w.members(n.parts, into, repetition); err != nil {
			return err
		}

		return into.EndObject()
	}

	if err := into.BeginList(); err != nil {
		return err
	}

	for _, part := range n.parts {
		if err := w.element(part, into, repetition); err != nil {
			return err
		}
	}

	return into.EndList()
}

func (w *Walker) element(n *node, list batch.Appender, repetition uint8) error {
	element, err := list.Element()
	if err != nil {
		return err
	}

	return w.walk(n, element, repetition)
}

// entries gives those of an open list or map.
func (w *Walker) entries(n *node, into batch.Appender, definition, repetition uint8) (err error) {
	if definition == n.definition {
		return n.skip(definition, repetition)
	}

	for more := true; more; repetition = n.repetition {
		if n.field.Type.Kind == schema.Map {
			err = w.pair(n, into, repetition)
		} else {
			err = w.element(n.parts[0], into, repetition)
		}

		if err != nil {
			return err
		}

		// A few bytes of levels can claim billions of entries.
		if w.rowBytes > w.memory.limit/4 {
			return overLimit(w.memory.limit)
		}

		if more, err = n.columns[0].repeats(n.repetition); err != nil {
			return err
		}
	}

	return nil
}

func (w *Walker) pair(n *node, into batch.Appender, repetition uint8) error {
	if err := w.walk(n.parts[0], &w.key, repetition); err != nil {
		if refused, ok := errors.AsType[*batch.ValueError](err); ok {
			return n.columns[0].fail(fmt.Errorf("%w: %s", errDamaged, refused.Reason))
		}

		return err
	}

	value, _, err := into.Member(w.key.text)
	if err != nil {
		return err
	}

	return w.walk(n.parts[1], value, repetition)
}
