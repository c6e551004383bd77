// Package readback reads a destination's rows, and a batch's, as cells that can be compared.
package readback

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Reader reads a table as it was described. It serves one goroutine.
type Reader struct {
	sink.Description
	// Compared are the columns that rows have cells for, and Uncompared names the others that records could fill.
	Compared   []Column
	Uncompared []string

	feature.Storage

	table  sink.Table
	topics []string
	place  positionColumns
	// server is nil if the digests are made here.
	server   feature.DigestScanner
	digester digester
}

// Range is the offsets [From, To).
type Range struct{ From, To int64 }

// Holds reports whether an offset is in the range.
func (r Range) Holds(offset int64) bool { return offset >= r.From && offset < r.To }

// Scope says which rows a scan must include. It may include more.
type Scope struct {
	// Ranges, if not nil, needs a table that is Positioned.
	Ranges map[records.Partition]Range
	// Final reads the table as it is once all rows that will be replaced have been.
	Final bool
}

// Open prepares to read a table that has just been described, and that the topics go to.
func Open(ctx context.Context, table sink.Table, description sink.Description, topics []string) (_ *Reader, err error) {
	r := &Reader{Description: description, table: table, topics: topics, Storage: feature.Storage{AlteredAt: time.Now()}}
	r.server, _ = table.(feature.DigestScanner)

	for i, field := range description.Columns.Fields() {
		switch {
		case field.Computed() || field.DefaultKind == schema.Ephemeral:
		case !canCompare(field.Type, r.server != nil):
			r.Uncompared = append(r.Uncompared, field.Name)
		default:
			column := Column{Field: field, Index: i, Zero: r.digester.digest(&field.Type, new(batch.Column), 0)}
			column.Unset.Digest = column.Zero

			if field.Type.Nullable {
				column.Unset = Cell{Mark: batch.Null}
			}

			r.Compared = append(r.Compared, column)
		}
	}

	r.findPositionColumns()

	if r.server != nil && r.Exists {
		r.Storage, err = r.server.Inspect(ctx, r.Compared)
	}

	return r, err
}

// canCompare leaves out JSON within another type if the server rewrites JSON, since it is asked about whole columns only.
func canCompare(t schema.Type, rewritesJSON bool) bool {
	hasDigest := !slices.Contains([]schema.Kind{schema.Unsupported, schema.Nothing, schema.Variant, schema.Dynamic}, t.Kind)

	return hasDigest && !slices.ContainsFunc(t.Fields, func(f schema.Field) bool {
		return rewritesJSON && f.Type.Kind == schema.JSON || !canCompare(f.Type, rewritesJSON)
	})
}

// Scan lends visit the cells of each row, in no order.
func (r *Reader) Scan(ctx context.Context, scope Scope, visit func([]Cell) error) error {
	if !r.Exists || scope.Ranges != nil && len(scope.Ranges) == 0 {
		return nil
	}

	if r.server != nil {
		return r.server.ScanDigests(ctx, r.scanOf(scope), visit)
	}

	scanner, ok := r.table.(feature.RowScanner)
	if !ok {
		return errors.New("this sink's tables cannot be read back")
	}

	isCompared := func(column int) bool {
		return slices.ContainsFunc(r.Compared, func(c Column) bool { return c.Index == column })
	}

	return scanner.ScanRows(ctx, r.Columns, isCompared, func(rows *batch.Batch) error { return r.visitRows(ctx, rows, visit) })
}

func (r *Reader) scanOf(scope Scope) feature.Scan {
	scan := feature.Scan{Columns: r.Compared, Final: scope.Final}
	if scope.Ranges == nil {
		return scan
	}

	scan.Partition, scan.Offset = r.Compared[r.place.partition].Name, r.Compared[r.place.offset].Name

	if r.place.topic >= 0 {
		scan.Topic = r.Compared[r.place.topic].Name
	}

	for p, offsets := range scope.Ranges {
		scan.Spans = append(scan.Spans, sink.Span{Topic: p.Topic, Partition: p.Index, From: offsets.From, To: offsets.To})
	}

	return scan
}

func (r *Reader) visitRows(ctx context.Context, rows *batch.Batch, visit func([]Cell) error) error {
	cells, err := r.Cells(ctx, rows)
	if err != nil {
		return err
	}

	for i := range cells {
		if cells[i].Mark == batch.Absent { // the row is older than the column
			cells[i].Mark = batch.Null
		}
	}

	width := len(r.Compared)
	for i := range rows.Len() {
		if err := visit(cells[i*width : (i+1)*width]); err != nil {
			return err
		}
	}

	return ctx.Err()
}

// Cells returns those of a batch that was built for the table, row after row.
func (r *Reader) Cells(ctx context.Context, b *batch.Batch) ([]Cell, error) {
	width := len(r.Compared)
	cells := make([]Cell, width*b.Len())
	for n := 0; n < width && b.Len() > 0; n++ {
		column := &r.Compared[n]
		values := &b.Columns[column.Index]
		for i := range b.Len() {
			cells[i*width+n] = r.digester.cell(&column.Type, values, i)
			if column.CellOfText != nil && cells[i*width+n].Mark == batch.Present {
				cells[i*width+n] = column.CellOfText(values.Bytes(i))
			}
		}

		if column.Type.Kind != schema.JSON || values.Len == 0 || r.server == nil {
			continue
		}

		texts := make([]string, b.Len())
		for i := range texts {
			texts[i] = string(values.Bytes(i))
		}

		stored, err := r.server.StoredJSON(ctx, column.Type, texts)
		if err != nil {
			return nil, err
		}

		for i, text := range texts {
			if digest, ok := stored[text]; ok && values.Mark(i) == batch.Present {
				cells[i*width+n].Digest = digest
			}
		}
	}

	return cells, nil
}

// Omit stops comparing a column.
func (r *Reader) Omit(name string) {
	r.Compared = slices.DeleteFunc(r.Compared, func(c Column) bool { return c.Name == name })
	r.findPositionColumns()
}

// Truncates returns those that a mirror remembers of a topic's source table.
func (r *Reader) Truncates(topic string) (truncates []mirror.Truncate) {
	truncator, ok := r.table.(mirror.Truncator)
	if !ok {
		return nil
	}

	for _, mark := range truncator.KnownMarks() {
		if mark.Covers(topic) {
			truncates = append(truncates, mark.Truncate)
		}
	}

	return truncates
}
