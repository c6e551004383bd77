package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// kafkaUnit is a unit whose rows come from a span of offsets in each of several partitions.
// The filler owns it until it is handed over, and the publisher from then on.
type kafkaUnit struct {
	deliver.Unit
	lane    *lane
	opened  time.Time
	spans   map[records.Partition]*ledger.Intent
	letters []deadletter.Letter
	// unsure has the tables of which a newer description might have taken more, and the layouts that were used.
	unsure map[*deliver.Session]*decode.Layout
	// spread has the records whose rows are in more than one part.
	spread map[position]bool
	// clocks is nil unless the records are change data.
	clocks cdc.Clocks
	// rebuilt is set if the unit was intended by an earlier run, and so can no longer be given up.
	rebuilt bool

	// size is what the memory budget has been charged, for heldFor.
	size, lettersSize int
	heldFor           memory.Use
	sealed            bool
}

func (p *Pipeline) newID() string { return fmt.Sprintf("%016x%016x", p.Random(), p.Random()) }

func (l *lane) newUnit(id string, use memory.Use) *kafkaUnit {
	return &kafkaUnit{
		Unit: deliver.Unit{ID: id}, lane: l, opened: time.Now(), heldFor: use,
		spans: map[records.Partition]*ledger.Intent{}, unsure: map[*deliver.Session]*decode.Layout{}, spread: map[position]bool{},
	}
}

// rowsWithin returns a batch's rows at the offsets [from, to).
func rowsWithin(b *batch.Batch, from, to int64) batch.Rows {
	first, _ := slices.BinarySearch(b.Offsets, from)
	end, _ := slices.BinarySearch(b.Offsets, to)

	return batch.Rows{Batch: b, From: first, To: end}
}

func (u *kafkaUnit) partFor(decoded decode.Part) *deliver.Part {
	return u.PartFor(u.lane.tables.Session(decoded.Route), decoded.Layout, decoded.Rows)
}

// roomUntil returns the offset up to which every part has room for a result's rows.
func (u *kafkaUnit) roomUntil(result *decode.Result, from int64) (to int64) {
	to = result.To

	for _, decoded := range result.Parts {
		rows := rowsWithin(decoded.Rows, from, to)
		if rows.Len() == 0 {
			continue
		}

		part := u.partFor(decoded)
		if room := min(part.Room(rows), u.lane.rowLimit.room(part.Rows)); room < rows.Len() {
			to = decoded.Rows.Offsets[rows.From+room]

			// A record never spans two units, so an empty part takes its first one whatever its size.
			if part.Rows == 0 && to == decoded.Rows.Offsets[rows.From] {
				to++
			}
		}
	}

	return to
}

// full leaves a share of memory room for one unit in flight, one being filled, and fetching.
func (u *kafkaUnit) full() bool {
	p := u.lane.pipeline

	return int64(u.size) >= p.Memory.Limit()/3 ||
		int64(u.lettersSize) >= int64(p.Config.Batch.MaxBytes) ||
		slices.ContainsFunc(u.Parts, (*deliver.Part).Full)
}

// add takes what a result has at the offsets [from, to).
func (u *kafkaUnit) add(ctx context.Context, result *decode.Result, from, to int64) error {
	if from == to {
		return nil
	}

	defer u.chargeMemory()

	p := result.Partition
	if u.spans[p] == nil {
		u.spans[p] = &ledger.Intent{ID: u.ID, From: from}
	}

	span := u.spans[p]
	span.To, span.Mark = to, result.Mark

	span.Skipped += countWithin(result.Skipped, from, to)
	span.Filtered += countWithin(result.Filtered, from, to)
	u.addMultiples(result, from, to)

	letters := u.addLetters(result, from, to)
	if u.clocks != nil {
		u.clocks.Stamp(p, &span.Clock, u.opened, rowsWithin(result.Rows(), from, to), letters)
	}

	for _, decoded := range result.Parts {
		if decoded.Unsure {
			u.unsure[u.lane.tables.Session(decoded.Route)] = decoded.Layout
		}

		rows := rowsWithin(decoded.Rows, from, to)
		if rows.Len() == 0 {
			continue
		}

		span.Rows += int64(rows.Len())

		if err := u.partFor(decoded).Append(ctx, rows); err != nil {
			return err
		}
	}

	return nil
}

func countWithin(offsets []int64, from, to int64) int64 {
	first, _ := slices.BinarySearch(offsets, from)
	end, _ := slices.BinarySearch(offsets, to)

	return int64(end - first)
}

// addMultiples keeps a span's tally one of records, although add counts each row.
func (u *kafkaUnit) addMultiples(result *decode.Result, from, to int64) {
	span := u.spans[result.Partition]

	for _, record := range result.Multiples {
		if record.Offset < from || record.Offset >= to {
			continue
		}

		span.Rows -= int64(record.Rows - 1)

		if record.Tables > 1 {
			u.spread[position{result.Partition, record.Offset}] = true
		}
	}
}

// storedRecords returns how many have rows.
func (u *kafkaUnit) storedRecords() (count int64) {
	for _, span := range u.spans {
		count += span.Rows
	}

	return count
}

// addLetters returns those that it added.
func (u *kafkaUnit) addLetters(result *decode.Result, from, to int64) []deadletter.Letter {
	earlier := len(u.letters)

	for _, bad := range result.Bad {
		if offset := bad.Record.Offset; offset >= from && offset < to {
			u.spans[result.Partition].AddDead(offset)
			u.letters = append(u.letters, deadletter.Letter{Partition: result.Partition, Record: bad.Record, Reason: bad.Err})
			u.lettersSize += bad.Size()
		}
	}

	return u.letters[earlier:]
}

func (u *kafkaUnit) chargeMemory() {
	size := u.lettersSize + u.Size()
	u.lane.pipeline.Memory.Add(u.heldFor, size-u.size)
	u.size = size
}

// seal counts a unit that takes no more rows as waiting for the destination.
func (u *kafkaUnit) seal() {
	u.lane.pipeline.Memory.Move(u.heldFor, memory.Delivering, u.size)
	u.lane.pipeline.undelivered.Add(1)
	u.lane.undelivered.Add(1)
	u.heldFor, u.sealed = memory.Delivering, true
}

// close frees the unit's memory. Its spans stay.
func (u *kafkaUnit) close() {
	u.Close()
	u.letters, u.lettersSize = nil, 0
	u.chargeMemory()

	if u.sealed {
		u.lane.pipeline.undelivered.Add(-1)
		u.lane.undelivered.Add(-1)
		u.sealed = false
	}
}

// largestPart returns the rows of the part that has most.
func (u *kafkaUnit) largestPart() (rows int) {
	for _, part := range u.Parts {
		rows = max(rows, part.Rows)
	}

	return rows
}

// spansIn returns the spans, of a unit that may be nil, whose partitions are among the entries.
func (u *kafkaUnit) spansIn(entries ledger.Group) map[records.Partition]*ledger.Intent {
	if u == nil {
		return nil
	}

	spans := maps.Clone(u.spans)
	maps.DeleteFunc(spans, func(p records.Partition, _ *ledger.Intent) bool {
		_, ok := entries[p]
		return !ok
	})

	return spans
}

func (u *kafkaUnit) sinkSpans() (spans []sink.Span) {
	for _, p := range records.SortedPartitions(u.spans) {
		spans = append(spans, sink.Span{Topic: p.Topic, Partition: p.Index, From: u.spans[p].From, To: u.spans[p].To})
	}

	return spans
}
