package audit

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

func TestRewindPrintsItsPlanAndActsOnlyWhenTold(t *testing.T) {
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		r.produceOnDays(1, numbered(`{"id":%d}`, 0, 4)...)
		r.deliver()

		contains(t, r.sinkd(0, "rewind", "--to", "2026-01-03").Stdout(), "back from offset 4 to 2", "Add --yes")
		r.deliver()
		r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "3")

		r.sinkd(0, "rewind", "--to", "2026-01-03", "--yes")
		r.deliver()
		r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "2", "3", "3")

		r.produceOnDays(5, `{"id":4}`)
		contains(t, r.sinkd(0, "rewind", "--to", "latest", "--yes").Stdout(), "1 are never delivered")
		r.produceOnDays(6, `{"id":5}`)
		r.deliver()
		r.expect("SELECT id FROM t WHERE id > 3", "5")
	})
}

func TestReplaceIsRefusedWhereItWouldNotBeExact(t *testing.T) {
	const positioned = "CREATE TABLE t (id UInt8, _topic String, _partition Int32, _offset Int64) ENGINE = "

	for reason, prepare := range map[string]func(r *rig){
		"cannot remove rows": func(r *rig) { r.toParquet("rotate: {max_age: 50ms}") },
		"lacks _topic":       func(r *rig) { r.db.Exec("CREATE TABLE t (id UInt8) ENGINE = MergeTree ORDER BY id") },
		"ReplacingMergeTree": func(r *rig) { r.db.Exec(positioned + "ReplacingMergeTree ORDER BY id") },
		"materialized view": func(r *rig) {
			r.db.Exec(positioned+"MergeTree ORDER BY id", "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id AS SELECT id FROM t")
		},
		"is compacted": func(r *rig) {
			r.topic += ".compacted"
			r.kafka.CreateTopic(r.topic, 1, "cleanup.policy=compact,delete")
			r.keys["topics"] = "[" + r.topic + "]"
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()

			r := newRig(t, harness.FakeKafka(t), 1)
			prepare(r)
			r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Key: []byte("k"), Value: []byte(`{"id":1}`)})
			r.deliver()

			contains(t, r.sinkd(1, "rewind", "--to", "earliest", "--replace", "--yes").Logs(), reason)
			r.deliver()
			r.expect("SELECT id FROM t", "1")
		})
	}
}

func TestReplaceKeepsRowsWhoseOffsetsHaveGoneToOtherRecords(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.produceOnDays(1, numbered(`{"id":%d}`, 0, 3)...)
	r.deliver()

	for _, offset := range []string{"1", "7"} {
		r.db.Exec("INSERT INTO t (id, _topic, _partition, _offset, _timestamp) VALUES (99, '" + r.topic + "', 0, " + offset + ", '2026-01-20 00:00:00')")
		contains(t, r.sinkd(1, "rewind", "--to", "earliest", "--replace", "--yes").Logs(), "truncation or a failover")
		r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "99")
		r.mutate("DELETE WHERE id = 99")
	}
}

func TestAReplaceThatIsKilledBlocksThePipelineUntilItIsRepeated(t *testing.T) {
	for name, takesEffect := range map[string]bool{"before the rows go": false, "after the rows go": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			r := newRig(t, harness.FakeKafka(t), 1)
			r.produceOnDays(1, numbered(`{"id":%d}`, 0, 4)...)
			r.deliver()

			r.killAt("ALTER", takesEffect, "rewind", "--to", "2026-01-02", "--replace", "--yes")

			contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), "repeat sinkd rewind")
			contains(t, r.sinkd(1, "rewind", "--to", "latest", "--yes").Logs(), "repeat it with --replace")

			// A later target must not pass the rows that the first attempt removed.
			r.sinkd(0, "rewind", "--to", "2026-01-04", "--replace", "--yes")
			r.deliver()
			r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "3")
		})
	}
}

func TestRewindChangesNothingIfThePipelineRanWhileItPlanned(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.produceOnDays(1, numbered(`{"id":%d}`, 0, 3)...)
	r.deliver()

	planning, ran := make(chan struct{}), make(chan struct{})
	nowPlanning := sync.OnceFunc(func() { close(planning) })

	r.useDSN(r.intercept("SELECT toString(count()) FROM `", func(forward func()) {
		nowPlanning()
		<-ran
		forward()
	}))

	rewind := r.start("rewind", "--to", "2026-01-02", "--replace", "--yes")

	select {
	case <-planning:
	case <-rewind.Done():
		t.Fatal("the plan counted no rows")
	}

	// A tombstone moves the offset, and leaves no row by which the plan could notice.
	r.useDSN(r.db.DSN)
	r.produceOnDays(4, `null`)
	r.deliver()
	close(ran)

	rewind.Wait()
	contains(t, rewind.Logs(), "has run since this plan was made")
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2")
}

func TestAnInterruptedReplaceCanBeRepeatedAfterRetention(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.produceOnDays(1, numbered(`{"id":%d}`, 0, 4)...)
	r.deliver()

	r.killAt("ALTER", false, "rewind", "--to", "earliest", "--replace", "--yes")
	r.expire(0, 1)

	contains(t, r.sinkd(0, "rewind", "--to", "earliest", "--replace", "--yes").Stdout(), "retention has removed offsets 0 to 0")
	r.deliver()
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "3")
}

func TestReplaceWaitsForAnUnfinishedReplay(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.keys["limits"] = "{max_record_bytes: 10}"
	r.produceOnDays(10, `{"id":1}`, `{"id":   2}`)
	r.deliver()

	delete(r.keys, "limits")
	r.killAt("INSERT", false, "dead-letter", "replay")
	contains(t, r.sinkd(1, "rewind", "--to", "earliest", "--replace", "--yes").Logs(), "run sinkd dead-letter replay")

	r.sinkd(0, "dead-letter", "replay")
	r.sinkd(0, "rewind", "--to", "earliest", "--replace", "--yes")
	r.deliver()
	r.expect("SELECT id FROM t ORDER BY id", "1", "2")
}

func TestReplaceTrustsNoRepeatedOffsetWithoutTimestamps(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8, _topic String, _partition Int32, _offset Int64) ENGINE = MergeTree ORDER BY id")
	r.db.Exec("INSERT INTO t VALUES (99, '" + r.topic + "', 0, 0)")
	r.produce(0, `{"id":1}`)
	r.deliver()

	contains(t, r.sinkd(1, "rewind", "--to", "earliest", "--replace", "--yes").Logs(), "truncation or a failover")
	r.expect("SELECT id FROM t ORDER BY id", "1", "99")
}

// killAt runs a command, and kills it at its first statement that starts with a word.
func (r *rig) killAt(word string, takesEffect bool, args ...string) {
	reached, killed := make(chan struct{}, 1), make(chan struct{})
	defer close(killed)

	r.useDSN(r.intercept(word, func(forward func()) {
		if takesEffect {
			forward()
		}

		reached <- struct{}{}
		<-killed
	}))
	defer r.useDSN(r.db.DSN)

	p := r.start(args...)
	defer p.Kill()

	select {
	case <-reached:
	case <-p.Done():
		r.t.Fatalf("sinkd %v ended before %s", args, word)
	}
}

func TestRewindSettlesAnOpenUnitFirst(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 2)
	r.produce(0, `{"id":0}`)
	r.deliver()

	r.produce(0, `{"id":1}`)
	r.produce(1, `{"id":2}`)
	r.killAt("INSERT", true, "run")

	// The killed instance counts as a member until its session ends.
	harness.Eventually(t, func() error {
		if p := r.start("rewind", "--to", "earliest"); p.Wait() != 0 || !strings.Contains(p.Stdout(), "first finish 1 open unit") {
			return errors.New(p.Stdout() + p.Logs())
		}

		return nil
	})

	r.sinkd(0, "rewind", "--to", "earliest", "--replace", "--yes")
	r.expect("SELECT id FROM t")

	r.deliver()
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2")
}

func TestReplaceSparesTheRowsOfAnEarlierTopicAndReopensReplayedLetters(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.keys["limits"] = "{max_record_bytes: 10}"
	r.produceOnDays(10, `{"id":1}`, `{"id":   2}`)
	r.deliver()

	replay := func() {
		delete(r.keys, "limits")
		contains(t, r.sinkd(0, "dead-letter", "replay").Stdout(), "1 replayed")
		r.keys["limits"] = "{max_record_bytes: 10}"
	}

	replay()
	r.db.Exec("INSERT INTO t (id, _topic, _partition, _offset, _timestamp) VALUES (99, '" + r.topic + "', 0, 0, '2025-06-01 00:00:00')")

	contains(t, r.sinkd(0, "rewind", "--to", "earliest", "--replace", "--yes").Stdout(), "remove 2 rows")
	r.deliver()
	replay()
	r.expect("SELECT id FROM t ORDER BY id", "1", "2", "99")
}
