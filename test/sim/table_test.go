package sim

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// modelTable is the server's side of a table. Its rows are counted on the records that they claim to be.
type modelTable struct {
	name    string
	columns *schema.Schema

	tokens []token
	// inFlight counts each unit's writers that are past their last check.
	inFlight map[string]int

	folders   map[string]*folder
	published map[string]bool

	snapshots snapshots
}

func newTable(name string) *modelTable {
	return &modelTable{
		name: name, columns: schema.New(name, nil), inFlight: map[string]int{}, folders: map[string]*folder{}, published: map[string]bool{},
		snapshots: snapshots{lastUnit: map[records.Partition]string{}},
	}
}

func (t *modelTable) alter(changes ...ddl.Change) {
	t.columns = schema.New(t.name, ddl.Apply(t.columns.Fields(), changes))
}

// tableClient is one process's sink.Table.
type tableClient struct {
	*process
	table *modelTable
}

func (c *tableClient) request(step string, effect func(*rand.Rand) error) request {
	return request{server: store, step: step, subject: c.table.name, effect: effect}
}

func (c *tableClient) Storable(t schema.Type) schema.Type { return t }

func (c *tableClient) Allows(ddl.Change) error { return nil }

func (c *tableClient) Statements(sink.Description, []ddl.Change) []string { return nil }

func (c *tableClient) Describe(ctx context.Context) (sink.Description, error) {
	return ask(ctx, c.process, c.request("describe", nil), func() (sink.Description, error) {
		exists := len(c.table.columns.Fields()) > 0
		return sink.Description{Columns: c.table.columns, Exists: exists, Managed: exists}, nil
	})
}

func (c *tableClient) Apply(ctx context.Context, from sink.Description, changes []ddl.Change) error {
	return c.call(ctx, c.request("alter", func(*rand.Rand) error {
		if from.Columns.Fingerprint() != c.table.columns.Fingerprint() {
			return sink.ErrStale
		}

		c.table.alter(changes...)
		return nil
	}))
}

func (c *tableClient) Begin(id sink.UnitID, layout sink.Description) sink.Unit {
	return &modelUnit{tableClient: c, id: id, columns: layout.Columns}
}

// row is what a batch held for one record.
type row struct {
	topic     string
	partition int32
	offset    int64
	// values leaves out nulls, and sinkd's own columns.
	values map[string]int64
}

// modelUnit reads its batches as late as it can, so that one released too early shows.
type modelUnit struct {
	*tableClient
	id      sink.UnitID
	columns *schema.Schema
	held    []batch.Rows
	count   int
	size    int
	rows    []row
	spans   []sink.Span
	// uploaded is nil unless the unit has been sent ahead. It then gives the outcome once.
	uploaded chan error
}

func (u *modelUnit) Append(_ context.Context, rows batch.Rows) error {
	if u.uploaded != nil {
		u.locked(func() { u.fail("unit %s got rows after its upload", u.id.ID) })
	}

	rows.Batch.Retain()
	u.held, u.count, u.size = append(u.held, rows), u.count+rows.Len(), u.size+rows.Size()

	return nil
}

func (u *modelUnit) Room(rows batch.Rows) int { return min(rows.Len(), max(u.maxRows-u.count, 0)) }
func (u *modelUnit) Full() bool               { return u.count >= u.maxRows }
func (u *modelUnit) MaxAge() time.Duration    { return u.maxAge }
func (u *modelUnit) Size() int                { return u.size }

func (u *modelUnit) Close() {
	for _, rows := range u.held {
		rows.Batch.Release()
	}

	u.held = nil
}

func (u *modelUnit) Stage(ctx context.Context, spans []sink.Span) error {
	for _, rows := range u.held {
		for i, b := rows.From, rows.Batch; i < rows.To; i++ {
			r := row{topic: b.Topic, partition: b.Partition, offset: b.Offsets[i], values: map[string]int64{}}
			for n, field := range u.columns.Fields() {
				if column := &b.Columns[n]; field.Role == "" && column.Len > 0 && column.Mark(i) == batch.Present {
					r.values[field.Name] = int64(binary.LittleEndian.Uint64(column.Data[8*i:]))
				}
			}

			u.rows = append(u.rows, r)

			if !slices.ContainsFunc(spans, r.within) {
				u.locked(func() { u.fail("unit %s has the row %v outside its spans %v", u.id.ID, r, spans) })
			}
		}
	}

	u.spans = spans

	if u.destination == staged {
		return u.writeFiles(ctx)
	}

	return nil
}

func (r row) within(s sink.Span) bool {
	return s.Topic == r.topic && s.Partition == r.partition && s.From <= r.offset && r.offset < s.To
}

func (u *modelUnit) Publish(ctx context.Context, attempt sink.Attempt) error {
	if u.off == noFence {
		attempt.Fence = func() error { return nil }
	}

	if u.destination == snapshotted {
		return u.addSnapshot(ctx, attempt)
	}

	if u.destination != staged {
		return u.insertRows(ctx, attempt)
	}

	if err := attempt.Fence(); err != nil {
		return err
	}

	return u.moveFiles(ctx, u.id.ID)
}
