package consumer

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Listener hears of changes in a member's partitions, one call at a time.
type Listener interface {
	Assigned(partitions []records.Partition)
	// Revoked returns once the partitions are no longer in use. Unless they
	// were lost, commits for them still work until then.
	Revoked(partitions []records.Partition, lost bool)
	// Trouble reports what keeps the member out of its group. It may come at any time.
	Trouble(err error)
}

// Membership says which group to join, and for what.
type Membership struct {
	Group string
	// InstanceID is set for static membership.
	InstanceID string
	// Topics are read, or those that match Pattern if that is not nil.
	Topics  []string
	Pattern *regexp.Regexp
	// Client configures every client; GroupClient is added for the one that joins.
	Client, GroupClient []kgo.Opt
	// MaxRecordBytes, unless it is zero, is the largest record that Read decompresses.
	MaxRecordBytes int
	// Log may be nil.
	Log *zap.Logger
}

// Member is one membership of a consumer group. It ends, and a new one must
// be made, whenever something it sent might still take effect later: Kafka
// refuses the requests of a member that has been replaced.
type Member struct {
	*Cluster
	membership Membership
	group      *kgo.Client
	// shelf has the answers to group's fetches.
	shelf    answerShelf
	listener Listener
	ctx      context.Context // the membership's lifetime
	end      context.CancelCauseFunc
	// abort cuts the group client's requests short, which would otherwise hold up its Close.
	abort    context.CancelFunc
	loops    sync.WaitGroup
	follower follower
	requests chan *groupRequest

	// ownership is held while a commit is in flight, and by revocation.
	ownership sync.Mutex
	owned     map[records.Partition]bool
	// ownerID is the member id under which the owned partitions were assigned.
	ownerID     string
	coordinator int32
	// metadataChecked is set once a commit has been read back.
	metadataChecked bool
}

// NewMember contacts nothing until Join.
func NewMember(membership Membership) (*Member, error) {
	cluster, err := NewCluster(membership.Client)
	if err != nil {
		return nil, err
	}

	cluster.maxRecordBytes = cmp.Or(membership.MaxRecordBytes, cluster.maxRecordBytes)
	membership.Log = cmp.Or(membership.Log, zap.NewNop())

	m := &Member{
		Cluster: cluster, membership: membership, owned: map[records.Partition]bool{}, coordinator: -1,
		requests: make(chan *groupRequest), shelf: answerShelf{answers: map[uint64]*records.Buffer{}},
		follower: follower{cursors: map[records.Partition]*cursor{}, sources: map[int32]*source{}, stale: make(chan struct{}, 1)},
	}

	m.ctx, m.end = context.WithCancelCause(context.Background())
	m.loops.Go(m.serveGroupRequests)
	m.loops.Go(m.trackLeaders)

	return m, nil
}

// Evict removes an earlier membership, which spares the group from waiting out its session.
func (m *Member) Evict(ctx context.Context, memberID string) error {
	if memberID == "" || m.membership.InstanceID != "" {
		return nil
	}

	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = m.membership.Group, memberID
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID}}
	_, err := request.RequestWith(ctx, m.client)

	return err
}

// Join starts to join the group.
func (m *Member) Join(listener Listener) error {
	m.listener = listener

	subscription := []kgo.Opt{kgo.ConsumeTopics(m.membership.Topics...)}
	if pattern := m.membership.Pattern; pattern != nil {
		subscription = []kgo.Opt{kgo.ConsumeRegex(), kgo.ConsumeTopics(pattern.String())}
	}

	var lifetime context.Context
	lifetime, m.abort = context.WithCancel(context.Background())

	ready := make(chan struct{})
	defer close(ready)

	var first sync.Once
	client, err := kgo.NewClient(slices.Concat(m.membership.Client, m.membership.GroupClient, m.shelf.options(m.client), subscription, []kgo.Opt{
		kgo.WithContext(lifetime), kgo.ConsumerGroup(m.membership.Group), kgo.DisableAutoCommit(),
		// New topics and partitions are found through metadata.
		kgo.MetadataMinAge(time.Second), kgo.MetadataMaxAge(10 * time.Second),
		// With no offsets to start from, the client itself fetches nothing.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			<-ready
			m.assigned(m.subscribed(assigned))
			first.Do(func() { m.rebalanceIfStale(assigned) })
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			m.listener.Revoked(m.subscribed(revoked), m.ctx.Err() != nil)
			m.disown(flatten(revoked))
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.disown(flatten(lost))
			m.listener.Revoked(m.subscribed(lost), true)
		}),
	})...)
	if err != nil {
		return err
	}

	m.group = client
	m.loops.Go(m.watchGroup)

	return nil
}

// watchGroup polls for errors, since the client gives no records.
func (m *Member) watchGroup() {
	for {
		fetches := m.group.PollFetches(m.ctx)

		if m.ctx.Err() != nil {
			return
		}

		fetches.EachError(func(_ string, _ int32, err error) {
			// Being thrown out of the group mends itself, and a topic that is refused keeps nobody out of it.
			if !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, kerr.IllegalGeneration) && !errors.Is(err, kerr.TopicAuthorizationFailed) {
				m.listener.Trouble(err)
			}
		})
	}
}

func flatten(topics map[string][]int32) []records.Partition {
	var partitions []records.Partition
	for topic, indexes := range topics {
		for _, index := range indexes {
			partitions = append(partitions, records.Partition{Topic: topic, Index: index})
		}
	}

	slices.SortFunc(partitions, records.Partition.Compare)

	return partitions
}

var errReplaced = errors.New("the group gave this instance a new identity while it held partitions")

func (m *Member) assigned(partitions []records.Partition) {
	id, _ := m.group.GroupMetadata()
	m.ownership.Lock()

	// The client rejoins silently after an eviction, and others may have owned the partitions in between.
	if len(m.owned) > 0 && id != m.ownerID {
		m.end(errReplaced)
	}

	m.ownerID = id

	for _, p := range partitions {
		m.owned[p] = true
	}

	m.ownership.Unlock()

	// One request for all; a table that still lacks its topic asks again, and reports why.
	if err := m.refresh(m.ctx, records.Topics(partitions)); errors.Is(err, ErrTopicChanged) {
		m.end(err)
	}

	if m.ctx.Err() == nil {
		m.listener.Assigned(partitions)
	}
}

func (m *Member) disown(partitions []records.Partition) {
	m.ownership.Lock()
	defer m.ownership.Unlock()

	for _, p := range partitions {
		delete(m.owned, p)
	}
}

// Context ends when the membership can no longer be used; its cause says why.
func (m *Member) Context() context.Context { return m.ctx }

// Leave leaves the group, unless the membership is static, and frees everything.
// It returns the member's id, for Evict in case Kafka did not hear.
func (m *Member) Leave() (memberID string) {
	m.follower.mu.Lock()
	m.end(context.Canceled)
	m.follower.mu.Unlock()

	if m.group != nil {
		memberID, _ = m.group.GroupMetadata()

		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()

		_ = m.group.LeaveGroupContext(ctx) // the session's timeout does the same, later

		m.abort()
		defer m.group.Close()
	}

	m.loops.Wait()
	m.Close()

	return memberID
}
