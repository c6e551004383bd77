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

// These bound what a shaper remembers of a stream of ever-new schemas and names.
const maxSources, maxTableNames = 256, 1024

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
	// Shape has walkers that give this row, whatever body they are given.
	Shape format.Shape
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

	// These are about the record at hand.

	visit           func(Row) error
	index, rowBytes int
	filtered        bool
	// row is what the walkers of outlines give.
	row value.Value
}

// source is a shape of the pipeline's format.
type source struct {
	shape    format.Shape
	name     []byte
	recorder *value.Recorder
	// outlines has what each route makes of the shape. The nil route leads to the sink's own table.
	outlines map[*route]*outline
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

// Each calls visit with each of a record's rows, until one fails. It reports whether any was filtered out.
func (s *Shaper) Each(ctx context.Context, p records.Partition, r *records.Record, visit func(Row) error) (filtered bool, err error) {
	s.origin.Topic, s.origin.Record = p.Topic, r
	s.scope.Topic, s.scope.Partition, s.scope.Record = append(s.scope.Topic[:0], p.Topic...), p.Index, r
	s.visit, s.index, s.rowBytes, s.filtered = visit, 0, 0, false

	if s.splitter == nil {
		err = s.document(ctx, r.Value)
	} else {
		err = s.documents(ctx, r.Value)
	}

	return s.filtered, err
}

func (s *Shaper) documents(ctx context.Context, message []byte) error {
	count := 0

	return s.splitter.Split(message, func(document []byte) error {
		count++
		if count > 1 && !s.program.split {
			return errSeveralRows
		}

		err := s.document(ctx, document)
		if err != nil && s.program.split {
			return fmt.Errorf("document %d of the record: %w", count, err)
		}

		return err
	})
}

func (s *Shaper) document(ctx context.Context, message []byte) error {
	shape, body, err := s.reader.Open(ctx, message, &s.origin)
	if err != nil && ctx.Err() != nil {
		return &format.OutageError{Err: ctx.Err()}
	}

	if err != nil {
		return err
	}

	from := s.sourceOf(shape)
	s.scope.Reset()
	s.scope.Schema = from.name

	document, err := from.recorder.Record(body)
	if err != nil {
		return err
	}

	// Like a record that is null, it gives no row.
	if document.Kind == value.Null {
		s.index++
		return nil
	}

	return s.apply(s.program.transform, document, func(row value.Value) error { return s.route(from, row) })
}

func (s *Shaper) sourceOf(shape format.Shape) *source {
	if known := s.sources[shape]; known != nil {
		return known
	}

	if len(s.sources) == maxSources {
		clear(s.sources)
	}

	added := &source{shape: shape, recorder: s.scope.NewRecorder(shape.NewWalker()), outlines: map[*route]*outline{}}
	if name := format.NameOf(shape); name != "" {
		added.name = []byte(name)
	}

	s.sources[shape] = added

	return added
}

// route hands a row to the first route that takes it.
func (s *Shaper) route(from *source, row value.Value) error {
	s.scope.Row = row

	for i, r := range s.program.routes {
		table, err := s.tableBy(r)
		if err != nil {
			return fmt.Errorf("routes[%d].%w", i, err)
		}

		if table == "" {
			continue
		}

		if err := s.apply(r.transform, row, func(row value.Value) error { return s.emit(from, r, table, row) }); err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}

		return nil
	}

	return s.emit(from, nil, "", row)
}

// tableBy returns "" if the route does not take the scope's row.
func (s *Shaper) tableBy(r *route) (string, error) {
	if r.where != nil {
		holds, err := r.where.Holds(&s.scope)
		if err != nil {
			return "", fmt.Errorf("where: %w", err)
		}

		if !holds {
			return "", nil
		}
	}

	if r.tableFrom == nil {
		return r.table, nil
	}

	name, err := r.tableFrom.Eval(&s.scope)
	if err != nil {
		return "", fmt.Errorf("table_from: %w", err)
	}

	if !name.IsText() {
		return "", fmt.Errorf("table_from gives %s, and a table's name must be text", name.Kind)
	}

	return s.tableNamed(name.Text)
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

func (s *Shaper) emit(from *source, by *route, table string, row value.Value) error {
	// Each row repeats the fields around its list, so a small record can give very many bytes.
	size := 0
	if s.index > 0 {
		size = row.Size()
	}

	s.rowBytes += size
	if limit := s.program.limits.MaxRowBytes; s.rowBytes > int(limit) {
		return fmt.Errorf("the record's rows would take more than limits.max_row_bytes (%s); raise that to accept it", limit)
	}

	if from.outlines[by] == nil {
		from.outlines[by] = s.newOutline(from.shape, by)
	}

	s.row = row
	s.index++

	return s.visit(Row{Table: table, Index: s.index - 1, RepeatedBytes: size, Shape: from.outlines[by]})
}
