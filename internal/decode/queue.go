package decode

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
)

// Records that take turns among several tables would keep all of those tables' columns competing for the processor's cache.
// So where each record has at most one row, a run of records is shaped first, and its rows are then stored table by table.

// queues holds the rows of one run.
type queues struct {
	// rows has a place for each record of the run.
	rows []shape.Held
	// last has, for each route, where its last row went.
	last []destination
}

type destination struct {
	table   string
	decoder *decoder
}

var idleRows = sync.Pool{New: func() any { return new([records.MaxRun]shape.Held) }}

// decodeByTable returns nil if something stopped it, as rows that come after that record may have been stored and counted.
func (ls Layouts) decodeByTable(ctx context.Context, segment records.Segment, options Options) *Result {
	s := ls.newSegmentDecoder(segment, options)
	defer s.release()

	rows, _ := idleRows.Get().(*[records.MaxRun]shape.Held)
	s.queues = queues{rows: rows[:], last: make([]destination, 1+len(ls.Codec.routes))}

	defer func() {
		for i := range rows {
			rows[i].Release()
		}

		idleRows.Put(rows)
	}()

	s.takeAll(segment, func(run []records.Record) bool {
		runBytes := 0
		for i := range run {
			runBytes += run[i].Size()
		}

		// A result that may fill up must be able to end at any record.
		if s.size+runBytes > options.MaxBytes/2 {
			return s.takeInOrder(ctx, run)
		}

		s.size += runBytes
		s.abandoned = !s.queueRun(ctx, run) || !s.storeQueued(run)

		return !s.abandoned
	})

	result := s.finish(ctx, segment)
	if s.abandoned {
		result.Release()
		return nil
	}

	slices.SortFunc(result.Bad, func(a, b Bad) int { return cmp.Compare(a.Record.Offset, b.Record.Offset) })

	return result
}

// queueRun reports whether decoding goes on.
func (s *segmentDecoder) queueRun(ctx context.Context, run []records.Record) bool {
	s.shaper.StartHolding(s.result.Partition)

	for i := range run {
		r, row := &run[i], &s.queues.rows[i]

		err := s.admit(r)
		if err == nil {
			err = s.shaper.Hold(ctx, r, row)
		}

		if err == nil {
			err = s.queue(row, i)
		}

		if err != nil {
			if goesOn, _ := s.setAside(r, err); !goesOn {
				return false
			}
		}

		if s.size+s.shaper.HeldBytes() > s.options.MaxBytes {
			return false
		}
	}

	return true
}

func (s *segmentDecoder) queue(row *shape.Held, index int) error {
	route, oneTable := row.Route()
	to := &s.queues.last[route]

	if to.decoder == nil || !oneTable && to.table != row.Table {
		if err := s.choose(s.routeOf(row.Table)); err != nil {
			return row.Explain(err)
		}

		*to = destination{row.Table, s.current}
	}

	to.decoder.queued = append(to.decoder.queued, index)

	return nil
}

// storeQueued reports whether decoding goes on.
func (s *segmentDecoder) storeQueued(run []records.Record) bool {
	for _, part := range s.result.Parts {
		d := part.decoder
		d.own.index = 0

		for _, i := range d.queued {
			r, row := &run[i], &s.queues.rows[i]
			before := d.row.Builder.Footprint()

			r.PrefetchAhead()
			d.use(s.shaper.Reopen(row))

			if err := d.store(row.Body, r); err == nil {
				s.count(d, before)
			} else if !s.refuse(d, r, row.Explain(err)) {
				return false
			}

			if s.size > s.options.MaxBytes {
				return false
			}
		}

		d.queued = d.queued[:0]
	}

	return true
}
