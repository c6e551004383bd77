// Package formattest shows what a format makes of a message, for tests.
package formattest

import (
	"context"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Nowhere is the origin of a message that has no topic and no headers.
var Nowhere = new(format.Origin)

// Open opens a message that must be good.
func Open(t testing.TB, f format.Format, message []byte) (format.Shape, []byte) {
	t.Helper()

	shape, body, err := f.NewReader().Open(context.Background(), message, Nowhere)
	if err != nil {
		t.Fatal(err)
	}

	return shape, body
}

// Columns declares a shape's fields as CREATE TABLE would.
func Columns(shape format.Shape) string {
	var columns []string
	for _, f := range shape.Schema().Fields() {
		column := f.Name + " " + strings.ReplaceAll(f.Type.String(), "`", "")
		if f.DefaultKind == schema.Default {
			column += " DEFAULT " + f.Default
		}

		columns = append(columns, column)
	}

	return strings.Join(columns, ", ")
}

// NewBuilder returns a builder with one column, called r.
func NewBuilder(t schema.Type, rules batch.Rules) *batch.Builder {
	return batch.NewBuilder(schema.New("", []schema.Field{{Name: "r", Type: t}}), rules)
}

// Tuple returns the type that holds the columns of a declaration.
func Tuple(t testing.TB, columns string) schema.Type {
	t.Helper()

	parsed, err := schema.ParseType("Tuple(" + columns + ")")
	if err != nil {
		t.Fatal(err)
	}

	return parsed
}

// Store walks a body into a column of a type, and returns the column.
func Store(w format.Walker, body []byte, t schema.Type, rules batch.Rules) (*batch.Column, error) {
	builder := NewBuilder(t, rules)
	if err := w.Walk(body, builder.Column(0)); err != nil {
		return nil, err
	}

	if err := builder.EndRow(0, 0); err != nil {
		return nil, err
	}

	rows, _ := builder.Seal()

	return &rows.Columns[0], nil
}

// Values stores a body in the types of its own schema, and spells the row as ClickHouse's Values format does.
func Values(shape format.Shape, body []byte, rules batch.Rules) (string, error) {
	t := schema.Type{Kind: schema.Tuple, Fields: shape.Schema().Fields()}
	column, err := Store(shape.NewWalker(), body, t, rules)
	if err != nil || column.Len == 0 {
		return "NULL", err
	}

	return logical.Spell(t, column, 0), nil
}

// Text returns what a String column makes of a body: JSON, if it is a record.
func Text(w format.Walker, body []byte) (string, error) {
	column, err := Store(w, body, logical.Text, batch.Rules{})
	if err != nil || column.Len == 0 {
		return "null", err
	}

	return string(column.Bytes(0)), nil
}

// Allocations returns how often opening a message and storing it in its own types allocates, once warm.
func Allocations(t testing.TB, f format.Format, message []byte) float64 {
	t.Helper()

	shape, _ := Open(t, f, message)
	reader, walker := f.NewReader(), shape.NewWalker()
	builder := NewBuilder(schema.Type{Kind: schema.Tuple, Fields: shape.Schema().Fields()}, batch.Rules{})

	return testing.AllocsPerRun(50, func() {
		_, body, err := reader.Open(context.Background(), message, Nowhere)
		if err == nil {
			err = walker.Walk(body, builder.Column(0))
		}

		if err != nil {
			t.Fatal(err)
		}

		builder.Rollback()
	})
}

// WantStored fails the test unless a shape has these Columns, and a body these Values.
func WantStored(t testing.TB, shape format.Shape, body []byte, columns, values string) {
	t.Helper()

	Equal(t, Columns(shape), columns)

	got, err := Values(shape, body, batch.Rules{})
	if err != nil {
		t.Errorf("%s: %v", columns, err)
	}

	Equal(t, got, values)
}

// WantError fails the test unless err says each of the texts.
func WantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one that says %q", err, text)
		}
	}
}

// Equal fails the test unless two texts are the same.
func Equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}
