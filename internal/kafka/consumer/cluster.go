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

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// ErrTopicChanged says that a topic was deleted, or recreated, since this Cluster first saw it.
var ErrTopicChanged = errors.New("the topic was deleted or recreated")

// Cluster reads topics and offsets without joining a group. It is safe for concurrent use.
type Cluster struct {
	client   *kgo.Client
	fetching Fetching
	// maxRecordBytes is the largest record that Read decompresses.
	maxRecordBytes int

	mu     sync.Mutex
	id     string
	topics map[string]topicState
	// answersEpochs is nil until a broker has been asked whether it does.
	answersEpochs *bool
}

type topicState struct {
	id      [16]byte
	leaders map[int32]leader
}

// leader is the broker that leads a partition, and the number of its term. Each is -1 if it is not known.
type leader struct{ broker, epoch int32 }

// Fetching is how records are asked for. Its zero value reads committed records from the leaders.
type Fetching struct {
	// Rack lets a leader name a nearer replica to read from.
	Rack            string
	ReadUncommitted bool
	// MaxWait is how long a broker may hold a fetch. If it is zero, it follows the number of partitions.
	MaxWait time.Duration
	// MaxBytes, unless it is zero, is the most that a fetch asks for.
	MaxBytes int
}

// WithFetching returns an option for NewCluster and Membership.Client. Other clients may be given it too, and take only the rack.
func WithFetching(fetching Fetching) kgo.Opt {
	return fetchingOption{kgo.Rack(fetching.Rack), fetching}
}

type fetchingOption struct {
	kgo.Opt
	fetching Fetching
}

func (f Fetching) isolationLevel() int8 {
	if f.ReadUncommitted {
		return 0
	}

	return 1
}

// NewCluster contacts nothing.
func NewCluster(options []kgo.Opt) (*Cluster, error) {
	// Callers retry and say why, so the client should give up soon.
	client, err := kgo.NewClient(slices.Concat(options, []kgo.Opt{kgo.RequestRetries(3), kgo.MetadataMinAge(100 * time.Millisecond)})...)
	if err != nil {
		return nil, err
	}

	c := &Cluster{client: client, maxRecordBytes: records.MaxRecordBytes, topics: map[string]topicState{}}
	for _, option := range options {
		if given, ok := option.(fetchingOption); ok {
			c.fetching = given.fetching
		}
	}

	return c, nil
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

	c.mu.Lock()
	defer c.mu.Unlock()

	if response.ClusterID != nil {
		c.id = cmp.Or(c.id, *response.ClusterID)
	}

	return slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil }), nil
}

// Partitions lists the partitions of the named topics or, if there are none,
// of those that match. It also says what is wrong with each named topic that cannot be read.
func (c *Cluster) Partitions(
	ctx context.Context, named []string, match func(topic string) bool,
) ([]records.Partition, map[string]error, error) {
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

// MayExist reports whether Partitions' complaint about a topic, if it has one, leaves open that the topic is there.
// Such a topic is listed with no partitions, and must not be taken for an empty one.
func MayExist(complaint error) bool {
	return complaint != nil && !errors.Is(complaint, kerr.UnknownTopicOrPartition) && !errors.Is(complaint, kerr.InvalidTopicException)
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

		state := topicState{id: topic.TopicID, leaders: map[int32]leader{}}
		for _, p := range topic.Partitions {
			state.leaders[p.Partition] = leader{p.Leader, p.LeaderEpoch}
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

// leaderOf returns a partition's leader as last seen.
func (c *Cluster) leaderOf(p records.Partition) leader {
	c.mu.Lock()
	defer c.mu.Unlock()

	if known, ok := c.topics[p.Topic].leaders[p.Index]; ok {
		return known
	}

	return leader{-1, -1}
}

// wireID returns the id by which requests name a topic, which is zero if there is none.
func (c *Cluster) wireID(topic string) [16]byte {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.topics[topic].id
}

// learn reads the leaders of a partition's topic, unless it has been seen.
func (c *Cluster) learn(ctx context.Context, p records.Partition) error {
	c.mu.Lock()
	_, seen := c.topics[p.Topic].leaders[p.Index]
	c.mu.Unlock()

	if seen {
		return nil
	}

	return c.refresh(ctx, []string{p.Topic})
}

// ClusterID returns the id that the brokers gave first, which is empty if they have none. TopicID must have been called.
func (c *Cluster) ClusterID() string {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.id
}

// TopicID returns the id of a partition's topic, which is empty on brokers that have none.
func (c *Cluster) TopicID(ctx context.Context, p records.Partition) (string, error) {
	if err := c.learn(ctx, p); err != nil {
		return "", err
	}

	id := c.wireID(p.Topic)
	if id == ([16]byte{}) {
		return "", nil
	}

	return base64.RawURLEncoding.EncodeToString(id[:]), nil
}

// byTopic groups partitions, keeping the order in which topics first appear.
func byTopic(partitions []records.Partition) [][]records.Partition {
	var groups [][]records.Partition
	index := map[string]int{}
	for _, p := range partitions {
		if _, ok := index[p.Topic]; !ok {
			index[p.Topic] = len(groups)
			groups = append(groups, nil)
		}

		groups[index[p.Topic]] = append(groups[index[p.Topic]], p)
	}

	return groups
}
