package decode

import (
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// LayoutAfter is Layout for a table of change data whose source has altered it; Codec.History gives the lineage.
// Rows come out with version 0, for cdc.SetVersion, and their batches have Changes.
func (c *Codec) LayoutAfter(lineage cdc.Lineage, table sink.Description, dialect ddl.Dialect, observer Observer) *Layout {
	l := &Layout{Description: table, Lineage: lineage, codec: c, observer: observer}
	if c.events != nil {
		l.Events = c.events.Target(table, dialect, lineage)
		table = l.Events.Description
	}

	l.target = bind.NewTarget(table, dialect, c.mapping)

	return l
}

// halt stops decoding at a record that is not at fault.
type halt struct{ cause error }

func (h halt) Error() string { return h.cause.Error() }

// event is record for change data.
func (d *decoder) event(ctx context.Context, r *records.Record) error {
	if len(r.Value) <= int(d.codec.maxRecordBytes) && d.events.Quick(ctx, r) && !d.row.Seen.NeedsChange() && d.endRow(r) == nil {
		return nil
	}

	d.row.Builder.Rollback()

	body, err := d.openEvent(ctx, r)
	if err != nil {
		return err
	}

	err = d.store(body, r)
	if _, refused := errors.AsType[*batch.ValueError](err); refused && d.events.KeyAlone() {
		d.row.Builder.Rollback()
		return d.store(body, r)
	}

	return err
}

// openEvent is open for an event that is to be stored, and so needs a table that suits it.
func (d *decoder) openEvent(ctx context.Context, r *records.Record) (body []byte, err error) {
	body, err = d.open(ctx, r)

	_, blocked := errors.AsType[*sink.BlockedError](err)
	if blocked || errors.Is(err, cdc.ErrSourcesUnread) || d.stopAtEarlyTruncate && errors.Is(err, cdc.ErrNoTable) {
		return nil, halt{err}
	} else if err != nil {
		return nil, err
	}

	if due := d.events.Due(); due != nil {
		return nil, changesNeededError(due)
	}

	return body, nil
}

// eachEventRow is eachRow for change data, which is never routed.
func (s *segmentDecoder) eachEventRow(ctx context.Context, r *records.Record, visit func(*shape.Row) error) error {
	if err := s.choose(DefaultRoute); err != nil {
		return err
	}

	d := s.current

	body, err := d.openEvent(ctx, r)
	if err != nil {
		return err
	}

	change := shape.Change{Shape: d.last.shape, Body: body, KeyOnly: d.events.IsKeyOnly(), Unchanged: d.events.Unchanged()}

	err = s.shaper.EachOfChange(s.result.Partition, r, change, visit)
	if err == nil || s.shaper.Visited() > 0 || !d.events.FallBackToKey(errors.Is(err, shape.ErrFiltered)) {
		return err
	}

	change.KeyOnly = true

	return s.shaper.EachOfChange(s.result.Partition, r, change, visit)
}

// completeEventChanges adds what change data needs besides columns for the fields of the segment's first record.
func (d *decoder) completeEventChanges(ctx context.Context, segment records.Segment, result *Result) {
	// Looking ahead may have left another record open.
	segment.To = segment.From + 1
	var err error
	failure := segment.Each(func(r *records.Record) bool {
		if _, err = d.open(ctx, r); err == nil {
			result.Changes, result.MayBeRename, err = d.events.Complete(result.Changes)
		}

		return false
	})

	result.Err = errors.Join(failure, err)
	if result.Err != nil {
		result.Changes = nil
	}
}
