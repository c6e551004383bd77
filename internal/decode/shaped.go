package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
)

var errFiltered = errors.New("the record is filtered out")

// savepoint is how many rows a table had before the record at hand.
type savepoint struct {
	decoder *decoder
	rows    int
}

// takeShaped is take for a record that can give any number of rows, in any tables. It keeps all of them or none.
func (s *segmentDecoder) takeShaped(ctx context.Context, r *records.Record) bool {
	s.touched = s.touched[:0]
	rows, ignored, elsewhere := 0, 0, len(s.result.Elsewhere)

	err := s.eachRow(ctx, r, func(route string, row shape.Row) error {
		err := s.choose(route)
		if errors.Is(err, errNoLayout) && s.options.NoteOtherTables {
			s.result.Elsewhere = append(s.result.Elsewhere, Placement{r.Offset, route})
			return nil
		}

		if err == nil {
			err = s.storeShaped(row, r)
		}

		if err == nil {
			rows++
			ignored += s.current.row.Seen.Ignored
		}

		return err
	})
	if err != nil {
		s.result.Elsewhere = s.result.Elsewhere[:elsewhere]
		return s.giveUp(r, err)
	}

	s.result.Ignored += ignored

	switch {
	case rows == 0:
		s.result.Skipped = append(s.result.Skipped, r.Offset)
	case rows > 1:
		s.result.Multiples = append(s.result.Multiples, Multiple{Offset: r.Offset, Rows: rows, Tables: len(s.touched)})
	}

	return true
}

// eachRow returns errFiltered if no row is left of a record that had some.
func (s *segmentDecoder) eachRow(ctx context.Context, r *records.Record, visit func(route string, row shape.Row) error) error {
	if err := s.rejection(r); err != nil {
		return err
	}

	if r.Value == nil {
		return bind.ErrNoRow
	}

	if err := s.layouts.Codec.checkSize(r); err != nil {
		return err
	}

	visited := false

	filtered, err := s.shaper.Each(ctx, s.result.Partition, r, func(row shape.Row) error {
		visited = true

		if row.Table == s.layouts.OwnName {
			return visit(DefaultRoute, row)
		}

		return visit(row.Table, row)
	})
	if err == nil && filtered && !visited {
		return errFiltered
	}

	return err
}

func (s *segmentDecoder) storeShaped(row shape.Row, r *records.Record) error {
	d := s.current
	if !slices.ContainsFunc(s.touched, func(p savepoint) bool { return p.decoder == d }) {
		s.touched = append(s.touched, savepoint{d, d.row.Builder.Len()})
	}

	d.use(row.Shape)
	d.own.index = int64(row.Index)

	before := d.row.Builder.Footprint()

	err := d.store(nil, r)
	s.size += d.row.Builder.Footprint() - before + row.RepeatedBytes
	d.unsure = d.unsure || d.row.Seen.Unsure

	return err
}

// giveUp takes back the rows of a record that has failed, and reports whether decoding goes on.
func (s *segmentDecoder) giveUp(r *records.Record, err error) bool {
	s.size += badOverhead
	badBefore := len(s.result.Bad)
	goesOn := s.result.setAside(r, err, s.options.StopAtBad)

	for _, p := range s.touched {
		p.decoder.row.Builder.RollbackTo(p.rows)
		p.decoder.unsure = p.decoder.unsure || len(s.result.Bad) > badBefore
	}

	return goesOn
}

// shapedRows is the rowSource of the current table.
func (s *segmentDecoder) shapedRows(ctx context.Context, r *records.Record, visit func(body []byte)) {
	_ = s.eachRow(ctx, r, func(route string, row shape.Row) error {
		if route == s.result.Route {
			s.current.use(row.Shape)
			visit(nil)
		}

		return nil
	})
}

func tooManyTables(limit int) error {
	return fmt.Errorf("it does not exist, and there are max_tables (%d) already; raise that, or drop a table and restart sinkd", limit)
}
