package decode

import (
	"cmp"
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
)

// DefaultRoute leads to the table that the sink's own settings name.
const DefaultRoute = ""

// Layouts are the tables that some records go to. They are immutable.
type Layouts struct {
	// Codec is the pipeline's own.
	Codec   *Codec
	Default *Layout
	// Routed has the other tables, by route.
	Routed map[string]*Layout
	// OwnName is the one by which a route leads to the default table.
	OwnName string
	// Admitted is nil until max_tables is reached. Then it has all the names that table_from may give.
	Admitted map[string]bool
}

// Options vary from one segment to the next.
type Options struct {
	// StopAtBad ends the result before the first bad record.
	StopAtBad bool
	// Rejected makes the records at these offsets bad for the reason given, or skipped if that is nil.
	Rejected map[int64]error
	// StopAtEarlyTruncate ends the result with cdc.ErrNoTable, where otherwise that record is skipped.
	StopAtEarlyTruncate bool
	// NoteOtherTables leaves out the rows of tables that have no layout, and lists them in Result.Elsewhere.
	NoteOtherTables bool
	// MaxBytes, unless it is zero, lowers the size at which a result is Full.
	MaxBytes int
}

// Decode decodes a segment for this table alone, as far as it can.
func (l *Layout) Decode(ctx context.Context, segment records.Segment, options Options) *Result {
	return Layouts{Codec: l.codec, Default: l}.Decode(ctx, segment, options)
}

// Decode decodes a segment, as far as it can. It is safe for concurrent use.
func (ls Layouts) Decode(ctx context.Context, segment records.Segment, options Options) *Result {
	options.MaxBytes = min(cmp.Or(options.MaxBytes, maxResultBytes), maxResultBytes)

	if ls.Codec.canQueueRows() && !options.NoteOtherTables {
		if result := ls.decodeByTable(ctx, segment, options); result != nil {
			return result
		}
	}

	s := ls.newSegmentDecoder(segment, options)
	defer s.release()

	s.takeAll(segment, func(run []records.Record) bool { return s.takeInOrder(ctx, run) })

	return s.finish(ctx, segment)
}

// segmentDecoder hands each record of one segment to its table's decoder.
type segmentDecoder struct {
	layouts Layouts
	options Options
	// result shares the decoder's allocation.
	result Result
	// current is the decoder of result.Route.
	current *decoder

	// shaper is nil unless the pipeline shapes its records.
	shaper *shape.Shaper
	shaped shapedRecord
	// storeRow is storeShaped, bound once so that no record allocates.
	storeRow func(*shape.Row) error
	// size estimates the result's memory.
	size   int
	queues queues
	// abandoned is set if storing by table has stopped part way, so that the segment must be decoded again in order.
	abandoned bool
}

func (ls Layouts) newSegmentDecoder(segment records.Segment, options Options) *segmentDecoder {
	s := &segmentDecoder{
		layouts: ls, options: options,
		result: Result{Partition: segment.Partition, From: segment.From, To: segment.To, Mark: segment.Mark},
	}

	if program := ls.Codec.Shaping; program != nil {
		s.shaper, s.storeRow = program.Borrow(), s.storeShaped
	}

	return s
}

func (s *segmentDecoder) finish(ctx context.Context, segment records.Segment) *Result {
	for i := range s.result.Parts {
		part := &s.result.Parts[i]
		part.decoder.seal(part, &s.result)
	}

	if s.result.Changes != nil && !s.abandoned {
		rows := s.current.onlyRow
		if s.shaper != nil {
			rows = s.shapedRows
		}

		s.current.completeChanges(ctx, segment, &s.result, rows)
	}

	return &s.result
}

// maxResultBytes ends a result early. Records are compressed, and absent values take room in columns,
// so a small segment can make a very large one.
const maxResultBytes = 8 << 20

var errNoLayout = errors.New("the record's table has no layout")

// takeAll stops at records that cannot be read, unless they are to be skipped. Having no bytes, they cannot become dead letters.
func (s *segmentDecoder) takeAll(segment records.Segment, take func([]records.Record) bool) {
	// A damaged header may claim any number of offsets.
	const maxCounted = 1 << 20

	for {
		err := segment.EachRun(take)

		unreadable, failed := errors.AsType[*records.UnreadableError](err)
		if !failed {
			return
		}

		from := max(unreadable.From, segment.From)

		reason, rejected := s.options.Rejected[from]
		if !rejected || reason != nil {
			s.result.To, s.result.Blocker = from, &Bad{Record: records.Record{Offset: from, Timestamp: -1}, Err: unreadable}
			return
		}

		for offset := from; offset < min(unreadable.To, from+maxCounted); offset++ {
			s.result.Skipped = append(s.result.Skipped, offset)
		}

		segment.From = unreadable.To
	}
}

func (s *segmentDecoder) takeInOrder(ctx context.Context, run []records.Record) bool {
	for i := range run {
		if !s.take(ctx, &run[i]) {
			return false
		}
	}

	return true
}

// take deals with one record, and reports whether decoding goes on.
func (s *segmentDecoder) take(ctx context.Context, r *records.Record) bool {
	if s.size > s.options.MaxBytes {
		s.result.To, s.result.Full = r.Offset, true
		return false
	}

	s.size += r.Size()
	r.PrefetchAhead()

	if s.shaper != nil {
		return s.takeShaped(ctx, r)
	}

	if s.current == nil {
		s.begin(DefaultRoute, s.layouts.Default)
	}

	d := s.current
	before := d.row.Builder.Footprint()

	err := s.rejection(r)
	if err == nil {
		err = d.record(ctx, r)
	}

	if err != nil {
		return s.refuse(d, r, err)
	}

	s.count(d, before)

	return true
}

// count notes the row that a decoder has just stored, given its builder's footprint before that.
func (s *segmentDecoder) count(d *decoder, before int) {
	s.size += d.row.Builder.Footprint() - before
	s.result.Ignored += d.row.Seen.Ignored
	d.unsure = d.unsure || d.row.Seen.Unsure
}

// refuse takes back the row that a decoder has failed to store, and reports whether decoding goes on.
func (s *segmentDecoder) refuse(d *decoder, r *records.Record, err error) bool {
	d.row.Builder.Rollback()

	goesOn, isBad := s.setAside(r, err)
	d.unsure = d.unsure || isBad

	return goesOn
}

// setAside notes a record that gave no row. isBad is set if it is to become a dead letter.
func (s *segmentDecoder) setAside(r *records.Record, err error) (goesOn, isBad bool) {
	s.size += badOverhead
	badBefore := len(s.result.Bad)
	goesOn = s.result.setAside(r, err, s.options.StopAtBad)

	return goesOn, len(s.result.Bad) > badBefore
}

func (s *segmentDecoder) rejection(r *records.Record) error {
	if len(s.options.Rejected) == 0 {
		return nil
	}

	reason, rejected := s.options.Rejected[r.Offset]
	if rejected && reason == nil {
		return format.ErrNoRow
	}

	return reason
}

// choose makes the decoder of a route's table the current one.
func (s *segmentDecoder) choose(route string) error {
	if s.current != nil && route == s.result.Route {
		return nil
	}

	s.result.Route, s.current = route, nil

	for _, part := range s.result.Parts {
		if part.Route == route {
			s.current = part.decoder
			return nil
		}
	}

	layout := s.layouts.Default
	if route != DefaultRoute {
		layout = s.layouts.Routed[route]
	}

	program, admitted := s.layouts.Codec.Shaping, s.layouts.Admitted

	switch {
	case layout != nil:
		s.begin(route, layout)
		return nil
	case admitted != nil && !admitted[route] && program.MayDerive(route):
		return tooManyTables(program.MaxTables)
	default:
		return errNoLayout
	}
}

// begin adds a part to the result, and makes its decoder the current one.
func (s *segmentDecoder) begin(route string, layout *Layout) {
	s.current = layout.borrowDecoder()
	s.current.begin(s.result.Partition, s.options)
	s.result.Parts = append(s.result.Parts, Part{Route: route, Layout: layout, decoder: s.current})
}

func (s *segmentDecoder) release() {
	if s.shaper != nil {
		s.shaper.Release()
	}

	for _, part := range s.result.Parts {
		part.decoder.queued = part.decoder.queued[:0]
		part.decoder.row.Builder.Rest()
		part.Layout.returnDecoder(part.decoder)
	}
}
