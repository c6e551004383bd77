// Package text reads records that are plain text.
package text

import (
	"bytes"
	"context"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// fieldName is that of the one field that a text gives.
const fieldName = "message"

// Plain is the format, its reader and its only shape.
type Plain struct{}

// NewReader implements format.Format.
func (p Plain) NewReader() format.Reader { return p }

// Open implements format.Reader.
func (p Plain) Open(_ context.Context, message []byte, _ *format.Origin) (format.Shape, []byte, error) {
	return p, message, nil
}

// Split implements format.Splitter. Each line that is not empty is a document.
func (Plain) Split(message []byte, visit func(line []byte) error) error {
	for line := range bytes.Lines(bytes.TrimPrefix(message, []byte("\ufeff"))) {
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if len(line) == 0 {
			continue
		}

		if err := visit(line); err != nil {
			return err
		}
	}

	return nil
}

// Schema implements format.Shape. With none, a column of any type may take the text.
func (Plain) Schema() *schema.Schema { return nil }

// NewWalker implements format.Shape.
func (Plain) NewWalker() format.Walker { return &walker{batch.Binder{Name: []byte(fieldName)}} }

type walker struct{ field batch.Binder }

func (w *walker) Walk(body []byte, into batch.Appender) error {
	if err := into.BeginObject(); err != nil {
		return err
	}

	member, err := w.field.Bind(into)
	if err != nil {
		return err
	}

	if err := member.Text(body); err != nil {
		return err
	}

	return into.EndObject()
}
