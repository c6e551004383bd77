package pipeline

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/sink"
)

// recover settles every open intent of the run's partitions, and returns where to read each one that can be read.
func (f *filler) recover(ctx context.Context) (map[records.Partition]records.Position, error) {
	pub := f.publisher

	group, err := f.member.Ledger(ctx)
	if err != nil {
		return nil, err
	}

	found, err := takeSurvey(ctx, f.member, group, f.partitions)
	if err != nil {
		return nil, err
	}

	open, err := pub.adopt(ctx, group, found)
	if err != nil {
		return nil, err
	}

	f.notePositions(pub.committed, false)

	for _, id := range open {
		if err := f.settle(ctx, group, id); err != nil {
			return nil, err
		}
	}

	if err := f.Step("sweep", func() error { return pub.sweep(ctx, f.tables.Sessions()) }); err != nil {
		return nil, err
	}

	starts, err := pub.readable(ctx, found)
	f.leaveOut(found.unavailable)

	return starts, err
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
