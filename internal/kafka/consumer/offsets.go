package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// PartitionsError says why a request has no answer for some partitions. The answers for the others are good.
type PartitionsError map[records.Partition]error

func (e PartitionsError) Error() string {
	if len(e) > 1 {
		return fmt.Sprintf("%d partitions give no answer, among them: %v", len(e), e.Unwrap())
	}

	return e.Unwrap().Error()
}

// Unwrap returns the first partition's error.
func (e PartitionsError) Unwrap() error { return e[sortedPartitions(e)[0]] }

func (e PartitionsError) orNil() error {
	if len(e) == 0 {
		return nil
	}

	return e
}

var errLeftOut = errors.New("the broker left it out of its answer")

// Edge picks an offset of a partition. A value that is not negative is a time
// in Unix milliseconds, and picks the first record from then on, or -1 if there is none.
type Edge int64

const (
	// End is where reading stops, which is before any open transaction unless uncommitted records are read.
	End Edge = -1
	// Start is the oldest offset that Kafka still holds.
	Start Edge = -2
	// HighWatermark is End with the records of open transactions.
	HighWatermark Edge = -1 << 32
)

// Edges returns one offset of each partition. With a PartitionsError, it returns those of the other partitions.
func (c *Cluster) Edges(ctx context.Context, partitions []records.Partition, edge Edge) (map[records.Partition]int64, error) {
	offsets := make(map[records.Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}

	var unanswered error
	refusals := map[records.Partition]error{}

	for _, shard := range c.client.RequestSharded(ctx, c.listOffsets(partitions, edge)) {
		response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			unanswered = cmp.Or(unanswered, shard.Err)
			continue
		}

		for _, topic := range response.Topics {
			for _, listed := range topic.Partitions {
				p := records.Partition{Topic: topic.Topic, Index: listed.Partition}

				refusals[p] = kerr.ErrorForCode(listed.ErrorCode)
				if refusals[p] == nil {
					offsets[p] = listed.Offset
				}
			}
		}
	}

	failures := PartitionsError{}
	for _, p := range partitions {
		if _, listed := offsets[p]; !listed {
			failures[p] = fmt.Errorf("list the offsets of %s: %w", p, cmp.Or(refusals[p], unanswered, errLeftOut))
		}
	}

	return offsets, failures.orNil()
}

func (c *Cluster) listOffsets(partitions []records.Partition, edge Edge) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = c.fetching.isolationLevel()
	if edge == HighWatermark {
		request.IsolationLevel, edge = 0, End
	}

	for _, group := range byTopic(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: group[0].Topic}
		for _, p := range group {
			wanted := kmsg.NewListOffsetsRequestTopicPartition()
			wanted.Partition, wanted.Timestamp = p.Index, int64(edge)
			topic.Partitions = append(topic.Partitions, wanted)
		}

		request.Topics = append(request.Topics, topic)
	}

	return request
}

// GroupCommits returns all that a group has committed.
func (c *Cluster) GroupCommits(ctx context.Context, group string) (map[records.Partition]ledger.Commit, error) {
	fetched, err := kadm.NewClient(c.client).FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}

	commits := map[records.Partition]ledger.Commit{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			commits[records.Partition{Topic: o.Topic, Index: o.Partition}] = ledger.Commit{Offset: o.At, Metadata: o.Metadata}
		}
	})

	return commits, nil
}

// ErrGroupActive says that a group's offsets cannot be set from outside while it has members.
var ErrGroupActive = errors.New("the group has members")

// SetGroupCommits commits for a group that has no members.
func (c *Cluster) SetGroupCommits(ctx context.Context, group string, commits map[records.Partition]ledger.Commit) error {
	var offsets kadm.Offsets
	for p, commit := range commits {
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Index, At: commit.Offset, LeaderEpoch: -1, Metadata: commit.Metadata})
	}

	results, err := kadm.NewClient(c.client).CommitOffsets(ctx, group, offsets)
	if err = cmp.Or(err, results.Error()); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) {
		err = ErrGroupActive
	}

	if err != nil {
		return fmt.Errorf("set the offsets of group %s: %w", group, err)
	}

	return nil
}
