package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/test/harness"
)

func TestAnInterruptedReplayRefusesAConfigurationThatSplitsItsTable(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	delete(r.keys, "topics")
	r.keys["topic_pattern"] = "'shop_(.)'"

	for id, topic := range []string{"shop_a", "shop_b"} {
		r.kafka.CreateTopic(topic, 1)
		r.kafka.Produce(topic, 0, fmt.Sprintf(long, id))
	}

	mend := r.withDeadLetters().refuseLong()
	r.deliver()
	mend()

	claimed, killed := make(chan struct{}), make(chan struct{})
	r.useDSN(r.interceptInserts(func(func()) {
		close(claimed)
		<-killed
	}))

	p := r.start("dead-letter", "replay")
	select {
	case <-claimed:
	case <-p.Done():
		t.Fatal("the replay ended before its insert")
	}

	p.Kill()
	close(killed)

	r.keys["clickhouse"] = fmt.Sprintf("{dsn: %q, table: only_$1}", r.db.DSN)
	contains(t, r.sinkd(1, "dead-letter", "replay").Logs(), "shop_a and shop_b", "earlier configuration")
	r.expect("SHOW TABLES LIKE 'only%'")

	r.useDSN(r.db.DSN)
	r.replay(replay.Summary{Replayed: 2})
	r.expect("SELECT id, _topic FROM t ORDER BY id", "0|shop_a", "1|shop_b")
}

func TestAReplayDoesNotTakeAnUnreadableTopicForAnEmptyOne(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).toParquet("rotate: {max_age: 50ms}")
	mend := r.withDeadLetters().refuseLong()
	r.produce(0, numbered(long, 0, 2)...)
	r.deliver()
	mend()

	// This group has yet to pass the records.
	r.keys["group"] = r.group + "-behind"

	fault := kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: r.topic, Err: kerr.LeaderNotAvailable, Count: -1}
	leaderless := r.kafka.Server.Fake.Fault(fault)
	contains(t, r.sinkd(1, "dead-letter", "replay").Logs(), r.topic, "LEADER_NOT_AVAILABLE")
	same(t, len(r.files()), 0)
	leaderless.Remove()

	// Nobody will read the records of a topic that is gone.
	fault.Err = kerr.UnknownTopicOrPartition
	r.kafka.Server.Fake.Fault(fault)
	r.replay(replay.Summary{Replayed: 2})
}

func TestAnInterruptedReplayNeedsTheFilesOfAllItsTables(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).toParquet("rotate: {max_age: 50ms}")
	r.keys["routes"] = `[{where: "id = 0", table: a}, {where: "id = 1", table: b}]`

	mend := r.withDeadLetters().refuseLong()
	r.produce(0, numbered(long, 0, 2)...)
	r.deliver()
	mend()

	// The first write to Kafka is the claim.
	var claimed, killed atomic.Bool

	fake := r.kafka.Server.Fake
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()

		drop := claimed.Load() && !killed.Load()
		if request.Key() == kmsg.Produce.Int16() {
			claimed.Store(true)
		}

		return nil, errors.New("dropped"), drop
	})

	p := r.start("dead-letter", "replay")
	harness.Eventually(t, func() error {
		if !claimed.Load() {
			return errors.New("nothing is claimed")
		}

		return nil
	})
	p.Kill()
	killed.Store(true)

	staged, err := filepath.Glob(r.dir + "/b/_sinkd/staged/*/*/*")
	if len(staged) != 1 {
		t.Fatalf("the staged units are %v: %v", staged, err)
	}

	aside := filepath.Join(t.TempDir(), "unit")
	harness.Must(t, os.Rename(staged[0], aside))
	contains(t, r.sinkd(1, "dead-letter", "replay").Logs(), "no longer whole")

	harness.Must(t, os.Rename(aside, staged[0]))
	r.replay(replay.Summary{Replayed: 2})

	r.dir += "/{a,b}"
	r.expect("SELECT id FROM t ORDER BY id", "0", "1")
}
