package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/sink"
)

// recover settles every open intent of the run's partitions, and returns where to read each one that can be read.
func (f *filler) recover(ctx context.Context) (map[records.Partition]int64, error) {
	pub := f.publisher

	group, err := f.member.Ledger(ctx)
	if err != nil {
		return nil, err
	}

	starts, err := f.member.Edges(ctx, f.partitions, consumer.Start)
	if err != nil {
		return nil, err
	}

	open, err := pub.adopt(ctx, group, f.partitions, starts)
	if err != nil {
		return nil, err
	}

	f.notePositions(pub.committed, false)

	for _, id := range open {
		if err := f.settle(ctx, group, id); err != nil {
			return nil, err
		}
	}

	if err := f.Step("sweep", func() error { return pub.sweep(ctx, f.allTables()) }); err != nil {
		return nil, err
	}

	return pub.readable(ctx, f.partitions, starts)
}

// adopt takes over the partitions' entries, and returns the units that they have open.
func (pub *publisher) adopt(
	ctx context.Context, group ledger.Group, partitions []records.Partition, starts map[records.Partition]int64,
) (open []string, err error) {
	emptied := ledger.Group{}

	for _, p := range partitions {
		topicID, err := pub.member.TopicID(ctx, p)
		if err != nil {
			return nil, err
		}

		entry, known := group[p]

		recreated := entry.TopicID != "" && entry.TopicID != topicID
		if recreated {
			pub.Warn("the topic was recreated, and is read from its start", partitionField(p))
		}

		entry.TopicID = topicID

		if recreated || !known {
			entry.Offset, entry.DoubtUntil = starts[p], 0
		}

		if recreated && entry.Open != nil {
			// Its records are gone, but the unit's other partitions still count on this intent.
			entry.Open = entry.Open.EmptyAt(entry.Offset)
			emptied[p] = entry
		}

		if entry.Open != nil && !slices.Contains(open, entry.Open.ID) {
			open = append(open, entry.Open.ID)
		}

		entry.Open, entry.Done = nil, group.StillOpen(entry.Done)
		pub.committed[p] = entry
	}

	if len(emptied) > 0 {
		return nil, cmp.Or(pub.store(ctx, emptied), errRestart)
	}

	return open, nil
}

// settle finishes or discards a unit that an earlier run, here or elsewhere, left open.
func (f *filler) settle(ctx context.Context, group ledger.Group, id string) error {
	u := f.newUnit(id, memory.Delivering)
	defer u.close()

	verdict, open := group.Judge(id)
	for _, p := range open {
		u.spans[p] = new(*group[p].Open)
	}

	if verdict == ledger.Discard {
		return f.publisher.discard(ctx, u)
	}

	if verdict == ledger.Publish && f.published != id {
		if err := f.republish(ctx, group, u); err != nil {
			return err
		}
	}

	f.publisher.uncommitted = u

	return f.publisher.commit(ctx, nil)
}

func (pub *publisher) discard(ctx context.Context, u *kafkaUnit) error {
	pub.Info("discarding a unit that was never published", zap.String("unit", u.ID))

	cleared := ledger.Group{}
	for p, span := range u.spansIn(pub.committed) {
		entry := pub.committed[p]
		entry.DoubtUntil = max(entry.DoubtUntil, span.To)
		cleared[p], pub.committed[p] = entry, entry
	}

	return pub.store(ctx, cleared)
}

// sweep discards what was staged for the run's partitions but never intended.
func (pub *publisher) sweep(ctx context.Context, sessions []*deliver.Session) error {
	for _, session := range sessions {
		if err := pub.sweepTable(ctx, session.Table); err != nil {
			return err
		}
	}

	return nil
}

func (pub *publisher) sweepTable(ctx context.Context, table sink.Table) error {
	staged, err := table.Staged(ctx)
	if err != nil {
		return err
	}

	staged = slices.DeleteFunc(staged, func(id sink.UnitID) bool {
		_, owned := pub.committed[records.Partition{Topic: id.Topic, Index: id.Partition}]
		return !owned
	})
	if len(staged) == 0 {
		return nil
	}

	// Owning the partitions after the listing proves that nothing in it is a later owner's.
	if err := pub.store(ctx, pub.committed); err != nil {
		return err
	}

	group, err := pub.member.Ledger(ctx)
	if err != nil {
		return err
	}

	for _, id := range staged {
		if verdict, _ := group.Judge(id.ID); verdict == ledger.Publish {
			continue
		}

		if err := table.Discard(ctx, id); err != nil {
			return err
		}
	}

	return nil
}

// readable checks each committed offset against what Kafka holds.
func (pub *publisher) readable(
	ctx context.Context, partitions []records.Partition, starts map[records.Partition]int64,
) (map[records.Partition]int64, error) {
	ends, err := pub.member.Edges(ctx, partitions, consumer.HighWatermark)
	if err != nil {
		return nil, err
	}

	readable, moved := map[records.Partition]int64{}, ledger.Group{}

	for _, p := range partitions {
		entry := pub.committed[p]
		if err := pub.checkOffset(p, entry.Offset, starts[p], ends[p]); err != nil {
			pub.stalls.set(p.String(), "", err)
			continue
		}

		if entry.Offset < starts[p] {
			entry.Offset = starts[p]
			moved[p], pub.committed[p] = entry, entry
		}

		readable[p] = entry.Offset
	}

	if err := pub.store(ctx, moved); err != nil {
		return nil, err
	}

	pub.notePositions(pub.committed, true)

	return readable, nil
}

// checkOffset fails if a partition that holds [start, end) must not be read from its committed offset on.
func (l *lane) checkOffset(p records.Partition, offset, start, end int64) error {
	if offset > end {
		return &sink.BlockedError{
			Reason: "offset_ahead", Remedy: "Kafka has lost records; stop sinkd and reset the group's offset to where the new ones start",
			Err: fmt.Errorf("%s is committed at offset %d, but ends at %d", p, offset, end),
		}
	}

	return l.reportMissing(p, offset, start)
}

// reportMissing deals with any offsets [from, to) that retention removed. It returns an error if they must not be passed.
func (l *lane) reportMissing(p records.Partition, from, to int64) error {
	if from >= to {
		return nil
	}

	if l.pipeline.Config.OnMissingOffsets == config.MissingOffsetsBlock {
		return &sink.BlockedError{
			Reason: "missing_offsets", Remedy: "set on_missing_offsets to resume, or reset the group's offset",
			Err: fmt.Errorf("Kafka removed offsets %d-%d of %s before they were delivered", from, to-1, p),
		}
	}

	l.Error(fmt.Sprintf("Kafka removed offsets %d-%d before they were delivered; resuming after them", from, to-1), partitionField(p))
	l.metrics.Missing(to - from)

	return nil
}
