package shape

import (
	"context"
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// maxTableNames bounds what a shaper remembers of a stream of ever-new names.
const maxTableNames = 1024

// bytesPerValue turns limits.max_row_bytes into a number of values.
const bytesPerValue = 32

// Row is one of a record's rows. It is valid only during the call that it is given to.
type Row struct {
	// Table is empty for the sink's own.
	Table string
	// Index is the row's place in its record. Rows that are filtered out keep theirs.
	Index int
	// RepeatedBytes estimates the size of a row that is not its record's first.
	RepeatedBytes int
	// Shape has walkers that give this row when they are given Body.
	Shape format.Shape
	Body  []byte
	// Unchanged is Change.Unchanged after the transform.
	Unchanged []string
}

// Shaper runs a program on one goroutine.
type Shaper struct {
	program *Program
	reader  format.Reader
	// splitter is nil if the reader is to open whole records.
	splitter format.Splitter
	origin   format.Origin
	scope    expr.Scope
	sources  map[format.Shape]*source
	parsers  map[*value.Path]*value.Recorder
	// tables has the names that have been found valid.
	tables map[string]string
	// results has those of the assignments of one row.
	results []value.Value

	// These are about the record at hand.

	visit           func(*Row) error
	index, rowBytes int
	// rows counts those that have been visited.
	rows     int
	filtered bool

	// These are about the document at hand.

	from *source
	// visited is given to visit.
	visited Row
	// row is what the walkers of outlines give: document, or that of a row that is held.
	row      *value.Document
	document value.Document
}

func newShaper(p *Program) *Shaper {
	s := &Shaper{
		program: p, reader: p.format.NewReader(),
		sources: map[format.Shape]*source{}, parsers: map[*value.Path]*value.Recorder{}, tables: map[string]string{},
	}

	s.scope.Zone, s.scope.MaxValues = p.zone, int(p.limits.MaxRowBytes)/bytesPerValue

	if p.split || p.alwaysSplits {
		s.splitter, _ = s.reader.(format.Splitter)
	}

	return s
}

var errSeveralRows = errors.New("the record has more than one row; set split: true")

// ErrFiltered says that no row is left of a record that had some.
var ErrFiltered = errors.New("the record is filtered out")

// Each calls visit with each of a record's rows, until one fails.
func (s *Shaper) Each(ctx context.Context, p records.Partition, r *records.Record, visit func(*Row) error) error {
	s.begin(p, r, visit)

	if s.splitter == nil {
		return s.end(s.open(ctx, r.Value))
	}

	return s.end(s.documents(ctx, r.Value))
}

func (s *Shaper) begin(p records.Partition, r *records.Record, visit func(*Row) error) {
	s.origin.Topic, s.origin.Record = p.Topic, r
	s.scope.Topic, s.scope.Partition, s.scope.Record = p.Topic, p.Index, r
	s.visit, s.index, s.rowBytes, s.rows, s.filtered = visit, 0, 0, 0, false
}

func (s *Shaper) end(err error) error {
	if err == nil && s.filtered && s.rows == 0 {
		return ErrFiltered
	}

	return err
}

func (s *Shaper) documents(ctx context.Context, message []byte) error {
	count := 0

	return s.splitter.Split(message, func(document []byte) error {
		count++
		if count > 1 && !s.program.split {
			return errSeveralRows
		}

		err := s.open(ctx, document)
		if err != nil && s.program.split {
			return fmt.Errorf("document %d of the record: %w", count, err)
		}

		return err
	})
}

func (s *Shaper) open(ctx context.Context, message []byte) error {
	shape, body, err := s.reader.Open(ctx, message, &s.origin)
	if err != nil {
		return unopened(ctx, err)
	}

	return s.shapeDocument(shape, body, s.program.transform)
}

// unopened tells a reader's failure from the end of its context, which says nothing of the record.
func unopened(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return &format.OutageError{Err: ctx.Err()}
	}

	return err
}

func (s *Shaper) shapeDocument(shape format.Shape, body []byte, t *transform) (err error) {
	s.scope.Reset()
	s.visited.Body = body
	s.row = &s.document

	if err := s.sourceOf(shape).recorder.Read(body, s.row); err != nil {
		return err
	}

	// Like a record that is null, it gives no row.
	if s.row.Tree.Kind == value.Null {
		s.index++
		return nil
	}

	rowsBefore := s.rows

	err = s.apply(t, s.route)
	if err == nil && s.rows == rowsBefore {
		return s.from.check(s.row, body)
	}

	return err
}

// ownTable is the route of the rows that no other takes.
var ownTable = &route{transform: new(transform)}

// route hands the scope's row to the first route that takes it.
func (s *Shaper) route() error {
	by, table, err := s.routeOfRow()

	switch {
	case err != nil:
		return err
	case by == ownTable:
		return s.emit(by, table)
	case by.transforms:
		err = s.apply(by.transform, func() error { return s.emit(by, table) })
	default:
		err = s.emit(by, table)
	}

	if err != nil {
		return inTable(table, err)
	}

	return nil
}

// routeOfRow returns the first route that takes the scope's row, and the table that it leads to.
func (s *Shaper) routeOfRow() (by *route, table string, err error) {
	by, first := s.program.choice.decide(s.scope.Row)
	if by == nil {
		if by, err = s.routeFrom(first); err != nil {
			return nil, "", err
		}
	}

	if by.tableFrom == nil {
		return by, by.table, nil
	}

	if table, err = s.tableFrom(by); err != nil {
		return nil, "", fmt.Errorf("routes[%d].%w", by.number-1, err)
	}

	return by, table, nil
}

// routeFrom tries the routes in order, from one of them on.
func (s *Shaper) routeFrom(first int) (*route, error) {
	for _, r := range s.program.routes[first:] {
		if r.where == nil {
			return r, nil
		}

		if takes, err := r.where.Holds(&s.scope); err != nil {
			return nil, fmt.Errorf("routes[%d].where: %w", r.number-1, err)
		} else if takes {
			return r, nil
		}
	}

	return ownTable, nil
}

func inTable(table string, err error) error { return fmt.Errorf("table %s: %w", table, err) }

func (s *Shaper) tableFrom(r *route) (string, error) {
	name, err := r.tableFrom.Eval(&s.scope)
	if err != nil {
		return "", fmt.Errorf("table_from: %w", err)
	}

	if !name.IsText() {
		return "", fmt.Errorf("table_from gives %s, and a table's name must be text", name.Kind)
	}

	return s.tableNamed(name.Text())
}

func (s *Shaper) tableNamed(text []byte) (string, error) {
	if name, known := s.tables[string(text)]; known {
		return name, nil
	}

	name := string(text)
	if err := config.CheckTableName(name); err != nil {
		return "", fmt.Errorf("table_from gives text that %w", err)
	}

	if len(s.tables) == maxTableNames {
		clear(s.tables)
	}

	s.tables[name] = name

	return name, nil
}

// emit visits the document's tree as it now is.
func (s *Shaper) emit(by *route, table string) error {
	// Each row repeats the fields around its list, so a small record can give very many bytes.
	size := 0
	if s.index > 0 {
		size = s.row.Tree.Size()
	}

	s.rowBytes += size
	if limit := s.program.limits.MaxRowBytes; s.rowBytes > int(limit) {
		return fmt.Errorf("the record's rows would take more than limits.max_row_bytes (%s); raise that to accept it", limit)
	}

	s.index++
	s.rows++

	v := &s.visited
	v.Table, v.Index, v.RepeatedBytes, v.Shape = table, s.index-1, size, s.outlineOf(by)

	return s.visit(v)
}
