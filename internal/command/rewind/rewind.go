package rewind

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// Run carries out a plan. It can be repeated after any failure.
//
// With Replace, the offsets move first, under a mark that blocks the pipeline. So wherever this is
// killed, no record that has lost its row is behind the offsets, and none that still has it is delivered again.
func (p *Plan) Run(ctx context.Context, o Options) error {
	if p.OpenUnits > 0 {
		return p.settleAndRun(ctx, o)
	}

	if err := p.checkCurrent(ctx, o); err != nil {
		return err
	}

	if o.Replace {
		if err := p.commit(ctx, o, true); err != nil {
			return err
		}

		if err := p.removeRows(ctx, o); err != nil {
			return fmt.Errorf("%w; the pipeline is blocked until this command has succeeded", err)
		}
	}

	return p.commit(ctx, o, false)
}

// checkCurrent fails if an instance has come and gone during the planning, which can take minutes.
func (p *Plan) checkCurrent(ctx context.Context, o Options) error {
	commits, err := o.Kafka.GroupCommits(ctx, o.Config.Group)
	if err == nil && !maps.Equal(commits, p.commits) {
		return errors.New("the pipeline has run since this plan was made, so nothing was changed; keep it paused and repeat the command")
	}

	return err
}

// settleAndRun plans again once the open units are finished, since they add rows and move offsets.
func (p *Plan) settleAndRun(ctx context.Context, o Options) error {
	goal := map[records.Partition]int64{}
	for partition, entry := range p.group {
		if entry.Open != nil {
			goal[partition] = entry.Open.To
		}
	}

	if err := o.Settle(ctx, goal); err != nil {
		return fmt.Errorf("finish the open units: %w", err)
	}

	settled, err := NewPlan(ctx, o)
	if err != nil {
		return err
	}

	if settled.OpenUnits > 0 {
		return errors.New("a unit is still open; run the pipeline until it has finished it, and stop it with SIGTERM")
	}

	return settled.Run(ctx, o)
}

// commit succeeds only while the group has no members.
func (p *Plan) commit(ctx context.Context, o Options, replacing bool) error {
	commits := map[records.Partition]ledger.Commit{}

	for _, move := range p.Moves {
		topicID, err := o.Kafka.TopicID(ctx, move.partition())
		if err != nil {
			return err
		}

		// With the clock kept, a change that comes again gets a higher version than it had.
		entry := ledger.Entry{Offset: move.To, TopicID: topicID, Clock: p.group[move.partition()].Clock, Replacing: replacing}
		commits[move.partition()] = entry.Commit()
	}

	err := o.Kafka.SetGroupCommits(ctx, o.Config.Group, commits)
	if errors.Is(err, consumer.ErrGroupActive) {
		return errReading
	}

	return err
}
