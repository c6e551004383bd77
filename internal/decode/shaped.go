package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
)

// savepoint is how many rows a table had before the record at hand.
type savepoint struct {
	decoder *decoder
	rows    int
}

// shapedRecord is what has become of the record at hand.
type shapedRecord struct {
	*records.Record
	// touched has the tables that it has rows in.
	touched       []savepoint
	rows, ignored int
}

// takeShaped is take for a record that can give any number of rows, in any tables. It keeps all of them or none.
func (s *segmentDecoder) takeShaped(ctx context.Context, r *records.Record) bool {
	shaped, elsewhere := &s.shaped, len(s.result.Elsewhere)
	*shaped = shapedRecord{Record: r, touched: shaped.touched[:0]}

	if err := s.eachRow(ctx, r, s.storeRow); err != nil {
		s.result.Elsewhere = s.result.Elsewhere[:elsewhere]
		return s.giveUp(r, err)
	}

	s.result.Ignored += shaped.ignored

	switch {
	case shaped.rows == 0:
		s.result.Skipped = append(s.result.Skipped, r.Offset)
	case shaped.rows > 1:
		s.result.Multiples = append(s.result.Multiples, Multiple{Offset: r.Offset, Rows: shaped.rows, Tables: len(shaped.touched)})
	}

	return true
}

// eachRow returns shape.ErrFiltered if no row is left of a record that had some.
func (s *segmentDecoder) eachRow(ctx context.Context, r *records.Record, visit func(*shape.Row) error) error {
	if err := s.admit(r); err != nil {
		return err
	}

	if s.layouts.Codec.HasChangeData() {
		return s.eachEventRow(ctx, r, visit)
	}

	return s.shaper.Each(ctx, s.result.Partition, r, visit)
}

// admit returns why a record is not to be shaped, if it is not.
func (s *segmentDecoder) admit(r *records.Record) error {
	codec := s.layouts.Codec

	switch err := s.rejection(r); {
	case err != nil || codec.HasChangeData():
		return err
	case r.Value == nil:
		return format.ErrNoRow
	case len(r.Value) > int(codec.maxRecordBytes):
		return codec.checkSize(r)
	default:
		return nil
	}
}

func (s *segmentDecoder) routeOf(table string) string {
	if table == s.layouts.OwnName {
		return DefaultRoute
	}

	return table
}

func (s *segmentDecoder) storeShaped(row *shape.Row) error {
	shaped, route := &s.shaped, s.routeOf(row.Table)

	if err := s.choose(route); err != nil {
		if !errors.Is(err, errNoLayout) || !s.options.NoteOtherTables {
			return err
		}

		s.result.Elsewhere = append(s.result.Elsewhere, Placement{shaped.Offset, route})

		return nil
	}

	d := s.current
	if !slices.ContainsFunc(shaped.touched, func(p savepoint) bool { return p.decoder == d }) {
		shaped.touched = append(shaped.touched, savepoint{d, d.row.Builder.Len()})
	}

	d.use(row.Shape)
	d.own.index = int64(row.Index)

	if d.events != nil {
		d.events.SetUnchanged(row.Unchanged)
	}

	before := d.row.Builder.Footprint()

	err := d.store(row.Body, shaped.Record)
	s.size += d.row.Builder.Footprint() - before + row.RepeatedBytes
	d.unsure = d.unsure || d.row.Seen.Unsure
	shaped.rows++
	shaped.ignored += d.row.Seen.Ignored

	return err
}

// giveUp takes back the rows of a record that has failed, and reports whether decoding goes on.
func (s *segmentDecoder) giveUp(r *records.Record, err error) bool {
	goesOn, isBad := s.setAside(r, err)

	for _, p := range s.shaped.touched {
		p.decoder.row.Builder.RollbackTo(p.rows)
		p.decoder.unsure = p.decoder.unsure || isBad
	}

	return goesOn
}

// shapedRows is the rowSource of the current table.
func (s *segmentDecoder) shapedRows(ctx context.Context, r *records.Record, visit func(body []byte)) {
	_ = s.eachRow(ctx, r, func(row *shape.Row) error {
		if s.routeOf(row.Table) == s.result.Route {
			s.current.use(row.Shape)
			visit(row.Body)
		}

		return nil
	})
}

func tooManyTables(limit int) error {
	return fmt.Errorf("it does not exist, and there are max_tables (%d) already; raise that, or drop a table and restart sinkd", limit)
}
