package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// unit is an offset range from each of several partitions, delivered as one.
type unit struct {
	id     string
	lane   *lane
	layout *decode.Layout
	opened time.Time
	spans  map[records.Partition]*ledger.Intent
	// rows is nil while no record has given one.
	rows    sink.Unit
	count   int64
	letters []deadletter.Letter
	// unsure is set if a newer description of the table might have taken more.
	unsure bool
	// clocks has each partition's last version, if the records are change data.
	clocks  map[records.Partition]uint64
	rebuilt bool

	size, lettersSize int
	heldFor           memory.Use
	sealed            bool
}

func (p *Pipeline) newID() string { return fmt.Sprintf("%016x%016x", p.Random(), p.Random()) }

func (l *lane) newUnit(id string, use memory.Use) *unit {
	return &unit{id: id, lane: l, layout: l.layout, opened: time.Now(), spans: map[records.Partition]*ledger.Intent{}, heldFor: use}
}

func (u *unit) begin(first records.Partition) {
	u.rows = u.lane.table.Begin(sink.UnitID{ID: u.id, Topic: first.Topic, Partition: first.Index}, u.layout.Description)
}

// room returns how many of the rows fit.
func (u *unit) room(rows batch.Rows) int {
	if rows.Len() == 0 {
		return 0
	}

	room := u.rows.Room(rows)
	if limit := u.lane.rowLimit.Load(); limit > 0 {
		room = min(room, int(max(limit-u.count, 0)))
	}

	return room
}

// full leaves a share of memory room for one unit in flight, one being filled, and fetching.
func (u *unit) full() bool {
	p := u.lane.pipeline
	return int64(u.size) >= p.Memory.Limit()/3 || int64(u.lettersSize) >= int64(p.Config.Batch.MaxBytes) ||
		u.rows != nil && u.rows.Full()
}

// add takes what a result has at the offsets [from, to), whose rows are given.
func (u *unit) add(ctx context.Context, result *decode.Result, rows batch.Rows, from, to int64) error {
	if from == to {
		return nil
	}

	p := result.Partition
	span := u.spans[p]
	if span == nil {
		span = &ledger.Intent{ID: u.id, From: from}
		u.spans[p] = span
	}

	span.To, span.Rows, u.count = to, span.Rows+int64(rows.Len()), u.count+int64(rows.Len())
	u.unsure = u.unsure || len(result.Parts) > 0 && result.Parts[0].Unsure

	for _, offset := range result.Skipped {
		if offset >= from && offset < to {
			span.Skipped++
		}
	}

	earlier := len(u.letters)

	for _, bad := range result.Bad {
		if offset := bad.Record.Offset; offset >= from && offset < to {
			span.AddDead(offset)
			u.letters = append(u.letters, deadletter.Letter{Partition: p, Record: bad.Record, Reason: bad.Err})
			u.lettersSize += bad.Size()
		}
	}

	if u.clocks != nil {
		u.stamp(p, rows, u.letters[earlier:])
	}

	var err error
	if rows.Len() > 0 {
		err = u.rows.Append(ctx, rows)
	}

	size := u.lettersSize
	if u.rows != nil {
		size += u.rows.Size()
	}

	u.lane.pipeline.Memory.Add(u.heldFor, size-u.size)
	u.size = size

	return err
}

// seal counts a unit that takes no more rows as waiting for the destination.
func (u *unit) seal() {
	u.lane.pipeline.Memory.Move(u.heldFor, memory.Delivering, u.size)
	u.lane.pipeline.undelivered.Add(1)
	u.heldFor, u.sealed = memory.Delivering, true
}

// close frees the unit's memory. Its spans stay.
func (u *unit) close() {
	if u.rows != nil {
		u.rows.Close()
	}

	u.lane.pipeline.Memory.Add(u.heldFor, -u.size)

	if u.sealed {
		u.lane.pipeline.undelivered.Add(-1)
	}

	u.rows, u.letters, u.size, u.sealed = nil, nil, 0, false
}

func (u *unit) sinkSpans() []sink.Span {
	var spans []sink.Span
	for _, p := range sortedPartitions(u.spans) {
		spans = append(spans, sink.Span{Topic: p.Topic, Partition: p.Index, From: u.spans[p].From, To: u.spans[p].To})
	}

	return spans
}

func sortedPartitions[V any](m map[records.Partition]V) []records.Partition {
	return slices.SortedFunc(maps.Keys(m), records.Partition.Compare)
}
