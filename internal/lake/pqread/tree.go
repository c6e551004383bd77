package pqread

import (
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// maxDepth keeps levels within a byte, and the stack small.
const maxDepth = 250

// A node is one field of a file, at any depth.
type node struct {
	field  schema.Field
	binder batch.Binder
	// id is 0 unless the file belongs to a table format that numbers its fields.
	id int
	// floor is the definition level of the node's parent, and definition its own when it is not null.
	floor, definition uint8
	// repetition is the level of a list's or a map's entries after the first.
	repetition uint8
	parts      []*node
	columns    []*column
	emit       emitter
	// byPosition is set on a tuple whose members have no names.
	byPosition bool
	sawNull    bool
}

func (n *node) setName(name string) { n.field.Name, n.binder.Name = name, []byte(name) }

// An element is a schema element with its children.
type element struct {
	*format.SchemaElement
	children []element
}

func (e element) repeated() bool { return e.RepetitionType.V == format.Repeated }

func nest(flat []format.SchemaElement, depth int) (e element, rest []format.SchemaElement, err error) {
	if len(flat) == 0 || depth == 0 {
		return e, nil, damaged("its schema is cut short, or nests too deep")
	}

	e.SchemaElement, rest = &flat[0], flat[1:]
	for range e.NumChildren.V {
		var child element
		if child, rest, err = nest(rest, depth-1); err != nil {
			return e, nil, err
		}

		e.children = append(e.children, child)
	}

	return e, rest, nil
}

// place is where in the schema an element is.
type place struct {
	path                   string
	definition, repetition uint8
}

// field builds the node for an element, whatever its repetition.
func (w *Walker) field(e element, at place) (n *node, err error) {
	floor := at.definition
	at.path = strings.TrimPrefix(at.path+"."+e.Name, ".")

	if e.RepetitionType.V == format.Optional {
		at.definition++
	}

	if e.repeated() {
		n, err = w.list(at, func(at place) (*node, error) { return w.required(e, at) })
	} else {
		n, err = w.required(e, at)
	}

	if err != nil {
		return nil, err
	}

	n.setName(strings.Clone(e.Name))
	n.id = int(e.FieldID)
	n.floor = floor
	n.field.Type.Nullable = floor < n.definition

	return n, nil
}

// required builds the node for one occurrence of an element.
func (w *Walker) required(e element, at place) (*node, error) {
	kind := annotationOf(e.SchemaElement).kind
	switch {
	case len(e.children) == 0:
		return w.leaf(e, at)
	case kind != asList && kind != asMap || len(e.children) != 1 || !e.children[0].repeated():
		return w.structure(e, at)
	}

	entry := e.children[0]

	// Older writers repeat the element itself. These are the format's rules for telling.
	wrapped := len(entry.children) == 1 && !entry.children[0].repeated() &&
		(kind == asMap || entry.Name != "array" && entry.Name != e.Name+"_tuple")
	wrapsList := len(entry.children) == 1 && entry.children[0].repeated() &&
		annotationOf(entry.SchemaElement).kind == asStored && entry.Name != "array"

	n, err := w.list(at, func(at place) (*node, error) {
		if wrapped || wrapsList {
			return w.field(entry.children[0], at)
		}

		return w.required(entry, at)
	})

	// A map whose keys are nested stays a list of pairs.
	if err == nil && kind == asMap && len(entry.children) == 2 && n.parts[0].parts[0].emit != nil {
		n.field.Type.Kind, n.parts = schema.Map, n.parts[0].parts
	}

	return n, err
}

func newNode(kind schema.Kind, at place, parts ...*node) *node {
	n := &node{field: schema.Field{Type: schema.Type{Kind: kind}}, floor: at.definition, definition: at.definition, parts: parts}
	for _, part := range parts {
		n.columns = append(n.columns, part.columns...)
	}

	return n
}

func (w *Walker) list(at place, entry func(place) (*node, error)) (*node, error) {
	part, err := entry(place{at.path, at.definition + 1, at.repetition + 1})
	if err != nil {
		return nil, err
	}

	n := newNode(schema.Array, at, part)
	n.repetition = at.repetition + 1

	return n, nil
}

func (w *Walker) structure(e element, at place) (*node, error) {
	parts := make([]*node, len(e.children))
	for i, child := range e.children {
		var err error
		if parts[i], err = w.field(child, at); err != nil {
			return nil, err
		}
	}

	return newNode(schema.Tuple, at, parts...), nil
}

var widths = map[format.Type]int{
	format.Boolean: 1, format.Int32: 4, format.Int64: 8, format.Int96: 12, format.Float: 4, format.Double: 8, format.ByteArray: 0,
}

func (w *Walker) leaf(e element, at place) (*node, error) {
	width, known := widths[e.Type.V]
	if e.Type.V == format.FixedLenByteArray {
		width, known = int(e.TypeLength.V), e.TypeLength.V > 0
	}

	n := newNode(schema.Nothing, at)
	if known && e.Type.Valid {
		n.field.Type, n.emit = scalarOf(e.Type.V, width, annotationOf(e.SchemaElement))
	}

	if n.emit == nil {
		return nil, damaged("column %s has no valid type", at.path)
	}

	n.columns = []*column{{
		name: strings.Clone(at.path), index: w.leaves, physical: e.Type.V, width: width,
		maxDefinition: at.definition, maxRepetition: at.repetition, memory: &w.memory, headers: w.headers,
	}}

	w.leaves++

	return n, nil
}

// adoptModel gives the fields the names, types and roles that sinkd stored with them.
func (w *Walker) adoptModel(stored string) error {
	model, err := lake.DecodeColumns([]byte(stored))
	if err != nil {
		return fmt.Errorf("its %s metadata cannot be read: %w", lake.ColumnsKey, err)
	}

	for _, n := range w.fields {
		// A tool that rewrote the file may have made a column of the folder.
		name := model.ColumnOf(n.field.Name)
		if !slices.ContainsFunc(w.fields, func(other *node) bool { return other.field.Name == name }) {
			n.setName(name)
		}

		if i := slices.IndexFunc(model.Fields, func(f schema.Field) bool { return f.Name == n.field.Name }); i >= 0 {
			n.field.Role, n.field.Aliases, n.field.Key = model.Fields[i].Role, model.Fields[i].Aliases, model.Fields[i].Key
			n.adopt(model.Fields[i].Type)
		}
	}

	return nil
}

// adopt takes a type only where the file has what it is stored as, since a tool that rewrites a file may keep its metadata.
func (n *node) adopt(model schema.Type) {
	t := &n.field.Type
	if n.emit == nil {
		if model.Kind == t.Kind && len(model.Fields) == len(n.parts) {
			n.byPosition = t.Kind == schema.Tuple && model.Fields[0].Name == ""
			for i, part := range n.parts {
				part.adopt(model.Fields[i].Type)
			}
		}

		return
	}

	isInstant := model.Kind == schema.DateTime || model.Kind == schema.DateTime64
	if t.Kind == schema.String && t.Content != schema.Binary && (lake.StoredAsText(model) || model.Kind == schema.JSON) ||
		t.Kind == schema.Date32 && model.Kind == schema.Date ||
		t.Kind == schema.DateTime64 && isInstant && t.Scale == lake.StoredScale(model) ||
		model.Kind == schema.FixedString && model.Size == n.columns[0].width && t.Content == schema.Binary {
		model.Nullable, model.Content, model.FullRange = t.Nullable, schema.AnyBytes, false
		*t = model
	}
}

// describe returns the node as a field. With seenOnly, it is nullable only where a null has been read.
func (n *node) describe(seenOnly bool) schema.Field {
	field := n.field
	field.Type.Nullable = field.Type.Nullable && (n.sawNull || !seenOnly)

	for _, part := range n.parts {
		inner := part.describe(seenOnly)
		if field.Type.Kind != schema.Tuple || n.byPosition {
			inner.Name = ""
		}

		field.Type.Fields = append(field.Type.Fields, inner)
	}

	return field
}
