package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// prepare does what must come before joining the group.
func (p *Pipeline) prepare(ctx context.Context, member Member, formerMemberID string) error {
	partitions, err := p.findPartitions(ctx, member)
	if err != nil {
		return err
	}

	if err := member.Evict(ctx, formerMemberID); err != nil {
		return err
	}

	// Reading the offsets also shows a missing right on the group now, and clearly.
	commits, err := member.GroupCommits(ctx, p.Config.Group)
	if err != nil {
		return err
	}

	if len(commits) == 0 && len(partitions) > 0 && p.Config.StartFrom.Kind != config.StartEarliest {
		if commits, err = p.seed(ctx, member, partitions); err != nil {
			return err
		}
	}

	if p.UntilCaughtUp {
		if err := p.setGoal(ctx, member, partitions, commits); err != nil {
			return err
		}
	}

	p.stalls.clear(kafkaStall)

	return nil
}

// findPartitions lists what the pipeline should read, and reports the topics that it cannot.
func (p *Pipeline) findPartitions(ctx context.Context, member Member) ([]records.Partition, error) {
	partitions, unreadable, err := member.Partitions(ctx, p.Config.Topics, p.topics.Matches)
	if err != nil {
		return nil, err
	}

	for _, topic := range p.Config.Topics {
		if cause := unreadable[topic]; cause != nil {
			p.lane(topic).stalls.set("topic "+topic, "topic", cause)
		} else {
			p.lane(topic).stalls.clear("topic " + topic)
		}
	}

	if pattern := p.Config.TopicPattern; pattern != "" && len(partitions) == 0 {
		p.stalls.set(patternStall, "topic", fmt.Errorf("no topic matches %s; check topic_pattern, and that this user may describe the topics", pattern))
	} else {
		p.stalls.clear(patternStall)
	}

	return partitions, nil
}

// seed commits a new group's starting offsets for all partitions at once. A
// partition that has none later was added since, and is read from its start.
func (p *Pipeline) seed(ctx context.Context, member Member, partitions []records.Partition) (map[records.Partition]ledger.Commit, error) {
	offsets, err := p.startingOffsets(ctx, member, partitions)
	if err != nil {
		return nil, err
	}

	commits := map[records.Partition]ledger.Commit{}
	for partition, offset := range offsets {
		commits[partition] = ledger.Commit{Offset: offset}
	}

	// Members of the group have seeded it before joining.
	if err := member.SetGroupCommits(ctx, p.Config.Group, commits); err != nil && !errors.Is(err, consumer.ErrGroupActive) {
		return nil, err
	}

	return commits, nil
}

func (p *Pipeline) startingOffsets(ctx context.Context, member Member, partitions []records.Partition) (map[records.Partition]int64, error) {
	from := p.Config.StartFrom
	if from.Kind == config.StartGroup {
		commits, err := member.GroupCommits(ctx, from.Group)

		offsets := map[records.Partition]int64{}
		for _, partition := range partitions {
			if commit, ok := commits[partition]; ok {
				offsets[partition] = commit.Offset
			}
		}

		if err == nil && len(offsets) == 0 {
			err = &sink.BlockedError{
				Reason: "start_from", Remedy: "check the group's name, or choose another start_from",
				Err: fmt.Errorf("group %s has no offsets for the pipeline's topics", from.Group),
			}
		}

		return offsets, err
	}

	if from.Kind == config.StartTime {
		return consumer.OffsetsAt(ctx, member, partitions, from.Time)
	}

	return member.Edges(ctx, partitions, consumer.End)
}

// setGoal notes where the partitions end. A later membership only lowers the goal, for a topic that is gone or recreated.
func (p *Pipeline) setGoal(ctx context.Context, member Member, partitions []records.Partition, commits map[records.Partition]ledger.Commit) error {
	starts, ends, err := consumer.Bounds(ctx, member, partitions)
	if err != nil {
		return err
	}

	for partition, end := range ends {
		if p.goal != nil {
			ends[partition] = min(end, p.goal[partition])
		}

		if _, committed := commits[partition]; !committed && starts[partition] >= ends[partition] {
			delete(ends, partition)
		}
	}

	p.goal = ends

	return nil
}

// reachedGoal reports whether each partition has reached its goal, here or in another instance, or is blocked.
func (p *Pipeline) reachedGoal(ctx context.Context, member Member) bool {
	var elsewhere []records.Partition
	for partition, goal := range p.goal {
		switch owned, settled := p.lane(partition.Topic).settled(partition, goal); {
		case !owned:
			elsewhere = append(elsewhere, partition)
		case !settled:
			return false
		}
	}

	if len(elsewhere) == 0 || p.stalls.blocked(groupStall) {
		return true
	}

	group, err := member.Ledger(ctx)
	if err != nil {
		return false
	}

	for _, partition := range elsewhere {
		entry, committed := group[partition]
		if !committed || !p.showsGoalReached(ctx, member, partition, entry) {
			return false
		}
	}

	return true
}

// showsGoalReached judges the commit of a partition that this instance does not own.
func (p *Pipeline) showsGoalReached(ctx context.Context, member Member, partition records.Partition, entry ledger.Entry) bool {
	id, err := member.TopicID(ctx, partition)
	if err != nil || entry.TopicID != "" && entry.TopicID != id {
		return false
	}

	// An offset beyond the goal may be beyond the partition's end too, which only its owner can tell.
	goal := p.goal[partition]

	return entry.Offset == goal || entry.Offset > goal && p.Status().Joined
}
