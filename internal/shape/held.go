package shape

import (
	"context"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// Held is the only row of a record. It is valid while the record is, and until the shaper's next StartHolding or Each.
type Held struct {
	// Table is empty for the sink's own.
	Table    string
	Body     []byte
	outline  *outline
	document value.Document
}

// CanHoldRows reports whether each record has at most one row, and Hold can give it.
func (p *Program) CanHoldRows() bool { return !p.split && !p.alwaysSplits && !p.needsWholeTree }

// StartHolding frees the rows that are held. Those that follow are from one partition.
func (s *Shaper) StartHolding(p records.Partition) {
	s.scope.Reset()
	s.begin(p, nil, nil)
}

// HeldBytes estimates the memory of the rows that are held.
func (s *Shaper) HeldBytes() int { return s.scope.Size() }

// Hold is Each for a row that will be stored later.
func (s *Shaper) Hold(ctx context.Context, r *records.Record, row *Held) (err error) {
	s.origin.Record, s.scope.Record = r, r
	s.scope.StartAnother()

	var shape format.Shape
	if shape, row.Body, err = s.reader.Open(ctx, r.Value, &s.origin); err != nil {
		return unopened(ctx, err)
	}

	tree := &row.document.Tree

	switch err := s.sourceOf(shape).recorder.Read(row.Body, &row.document); {
	case err != nil:
		return err
	case tree.Kind == value.Null:
		return format.ErrNoRow
	case tree.Kind != value.Object:
		return notAnObject(tree.Kind)
	}

	kept, err := s.keeps(s.program.transform, tree)
	if !kept {
		return s.dropped(row, err)
	}

	by, table, err := s.routeOfRow()
	if err != nil {
		return err
	}

	row.Table, row.outline = table, s.outlineOf(by)

	if !by.transforms {
		return nil
	}

	kept, err = s.keeps(by.transform, tree)
	if !kept {
		return s.dropped(row, row.Explain(err))
	}

	return nil
}

func (s *Shaper) dropped(row *Held, err error) error {
	if err != nil {
		return err
	}

	if err := s.from.check(&row.document, row.Body); err != nil {
		return err
	}

	return ErrFiltered
}

// Reopen returns a held row's shape, whose walkers then give that row.
func (s *Shaper) Reopen(row *Held) format.Shape {
	s.row = &row.document
	return row.outline
}

// Release lets go of the record, and keeps the room that its head has taken.
func (h *Held) Release() { h.Body, h.outline, h.document.Tree = nil, nil, value.Value{} }

// Route numbers the routes from 1, and is 0 if none took the row. oneTable is set unless the route has table_from.
func (h *Held) Route() (number int, oneTable bool) {
	by := h.outline.route
	return by.number, by.tableFrom == nil
}

// Explain adds to a failure, unless that is nil, the table that a route has given the row.
func (h *Held) Explain(err error) error {
	if err == nil || h.Table == "" {
		return err
	}

	return inTable(h.Table, err)
}
