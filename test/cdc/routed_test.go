package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// from writes an envelope of a table in PostgreSQL's schema public.
func from(table, op string, at int, after string) string {
	const source = `{"connector":"postgresql","name":"shop","db":"db","schema":"public","table":%q,"ts_ms":%d,"lsn":%d}`
	return fmt.Sprintf(`{"before":null,"after":%s,"source":`+source+`,"op":%q}`, orNull(after), table, sourceTime, at, op)
}

// command runs one of sinkd's commands on the pipeline, and checks its exit status.
func (r *rig) command(status int, args ...string) string {
	r.t.Helper()

	cmd := harness.SinkdCommand(r.t, append(args, "-c", r.config())...)
	output, _ := cmd.CombinedOutput()

	if got := cmd.ProcessState.ExitCode(); got != status {
		r.t.Errorf("sinkd %s: exit status %d, want %d\n%s", args[0], got, status, output)
	}

	return string(output)
}

// The exit statuses of sinkd verify.
const equal, different = 0, 3

func (r *rig) expectVerdict(status int, said ...string) {
	r.t.Helper()

	output := r.command(status, "verify")
	for _, text := range said {
		if !strings.Contains(output, text) {
			r.t.Errorf("verify does not say %q:\n%s", text, output)
		}
	}
}

func TestATruncateOfOneRoutedTableLeavesTheOthersRows(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	r.kafka.CreateTopic("dead", 1)
	r.sendText(topic, `{"id":1}`, from("t_2025", "c", 1, `{"id":1}`))
	r.sendText(topic, `{"id":2}`, from("t_2026", "c", 2, `{"id":2}`))
	r.run(0)

	// The instance that meets the truncate has seen neither row.
	r.sendText(topic, "", from("t_2025", "t", 3, ""))
	r.sendText(topic, `{"id":3}`, from("t_2025", "c", 4, `{"id":3}`))
	r.run(1, "t_2025 was truncated", "public.t_2026", "sinkd skip")
	r.expect("SELECT id FROM t FINAL ORDER BY id", "1", "2")

	r.command(0, "skip", "--topic", topic, "--partition", "0", "--offset", "2")
	r.run(0)
	r.expect("SELECT id FROM t FINAL ORDER BY id", "1", "2", "3")
	r.expectVerdict(equal, "1 skipped")
}

func TestATruncateWorksInATopicThatWasOnlyRenamed(t *testing.T) {
	r := newRig(t, 1)
	for id := 1; id <= 2; id++ {
		r.sendText(topic, fmt.Sprintf(`{"id":%d}`, id), from("orders", "c", 10*id, fmt.Sprintf(`{"id":%d}`, id)))
		r.sendText(topic, "", from("orders", "t", 10*id+1, ""))
	}

	r.sendText(topic, `{"id":3}`, from("orders", "c", 30, `{"id":3}`))
	r.run(0)
	r.expect("SELECT id FROM t FINAL", "3")
}

func TestATruncateOfOneTopicLeavesTheOthersRows(t *testing.T) {
	r := newRig(t, 0)
	send := func() {
		r.sendText("shop.public.a", `{"id":1}`, from("a", "c", 1, `{"id":1}`))
		r.sendText("shop.public.b", `{"id":2}`, from("b", "c", 2, `{"id":2}`))
		r.sendText("shop.public.a", "", from("a", "t", 3, ""))
	}

	send()
	r.table = "named"
	r.run(0)
	r.expect("SELECT id FROM named FINAL", "2")

	// These rows do not name their topic.
	r.db.CreateTable("t", "id Int64, _version UInt64, is_deleted UInt8", replacing+"ORDER BY id")
	r.table, r.group = "t", "unnamed"
	r.run(1, "public.a was truncated", "public.b")
}

const shardField = "__dbz__physicalTableIdentifier"

func TestKeyFieldsThatTheRowLacksComeFromTheKey(t *testing.T) {
	r := newRig(t, 0)

	const keySchema = `{"schema":{"type":"struct","optional":false,"fields":[{"type":"int32","optional":false,"field":"id"},` +
		`{"type":"string","optional":false,"field":"` + shardField + `"}]},"payload":%s}`

	tables := []string{"bare", "typed", "typed_keys", "typed_values", "flat"}
	for _, table := range tables {
		for at, c := range [][3]string{{"c", "a", "1"}, {"c", "b", "2"}, {"c", "c", "3"}, {"u", "a", "4"}, {"d", "b", "2"}} {
			row := `{"id":7,"n":` + c[2] + `}`

			e, key := change(c[0], at+1, row), fmt.Sprintf(`{"id":7,%q:%q}`, shardField, c[1])
			if table == "typed" || table == "typed_values" {
				e = e.typed("n int32")
			}

			if table == "typed" || table == "typed_keys" {
				key = fmt.Sprintf(keySchema, key)
			}

			value := string(e.record().Value)
			if table == "flat" {
				value = e.after
			}

			r.sendText("shop.db."+table, key, value)
		}
	}

	r.run(0)

	for _, table := range tables {
		r.expect("SELECT id, "+shardField+", n FROM "+table+" FINAL ORDER BY n", "7|c|3", "7|a|4")
	}

	r.expectVerdict(equal)

	r.sendText("shop.db.bare", "", from("bare", "t", 9, ""))
	r.run(1, "was truncated")

	r.pattern, r.table, r.group, r.keys = `shop\.db\.typed`, "log", "history", []string{"mode: history"}
	r.run(0)
	r.expect("SELECT _op, "+shardField+" FROM log ORDER BY _version", "c|a", "c|b", "c|c", "u|a", "d|b")
}

func TestFlattenedMongoDBDocumentsAreMirrored(t *testing.T) {
	r := newRig(t, 0)
	r.db.CreateTable("own", "_id String, n Int64, _version UInt64, is_deleted UInt8", replacing+"ORDER BY _id")

	// A document may have a field called id that is not its key.
	for table, more := range map[string]string{"plain": "", "with_id": `,"id":"x"`, "own": ""} {
		to := "shop.db." + table
		for n, id := range []string{"a", "b", "c", "a"} {
			r.sendText(to, fmt.Sprintf(`{"id":%q}`, id), fmt.Sprintf(`{"_id":%q,"n":%d%s}`, id, n, more))
		}

		r.sendText(to, `{"id":"b"}`, "")
		r.sendText(to, `{"id":"c"}`, `{"__deleted":true}`)
	}

	// A table may have a column called _id that is not its key.
	r.sendText("shop.db.relational", `{"id":1}`, `{"id":1,"_id":"a","n":1}`)
	r.sendText("shop.db.relational", `{"id":1}`, `{"id":1,"_id":"a2","n":2}`)
	r.run(0)

	for _, table := range []string{"plain", "with_id", "own"} {
		r.expect("SELECT _id, n FROM "+table+" FINAL", "a|3")
	}

	r.expect("SELECT id FROM with_id FINAL", "x")
	r.expect("SELECT id, _id FROM relational FINAL", "1|a2")
	r.expectVerdict(equal)
}

func TestARowWithAnotherKeyThanItsRecordIsRefused(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	r.kafka.CreateTopic("dead", 1)

	wrong := change("u", 3, `{"id":5,"n":3}`)
	wrong.key = `{"id":1}`

	r.send(change("c", 1, `{"id":1,"n":1}`), change("c", 2, `{"id":2,"n":2}`), wrong, wrong.typed("n int32"))
	r.sendText("shop.db.flat", `{"id":"a"}`, `{"id":"a"}`)
	r.sendText("shop.db.flat", `{"id":"a"}`, `{"id":"event-2"}`)
	r.sendText("shop.db.flat", `{"id":"a"}`, `{"id":null}`)
	r.run(0, "differs from id in the record's key")
	r.expect("SELECT id, n FROM t FINAL ORDER BY id", "1|1", "2|2")
	r.expect("SELECT id FROM flat FINAL", "a")

	if letters := r.deadLetters(); len(letters) != 4 {
		t.Errorf("%d dead letters", len(letters))
	}
}

func TestVerifySeesAMirrorWhoseKeyIsNotTheSources(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	for at, row := range []string{`{"id":1,"city":"Oslo"}`, `{"id":2,"city":"Oslo"}`, `{"id":1,"city":"Rome"}`} {
		e := change("u", at+1, row)
		e.key = "Struct{id=" + row[6:7] + "}"
		r.send(e)
	}

	for order, verdict := range map[string]string{"id": "", "city": "another record key has replaced", "(id, city)": "has outlived a later change"} {
		r.table = harness.UniqueName("t")
		r.group = r.table
		r.db.CreateTable(r.table, "id Int64, city String, _version UInt64, is_deleted UInt8", replacing+"ORDER BY "+order)
		r.run(0)

		if verdict == "" {
			r.expectVerdict(equal)
		} else {
			r.expectVerdict(different, verdict)
		}
	}
}

func TestVerifySeesRowsThatWereStoredUnderAnotherKey(t *testing.T) {
	r := newRig(t, 1)

	// Read as a change log, the records are committed whatever their keys.
	r.sendText(topic, `{"id":"a"}`, `{"id":"event-1"}`)
	r.sendText(topic, `{"id":"a"}`, `{"id":"event-2"}`)
	r.keys = []string{"mode: history"}
	r.run(0)

	r.await("SELECT count() FROM t", "2")
	r.db.CreateTable("mirror", "id String, _version UInt64, is_deleted UInt8", replacing+"ORDER BY id")
	r.db.Insert("mirror", "SELECT id, _version, is_deleted FROM t")
	r.keys, r.table = nil, "mirror"
	r.expectVerdict(different, "differs from id in the record's key")
}
