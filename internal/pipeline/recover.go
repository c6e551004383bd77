package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// recover settles every open intent of the partitions, and returns where to read each one that can be read.
func (c *courier) recover(ctx context.Context, partitions []records.Partition) (map[records.Partition]int64, error) {
	group, err := c.member.Ledger(ctx)
	if err != nil {
		return nil, err
	}

	starts, err := c.member.Edges(ctx, partitions, consumer.Start)
	if err != nil {
		return nil, err
	}

	var open []string
	emptied := ledger.Group{}
	for _, p := range partitions {
		entry, ok := group[p]

		topicID, err := c.member.TopicID(ctx, p)
		if err != nil {
			return nil, err
		}

		if recreated := entry.TopicID != "" && entry.TopicID != topicID; recreated || !ok {
			if recreated {
				c.log.Warn("the topic was recreated, and is read from its start", partitionField(p))
			}

			entry.Offset, entry.DoubtUntil, entry.TopicID = starts[p], 0, topicID
			if was := entry.Open; was != nil {
				// Its records are gone, but the unit's other partitions still count on this intent.
				entry.Open = &ledger.Intent{ID: was.ID, Partitions: was.Partitions, From: entry.Offset, To: entry.Offset, At: was.At}
				emptied[p] = entry
			}
		}

		if entry.Open != nil && !slices.Contains(open, entry.Open.ID) {
			open = append(open, entry.Open.ID)
		}

		entry.TopicID, entry.Open, entry.Done = topicID, nil, group.StillOpen(entry.Done)
		c.resting[p] = entry
	}

	if len(emptied) > 0 {
		return nil, cmp.Or(c.store(ctx, emptied), errRestart)
	}

	c.notePositions(c.resting, false)

	for _, id := range open {
		if err := c.settle(ctx, group, id); err != nil {
			return nil, err
		}
	}

	if err := c.stage("sweep", func() error { return c.sweep(ctx) }); err != nil {
		return nil, err
	}

	return c.readable(ctx, partitions, starts)
}

// settle finishes or discards a unit that an earlier run, here or elsewhere, left open.
func (c *courier) settle(ctx context.Context, group ledger.Group, id string) error {
	verdict, open := group.Judge(id)

	u := c.newUnit(id, memory.Delivering)
	defer u.close()

	for _, p := range open {
		u.spans[p] = new(*group[p].Open)
	}

	if verdict == ledger.Discard {
		c.log.Info("discarding a unit that was never published", zap.String("unit", id))
		cleared := ledger.Group{}
		for p, span := range u.owned(c.resting) {
			entry := c.resting[p]
			entry.DoubtUntil = max(entry.DoubtUntil, span.To)
			cleared[p], c.resting[p] = entry, entry
		}

		return c.store(ctx, cleared)
	}

	if verdict == ledger.Publish && c.published != id {
		if err := c.republish(ctx, group, u); err != nil {
			return err
		}
	}

	c.uncommitted = u

	return c.commit(ctx, nil)
}

func (c *courier) republish(ctx context.Context, judged ledger.Group, u *unit) error {
	select {
	case c.pipeline.rebuilds <- struct{}{}:
		defer func() { <-c.pipeline.rebuilds }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	c.log.Info("publishing a unit that may have been published", zap.String("unit", u.id), zap.Int("partitions", len(u.spans)))

	err := c.stage("publish", func() error { return c.table.Resume(ctx, u.id) })
	if !errors.Is(err, sink.ErrRebuild) {
		return c.afterPublish(u, err)
	}

	if err := c.checkTopics(ctx, judged, u); err != nil {
		return err
	}

	if err := c.rebuild(ctx, u); err != nil {
		return err
	}

	// Rebuilding takes time, in which the owner of another of its partitions may have finished the unit.
	if err := c.commit(ctx, u); err != nil {
		return err
	}

	group, err := c.member.Ledger(ctx)
	if err != nil {
		return err
	}

	if verdict, _ := group.Judge(u.id); verdict == ledger.Finish || u.count == 0 {
		return nil
	} else if verdict == ledger.Discard {
		return errRestart
	}

	return c.publish(ctx, u, true)
}

// checkTopics keeps a unit from being rebuilt with a recreated topic's records, until that partition's owner has emptied its intent.
func (c *courier) checkTopics(ctx context.Context, group ledger.Group, u *unit) error {
	for _, p := range sortedPartitions(u.spans) {
		id, err := c.member.TopicID(ctx, p)
		if err != nil {
			return err
		}

		if was := group[p].TopicID; was != "" && was != id {
			return fmt.Errorf("unit %s waits for the owner of %s: %w", u.id, p, consumer.ErrTopicChanged)
		}
	}

	return nil
}

// rebuild fills a unit again with the records of its spans, including those of partitions that others own.
func (c *courier) rebuild(ctx context.Context, u *unit) error {
	intents := u.spans
	u.spans = map[records.Partition]*ledger.Intent{}
	u.rewindClocks(intents)

	starts, err := c.member.Edges(ctx, sortedPartitions(intents), consumer.Start)
	if err != nil {
		return err
	}

	for _, p := range sortedPartitions(intents) {
		// The table may take by now what it refused, and only it can say.
		c.overrule(p, nil)

		from, to := intents[p].From, intents[p].To
		if min(starts[p], to) > from {
			if err := c.reportMissing(p, from, min(starts[p], to)); err != nil {
				return err
			}
		}

		err := c.member.Read(ctx, p, max(from, starts[p]), to, func(segment records.Segment) error { return c.refill(ctx, u, segment) })
		if err != nil {
			return err
		}
	}

	// Dead letters were durable before the intent, unless the table has changed what is refused.
	u.letters = slices.DeleteFunc(u.letters, func(letter deadletter.Letter) bool {
		return u.spans[letter.Partition].DeadSum == intents[letter.Partition].DeadSum
	})

	// Rows that the destination refused are rows again, until it refuses them again.
	for p, span := range u.spans {
		intents[p].Tally = span.Tally
	}

	u.spans = intents

	return c.stageUnit(ctx, u)
}

func (c *courier) refill(ctx context.Context, u *unit, segment records.Segment) error {
	result := c.pipeline.decode(ctx, u.layout, segment, c.decodeOptions(segment.Partition), func() bool { return true })
	defer result.Release()

	switch {
	case result.Err != nil:
		return &stageError{"decode", result.Err}
	case result.Blocker != nil:
		return badRecord(segment.Partition, result.Blocker, c.pipeline.DeadLetters != nil)
	case result.Changes != nil:
		u.close()

		if err := c.alter(ctx, result.Changes); err != nil {
			return err
		}

		c.advanced.Store(true)

		return errRestart
	case result.Rows().Len() > 0 && u.rows == nil:
		u.begin(segment.Partition)
	}

	return u.add(ctx, result, batch.Rows{Batch: result.Rows(), To: result.Rows().Len()}, result.From, result.To)
}

// sweep discards what was staged for these partitions but never intended.
func (c *courier) sweep(ctx context.Context) error {
	staged, err := c.table.Staged(ctx)
	staged = slices.DeleteFunc(staged, func(id sink.UnitID) bool {
		_, owned := c.resting[records.Partition{Topic: id.Topic, Index: id.Partition}]
		return !owned
	})
	if err != nil || len(staged) == 0 {
		return err
	}

	// Owning the partitions after the listing proves that nothing in it is a later owner's.
	if err := c.store(ctx, c.resting); err != nil {
		return err
	}

	group, err := c.member.Ledger(ctx)
	for _, id := range staged {
		if verdict, _ := group.Judge(id.ID); err == nil && verdict != ledger.Publish {
			err = c.table.Discard(ctx, id)
		}
	}

	return err
}

// readable checks each committed offset against what Kafka holds.
func (c *courier) readable(ctx context.Context, partitions []records.Partition, starts map[records.Partition]int64) (map[records.Partition]int64, error) {
	ends, err := c.member.Edges(ctx, partitions, consumer.HighWatermark)
	if err != nil {
		return nil, err
	}

	readable, moved := map[records.Partition]int64{}, ledger.Group{}
	for _, p := range partitions {
		entry := c.resting[p]
		var blocked error
		if entry.Offset > ends[p] {
			blocked = &sink.BlockedError{
				Reason: "offset_ahead", Remedy: "Kafka has lost records; stop sinkd and reset the group's offset to where the new ones start",
				Err: fmt.Errorf("%s is committed at offset %d, but ends at %d", p, entry.Offset, ends[p]),
			}
		} else if entry.Offset < starts[p] {
			blocked = c.reportMissing(p, entry.Offset, starts[p])
			if blocked == nil {
				entry.Offset = starts[p]
				moved[p], c.resting[p] = entry, entry
			}
		}

		if blocked != nil {
			c.stalls.set(p.String(), "", blocked)
		} else {
			readable[p] = entry.Offset
		}
	}

	if err := c.store(ctx, moved); err != nil {
		return nil, err
	}

	c.notePositions(c.resting, true)

	return readable, nil
}

// reportMissing deals with offsets [from, to) that retention removed. It returns an error if they must not be passed.
func (c *courier) reportMissing(p records.Partition, from, to int64) error {
	if c.pipeline.Config.OnMissingOffsets == config.MissingOffsetsBlock {
		return &sink.BlockedError{
			Reason: "missing_offsets", Remedy: "set on_missing_offsets to resume, or reset the group's offset",
			Err: fmt.Errorf("Kafka removed offsets %d-%d of %s before they were delivered", from, to-1, p),
		}
	}

	c.log.Error(fmt.Sprintf("Kafka removed offsets %d-%d before they were delivered; resuming after them", from, to-1), partitionField(p))
	c.metrics.Missing(to - from)

	return nil
}
