package kafka

import (
	"math"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

// follower reads a topic's first partition as a pipeline does. It is the member's Listener and Inbox.
type follower struct {
	*consumer.Member
	t         *testing.T
	partition records.Partition
	values    chan string
}

func follow(t *testing.T, cfg config.Kafka, topic string) *follower {
	t.Helper()

	options, err := Options(cfg)
	harness.Must(t, err)

	member, err := consumer.NewMember(consumer.Membership{Group: harness.UniqueName("group"), Topics: []string{topic}, Client: options})
	harness.Must(t, err)
	t.Cleanup(func() { member.Leave() })

	f := &follower{Member: member, t: t, partition: records.Partition{Topic: topic}, values: make(chan string, 16)}
	harness.Must(t, member.Join(f))

	return f
}

func (f *follower) Assigned([]records.Partition) {
	f.Follow(f.partition, records.Position{}, math.MaxInt64, f)
}

func (f *follower) Revoked([]records.Partition, bool)   {}
func (f *follower) Trouble(err error)                   { f.t.Log(err) }
func (f *follower) Room() int                           { return 1 << 20 }
func (f *follower) Fail(_ records.Partition, err error) { f.t.Error(err) }

func (f *follower) Put(segments []records.Segment) {
	for _, segment := range segments {
		if err := segment.Each(f.take); err != nil {
			f.t.Error(err)
		}
	}
}

func (f *follower) take(r *records.Record) bool {
	f.values <- string(r.Value)
	return true
}

func (f *follower) expect(want string) {
	f.t.Helper()

	select {
	case got := <-f.values:
		if got != want {
			f.t.Errorf("read %q, want %q", got, want)
		}
	case <-time.After(harness.Patience):
		f.t.Fatalf("nothing was read: %v", f.FetchError(f.partition))
	}
}
