package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// fixture is a topic and a group of a test's own.
type fixture struct {
	*harness.Broker
	t            *testing.T
	topic, group string
	// These may be changed before a member is made.
	fetching consumer.Fetching
	log      *zap.Logger
}

func newFixture(t *testing.T, broker *harness.Broker, partitions int, configs ...string) *fixture {
	return &fixture{Broker: broker, t: t, topic: broker.Topic(partitions, configs...), group: harness.UniqueName("group")}
}

func onBothBrokers(t *testing.T, partitions int, test func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("apache", func(t *testing.T) { test(t, newFixture(t, harness.Kafka(t), partitions)) })
	t.Run("fake", func(t *testing.T) { test(t, newFixture(t, harness.FakeKafka(t), partitions)) })
}

func (f *fixture) partition(index int32) records.Partition {
	return records.Partition{Topic: f.topic, Index: index}
}

func (f *fixture) admin(use func(context.Context, *kadm.Client) error) {
	f.t.Helper()
	harness.Must(f.t, f.Server.Admin(use))
}

// member is a consumer.Member with its Listener and its Inbox.
type member struct {
	*consumer.Member
	*fixture
	leave func() string

	mu    sync.Mutex
	owned []records.Partition
	// values has "offset=value" for each record that was fetched.
	values map[int32][]string
	next   map[int32]int64
	failed error
}

func (f *fixture) newMember() *member {
	joining, err := consumer.NewMember(consumer.Membership{
		Group: f.group, Topics: []string{f.topic}, Client: []kgo.Opt{kgo.SeedBrokers(f.Addr), consumer.WithFetching(f.fetching)}, Log: f.log,
		GroupClient: []kgo.Opt{kgo.SessionTimeout(30 * time.Second), kgo.HeartbeatInterval(100 * time.Millisecond)},
	})

	harness.Must(f.t, err)
	m := &member{Member: joining, fixture: f, leave: sync.OnceValue(joining.Leave), values: map[int32][]string{}, next: map[int32]int64{}}
	f.t.Cleanup(func() { m.leave() })

	return m
}

// join returns once the member owns so many partitions.
func (f *fixture) join(partitions int) *member {
	m := f.newMember()
	harness.Must(f.t, m.Join(m))
	m.waitOwning(partitions)

	return m
}

func (m *member) waitOwning(count int) (owned []records.Partition) {
	m.t.Helper()
	m.eventually(func() error {
		owned = slices.Clone(m.owned)
		if len(owned) != count {
			return fmt.Errorf("owns %v, want %d", owned, count)
		}

		return nil
	})

	return owned
}

func (m *member) eventually(check func() error) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()

		return check()
	})
}

func (m *member) Assigned(partitions []records.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.owned = append(m.owned, partitions...)
}

func (m *member) Revoked(partitions []records.Partition, _ bool) {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.owned = slices.DeleteFunc(m.owned, func(p records.Partition) bool { return slices.Contains(partitions, p) })
}

func (m *member) Trouble(error) {}

func (m *member) Room() int { return 1 << 20 }

func (m *member) Put(segments []records.Segment) {
	m.mu.Lock()
	defer m.mu.Unlock()

	for _, segment := range segments {
		index := segment.Partition.Index
		if segment.From != m.next[index] {
			m.t.Errorf("%s went from offset %d to %d", segment.Partition, m.next[index], segment.From)
		}

		m.next[index], m.values[index] = segment.To, append(m.values[index], m.valuesOf(segment)...)
	}
}

func (f *fixture) valuesOf(segment records.Segment) (values []string) {
	if err := segment.Each(func(r *records.Record) bool {
		values = append(values, fmt.Sprintf("%d=%s", r.Offset, r.Value))
		return true
	}); err != nil {
		f.t.Error(err)
	}

	return values
}

func (m *member) Fail(_ records.Partition, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.failed = err
}

func (m *member) follow(index int32, from int64) {
	_, err := m.TopicID(m.t.Context(), m.partition(index))
	harness.Must(m.t, err)
	m.mu.Lock()
	m.next[index], m.values[index] = from, nil
	m.mu.Unlock()
	m.Follow(m.partition(index), records.Position{Offset: from}, 1<<62, m)
}

// expect waits until a partition has been fetched up to an offset, and compares what came.
func (m *member) expect(index int32, end int64, want ...string) {
	m.t.Helper()
	m.eventually(func() error {
		if m.next[index] < end && m.failed == nil {
			return fmt.Errorf("partition %d is at offset %d, want %d", index, m.next[index], end)
		}

		if m.failed != nil || !slices.Equal(m.values[index], want) {
			m.t.Errorf("partition %d gave %q and the error %v, want %q", index, m.values[index], m.failed, want)
		}

		return nil
	})
}

func (m *member) expectRead(from, to int64, want ...string) {
	m.t.Helper()

	var got []string
	harness.Must(m.t, m.Read(m.t.Context(), m.partition(0), from, to, func(segment records.Segment) error {
		got = append(got, m.valuesOf(segment)...)
		return nil
	}))

	if !slices.Equal(got, want) {
		m.t.Errorf("offsets [%d, %d) gave %q, want %q", from, to, got, want)
	}
}

func (m *member) commit(p records.Partition, offset int64) error {
	return m.Commit(m.t.Context(), ledger.Group{p: {Offset: offset}})
}

func (m *member) waitEnded() error {
	m.t.Helper()

	select {
	case <-m.Context().Done():
	case <-time.After(harness.Patience):
		m.t.Fatal("the membership did not end")
	}

	return context.Cause(m.Context())
}
