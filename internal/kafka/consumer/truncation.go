package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// ErrTruncated says that a partition's leader lacks records that were read from an earlier leader. Others may have their offsets now.
var ErrTruncated = errors.New("the partition was truncated")

var errNoLeader = errors.New("the partition has no leader; bring back one of its in-sync replicas")

// Truncations returns, for each position that its partition's leader no longer has, the position at which the two logs part (KIP-320).
// With a PartitionsError, it has looked at the other partitions. TopicID must have been called for each.
func (c *Cluster) Truncations(
	ctx context.Context, positions map[records.Partition]records.Position,
) (map[records.Partition]records.Position, error) {
	truncated, failures := c.askLeaders(ctx, positions)

	// The leaders may only have moved.
	if len(failures) > 0 && c.refresh(ctx, records.Topics(records.SortedPartitions(failures))) == nil {
		truncated, failures = c.askLeaders(ctx, positions)
	}

	return truncated, failures.orNil()
}

func (c *Cluster) askLeaders(
	ctx context.Context, positions map[records.Partition]records.Position,
) (map[records.Partition]records.Position, PartitionsError) {
	byBroker := map[int32]map[records.Partition]fetchTarget{}
	for p, position := range positions {
		current := c.leaderOf(p)
		if !hasEpochs(position, current) {
			continue
		}

		if byBroker[current.broker] == nil {
			byBroker[current.broker] = map[records.Partition]fetchTarget{}
		}

		byBroker[current.broker][p] = fetchTarget{from: position, leaderEpoch: current.epoch}
	}

	truncated, failures := map[records.Partition]records.Position{}, PartitionsError{}
	for broker, targets := range byBroker {
		found, failed := c.askEpochEnds(ctx, broker, targets)
		maps.Copy(truncated, found)
		maps.Copy(failures, failed)
	}

	return truncated, failures
}

// hasEpochs reports whether a position can be checked against a leader's log.
func hasEpochs(position records.Position, current leader) bool {
	return position.Mark.HasEpoch() && current.epoch >= 0
}

// askEpochEnds asks a leader where its log ends the epoch of each target's position, and returns the ends that come before the position.
func (c *Cluster) askEpochEnds(
	ctx context.Context, broker int32, targets map[records.Partition]fetchTarget,
) (map[records.Partition]records.Position, PartitionsError) {
	answers, err := c.epochEnds(ctx, broker, targets)
	truncated, failures := map[records.Partition]records.Position{}, PartitionsError{}

	for p, target := range targets {
		answer, answered := answers[p]

		failure := kerr.ErrorForCode(answer.ErrorCode)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
		case err != nil:
			failure = err
		case !answered:
			failure = errLeftOut
		case failure == nil && answer.EndOffset >= 0 && answer.EndOffset < target.from.Offset:
			mark := target.from.Mark
			mark.Epoch = answer.LeaderEpoch
			truncated[p] = records.Position{Offset: answer.EndOffset, Mark: mark}
		}

		if failure != nil {
			failures[p] = fmt.Errorf("check %s for truncation: %w", p, failure)
		}
	}

	return truncated, failures
}

type epochEnd = kmsg.OffsetForLeaderEpochResponseTopicPartition

func (c *Cluster) epochEnds(
	ctx context.Context, broker int32, targets map[records.Partition]fetchTarget,
) (map[records.Partition]epochEnd, error) {
	if broker < 0 {
		return nil, errNoLeader
	}

	if err := c.checkEpochSupport(ctx, broker); err != nil {
		return nil, err
	}

	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1

	for _, group := range byTopic(records.SortedPartitions(targets)) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: group[0].Topic}
		for _, p := range group {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: p.Index, CurrentLeaderEpoch: targets[p].leaderEpoch, LeaderEpoch: targets[p].from.Mark.Epoch,
			})
		}

		request.Topics = append(request.Topics, topic)
	}

	response, err := request.RequestWith(ctx, c.client.Broker(int(broker)))
	if err != nil {
		return nil, err
	}

	answers := map[records.Partition]epochEnd{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			answers[records.Partition{Topic: topic.Topic, Index: answer.Partition}] = answer
		}
	}

	return answers, nil
}

// checkEpochSupport returns errors.ErrUnsupported for brokers that do not let a consumer ask about epochs.
func (c *Cluster) checkEpochSupport(ctx context.Context, broker int32) error {
	const firstForConsumers = 3

	c.mu.Lock()
	supported := c.answersEpochs
	c.mu.Unlock()

	if supported == nil {
		request := kmsg.NewPtrApiVersionsRequest()
		request.ClientSoftwareName, request.ClientSoftwareVersion = "sinkd", "1"

		response, err := request.RequestWith(ctx, c.client.Broker(int(broker)))
		if err != nil {
			return err
		}

		supported = new(slices.ContainsFunc(response.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool {
			return key.ApiKey == kmsg.OffsetForLeaderEpoch.Int16() && key.MaxVersion >= firstForConsumers
		}))

		c.mu.Lock()
		c.answersEpochs = supported
		c.mu.Unlock()
	}

	if !*supported {
		return errors.ErrUnsupported
	}

	return nil
}
