package mirror

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Unit is a sink's unit whose batches may be change data. If they are not, it adds nothing.
type Unit struct {
	// Unit is given the rows as they come. It holds their batches, and keeps the sink's limits.
	sink.Unit
	// begin opens a unit of the same id, for the rows as they are to be stored.
	begin func() sink.Unit
	table Table
	// layout has no Changes until a batch brings them.
	layout Layout

	// given has the rows as they came, but for truncates, which are in marks.
	given []batch.Rows
	marks []Mark

	// Stage sets these, and may be repeated.

	rows  []batch.Rows
	spans []sink.Span
	waits []Wait
	// unfillable are the rows whose unchanged values are nowhere, with the reason.
	unfillable map[rowset.Row]string
	filledSize int

	// written is set once an attempt may have stored something.
	written bool
}

// Wait is a row that takes values from the change before it, where that
// change could be in another partition and not delivered yet.
type Wait struct {
	Topic     string
	Partition int32
	// Offset and Timestamp are the row's in Kafka.
	Offset, Timestamp int64
	// Moved is set if the change before is a delete of another key that has not been found.
	Moved bool
}

// NewUnit opens a unit for a described table. Each call of begin must open a plain unit of the same id.
func NewUnit(table Table, described sink.Description, begin func() sink.Unit) *Unit {
	return &Unit{Unit: begin(), begin: begin, table: table, layout: Layout{Description: described}}
}

// Append implements sink.Unit.
func (u *Unit) Append(ctx context.Context, rows batch.Rows) error {
	changes := rows.Batch.Changes
	if changes == nil || rows.Len() == 0 {
		return u.Unit.Append(ctx, rows)
	}

	u.layout.Changes = changes

	from := rows.From
	for _, row := range changes.Truncates {
		if row < rows.From || row >= rows.To {
			continue
		}

		truncate := Truncate{At: pointOf(rows.Batch, row), Version: versionOf(rows.Batch, row)}
		u.marks = append(u.marks, Mark{Scope: u.scopeOf(rows.Batch.Topic), Truncate: truncate})
		u.give(rows.Batch, from, row)
		from = row + 1
	}

	u.give(rows.Batch, from, rows.To)

	return u.Unit.Append(ctx, rows)
}

func (u *Unit) give(b *batch.Batch, from, to int) {
	if from < to {
		u.given = append(u.given, batch.Rows{Batch: b, From: from, To: to})
	}
}

func (u *Unit) isMirror() bool { return u.layout.Changes != nil && len(u.layout.Key) > 0 }

// Size counts the values that have been filled in too.
func (u *Unit) Size() int { return u.Unit.Size() + u.filledSize }

// FilledSize returns the bytes of the values that Stage has filled in.
func (u *Unit) FilledSize() int { return u.filledSize }

// Stage fills in unchanged values. It may be repeated, and then reads the table again.
func (u *Unit) Stage(ctx context.Context, spans []sink.Span) error {
	if !u.isMirror() {
		return u.Unit.Stage(ctx, spans)
	}

	u.rows, u.spans = slices.Clone(u.given), spans
	u.waits, u.unfillable, u.filledSize = nil, map[rowset.Row]string{}, 0

	err := u.fill(ctx)
	if err != nil {
		// Published as they are, the rows would empty the values that they left unchanged.
		u.unfillable = nil
	}

	return err
}

// Waits lists the rows whose unchanged values may be in changes that other partitions have yet to deliver.
func (u *Unit) Waits() []Wait { return u.waits }

var errNotStaged = errors.New("a unit of change data was published that had not been staged")

// Publish implements sink.Unit.
func (u *Unit) Publish(ctx context.Context, attempt sink.Attempt) (err error) {
	switch {
	case !u.isMirror():
		err = u.Unit.Publish(ctx, attempt)
	case u.unfillable == nil:
		return errNotStaged
	default:
		err = u.publishMirror(ctx, attempt)
	}

	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		u.written = u.written || refused.Written
		u.leaveOut(refused.Rows)
	}

	return err
}

// publishMirror writes a truncate's mark before it removes rows, and reads the marks after it inserts
// rows. So of two instances, one with a truncate and one with rows that it removes, one sees the other's work.
func (u *Unit) publishMirror(ctx context.Context, attempt sink.Attempt) error {
	attempt.InDoubt = attempt.InDoubt || u.written

	if err := u.writeMarks(ctx); err != nil {
		return err
	}

	u.deleteLate(u.table.KnownMarks())

	if refused := u.unfillableRows(); len(refused) > 0 {
		return &sink.RefusedError{Rows: refused, Written: attempt.InDoubt}
	}

	if err := u.insert(ctx, attempt); err != nil || u.layout.Position < 0 {
		return err
	}

	marks, err := u.table.ReadMarks(ctx, u.layout)
	if err != nil {
		return err
	}

	// An earlier attempt may have stored late rows as live, and its token would keep these out.
	late, wereLive := u.deleteLate(marks)
	if wereLive || late && attempt.InDoubt || len(u.marks) > 0 {
		return u.table.DeleteBefore(ctx, u.layout, marks)
	}

	return nil
}

func (u *Unit) insert(ctx context.Context, attempt sink.Attempt) error {
	plain := u.begin()
	defer plain.Close()

	for _, rows := range u.rows {
		if err := plain.Append(ctx, rows); err != nil {
			return err
		}
	}

	if err := plain.Stage(ctx, u.spans); err != nil {
		return err
	}

	return plain.Publish(ctx, attempt)
}

// unfillableRows leaves out deletes, which need no values.
func (u *Unit) unfillableRows() (refused []sink.Refusal) {
	if len(u.unfillable) == 0 {
		return nil
	}

	for row := range rowset.All(u.rows) {
		if reason, found := u.unfillable[row]; found && !u.isDeleted(row.Batch, row.Index) {
			refused = append(refused, row.Refusal(reason))
		}
	}

	return refused
}

// leaveOut keeps refused rows from the next attempt, and gives each refusal its row's version.
func (u *Unit) leaveOut(refusals []sink.Refusal) {
	byPosition := make(map[sink.Refusal]*sink.Refusal, len(refusals))
	for i, r := range refusals {
		byPosition[sink.Refusal{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}] = &refusals[i]
	}

	for row := range rowset.All(u.given) {
		if refusal := byPosition[row.Refusal("")]; refusal != nil {
			refusal.Version = versionOf(row.Batch, row.Index)
		}
	}

	u.rows = rowset.Keep(u.rows, func(row rowset.Row) bool { return byPosition[row.Refusal("")] == nil })
}

func (u *Unit) isDeleted(b *batch.Batch, row int) bool {
	return int8(b.Columns[u.layout.Deleted].Data[row]) == u.layout.DeletedMark()
}

func numberAt(b *batch.Batch, column, row int) uint64 {
	return binary.LittleEndian.Uint64(b.Columns[column].Data[8*row:])
}

func versionOf(b *batch.Batch, row int) uint64 { return numberAt(b, b.Changes.Version, row) }

func pointOf(b *batch.Batch, row int) Point {
	if b.Changes.Position < 0 || b.Changes.Time < 0 {
		return Point{}
	}

	return Point{Position: numberAt(b, b.Changes.Position, row), Time: int64(numberAt(b, b.Changes.Time, row))}
}
