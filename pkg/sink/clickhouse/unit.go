package clickhouse

import (
	"context"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// insertion is a unit. It only holds on to batches: they are encoded as they go to the socket.
type insertion struct {
	table *table
	id    string
	// columns and revision are those of the description that the rows were built for.
	columns  *schema.Schema
	revision string

	held []*batch.Batch
	// rows leaves out those that the server has refused.
	rows        []batch.Rows
	count, size int
	// written is set once an attempt may have stored something.
	written bool
	// upload is nil unless the rows are being sent ahead of Publish.
	upload *upload
}

func (t *table) Begin(id sink.UnitID, described sink.Description) sink.Unit {
	begin := func() sink.Unit { return t.newInsertion(id.ID, described) }

	if described.Replacing != nil || indexOfRole(described.Columns.Fields(), schema.RoleOperation) >= 0 {
		return mirror.NewUnit(t, described, begin)
	}

	return begin()
}

func (t *table) newInsertion(id string, described sink.Description) *insertion {
	return &insertion{table: t, id: id, columns: described.Columns, revision: described.Revision}
}

func (u *insertion) Append(_ context.Context, rows batch.Rows) error {
	if rows.Len() > 0 {
		rows.Batch.Retain()
		u.held, u.rows = append(u.held, rows.Batch), append(u.rows, rows)
		u.count, u.size = u.count+rows.Len(), u.size+rows.Size()
	}

	return nil
}

func (u *insertion) Room(rows batch.Rows) int {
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

func (u *insertion) Full() bool {
	limits := &u.table.sink.options

	// A unit with no room for a row like its others is as full as it will get.
	return u.count >= limits.MaxRows || u.count > 0 && u.size+u.size/u.count > limits.MaxBytes
}

func (u *insertion) MaxAge() time.Duration { return u.table.sink.options.MaxWait }

func (u *insertion) Size() int { return u.size }

func (u *insertion) Close() {
	u.dropUpload()

	for _, b := range u.held {
		b.Release()
	}

	u.held, u.rows, u.size = nil, nil, 0
}
