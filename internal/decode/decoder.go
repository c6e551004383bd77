package decode

import (
	"context"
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
	origin format.Origin
	row    *bind.Row
	own    ownColumns
	shapes map[format.Shape]*boundShape
	last   *boundShape
	// unsure is Part.Unsure for the segment so far.
	unsure          bool
	schemaNameField batch.Appender
	// queued has the places, in the run at hand, of the records whose rows wait to be stored.
	queued []int

	// events is nil unless the records are change data.
	events              *cdc.Reader
	stopAtEarlyTruncate bool
}

type boundShape struct {
	shape  format.Shape
	plan   *bind.Plan
	walker format.Walker
	// schemaName is nil unless the settings store it.
	schemaName []byte
}

// changesNeededError stops decoding at a record that the table cannot take as it is.
type changesNeededError []ddl.Change

func (c changesNeededError) Error() string { return fmt.Sprint("the table needs ", []ddl.Change(c)) }

func newDecoder(l *Layout) *decoder {
	row := l.target.NewRecordRow(l.observer.FieldIgnored)
	d := &decoder{
		Layout: l, reader: l.codec.format.NewReader(), row: row, own: newOwnColumns(l.target, row.Builder),
		shapes: map[format.Shape]*boundShape{}, last: new(boundShape),
	}

	if l.Events != nil {
		d.events = l.Events.NewReader(row, l.codec.format, l.codec.jsonKeys)
	}

	return d
}

// begin starts a segment.
func (d *decoder) begin(p records.Partition, options Options) {
	d.row.Builder.Wake()
	d.own.begin(p)
	d.origin.Topic = p.Topic

	if d.events != nil {
		d.events.Begin(p)
	}

	d.stopAtEarlyTruncate, d.unsure = options.StopAtEarlyTruncate, false
}

// seal ends a segment, and gives its rows to the table's part of the result.
func (d *decoder) seal(part *Part, result *Result) {
	rows, clamped := d.row.Builder.Seal()
	rows.Topic, rows.Partition, rows.Shadowed = result.Partition.Topic, result.Partition.Index, d.own.shadowed

	if d.events != nil {
		rows.Changes = d.events.Seal()
	}

	part.Rows, part.Unsure = rows, d.unsure
	result.Clamped += clamped
	part.Counts = d.row.TakeCounts()
}

// completeChanges turns the changes that stopped a segment into all that are worth making at once.
func (d *decoder) completeChanges(ctx context.Context, segment records.Segment, result *Result, rows rowSource) {
	segment.From = result.To

	if d.last.shape.Schema() == nil {
		result.Changes = d.lookAhead(ctx, segment, result.Changes, rows)
	}

	if d.events != nil {
		d.completeEventChanges(ctx, segment, result)
	}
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
		return changesNeededError(d.withUntypedFields(body, plan.Changes))
	}

	err = d.row.Walk(d.last.walker, body)
	if err == nil && d.last.schemaName != nil {
		err = d.giveSchemaName()
	}

	if err != nil {
		return d.mend(body, err)
	}

	if d.row.Seen.NeedsChange() || !d.Exists {
		if err = d.evolve(body); err != nil {
			return err
		}
	}

	if err = d.endRow(r); err != nil {
		return d.mend(body, err)
	}

	return nil
}

func (d *decoder) endRow(r *records.Record) (err error) {
	if d.events == nil || d.events.HasWholeRow() {
		err = d.row.CheckRequired()
	}

	if err == nil {
		err = d.own.fill(r)
	}

	if err == nil && d.events != nil {
		err = d.events.Fill()
	}

	if err == nil {
		err = d.row.EndRow(r.Offset, r.Timestamp)
	}

	if err == nil && d.events != nil {
		d.events.Stored()
	}

	return err
}

// open makes d.last the record's shape, and returns what its walker takes.
func (d *decoder) open(ctx context.Context, r *records.Record) (body []byte, err error) {
	if r.Value == nil && d.events == nil {
		return nil, format.ErrNoRow
	}

	if len(r.Value) > int(d.codec.maxRecordBytes) {
		return nil, d.codec.checkSize(r)
	}

	var shape format.Shape
	if d.events != nil {
		shape, body, err = d.events.Open(ctx, r)
	} else {
		d.origin.Record = r
		shape, body, err = d.reader.Open(ctx, r.Value, &d.origin)
	}

	if err != nil {
		if ctx.Err() != nil {
			return nil, &format.OutageError{Err: ctx.Err()}
		}

		return nil, err
	}

	d.use(shape)

	return body, nil
}

func (d *decoder) use(shape format.Shape) {
	if !format.IsSame(shape, d.last.shape) {
		d.last = d.bind(shape)
	}
}

// rowSource calls visit for each row that a record has for a decoder's table, with that row open in the decoder.
type rowSource func(ctx context.Context, r *records.Record, visit func(body []byte))

// onlyRow is the rowSource of a pipeline that does no shaping.
func (d *decoder) onlyRow(ctx context.Context, r *records.Record, visit func(body []byte)) {
	if body, err := d.open(ctx, r); err == nil {
		visit(body)
	}
}

func (d *decoder) bind(shape format.Shape) *boundShape {
	if bound := d.shapes[shape]; bound != nil {
		return bound
	}

	if len(d.shapes) == maxShapes {
		clear(d.shapes)
	}

	record, schemaName := d.recordSchema(shape)
	plan := d.codec.plans.Get(d.target.Key(record), func() *bind.Plan {
		d.observer.PlanBuilt()
		return d.target.Plan(record)
	})

	if d.hasStrangeHeader(shape) {
		plan = &bind.Plan{Refusal: errStrangeHeader}
	}

	d.shapes[shape] = &boundShape{shape: shape, plan: plan, walker: shape.NewWalker(), schemaName: schemaName}

	return d.shapes[shape]
}
