package cdc

import (
	"slices"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// view is the format.Shape of the rows in some events: those of one shape of message, between
// two of the source's ALTERs. Its fields have the names that later ALTERs have given them.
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
	for _, field := range r.withKeyFields(fields) {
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

// guardTime recognises Debezium's infinities in a field that fills a time column, if no schema says that it is a time.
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

func (v *view) NewWalker() format.Walker { return newRowWalker(v) }
