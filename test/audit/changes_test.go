package audit

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/internal/command/verify"
	"github.com/sinkd/sinkd/test/harness"
)

const (
	// asBefore stands for a large value that a change leaves as it was.
	asBefore = "__debezium_unavailable_value"
	final    = "SELECT id, n, body FROM t FINAL ORDER BY id"
)

func newChangeRig(t *testing.T, partitions int) *rig {
	t.Parallel()
	return newRig(t, harness.FakeKafka(t), partitions).withChanges()
}

func (r *rig) withChanges() *rig {
	r.keys["envelope"] = "debezium"
	return r.withDeadLetters()
}

// change is a Debezium event at a position of the source's log, which also sets its timestamp. fields follow the row's id.
func change(op string, at, id int, fields string) *kgo.Record {
	r := &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: time.Unix(1704067200+int64(at), 0)}

	before, after := "null", fmt.Sprintf(`{"id":%d%s}`, id, fields)
	switch op {
	case "d":
		before, after = after, before
	case "t":
		r.Key, after = nil, "null"
	}

	r.Value = fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1704067200000,"lsn":%d},"op":%q}`, before, after, at, op)

	return r
}

func row(n int, body string) string { return fmt.Sprintf(`,"n":%d,"body":%q`, n, body) }

func (r *rig) send(partition int32, changes ...*kgo.Record) {
	for _, c := range changes {
		c.Topic, c.Partition = r.topic, partition
	}

	r.kafka.ProduceRecords(changes...)
}

func (r *rig) expire(partition int32, before int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(r.topic, partition, before, -1)
	_, err := kadm.NewClient(r.kafka.Client()).DeleteRecords(context.Background(), offsets)
	harness.Must(r.t, err)
}

// overwrite gives a key a row that wins over all others, as a fault in versions would.
func (r *rig) overwrite(id int, replace string) {
	r.db.Exec(fmt.Sprintf("INSERT INTO t SELECT * REPLACE (_version + 100000000000000 AS _version, %s) FROM (SELECT * FROM t WHERE id = %d ORDER BY _version DESC LIMIT 1)", replace, id))
}

func TestVerifyComparesAMirrorByKey(t *testing.T) {
	r := newChangeRig(t, 2)
	r.send(0, change("c", 1, 1, row(1, "a")), change("c", 2, 2, row(1, "b")), change("c", 3, 3, row(1, "c")), change("c", 4, 4, row(1, "d")),
		change("u", 5, 1, row(2, asBefore)), change("d", 6, 2, ""), &kgo.Record{Key: []byte(`{"id":2}`)}, change("u", 7, 1, row(3, asBefore)),
		change("u", 11, 5, row(2, asBefore)), change("c", 12, 6, row(1, "f")))

	// Keys 4 and 5 change partitions, as they do when some are added.
	r.send(1, change("u", 9, 4, row(2, "D")), change("c", 10, 5, row(1, "e")))
	r.deliver()
	r.expect(final, "1|3|a", "3|1|c", "4|2|D", "5|2|e", "6|1|f")

	for range 2 {
		report := r.verify("--strict")
		same(t, report.Method, verify.ByKey)
		same(t, []int64{report.Matched, report.Superseded, report.Skipped, report.RowsWithoutRecord}, []int64{6, 5, 1, 0})
		same(t, report.Notes, []string{})
		r.db.Exec("OPTIMIZE TABLE t FINAL")
	}

	r.overwrite(1, "'stale' AS body")
	r.overwrite(2, "0 AS is_deleted")
	r.overwrite(3, "1 AS is_deleted")
	r.overwrite(4, "1 AS n")
	r.overwrite(6, "7 AS id")
	same(t, r.verify("", "missing: 0 offset 2", "different: 0 offset 5: its key was deleted, but still has a row",
		"different: 0 offset 7, in body", "different: 1 offset 0, in n").RowsWithoutRecord, 1)

	// An unchanged value is known from before the range, and a key that changes after it is not judged.
	r.verify("--partition 0 --from-offset 6", "different: 0 offset 7, in body")
	same(t, r.verify("--partition 0 --to-offset 2").Superseded, 2)
	r.expire(0, 6)
	contains(t, strings.Join(r.verify("--partition 0").Notes, "\n"), "1 unchanged values were not compared")
}

func TestVerifyPlacesATruncateBySourcePosition(t *testing.T) {
	r := newChangeRig(t, 2)
	r.send(0, change("c", 1, 1, row(1, "a")), change("t", 5, 0, ""), change("c", 6, 1, row(2, "b")))
	r.deliver()
	r.send(1, change("c", 2, 2, row(1, "late")), change("c", 3, 3, row(1, "late")), change("c", 7, 4, row(1, "d")))
	r.deliver()
	r.expect(final, "1|2|b", "4|1|d")
	report := r.verify("--strict")
	same(t, []int64{report.Matched, report.Superseded}, []int64{3, 3})
	r.overwrite(2, "0 AS is_deleted")
	r.verify("", "different: 1 offset 0: a truncate came after it, but its key still has a row")

	// The table remembers a truncate that Kafka has forgotten.
	r.expire(0, 2)
	same(t, r.verify("").Superseded, 1)
}

func TestVerifyComparesAFlattenedMirrorWithASign(t *testing.T) {
	r := newChangeRig(t, 1)
	r.db.Exec("CREATE TABLE t (id Int32, n Int32, ver UInt64, sign Int8) ENGINE ReplacingMergeTree(ver) ORDER BY id")
	flat := func(id, n int) *kgo.Record {
		return &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, n)}
	}

	r.send(0, flat(1, 1), flat(2, 1), flat(1, 2), &kgo.Record{Key: []byte(`{"id":2}`)})
	r.deliver()
	same(t, r.verify("--strict").Matched, 2)
	r.db.Exec("INSERT INTO t (id, n, ver, sign) SELECT arrayJoin([1, 2]), 1, max(ver) + 1, 1 FROM t")
	r.verify("", "different: 0 offset 2, in n", "different: 0 offset 3: its key was deleted, but still has a row")
}

func TestAHistoryIsReplayedAndVerified(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		r.withChanges()

		if r.dir == "" {
			r.keys["mode"] = "history"
		}

		r.send(0, change("t", 1, 0, ""))
		r.deliver()
		r.keys["limits"] = "{max_record_bytes: 300}"
		r.send(0, change("c", 2, 1, row(1, "a")), change("u", 3, 1, row(2, strings.Repeat("b", 300))), change("u", 4, 1, row(3, asBefore)),
			change("d", 5, 1, ""), &kgo.Record{Key: []byte(`{"id":1}`)}, change("t", 6, 0, ""))
		r.deliver()
		report := r.verify("--strict")
		same(t, []int64{report.Matched, report.DeadLetters, report.Skipped}, []int64{4, 1, 2})
		delete(r.keys, "limits")
		r.replay(replay.Summary{Replayed: 1})
		r.expect("SELECT _op, n FROM t ORDER BY _version", "c|1", "u|2", "u|3", `d|\N`, `t|\N`)
		same(t, r.verify("--strict").Matched, 5)
		same(t, r.verify("--ignore-positions").Matched, 5)

		if r.dir == "" {
			r.mutate("UPDATE is_deleted = 0 WHERE _op = 'd'")
			r.mutate("DELETE WHERE _op = 't'")
			r.verify("", "different: 0 offset 4, in is_deleted", "missing: 0 offset 6")
		}
	})
}

// refuseNegative makes a mirror whose constraint refuses a negative n, until the result is called.
func (r *rig) refuseNegative() (mend func()) {
	r.db.Exec("CREATE TABLE t (id Int32, n Int32, body String, _version UInt64, is_deleted UInt8, CONSTRAINT c CHECK n >= 0)" +
		" ENGINE ReplacingMergeTree(_version, is_deleted) ORDER BY id")
	return func() { r.db.Exec("ALTER TABLE t DROP CONSTRAINT c") }
}

func TestReplayKeepsTheVersionOfAChange(t *testing.T) {
	r := newChangeRig(t, 1)
	mend := r.refuseNegative()
	r.keys["limits"] = "{max_record_bytes: 300}"
	r.send(0,
		change("c", 1, 1, row(-1, "older")), change("u", 2, 1, row(2, "newer")),
		change("c", 3, 2, row(1, "older")), change("u", 4, 2, row(-2, "newer")),
		change("c", 5, 3, row(1, strings.Repeat("deleted", 50))), change("d", 6, 3, ""),
		// The unchanged value is that of the stored change, not of the letter before it.
		change("c", 7, 4, row(-1, "older")), change("u", 8, 4, row(2, "newer")), change("u", 9, 4, row(-3, asBefore)))

	r.deliver()
	r.expect(final, "1|2|newer", "2|1|older", "4|2|newer")
	same(t, r.verify("").DeadLetters, 5)
	contains(t, r.sinkd(0, "dead-letter", "list", "--json").Stdout(), fmt.Sprintf(`"version":"%d"`, (1704067201000-1288834974657)<<22))

	mend()
	delete(r.keys, "limits")
	r.replay(replay.Summary{Replayed: 5})
	r.expect(final, "1|2|newer", "2|-2|newer", "4|-3|newer")
	r.replay(replay.Summary{AlreadyDelivered: 5})
	same(t, r.verify("--strict").Matched, 4)
}

func TestReplayAfterARewindAndATruncate(t *testing.T) {
	r := newChangeRig(t, 1)
	mend := r.refuseNegative()
	r.send(0, change("c", 1, 1, row(-1, "truncated")), change("c", 3, 2, row(1, "older")), change("u", 4, 2, row(-2, "newer")))
	r.deliver()

	// A new group starts above the table's versions, as a rewound one does.
	r.keys["group"] = r.group + "-again"
	r.deliver()
	r.send(0, change("t", 2, 0, ""))
	r.deliver()
	mend()
	r.replay(replay.Summary{Replayed: 2})
	r.expect(final, "2|-2|newer")
	r.verify("--strict")
}

func TestVerifyNamesAValueThatOnlyADeadLetterHad(t *testing.T) {
	r := newChangeRig(t, 1)
	r.refuseNegative()
	r.send(0, change("c", 1, 1, row(1, "older")), change("u", 2, 1, row(-2, "newer")))
	r.deliver()
	r.send(0, change("u", 3, 1, row(3, asBefore)))
	r.deliver()
	r.verify("--strict", "different: 0 offset 2, in body")
}

func TestReplayRefusesAChangeWithNoVersion(t *testing.T) {
	r := newChangeRig(t, 1)
	delete(r.keys, "envelope")
	mend := r.refuseLong()
	r.send(0, change("c", 1, 1, row(1, "a")))
	r.deliver()
	mend()
	r.keys["envelope"] = "debezium"
	contains(t, r.sinkd(1, "dead-letter", "replay").Stdout(), "no sinkd.version", "rewind")
}

func TestReplayAndVerifyFollowTheSourcesRenames(t *testing.T) {
	r := newChangeRig(t, 1)
	r.topic = "shop.db.t"
	r.kafka.CreateTopic(r.topic, 1)
	r.kafka.CreateTopic("shop", 1)
	r.keys["topics"], r.keys["clickhouse"] = "[shop, shop.db.t]", fmt.Sprintf("{dsn: %q}", r.db.DSN)
	r.keys["limits"] = "{max_record_bytes: 300}"
	announce := func(at int, statement string) {
		r.kafka.Produce("shop", 0, fmt.Sprintf(
			`{"source":{"connector":"postgresql","ts_ms":1704067200000,"lsn":%d},"databaseName":"db","ddl":%q,"tableChanges":[]}`, at, statement))
	}

	announce(1, "CREATE TABLE t (id int, city text)")
	r.send(0, change("c", 2, 1, `,"city":"Rome"`), change("c", 3, 2, `,"city":"Oslo"`+strings.Repeat(" ", 300)))
	r.deliver()
	announce(4, "ALTER TABLE t RENAME COLUMN city TO town, ADD COLUMN city text")
	r.send(0, change("c", 5, 3, `,"town":"Lima","city":"other"`))
	r.deliver()
	delete(r.keys, "limits")
	r.replay(replay.Summary{Replayed: 1})
	r.expect("SELECT town, city FROM t FINAL ORDER BY id", `Rome|\N`, `Oslo|\N`, "Lima|other")

	// The statements' own topic needs no table.
	contains(t, r.sinkd(0, "verify", "--strict").Stdout(), "by position: 0 matched, 2 skipped", "3 records, compared by key: 3 matched\n")
	r.db.Exec("DROP TABLE t")
	same(t, r.sinkd(3, "verify", "--topic", r.topic).Stdout(), "pipeline p, table t: DIFFERENT\n"+
		"  3 records, compared by position: 0 matched, 3 missing\n  missing: shop.db.t/0 offsets 0-2\n  note: the table does not exist\n")
}

func TestVerifyBesideARunningMirror(t *testing.T) {
	r := newChangeRig(t, 2)
	r.send(0, change("c", 1, 100, row(1, "a")))
	r.start("run")
	r.kafka.WaitCaughtUp(r.group, r.topic)
	r.keepProducing(func(i int) *kgo.Record {
		op := []string{"c", "u", "d", "c", "u", "c", "u", "d", "u", "c", "t"}[i%11]
		c := change(op, i+2, i%6, row(i, "b"))
		c.Topic, c.Partition = r.topic, int32(i%2)

		return c
	})

	for range 4 {
		same(t, r.verify("").RowsWithoutRecord, 0)
	}
}
