package cdc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// view is a format.Shape: the rows in messages of one shape, from one stretch between
// the source's ALTERs, with fields under the names that they have come to have.
type view struct {
	reader *Reader
	// shape is nil for tombstones.
	shape  format.Shape
	form   form
	at     mirror.Point
	schema *schema.Schema
	// typed is set once the table is known to need no other types for it.
	typed bool
}

func newView(r *Reader, shape format.Shape, f form, at mirror.Point) *view {
	v := &view{reader: r, shape: shape, form: f, at: at}
	if shape == nil || shape.Schema() == nil {
		return v
	}

	fields := shape.Schema().Fields()
	if f == enveloped {
		i := slices.IndexFunc(fields, func(f schema.Field) bool { return f.Name == "after" })
		if i < 0 || fields[i].Type.Kind != schema.Tuple {
			return v
		}

		fields = fields[i].Type.Fields
	}

	var row []schema.Field
	for _, field := range fields {
		if name, ok := v.name(field.Name); ok {
			field.Name = name
			row = append(row, field)
		}
	}

	v.schema = schema.New(shape.Schema().Identity(), row)

	return v
}

// name returns what a field is called now, or false if it is not stored.
func (v *view) name(field string) (string, bool) {
	if v.form == flattened && (field == flatOp || field == flatDeleted) {
		return "", false
	}

	return v.reader.table.nameOf(field, v.at)
}

// guardTime recognises infinities in a field that fills a time column, where no schema does.
func (v *view) guardTime(name string, member batch.Appender) batch.Appender {
	t := v.reader.table

	if v.schema != nil || member == batch.Discard {
		return member
	}

	for _, i := range t.columnsOf(t.columns, name) {
		if slices.Contains([]schema.Kind{schema.Date, schema.Date32, schema.DateTime, schema.DateTime64}, t.columns[i].Type.Kind) {
			return logical.WithInfinities(member)
		}
	}

	return member
}

func (v *view) Schema() *schema.Schema { return v.schema }

func (v *view) NewWalker() format.Walker {
	w := &rowWalker{view: v, image: image{Refuser: batch.Refuser{Holds: "a table's row, which must be an object"}}}
	w.image.walker, w.envelope = w, imageIn{Appender: batch.Discard, image: &w.image}

	if v.shape != nil {
		w.message = v.shape.NewWalker()
	}

	return w
}

// rowWalker gives the row of the event that its reader has open. It serves any event, at the price of a lookup a field.
type rowWalker struct {
	*view
	message  format.Walker
	envelope imageIn
	image    image
	into     batch.Appender
	members  map[string]batch.Appender
	wrapped  []byte
}

func (w *rowWalker) Walk(body []byte, into batch.Appender) error {
	const maxMembers = 4096
	if into != w.into || len(w.members) > maxMembers {
		w.into, w.members = into, map[string]batch.Appender{}
	}

	r := w.reader

	if err := into.BeginObject(); err != nil {
		return err
	}

	w.image.masked, w.image.keyed = nil, nil

	if r.event.op == opDelete {
		// The key is to be believed: PostgreSQL invents values in the row before a delete.
		if err := w.giveKey(); err != nil {
			return err
		}
	}

	if r.event.image != nil {
		target := batch.Appender(&w.image)
		w.image.masked = r.event.image.unchanged

		if w.form == enveloped {
			target, w.envelope.name = &w.envelope, "after"
			if r.event.op == opDelete {
				w.envelope.name = "before"
			}
		}

		if err := w.message.Walk(body, target); err != nil {
			return err
		}
	}

	return into.EndObject()
}

func (w *rowWalker) giveKey() (err error) {
	key, table := &w.reader.key, w.reader.table

	// Bytes, decimals and times read differently with and without a schema, and the delete must have its row's key.
	unlike := key.kind == namedKey && w.shape != nil && (w.shape.Schema() == nil) != (key.shape.Schema() == nil)
	switch image := w.reader.event.image; {
	case unlike && table.jsonValues && !key.isFramed:
		err = w.giveAsRow(key.body)
		w.image.keyed = key.fields.list
	case unlike && image != nil && image.fields.has(key.fields.list...):
	case key.kind == namedKey:
		err = key.giver.Walk(key.body, &w.image)
		w.image.keyed = key.fields.list
	case key.kind == scalarKey && image == nil && table.mirror && len(table.key) == 1:
		var member batch.Appender
		if member, _, err = w.image.Member([]byte(table.columns[table.key[0]].Name)); err == nil {
			err = key.giver.Walk(key.body, member)
		}
	}

	return err
}

// giveAsRow reads a JSON key as if it were the row of a message of this shape.
func (w *rowWalker) giveAsRow(key []byte) error {
	if w.form != enveloped {
		return w.message.Walk(key, &w.image)
	}

	w.envelope.name = "before"
	if w.schema != nil {
		w.envelope.name = "after"
	}

	w.wrapped = fmt.Appendf(w.wrapped[:0], `{%q:%s}`, w.envelope.name, key)

	return w.message.Walk(w.wrapped, &w.envelope)
}

// imageIn picks one image out of an envelope.
type imageIn struct {
	batch.Appender
	name  string
	image *image
}

func (e *imageIn) Member(name []byte) (batch.Appender, bool, error) {
	if string(name) == e.name {
		return e.image, false, nil
	}

	return batch.Discard, false, nil
}

// image adds an object's members to the row that its walker has open.
type image struct {
	batch.Refuser
	walker        *rowWalker
	masked, keyed []string
}

func (*image) BeginObject() error { return nil }
func (*image) EndObject() error   { return nil }

func (i *image) Member(field []byte) (batch.Appender, bool, error) {
	isField := func(name string) bool { return name == string(field) }
	w := i.walker

	if slices.ContainsFunc(i.keyed, isField) {
		return batch.Discard, false, nil
	}

	if slices.ContainsFunc(i.masked, isField) {
		// With no column to fill, the placeholder goes on to ask for one.
		if name, _ := w.name(string(field)); len(w.reader.table.columnsOf(w.reader.table.columns, name)) > 0 {
			return batch.Discard, false, nil
		}
	}

	if member := w.members[string(field)]; member != nil {
		return member, false, nil
	}

	member := batch.Discard
	if name, ok := w.name(string(field)); ok {
		var err error
		if member, _, err = w.into.Member([]byte(name)); err != nil {
			return nil, false, err
		}

		member = w.guardTime(name, member)
	}

	w.members[string(field)] = member

	return member, false, nil
}

// errUnusual sends a message that the quick walk cannot serve the long way.
var errUnusual = errors.New("the event needs a closer look")

// quickEnvelope takes the usual event in one walk, with every member bound once: an insert or an
// update, whole, of the shape and the stretch of one that was stored before.
type quickEnvelope struct {
	batch.Refuser
	walker format.Walker
	after  quickImage
	epoch  int
	key    []string
	kind   keyKind
}

func newQuickEnvelope(v *view, epoch int) *quickEnvelope {
	return &quickEnvelope{walker: v.shape.NewWalker(), after: quickImage{view: v}, epoch: epoch}
}

func (*quickEnvelope) BeginObject() error { return nil }
func (*quickEnvelope) EndObject() error   { return nil }

func (q *quickEnvelope) Member(name []byte) (batch.Appender, bool, error) {
	probe := q.after.view.reader.probe
	switch string(name) {
	case "after":
		return &q.after, true, nil
	case "op":
		return &probe.op, true, nil
	case "source":
		return &probe.source, true, nil
	}

	return batch.Discard, true, nil
}

type quickImage struct {
	batch.Refuser
	view  *view
	ended bool
}

func (*quickImage) Null() error          { return errUnusual }
func (i *quickImage) BeginObject() error { return i.view.reader.row.BeginObject() }

func (i *quickImage) EndObject() error {
	i.ended = true
	return nil
}

func (i *quickImage) Member(field []byte) (batch.Appender, bool, error) {
	r := i.view.reader

	name, ok := i.view.name(string(field))
	if !ok {
		return batch.Discard, true, nil
	}

	member, stable, err := r.row.Member([]byte(name))
	if err != nil || member == batch.Discard {
		return member, stable, err
	}

	member = i.view.guardTime(name, member)
	if s := i.view.schema; s != nil {
		if at := schema.Find(s.Fields(), name); at >= 0 && !mayBeLarge(s.Fields()[at].Type) {
			return member, stable, nil
		}
	}

	return newWatch(member, r.table.placeholder, func() error { return errUnusual }), stable, nil
}

// mayBeLarge reports whether PostgreSQL could store a value of the type out of line.
func mayBeLarge(t schema.Type) bool {
	return t.Width() == 0 || t.Kind == schema.Decimal || t.Kind == schema.FixedString
}
