package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/skip"
)

func (c *comparison) positionOf(p records.Partition, offset int64) (position, bool) {
	i, ok := slices.BinarySearchFunc(c.partitions, p, records.Partition.Compare)
	return position{uint32(i), offset}, ok && offset >= 0
}

// readExcuses returns what can explain a missing row in the ranges: dead letters, their replays, and skips. The items have no cells.
func (c *comparison) readExcuses(ctx context.Context, ranges []readback.Range) (*sortedQueue, error) {
	excuses := c.newQueue(false)
	add := func(id deadletter.ID, flag flags) error {
		if at, ok := c.positionOf(id.Partition, id.Offset); ok && ranges[at.partition].Holds(at.offset) {
			return excuses.add(&item{position: at, flags: flag, timestamp: id.Timestamp})
		}

		return nil
	}

	requests, err := skip.Read(ctx, c.Kafka, c.Config.Group, c.partitions...)
	if err != nil && ctx.Err() == nil {
		// Many users will have no right to a group that they have never needed.
		c.report.note("skipped records count as missing: %v", err)
	}

	for p, list := range requests {
		for _, request := range list {
			if err := add(deadletter.ID{Partition: p, Offset: request.Offset}, skipRequested); err != nil {
				return nil, err
			}
		}
	}

	topic := c.Config.DeadLetter.Topic
	if topic == "" {
		return excuses, nil
	}

	journal := deadletter.NewJournal(topic, c.Config.Name)
	if err := journal.Refresh(ctx, c.Kafka, 0); err != nil && ctx.Err() == nil {
		c.report.note("a replayed record whose row is missing counts as a dead letter: %v", err)
	}

	for id := range journal.AllReplayed() {
		if err := add(id, replayed); err != nil {
			return nil, err
		}
	}

	// The journal vouches for these even once their letters are gone.
	for id := range journal.AllDiscarded() {
		if err := add(id, deadLettered|discarded); err != nil {
			return nil, err
		}
	}

	var letters int64

	return excuses, deadletter.Read(ctx, c.Kafka, topic, c.Config.Name, func(letter *deadletter.Stored) error {
		letters++
		c.progress("reading dead letters", letters, 0)

		return add(letter.ID(), deadLettered)
	})
}

// readRecords calls visit for the records in a range of each partition, in order, with the flags of their excuses.
// An item is valid only during its call.
func (c *comparison) readRecords(ctx context.Context, ranges []readback.Range, visit func(*item) error) error {
	excuses, err := c.readExcuses(ctx, ranges)
	if err != nil {
		return err
	}

	var done, total int64
	for _, offsets := range ranges {
		total += offsets.To - offsets.From
	}

	var last item

	for i, offsets := range ranges {
		err := c.decodeRange(ctx, i, offsets, func(record *item) error {
			// A record's further rows have the excuses of its first.
			if record.position == last.position {
				record.flags |= last.flags
			}

			for next := excuses.peek(); next != nil && next.compare(record.position) <= 0; next = excuses.peek() {
				excuses.pop()
				if next.position == record.position && readback.SameTime(next.timestamp, record.timestamp) {
					record.flags |= next.flags
				}
			}

			last.position, last.flags = record.position, record.flags&(deadLettered|discarded|skipRequested|replayed)

			if !record.has(deadLettered|skipRequested) || record.has(replayed) {
				for _, route := range record.routes {
					c.otherRoutes[route] = true
				}
			}

			c.progress("reading records", done+record.offset-offsets.From+1, total)

			return visit(record)
		})
		if err != nil {
			return err
		}

		done += offsets.To - offsets.From
	}

	return excuses.sorter.Close()
}

// readOutside reads the records before the range, and those after it that may have rows by now.
func (c *comparison) readOutside(ctx context.Context, into *sortedQueue) error {
	_, intended, err := c.delivered(ctx)
	if err != nil {
		return err
	}

	var done int64
	add := func(record *item) error {
		done++
		c.progress("reading records outside the range", done, 0)

		if record.cells == nil {
			return nil
		}

		record.flags |= outside

		return into.add(record)
	}

	for i, offsets := range c.ranges {
		before := readback.Range{To: offsets.From}
		after := readback.Range{From: offsets.To, To: intended[i]}

		for _, part := range []readback.Range{before, after} {
			if err := c.decodeRange(ctx, i, part, add); err != nil {
				return err
			}
		}
	}

	return nil
}

// decodeRange calls visit for each record of a partition's range, in order. An item is valid only during its call.
func (c *comparison) decodeRange(ctx context.Context, partition int, offsets readback.Range, visit func(*item) error) error {
	var items []item
	return c.Kafka.ReadRetained(ctx, c.partitions[partition], offsets.From, offsets.To, func(segment records.Segment) (err error) {
		for segment.From < segment.To {
			if items, segment.From, err = c.decode(ctx, segment, items[:0]); err != nil {
				return err
			}

			for i := range items {
				items[i].partition = uint32(partition)
				if err := visit(&items[i]); err != nil {
					return err
				}
			}
		}

		return nil
	})
}

// decode appends the leading records of a segment in order, and returns the offset after them.
func (c *comparison) decode(ctx context.Context, segment records.Segment, items []item) (_ []item, next int64, err error) {
	refuse := func(r *records.Record, why error) {
		items = append(items, item{position: position{offset: r.Offset}, timestamp: r.Timestamp, flags: refused, note: why.Error()})
	}

	// With no table, records are not decoded and all count as missing. Change data is decoded until a record needs the table,
	// because some of its topics, such as that of heartbeats, never do. Shaped records are always decoded, as they may give no row.
	if !c.table.Exists && (c.changes == nil || c.needsTable) && !c.Config.Shapes() {
		err = segment.Each(func(r *records.Record) bool {
			items = append(items, item{position: position{offset: r.Offset}, timestamp: r.Timestamp})
			if r.Value == nil {
				items[len(items)-1].flags = givesNoRow
			}

			return true
		})

		return items, segment.To, err
	}

	result := c.layouts.Decode(ctx, segment, decode.Options{NoteOtherTables: true})
	defer result.Release()

	next = result.To
	switch {
	case result.Err != nil:
		return nil, 0, result.Err
	case result.Changes != nil && !c.table.Exists && c.Config.Shapes():
		items = append(items, item{position: position{offset: next}, timestamp: timestampAt(segment, next)})
		next++
	case result.Changes != nil && !c.table.Exists:
		c.needsTable = true
	case result.Changes != nil:
		return nil, 0, fmt.Errorf("%s offset %d needs the table changed (%v); let sinkd run do that first",
			segment.Partition, next, result.Changes)
	case result.Blocker != nil:
		refuse(&result.Blocker.Record, result.Blocker.Err)
		next = result.Blocker.End()
	}

	for i := range result.Bad {
		refuse(&result.Bad[i].Record, result.Bad[i].Err)
	}

	items = c.appendRowless(items, segment, slices.Concat(result.Skipped, result.Filtered))

	cells, err := c.table.Cells(ctx, result.Rows())
	if err != nil {
		return nil, 0, err
	}

	first, width := len(items), len(c.table.Compared)

	for i, offset := range result.Rows().Offsets {
		record := item{position: position{offset: offset}, timestamp: result.Rows().Timestamps[i], cells: cells[i*width : (i+1)*width]}
		if result.Rows().Shadowed && c.table.Positioned() {
			at, ok := c.table.Position(record.cells)

			isOwn := ok && at.Partition == segment.Partition && at.Offset == offset && readback.SameTime(at.Timestamp, record.timestamp)
			if !isOwn {
				c.positionsShadowed = true
			}
		}

		items = append(items, record)
	}

	if result.Rows().Changes != nil {
		c.changes.mark(items[first:], result.Rows().Changes)
	}

	if c.changes != nil && c.changes.mirror {
		err = notePlainKeys(segment, items[first:])
	}

	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.offset, b.offset) })
	noteRoutes(items, result.Elsewhere)

	return items, next, err
}

func (c *comparison) readRows(ctx context.Context, scope readback.Scope, visit func(*item) error) error {
	var done int64
	return c.table.Scan(ctx, scope, func(cells []readback.Cell) error {
		done++
		c.progress("reading rows", done, 0)

		row := item{cells: cells}
		if at, ok := c.table.Position(cells); ok && c.report.Method != ByValue {
			row.position, ok = c.positionOf(at.Partition, at.Offset)
			if ok {
				row.flags = positioned
				row.timestamp = at.Timestamp
			}
		}

		if scope.Ranges != nil && (!row.has(positioned) || !c.inRange(row.position)) {
			return nil
		}

		return visit(&row)
	})
}

// eachGroup calls visit with the first item of either side until none is left. visit must pop that item.
func (c *comparison) eachGroup(ctx context.Context, step string, both sides, visit func(first *item) error) error {
	var done int64
	for first := both.first(); first != nil; first = both.first() {
		if done%1024 == 0 {
			c.progress(step, done, 0)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}

		if err := visit(first); err != nil {
			return err
		}

		done++
	}

	return both.close()
}

// sortByKey moves both sides into keyed queues. Records that have no cells go straight to rest.
func (c *comparison) sortByKey(ctx context.Context, both sides, rest *sortedQueue, neededFirst bool, hasher *keyHasher) (sides, error) {
	keyed := c.newSides(true)
	keyed.records.neededFirst = neededFirst

	move := func(from, to *sortedQueue) (err error) {
		for it := from.pop(); it != nil && err == nil; it = from.pop() {
			if it.has(givesNoRow | refused) {
				err = rest.add(it)
			} else {
				it.key = hasher.key(it.cells)
				err = cmp.Or(to.add(it), ctx.Err())
			}
		}

		return errors.Join(err, from.sorter.Close())
	}

	if err := move(both.records, keyed.records); err != nil {
		return keyed, err
	}

	return keyed, move(both.rows, keyed.rows)
}
