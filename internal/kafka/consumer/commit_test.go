package consumer_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/test/harness"
)

func TestOnlyTheOwnerCommits(t *testing.T) {
	onBothBrokers(t, 2, func(t *testing.T, f *fixture) {
		first := f.join(2)
		second := f.join(1)
		kept, moved := first.waitOwning(1)[0], second.waitOwning(1)[0]
		harness.Must(t, errors.Join(first.commit(kept, 3), second.commit(moved, 5)))
		err := first.Commit(t.Context(), ledger.Group{kept: {Offset: 9}, moved: {Offset: 9}})

		got := f.Committed(f.group, f.topic)
		if !errors.Is(err, consumer.ErrNotOwner) || got[kept.Index].Offset != 3 || got[moved.Index].Offset != 5 {
			t.Errorf("a former owner's commit gave %v, and left %v", err, got)
		}
	})
}

func TestCommitWithNoAnswerIsSentOnceAndEndsTheMembership(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.FakeKafka(t), 1)
	m := f.join(1)
	var sent atomic.Int32
	f.Server.Fake.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.Server.Fake.KeepControl()
		sent.Add(1)

		return nil, errors.New("cut the connection"), true
	})

	if m.commit(f.partition(0), 1) == nil || m.commit(f.partition(0), 2) == nil {
		t.Error("a commit succeeded")
	}

	if cause := m.waitEnded(); sent.Load() != 1 || !strings.Contains(cause.Error(), "no answer") {
		t.Errorf("%d commits were sent, and the membership ended with %v", sent.Load(), cause)
	}
}

// A commit that arrives after its membership was evicted must do nothing.
func TestEvictedMemberCannotCommit(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		former := f.join(1)
		harness.Must(t, former.commit(f.partition(0), 1))
		late := kmsg.NewPtrOffsetCommitRequest()
		late.Group, late.MemberID = f.group, former.leave()
		next := f.newMember()
		harness.Must(t, errors.Join(next.Evict(t.Context(), late.MemberID), next.Join(next)))
		next.waitOwning(1)
		harness.Must(t, next.commit(f.partition(0), 7))
		client := f.Client()
		topics, err := kadm.NewClient(client).ListTopics(t.Context(), f.topic)
		harness.Must(t, err)

		late.Topics = []kmsg.OffsetCommitRequestTopic{{
			Topic: f.topic, TopicID: topics[f.topic].ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 2, LeaderEpoch: -1}},
		}}

		for late.Generation = 1; late.Generation < 5; late.Generation++ {
			answer, err := late.RequestWith(t.Context(), client)
			harness.Must(t, err)

			if refusal := kerr.ErrorForCode(answer.Topics[0].Partitions[0].ErrorCode); !errors.Is(refusal, kerr.UnknownMemberID) {
				t.Errorf("generation %d got %v", late.Generation, refusal)
			}
		}

		if got := f.Committed(f.group, f.topic)[0].Offset; got != 7 {
			t.Errorf("the offset is %d, want 7", got)
		}
	})
}

func TestCommitFollowsTheCoordinator(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.FakeKafka(t, kfake.NumBrokers(3)), 1)

	m := f.join(1)
	for offset := range int64(4) {
		for was := f.Server.Fake.CoordinatorFor(f.group); f.Server.Fake.CoordinatorFor(f.group) == was; {
			f.Server.Fake.RehashCoordinators()
		}

		harness.Must(t, m.commit(f.partition(0), offset))

		if got := f.Committed(f.group, f.topic)[0].Offset; got != offset {
			t.Errorf("the offset is %d, want %d", got, offset)
		}
	}
}

func TestMetadataLimitFailsOnePartitionOfACommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Kafka(t), 2)
	m, id := f.join(2), strings.Repeat("f", 32)
	const most = math.MaxInt64

	// Far more finished units than a partition ever remembers.
	large := ledger.Entry{Offset: most - 1, Version: 1, TopicID: id, DoubtUntil: most, Done: slices.Repeat([]string{id}, 100), Open: &ledger.Intent{
		ID: id, Partitions: math.MaxInt32, From: most - 1, To: most, At: most, Tally: ledger.Tally{Rows: most, Dead: most, Skipped: most, DeadSum: math.MaxUint32},
	}}

	harness.Must(t, m.Commit(t.Context(), ledger.Group{f.partition(0): large}))

	err := m.Commit(t.Context(), ledger.Group{f.partition(0): {Done: slices.Repeat([]string{id}, 120)}, f.partition(1): {Offset: 4}})
	if !errors.Is(err, kerr.OffsetMetadataTooLarge) {
		t.Errorf("got %v", err)
	}

	group, err := m.Ledger(t.Context())
	harness.Must(t, err)

	if !reflect.DeepEqual(group[f.partition(0)], large) || group[f.partition(1)].Offset != 4 {
		t.Errorf("the group has %+v", group)
	}
}

func TestRewindDropsTheIntentAndNeedsAnEmptyGroup(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		m, p := f.join(1), f.partition(0)
		harness.Must(t, m.Commit(t.Context(), ledger.Group{p: {Offset: 5, Open: &ledger.Intent{ID: "u", Partitions: 1, From: 5, To: 9}}}))

		operator, rewind := f.newMember(), func(m *member) error {
			return m.SetGroupCommits(t.Context(), f.group, map[records.Partition]ledger.Commit{p: {Offset: 2}})
		}

		if err := rewind(operator); !errors.Is(err, consumer.ErrGroupActive) {
			t.Errorf("a rewind of a live group gave %v", err)
		}

		m.leave()
		harness.Eventually(t, func() error { return rewind(operator) })

		group, err := f.join(1).Ledger(t.Context())
		if entry := group[p]; err != nil || entry.Offset != 2 || entry.Open != nil {
			t.Errorf("got %+v, %v", entry, err)
		}
	})
}

func TestRecreatedTopicEndsTheMembership(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		p := f.partition(0)
		f.Produce(f.topic, 0, "old")
		m := f.join(1)
		before, err := m.TopicID(t.Context(), p)
		harness.Must(t, errors.Join(err, m.Commit(t.Context(), ledger.Group{p: {Offset: 1, TopicID: before}})))

		if before == "" {
			t.Skip("this Kafka has no topic ids")
		}

		m.follow(0, 0)
		m.expect(0, 1, "0=old")
		f.admin(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.DeleteTopic(ctx, f.topic)
			return err
		})

		harness.Eventually(t, func() error { return f.Server.CreateTopic(f.topic, 1) })
		f.Produce(f.topic, 0, "new", "newer")

		if cause := m.waitEnded(); !errors.Is(cause, consumer.ErrTopicChanged) {
			t.Errorf("it ended with %v", cause)
		}

		m.expect(0, 1, "0=old")
		m.leave()

		next := f.join(1)
		after, err := next.TopicID(t.Context(), p)
		harness.Must(t, err)

		group, err := next.Ledger(t.Context())
		if entry, kept := group[p]; err != nil || after == before || kept && entry.TopicID != before {
			t.Errorf("the id went from %q to %q, and the group has %+v, %v", before, after, group, err)
		}

		next.follow(0, 0)
		next.expect(0, 2, "0=new", "1=newer")
	})
}
