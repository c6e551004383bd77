// Package json reads JSON records that carry no schema.
package json

import (
	"context"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Bare is the format, its reader and its only shape: with no schema there is nothing to tell messages apart by.
type Bare struct {
	// MaxDepth is the deepest nesting of objects and lists.
	MaxDepth int
}

// NewReader implements format.Format.
func (b *Bare) NewReader() format.Reader { return b }

// Open implements format.Reader.
func (b *Bare) Open(_ context.Context, message []byte, _ *format.Origin) (format.Shape, []byte, error) {
	return b, message, nil
}

// Schema implements format.Shape.
func (b *Bare) Schema() *schema.Schema { return nil }

// NewWalker implements format.Shape.
func (b *Bare) NewWalker() format.Walker { return &Walker{Scanner: Scanner{MaxDepth: b.MaxDepth}} }
