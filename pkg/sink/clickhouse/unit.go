package clickhouse

import (
	"context"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// unit only holds on to batches: they are encoded as they go to the socket.
type unit struct {
	table   *table
	id      string
	columns *schema.Schema
	uuid    string

	held []*batch.Batch
	// rows leaves out those that the server has refused.
	rows        []batch.Rows
	count, size int
	// written is set once an attempt may have stored something.
	written bool
}

func (t *table) Begin(id sink.UnitID, layout sink.Description) sink.Unit {
	u := &unit{table: t, id: id.ID, columns: layout.Columns, uuid: t.uuidOf(layout.Columns)}
	if layout.Replacing != nil || indexOfRole(layout.Columns.Fields(), schema.RoleOperation) >= 0 {
		return &changeUnit{unit: u}
	}

	return u
}

func (u *unit) Append(_ context.Context, rows batch.Rows) error {
	if rows.Len() > 0 {
		rows.Batch.Retain()
		u.held, u.rows = append(u.held, rows.Batch), append(u.rows, rows)
		u.count, u.size = u.count+rows.Len(), u.size+rows.Size()
	}

	return nil
}

func (u *unit) Room(rows batch.Rows) int {
	limits := &u.table.sink.options
	room := min(rows.Len(), limits.MaxRows-u.count)
	if size, free := rows.Size(), limits.MaxBytes-u.size; size > free {
		room = min(room, int(int64(rows.Len())*int64(free)/int64(max(size, 1))))
	}

	if u.count == 0 {
		return min(max(room, 1), rows.Len())
	}

	return max(room, 0)
}

func (u *unit) Full() bool {
	limits := &u.table.sink.options

	// A unit with no room for a row like its others is as full as it will get.
	return u.count >= limits.MaxRows || u.count > 0 && u.size+u.size/u.count > limits.MaxBytes
}

func (u *unit) MaxAge() time.Duration { return u.table.sink.options.MaxWait }

func (u *unit) Size() int { return u.size }

func (u *unit) Stage(context.Context, []sink.Span) error { return nil }

func (u *unit) Close() {
	for _, b := range u.held {
		b.Release()
	}

	u.held, u.rows, u.size = nil, nil, 0
}

// keepRows returns the rows for which keep is true, in order.
func keepRows(rows []batch.Rows, keep func(b *batch.Batch, i int) bool) (kept []batch.Rows) {
	for _, r := range rows {
		start := r.From
		for i := r.From; i <= r.To; i++ {
			if i < r.To && keep(r.Batch, i) {
				continue
			}

			if i > start {
				kept = append(kept, batch.Rows{Batch: r.Batch, From: start, To: i})
			}

			start = i + 1
		}
	}

	return kept
}

// sliceRows returns the rows [from, to), counted across all runs.
func sliceRows(rows []batch.Rows, from, to int) (part []batch.Rows) {
	for _, r := range rows {
		if start, end := max(from, 0), min(to, r.Len()); start < end {
			part = append(part, batch.Rows{Batch: r.Batch, From: r.From + start, To: r.From + end})
		}

		from, to = from-r.Len(), to-r.Len()
	}

	return part
}
