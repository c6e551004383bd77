package pipeline

import (
	"context"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// runPaused only measures lag. It stays out of the group, so that the group's offsets can be moved.
func (p *Pipeline) runPaused(ctx context.Context) error {
	p.Log.Info("paused")

	for ctx.Err() == nil && !p.UntilCaughtUp {
		member, err := p.NewMember()
		if err != nil {
			return err
		}

		p.watchPaused(ctx, member)
		member.Leave()
	}

	return nil
}

// watchPaused returns when the member can no longer be used.
func (p *Pipeline) watchPaused(ctx context.Context, member Member) {
	for {
		p.noteKafka(ctx, p.measureAll(ctx, member))

		select {
		case <-time.After(p.lagInterval()):
		case <-member.Context().Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// measureAll measures the lag of every partition, as no instance owns any.
func (p *Pipeline) measureAll(ctx context.Context, member Member) error {
	partitions, err := p.findPartitions(ctx, member)
	if err != nil {
		return err
	}

	byLane := map[*lane][]records.Partition{}
	for _, partition := range partitions {
		l := p.lane(partition.Topic)
		byLane[l] = append(byLane[l], partition)
	}

	for _, l := range p.allLanes() {
		l.own(byLane[l], false)
	}

	return p.measureLag(ctx, member)
}
