package consumer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

// intercept lets answer reply to each request of its type in kfake's place. If it returns nil, kfake replies.
func intercept[R kmsg.Request](f *fixture, key kmsg.Key, answer func(R) kmsg.Response) {
	f.Server.Fake.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.Server.Fake.KeepControl()
		response := answer(request.(R))

		return response, nil, response != nil
	})
}

// emptyAnswer answers a fetch of one partition with no records.
func emptyAnswer(request *kmsg.FetchRequest, end int64, replica int32) kmsg.Response {
	partition := kmsg.NewFetchResponseTopicPartition()
	partition.HighWatermark, partition.LastStableOffset, partition.PreferredReadReplica = end, end, replica

	response := request.ResponseKind().(*kmsg.FetchResponse)
	response.Topics = []kmsg.FetchResponseTopic{{
		Topic: request.Topics[0].Topic, TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition},
	}}

	return response
}

func (m *member) waitFetchError(index int32, want string) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		if got := fmt.Sprint(m.FetchError(m.partition(index))); !strings.Contains(got, want) {
			return fmt.Errorf("the fetch error is %s, want %s", got, want)
		}

		return nil
	})
}

func TestAFailingFetchSaysWhyAndIsRetriedSlowly(t *testing.T) {
	t.Parallel()

	for _, fault := range []kfake.Fault{
		{Err: kerr.CorruptMessage, Partitions: []int32{0}},
		{Err: kerr.FencedLeaderEpoch, Partitions: []int32{0}},
		{Err: kerr.UnknownServerError, TopLevel: true},
	} {
		f := newFixture(t, harness.FakeKafka(t), 2)
		f.Produce(f.topic, 0, "a")
		f.Produce(f.topic, 1, "b")
		fault.Keys, fault.Count = []kmsg.Key{kmsg.Fetch}, -1

		m, began := f.join(2), time.Now()
		failing := f.Server.Fake.Fault(fault)
		m.follow(0, 0)
		m.follow(1, 0)
		m.waitFetchError(0, fault.Err.Message)

		if !fault.TopLevel {
			m.expect(1, 1, "0=b")
		}

		time.Sleep(300 * time.Millisecond)

		if hits := failing.Hits(); hits > 4+int(20*time.Since(began).Seconds()) {
			t.Errorf("%s: %d fetches failed in %s", fault.Err.Message, hits, time.Since(began))
		}

		failing.Remove()
		m.expect(0, 1, "0=a")
		m.waitFetchError(0, "<nil>")
	}
}

func TestABrokerWithNoTopicIDsIsAskedByName(t *testing.T) {
	t.Parallel()

	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), 9)
	f := newFixture(t, harness.FakeKafka(t, kfake.MaxVersions(versions)), 1)
	f.Produce(f.topic, 0, "a")

	m := f.join(1)
	m.follow(0, 0)
	m.expect(0, 1, "0=a")
	m.expectRead(0, 1, "0=a")
	harness.Must(t, m.commit(f.partition(0), 1))
}

func TestThePreferredReplicaIsReadUntilItFails(t *testing.T) {
	t.Parallel()
	const leader, replica = 0, 1

	f := newFixture(t, harness.FakeKafka(t, kfake.NumBrokers(2)), 1)
	f.fetching.Rack = "near"
	fake := f.Server.Fake
	harness.Must(t, fake.MoveTopicPartition(f.topic, 0, leader))
	fake.SetFollowers(f.topic, 0, []int32{replica})
	f.Produce(f.topic, 0, "a")

	var redirected, servedByLeader atomic.Int32
	intercept(f, kmsg.Fetch, func(request *kmsg.FetchRequest) kmsg.Response {
		switch {
		case fake.CurrentNode() != leader:
		case request.Rack != "near":
			servedByLeader.Add(1)
		default:
			redirected.Add(1)
			return emptyAnswer(request, 1, replica)
		}

		return nil
	})

	m := f.join(1)
	m.follow(0, 0)
	m.expect(0, 1, "0=a")
	m.expectRead(0, 1, "0=a")

	if redirected.Load() != 2 || servedByLeader.Load() != 0 {
		t.Errorf("the leader named the replica %d times, and served %d fetches", redirected.Load(), servedByLeader.Load())
	}

	// From a leader, this error would end the following.
	failing := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Nodes: []int32{replica}, Err: kerr.OffsetOutOfRange, Count: -1})
	harness.Must(t, failing.Wait(t.Context(), 1))
	f.Produce(f.topic, 0, "b")
	m.expect(0, 2, "0=a", "1=b")
	m.expectRead(0, 2, "0=a", "1=b")
}

// A broker before Kafka 3.8 gives up on tiered storage after the fetch's own wait.
func TestSlowStorageGetsTheWholeWait(t *testing.T) {
	t.Parallel()

	f := newFixture(t, harness.FakeKafka(t), 1)
	f.Produce(f.topic, 0, "a")
	intercept(f, kmsg.Fetch, func(request *kmsg.FetchRequest) kmsg.Response {
		if request.MaxWaitMillis < 700 {
			return emptyAnswer(request, 1, -1)
		}

		return nil
	})

	impatient := f.join(1)
	impatient.follow(0, 0)
	impatient.waitFetchError(0, "raise kafka.fetch.max_wait")
	impatient.leave()

	f.fetching.MaxWait = 700 * time.Millisecond
	m := f.join(1)
	m.follow(0, 0)
	m.expect(0, 1, "0=a")
	m.expectRead(0, 1, "0=a")
}

// arrivals is an inbox that notes the topic of each delivery. It has room for one batch, once it is open.
type arrivals struct {
	open   atomic.Bool
	mu     sync.Mutex
	topics []string
}

func (a *arrivals) Fail(records.Partition, error) {}

func (a *arrivals) Room() int {
	if a.open.Load() {
		return 1
	}

	return 0
}

func (a *arrivals) Put(segments []records.Segment) {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.topics = append(a.topics, segments[0].Partition.Topic)
}

func TestABacklogDoesNotStarveAnotherTopic(t *testing.T) {
	const batches = 10

	onBothBrokers(t, 2, func(t *testing.T, f *fixture) {
		other := f.topic + "_other"
		f.CreateTopic(other, 1)

		producer := f.Client()
		for range batches {
			harness.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Partition: 1}, &kgo.Record{Topic: other}).FirstErr())
		}

		m, inbox := f.join(2), &arrivals{}
		for _, p := range []records.Partition{f.partition(0), f.partition(1), {Topic: other}} {
			_, err := m.TopicID(t.Context(), p)
			harness.Must(t, err)
			m.Follow(p, records.Position{}, batches, inbox)
		}

		inbox.open.Store(true)
		harness.Eventually(t, func() error {
			inbox.mu.Lock()
			defer inbox.mu.Unlock()

			if len(inbox.topics) < 2*batches {
				return fmt.Errorf("got %q", inbox.topics)
			}

			if first := inbox.topics[:4]; !slices.Contains(first, f.topic) || !slices.Contains(first, other) {
				t.Errorf("got %q", inbox.topics)
			}

			return nil
		})
	})
}

func TestUncommittedRecordsAreReadIfAsked(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		producer := f.Client(kgo.TransactionalID(f.group))
		for _, value := range []string{"aborted", "open"} {
			harness.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
			harness.Must(t, producer.BeginTransaction())
			harness.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Value: []byte(value)}).FirstErr())
		}

		f.fetching.ReadUncommitted = true
		m := f.join(1)
		m.follow(0, 0)
		m.expect(0, 3, "0=aborted", "2=open")

		ends, err := m.Edges(t.Context(), []records.Partition{f.partition(0)}, consumer.End)
		if err != nil || ends[f.partition(0)] != 3 {
			t.Errorf("the end is %v, %v", ends, err)
		}
	})
}

func TestEdgesAnswersForThePartitionsThatItCan(t *testing.T) {
	t.Parallel()

	f := newFixture(t, harness.FakeKafka(t), 2)
	f.Produce(f.topic, 1, "a")
	f.Server.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Partitions: []int32{0}, Err: kerr.LeaderNotAvailable, Count: -1})

	ends, err := f.newMember().Edges(t.Context(), []records.Partition{f.partition(0), f.partition(1)}, consumer.End)
	failures, _ := errors.AsType[consumer.PartitionsError](err)

	if len(ends) != 1 || ends[f.partition(1)] != 1 || len(failures) != 1 || !errors.Is(failures[f.partition(0)], kerr.LeaderNotAvailable) {
		t.Errorf("got %v, %v", ends, err)
	}
}

func TestANewLeaderIsAskedAboutTruncation(t *testing.T) {
	t.Parallel()

	f := newFixture(t, harness.FakeKafka(t, kfake.NumBrokers(2)), 1)
	fake, p := f.Server.Fake, f.partition(0)
	elect := func() { harness.Must(t, fake.MoveTopicPartition(f.topic, 0, 1-fake.LeaderFor(f.topic, 0))) }

	m := f.join(1)
	m.follow(0, 0)
	f.Produce(f.topic, 0, "a", "b")
	m.expect(0, 2, "0=a", "1=b")

	// A clean election changes nothing.
	elect()
	f.Produce(f.topic, 0, "c")
	m.expect(0, 3, "0=a", "1=b", "2=c")

	var asked atomic.Int32
	intercept(f, kmsg.OffsetForLeaderEpoch, func(request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
		asked.Store(request.Topics[0].Partitions[0].LeaderEpoch)

		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: f.topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: 0, EndOffset: 1}},
		}}

		return response
	})

	elect()
	f.Produce(f.topic, 0, "of another log")
	m.eventually(func() error {
		if !errors.Is(m.failed, consumer.ErrTruncated) || m.next[0] != 3 || asked.Load() != 1 {
			return fmt.Errorf("at offset %d, having asked about epoch %d: %w", m.next[0], asked.Load(), m.failed)
		}

		return nil
	})

	read := records.Position{Offset: 3, Mark: records.Mark{Epoch: 1, Timestamp: 5}}

	ends, err := m.Truncations(t.Context(), map[records.Partition]records.Position{p: read})
	if want := (records.Position{Offset: 1, Mark: records.Mark{Timestamp: 5}}); err != nil || ends[p] != want {
		t.Errorf("got %v, %v", ends, err)
	}
}
