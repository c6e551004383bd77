package shape

import (
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// outline is the shape of the rows that one route makes of one of the format's shapes. It belongs to its shaper's goroutine.
type outline struct {
	shaper *Shaper
	source format.Shape
	route  *route
	// schema lacks the fields that are parsed or set, whose types only their values can tell.
	schema *schema.Schema
	// rewritten are the members of a document that hold those fields.
	rewritten []string
}

// HasUntypedFields reports whether a shape's rows can have fields that its schema, if it has one, lacks.
func HasUntypedFields(shape format.Shape) bool {
	o, ok := shape.(*outline)
	return shape.Schema() == nil || ok && len(o.rewritten) > 0
}

// SourceOf returns the format's shape that a row's was made of.
func SourceOf(shape format.Shape) format.Shape {
	if o, ok := shape.(*outline); ok {
		return o.source
	}

	return shape
}

func (s *Shaper) newOutline(from format.Shape, by *route) *outline {
	o := &outline{shaper: s, source: from, route: by, schema: from.Schema()}

	o.follow(s.program.transform)
	o.follow(by.transform)

	return o
}

// follow does to the schema what a transform does to rows.
func (o *outline) follow(t *transform) {
	for _, path := range t.parse {
		o.rewrite(path)
	}

	for _, a := range t.set {
		o.rewrite(a.field)
	}

	if o.schema == nil {
		return
	}

	fields := o.schema.Fields()

	forget := func(schema.Field) []schema.Field { return nil }

	for _, path := range t.parse {
		fields = replace(fields, path.String(), forget)
	}

	if t.explode != nil {
		fields = replace(fields, t.explode.String(), oneElement)
	}

	for _, a := range t.set {
		fields = replace(fields, a.field.String(), forget)
	}

	o.schema = schema.New(o.schema.Identity(), fields)
}

func (o *outline) rewrite(field *value.Path) {
	for _, name := range field.Heads() {
		if !slices.Contains(o.rewritten, name) {
			o.rewritten = append(o.rewritten, name)
		}
	}
}

func oneElement(list schema.Field) []schema.Field {
	if list.Type.Kind != schema.Array {
		return []schema.Field{list}
	}

	element := schema.Field{Name: list.Name, Aliases: list.Aliases, Type: list.Type.Fields[0].Type}
	element.Type.Nullable = true

	return []schema.Field{element}
}

// replace returns fields in which the one at a path has given way to what by makes of it.
func replace(fields []schema.Field, path string, by func(schema.Field) []schema.Field) (replaced []schema.Field) {
	for _, field := range fields {
		if field.Name == path {
			replaced = append(replaced, by(field)...)
			continue
		}

		if rest, within := strings.CutPrefix(path, field.Name+"."); within && field.Type.Kind == schema.Tuple {
			field.Type.Fields = slices.Clip(replace(field.Type.Fields, rest, by))
			field.DefaultKind, field.Default = schema.NoDefault, ""

			if len(field.Type.Fields) == 0 {
				continue
			}
		}

		replaced = append(replaced, field)
	}

	return replaced
}

func (o *outline) Name() string           { return format.NameOf(o.source) }
func (o *outline) Schema() *schema.Schema { return o.schema }

func (o *outline) NewWalker() format.Walker {
	if o.shaper.program.needsWholeTree {
		return &treeWalker{shaper: o.shaper}
	}

	return &documentWalker{outline: o, body: o.source.NewWalker()}
}

// treeWalker gives the shaper's row, and has no use for a body.
type treeWalker struct {
	shaper *Shaper
	player value.Player
}

func (w *treeWalker) Walk(_ []byte, into batch.Appender) error {
	return w.player.Play(&w.shaper.row.Tree, into)
}

// documentWalker gives a document as it came, but with the rewritten members of the shaper's row.
type documentWalker struct {
	*outline
	body    format.Walker
	overlay *value.Overlay
}

func (w *documentWalker) Walk(body []byte, into batch.Appender) error {
	row := w.shaper.row

	if len(w.rewritten) > 0 {
		if w.overlay == nil || !format.IsSame(w.overlay.Appender, into) {
			w.overlay = value.NewOverlay(into, w.rewritten, w.shaper.program.members)
		}

		w.overlay.Tree, into = &row.Tree, w.overlay
	}

	return row.WalkAgain(w.body, body, into)
}
