package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// dropWaiting leaves out the letters whose records the pipeline will read again, and may then be able to store.
func (r *replayer) dropWaiting(ctx context.Context, due map[deadletter.ID]bool) error {
	commits, err := r.kafka.GroupCommits(ctx, r.Config.Group)
	if err != nil {
		return err
	}

	group, err := ledger.Decode(commits)
	if err != nil {
		return err
	}

	partitions, unreadable, err := r.kafka.Partitions(ctx, r.Config.Topics, r.router.Matches)
	if err != nil {
		return err
	}

	for id := range due {
		if complaint := unreadable[id.Partition.Topic]; consumer.MayExist(complaint) && id.Offset >= group[id.Partition].Offset {
			return fmt.Errorf("find out whether the pipeline will read %s offset %d again: %w", id.Partition, id.Offset, complaint)
		}
	}

	starts, ends, err := consumer.Bounds(ctx, r.kafka, partitions)
	if err != nil {
		return err
	}

	maps.DeleteFunc(due, func(id deadletter.ID, _ bool) bool {
		waits := id.Offset >= max(group[id.Partition].Offset, starts[id.Partition]) && id.Offset < ends[id.Partition]
		if waits {
			r.Waiting++
		}

		return waits
	})

	return nil
}

// dropPresent leaves out the letters whose records have rows: after a crash or a rewind the
// pipeline reads a record again, and the table may take it by then.
func (t *target) dropPresent(ctx context.Context, due map[deadletter.ID]bool) error {
	ranges, timestamps := map[records.Partition]readback.Range{}, map[position][]int64{}
	for id := range due {
		if !slices.Contains(t.topics, id.Partition.Topic) {
			continue
		}

		offsets, ok := ranges[id.Partition]
		if !ok {
			offsets.From = id.Offset
		}

		ranges[id.Partition] = readback.Range{From: min(offsets.From, id.Offset), To: max(offsets.To, id.Offset+1)}
		at := position{id.Partition, id.Offset}
		timestamps[at] = append(timestamps[at], id.Timestamp)
	}

	if len(ranges) == 0 {
		return nil
	}

	routes, err := t.routesOf(ctx, due)
	if err != nil {
		return err
	}

	for _, route := range routes {
		if err := t.dropPresentIn(ctx, route, ranges, timestamps, due); err != nil {
			return err
		}
	}

	return nil
}

// routesOf returns the tables that some letters have rows for.
func (t *target) routesOf(ctx context.Context, ids map[deadletter.ID]bool) ([]string, error) {
	if !t.codec.Shaping.HasRoutes() {
		return []string{decode.DefaultRoute}, nil
	}

	routes := map[string]bool{}
	layouts := decode.Layouts{Codec: t.codec, OwnName: t.tables.Layouts().OwnName}

	err := t.readLetters(ctx, func(letter *deadletter.Stored) error {
		if !ids[letter.ID()] || !slices.Contains(t.topics, letter.Partition.Topic) {
			return nil
		}

		result := layouts.Decode(ctx, records.NewSegment(letter.Partition, letter.Record), decode.Options{NoteOtherTables: true})
		for _, row := range result.Elsewhere {
			routes[row.Route] = true
		}

		return result.Err
	})

	return slices.Sorted(maps.Keys(routes)), err
}

func (t *target) dropPresentIn(
	ctx context.Context, route string, ranges map[records.Partition]readback.Range, timestamps map[position][]int64, due map[deadletter.ID]bool,
) error {
	rows, err := t.readBack(ctx, route)
	if err != nil || !rows.Positioned() {
		return err
	}

	rows.KeepPositionsOnly()

	return rows.Scan(ctx, readback.Scope{Ranges: ranges}, func(cells []readback.Cell) error {
		at, ok := rows.Position(cells)
		if !ok {
			return nil
		}

		for _, timestamp := range timestamps[position{at.Partition, at.Offset}] {
			id := deadletter.ID{Partition: at.Partition, Offset: at.Offset, Timestamp: timestamp}
			if due[id] && readback.SameTime(at.Timestamp, timestamp) {
				delete(due, id)
				t.AlreadyDelivered++
			}
		}

		return nil
	})
}

// readBack names all topics that go to the table, with letters or without, as its rows may not say which they came from.
func (t *target) readBack(ctx context.Context, route string) (*readback.Reader, error) {
	partitions, unreadable, err := t.kafka.Partitions(ctx, t.Config.Topics, t.router.Matches)
	if err != nil {
		return nil, err
	}

	listed := records.Topics(partitions)

	for topic, complaint := range unreadable {
		if consumer.MayExist(complaint) {
			listed = append(listed, topic)
		}
	}

	topics := slices.Clone(t.topics)
	for _, topic := range listed {
		if t.destination.ID(topic) == t.id && !slices.Contains(topics, topic) {
			topics = append(topics, topic)
		}
	}

	table, err := t.tables.OpenTable(route)
	if err != nil {
		return nil, err
	}

	described, err := table.Describe(ctx)
	if err != nil {
		return nil, err
	}

	return readback.Open(ctx, table, described, topics)
}
