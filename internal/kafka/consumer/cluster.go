// Package consumer is sinkd's use of Kafka: group membership, commits and fetches.
//
// franz-go keeps the connections and speaks the group protocol. Fetch requests
// are made here, so that records stay compressed until they are decoded and
// each table can take them at its own pace.
package consumer

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// ErrTopicChanged says that a topic was deleted, or recreated, since this Cluster first saw it.
var ErrTopicChanged = errors.New("the topic was deleted or recreated")

// Cluster reads topics and offsets without joining a group. It is safe for concurrent use.
type Cluster struct {
	client *kgo.Client

	mu     sync.Mutex
	topics map[string]topicState
}

type topicState struct {
	id      [16]byte
	leaders map[int32]int32
}

// NewCluster contacts nothing.
func NewCluster(options []kgo.Opt) (*Cluster, error) {
	// Callers retry and say why, so the client should give up soon.
	client, err := kgo.NewClient(slices.Concat(options, []kgo.Opt{kgo.RequestRetries(3), kgo.MetadataMinAge(100 * time.Millisecond)})...)
	if err != nil {
		return nil, err
	}

	return &Cluster{client: client, topics: map[string]topicState{}}, nil
}

// Close ends its connections.
func (c *Cluster) Close() { c.client.Close() }

// metadata describes the named topics, or all for nil.
func (c *Cluster) metadata(ctx context.Context, topics []string) ([]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}

	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("read Kafka's metadata: %w", err)
	}

	return slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }), nil
}

// Partitions lists the partitions of the named topics or, if there are none,
// of those that match. It also says what is wrong with each named topic that cannot be read.
func (c *Cluster) Partitions(ctx context.Context, named []string, match func(topic string) bool) ([]records.Partition, map[string]error, error) {
	topics, err := c.metadata(ctx, named)
	var partitions []records.Partition

	unreadable := map[string]error{}
	for _, topic := range topics {
		if len(named) == 0 && (topic.IsInternal || !match(*topic.Topic)) {
			continue
		}

		if failure := kerr.ErrorForCode(topic.ErrorCode); failure != nil {
			unreadable[*topic.Topic] = fmt.Errorf("topic %s: %w", *topic.Topic, failure)
		}

		for _, p := range topic.Partitions {
			partitions = append(partitions, records.Partition{Topic: *topic.Topic, Index: p.Partition})
		}
	}

	slices.SortFunc(partitions, records.Partition.Compare)

	return partitions, unreadable, err
}

// refresh reads the topics' leaders again.
func (c *Cluster) refresh(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}

	topics, err := c.metadata(ctx, names)

	c.mu.Lock()
	defer c.mu.Unlock()

	for _, topic := range topics {
		known, seen := c.topics[*topic.Topic]

		failure := kerr.ErrorForCode(topic.ErrorCode)
		if seen && (errors.Is(failure, kerr.UnknownTopicOrPartition) || failure == nil && known.id != topic.TopicID) {
			return fmt.Errorf("topic %s: %w", *topic.Topic, ErrTopicChanged)
		}

		if failure != nil {
			err = cmp.Or(err, fmt.Errorf("topic %s: %w", *topic.Topic, failure))
			continue
		}

		state := topicState{id: topic.TopicID, leaders: map[int32]int32{}}
		for _, p := range topic.Partitions {
			state.leaders[p.Partition] = p.Leader
		}

		c.topics[*topic.Topic] = state
	}

	return err
}

func (c *Cluster) knownTopics() []string {
	c.mu.Lock()
	defer c.mu.Unlock()

	return slices.Sorted(maps.Keys(c.topics))
}

// locate returns a partition's topic id and its leader as last seen, or -1.
func (c *Cluster) locate(p records.Partition) (id [16]byte, leader int32) {
	c.mu.Lock()
	defer c.mu.Unlock()

	leader, ok := c.topics[p.Topic].leaders[p.Index]
	if !ok {
		leader = -1
	}

	return c.topics[p.Topic].id, leader
}

// TopicID returns the id of a partition's topic, which is empty on brokers that have none.
func (c *Cluster) TopicID(ctx context.Context, p records.Partition) (string, error) {
	id, leader := c.locate(p)
	if leader < 0 {
		if err := c.refresh(ctx, []string{p.Topic}); err != nil {
			return "", err
		}

		id, _ = c.locate(p)
	}

	if id == ([16]byte{}) {
		return "", nil
	}

	return base64.RawURLEncoding.EncodeToString(id[:]), nil
}

// Edge picks an offset of a partition. A value that is not negative is a time
// in Unix milliseconds, and picks the first record from then on, or -1 if there is none.
type Edge int64

const (
	// End is where a reader of committed records stops.
	End Edge = -1
	// Start is the oldest offset that Kafka still holds.
	Start Edge = -2
	// HighWatermark is End with the records of open transactions.
	HighWatermark Edge = -1 << 32
)

// Edges returns one offset of each partition.
func (c *Cluster) Edges(ctx context.Context, partitions []records.Partition, edge Edge) (map[records.Partition]int64, error) {
	offsets := make(map[records.Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}

	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1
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

	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}

	for _, topic := range response.Topics {
		for _, listed := range topic.Partitions {
			p := records.Partition{Topic: topic.Topic, Index: listed.Partition}
			if err := kerr.ErrorForCode(listed.ErrorCode); err != nil {
				return nil, fmt.Errorf("list the offsets of %s: %w", p, err)
			}

			offsets[p] = listed.Offset
		}
	}

	if len(offsets) < len(partitions) {
		return nil, errors.New("list offsets: the brokers left partitions out")
	}

	return offsets, nil
}

// byTopic groups partitions, keeping the order in which topics first appear.
func byTopic(partitions []records.Partition) [][]records.Partition {
	var groups [][]records.Partition
	index := map[string]int{}
	for _, p := range partitions {
		if _, ok := index[p.Topic]; !ok {
			index[p.Topic], groups = len(groups), append(groups, nil)
		}

		groups[index[p.Topic]] = append(groups[index[p.Topic]], p)
	}

	return groups
}

func sortedPartitions[V any](m map[records.Partition]V) []records.Partition {
	return slices.SortedFunc(maps.Keys(m), records.Partition.Compare)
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
