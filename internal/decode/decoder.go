package decode

import (
	"context"
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
)

// maxShapes bounds the walkers that one decoder keeps.
const maxShapes = 256

// decoder is the state of one goroutine that decodes for a layout.
type decoder struct {
	*Layout
	reader format.Reader
	row    *bind.Row
	own    ownColumns
	shapes map[format.Shape]*boundShape
	last   *boundShape

	// events is nil unless the records are change data.
	events              *cdc.Reader
	stopAtEarlyTruncate bool
}

type boundShape struct {
	shape  format.Shape
	plan   *bind.Plan
	walker format.Walker
}

// changesNeededError stops decoding at a record that the table cannot take as it is.
type changesNeededError []ddl.Change

func (c changesNeededError) Error() string { return fmt.Sprint("the table needs ", []ddl.Change(c)) }

func newDecoder(l *Layout) *decoder {
	row := l.target.NewRow(l.observer.FieldIgnored)
	d := &decoder{
		Layout: l, reader: l.codec.format.NewReader(), row: row, own: newOwnColumns(l.target, row.Builder),
		shapes: map[format.Shape]*boundShape{}, last: new(boundShape),
	}

	if l.Events != nil {
		d.events = l.Events.NewReader(row, l.codec.format, l.codec.jsonKeys)
	}

	return d
}

func (d *decoder) decode(ctx context.Context, segment records.Segment, options Options) *Result {
	builder := d.row.Builder
	builder.Wake()
	defer builder.Rest()

	d.own.begin(segment.Partition)
	d.stopAtEarlyTruncate = options.StopAtEarlyTruncate
	result := &Result{Partition: segment.Partition, From: segment.From, To: segment.To}
	err := segment.Each(func(r *records.Record) bool {
		var err error
		if len(options.Overruled) == 0 {
			err = d.record(ctx, r)
		} else {
			err = d.unlessOverruled(ctx, r, options.Overruled)
		}

		if err == nil {
			result.Ignored += d.row.Seen.Ignored
			result.Unsure = result.Unsure || d.row.Seen.Unsure

			return true
		}

		builder.Rollback()

		return result.setAside(r, err, options.StopAtBad)
	})

	result.Rows, result.Clamped = builder.Seal()
	result.Rows.Topic, result.Rows.Partition, result.Rows.Shadowed = segment.Partition.Topic, segment.Partition.Index, d.own.shadowed

	if d.events != nil {
		result.Rows.Changes = d.events.Seal()
	}

	if err != nil {
		result.Rows.Release()
		return Failed(segment, err)
	}

	if result.Changes != nil && d.last.shape.Schema() == nil {
		segment.From = result.To
		result.Changes = d.lookAhead(ctx, segment, result.Changes)
	}

	if d.events != nil {
		d.finishEvents(ctx, segment, result)
	}

	return result
}

func (d *decoder) unlessOverruled(ctx context.Context, r *records.Record, overruled map[int64]error) error {
	switch reason, ok := overruled[r.Offset]; {
	case !ok:
		return d.record(ctx, r)
	case reason == nil:
		return bind.ErrNoRow
	default:
		return reason
	}
}

// setAside notes a record that gave no row, and reports whether decoding goes on.
func (r *Result) setAside(record *records.Record, err error, stopAtBad bool) bool {
	if errors.Is(err, bind.ErrNoRow) {
		r.Skipped = append(r.Skipped, record.Offset)
		return true
	}

	if changes, ok := errors.AsType[changesNeededError](err); ok {
		r.Changes = changes
	} else if halted, ok := errors.AsType[halt](err); ok {
		r.Err = halted.cause
	} else if outage, ok := errors.AsType[*format.OutageError](err); ok {
		r.Err = outage
	} else if refused, ok := errors.AsType[*batch.ValueError](err); stopAtBad || ok && refused.Unsupported {
		r.Blocker = &Bad{Record: record.Clone(), Err: err}
	} else {
		r.Bad, r.Unsure = append(r.Bad, Bad{Record: record.Clone(), Err: err}), true
		return true
	}

	r.To = record.Offset

	return false
}

// record adds one row. After an error the row must be rolled back.
func (d *decoder) record(ctx context.Context, r *records.Record) error {
	if d.events != nil {
		return d.event(ctx, r)
	}

	body, err := d.open(ctx, r)
	if err != nil {
		return err
	}

	return d.store(body, r)
}

// store adds the row of the record that is open.
func (d *decoder) store(body []byte, r *records.Record) (err error) {
	if plan := d.last.plan; plan.Refusal != nil {
		return plan.Refusal
	} else if len(plan.Changes) > 0 {
		return changesNeededError(plan.Changes)
	}

	if err = d.last.walker.Walk(body, d.row); err == nil {
		if d.row.Seen.HasNew || !d.Exists {
			return d.extend(body)
		}

		err = d.endRow(r)
	}

	if err != nil {
		return d.mend(body, err)
	}

	return nil
}

func (d *decoder) endRow(r *records.Record) error {
	err := d.own.fill(r)
	if err == nil && d.events != nil {
		err = d.events.Fill()
	}

	if err == nil {
		err = d.row.Builder.EndRow(r.Offset, r.Timestamp)
	}

	if err == nil && d.events != nil {
		d.events.Stored()
	}

	return err
}

// open makes d.last the record's shape, and returns what its walker takes.
func (d *decoder) open(ctx context.Context, r *records.Record) (body []byte, err error) {
	if r.Value == nil && d.events == nil {
		return nil, bind.ErrNoRow
	}

	if limit := d.codec.maxRecordBytes; len(r.Value) > int(limit) {
		return nil, fmt.Errorf("the record has %d bytes, more than limits.max_record_bytes (%s); raise that to accept it", len(r.Value), limit)
	}

	var shape format.Shape
	if d.events != nil {
		shape, body, err = d.events.Open(ctx, r)
	} else {
		shape, body, err = d.reader.Open(ctx, r.Value)
	}

	if err != nil {
		if ctx.Err() != nil {
			return nil, &format.OutageError{Err: ctx.Err()}
		}

		return nil, err
	}

	if shape != d.last.shape {
		d.last = d.bind(shape)
	}

	return body, nil
}

func (d *decoder) bind(shape format.Shape) *boundShape {
	if bound := d.shapes[shape]; bound != nil {
		return bound
	}

	if len(d.shapes) == maxShapes {
		clear(d.shapes)
	}

	plan := d.codec.plans.Get(d.target.Key(shape.Schema()), func() *bind.Plan {
		d.observer.PlanBuilt()
		return d.target.Plan(shape.Schema())
	})

	d.shapes[shape] = &boundShape{shape: shape, plan: plan, walker: shape.NewWalker()}

	return d.shapes[shape]
}
