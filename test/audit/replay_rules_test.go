package audit

import (
	"fmt"
	"testing"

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
