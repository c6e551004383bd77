package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// These events have less than Debezium sends by default, as after a transformation or a relay that drops parts.

func (r *rig) sendText(to, key, value string) {
	r.t.Helper()

	_ = r.kafka.Server.CreateTopic(to, 1) // it may exist

	record := &kgo.Record{Topic: to, Value: []byte(value)}
	if key != "" {
		record.Key = []byte(key)
	}

	r.kafka.ProduceRecords(record)
}

func TestKafkasOrderPlacesATruncateThatTheSourceDoesNot(t *testing.T) {
	const timed, placed = `,"source":{"ts_ms":1767225600000}`, `,"source":{"lsn":7}`

	r := newRig(t, 0)

	sources := [][2]string{{"", ""}, {timed, timed}, {placed, placed}, {"", placed}, {timed, placed}, {placed, ""}}

	// The second round's truncate must also remove a row that is in the table.
	for round := range 2 {
		for i, source := range sources {
			to := fmt.Sprint("shop.db.t", i)
			insert := func(id int) {
				r.sendText(to, fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"op":"c","after":{"id":%d}%s}`, id, source[0]))
			}

			insert(10*round + 1)
			r.sendText(to, "", `{"op":"t"`+source[1]+`}`)
			insert(10*round + 2)
		}

		r.run(0)

		for i := range sources {
			r.expect(fmt.Sprintf("SELECT id FROM t%d FINAL", i), fmt.Sprint(10*round+2))
		}
	}

	if status := harness.StartSinkd(t, "verify", "-c", r.config()).Wait(); status != 0 {
		t.Errorf("verify gave exit status %d", status)
	}
}

func TestAKeyChangeWithNoHeaderKeepsItsLargeValueOrIsRefused(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	row := func(op string, at, id int, body string) event {
		return change(op, at, fmt.Sprintf(`{"id":%d,"body":%q}`, id, body))
	}

	r.send(row("c", 1, 1, "stored"), row("c", 2, 2, "gone"), row("d", 3, 2, ""))
	r.run(0)
	r.send(row("c", 3, 20, placeholder), row("d", 4, 1, ""), row("c", 4, 10, placeholder),
		row("c", 5, 3, "near"), row("d", 6, 3, ""), row("c", 6, 30, placeholder))
	r.run(0)
	r.expect("SELECT id, body FROM t FINAL ORDER BY id", "10|stored", "30|near")

	if letters := r.deadLetters(); len(letters) != 1 || letters[0]["sinkd.offset"] != "3" {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestSparseNoticesMakeNoTables(t *testing.T) {
	r := newRig(t, 1)
	r.sendText("shop.transaction", `{"id":"1"}`, `{"status":"BEGIN","id":"1"}`)
	r.sendText("shop.transaction", `{"id":"1"}`, `{"status":"END","id":"1","event_count":2}`)
	r.sendText("shop.message", `{"prefix":"a"}`, `{"op":"m","message":{"prefix":"a","content":"YQ=="}}`)
	r.sendText("shop", `{"databaseName":"db"}`, `{"databaseName":"db","ddl":"CREATE TABLE x (a int)"}`)
	r.sendText(topic, `{"id":"1"}`, `{"id":"1","status":"END"}`)
	r.run(0)
	r.expect("SELECT name FROM "+ownTables, "t")
	r.expect("SELECT id, status FROM t FINAL", "1|END")
}

func TestInfinitiesAndZeroDatesFollowThePolicyWithOrWithoutASchema(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	for _, table := range []string{"t", "clamped"} {
		r.db.CreateTable(table, "id Int32, day Date32, at DateTime64(6, 'UTC'), v UInt64, gone UInt8", "ReplacingMergeTree(v, gone) ORDER BY id")
	}

	const low, high = "1900-01-01|-1", "2299-12-31|1"

	var want []string
	for _, c := range []struct {
		day, at, want string
		typed         bool
	}{
		{`"0000-00-00"`, `"0000-00-00 00:00:00"`, low, false},
		{`"2020-00-00Z"`, `"0000-00-00T00:00:00Z"`, low, true},
		{`"infinity"`, `"infinity"`, high, false},
		{`"-infinity"`, `"-infinity"`, low, false},
		{`-2147472692`, `9223372036825200000`, high, false},
		{`-2147472691`, `-9223372036832400000`, low, false},
		{`-2147472692`, `9223372036854775807`, high, false},
	} {
		e := change("c", 1, fmt.Sprintf(`{"id":%d,"day":%s,"at":%s}`, len(want), c.day, c.at))
		if c.typed {
			e = e.typed(`day string "name":"io.debezium.time.IsoDate"`, `at string "name":"io.debezium.time.ZonedTimestamp"`)
		}

		r.send(e)
		want = append(want, c.want)
	}

	r.run(0)
	r.expect("SELECT id FROM t")

	letters := r.deadLetters()
	for _, letter := range letters {
		if !strings.Contains(letter["sinkd.error"], "on_out_of_range") {
			t.Errorf("dead letter: %v", letter)
		}
	}

	if len(letters) != len(want) {
		t.Errorf("%d dead letters, want %d", len(letters), len(want))
	}

	r.group, r.table, r.keys = "clamping", "clamped", []string{"schema: {on_out_of_range: clamp}"}
	r.run(0)
	r.expect("SELECT day, if(at >= '2299-12-31', 1, if(at < '1900-01-02', -1, 0)) FROM clamped FINAL ORDER BY id", want...)
}

func TestADeleteFindsItsRowWhenOnlyKeysOrOnlyValuesHaveSchemas(t *testing.T) {
	r := newRig(t, 0)
	for i, c := range []struct{ kind, kept, gone, want string }{
		{`"type":"bytes"`, `"YWJj"`, `"eHl6"`, "abc"},
		{`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`, `"BNI="`, `"+y4="`, "12.34"},
		{`"type":"int64","name":"io.debezium.time.MicroTimestamp"`, "5000000", "6000000", "1970-01-01 00:00:05.000000"},
	} {
		fields := `{"field":"id","optional":false,` + c.kind + `}`
		withSchema := func(payload string) string {
			return `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`
		}

		send := func(table string, e event) {
			record := e.record()
			r.sendText(fmt.Sprint("shop.db.", table, i), string(record.Key), string(record.Value))
		}

		kept, gone := `{"id":`+c.kept+`}`, `{"id":`+c.gone+`}`
		for _, e := range []event{change("c", 1, kept), change("c", 2, gone), change("d", 3, gone), change("c", 4, gone), {op: "d", at: 5, key: gone}} {
			typedKey := e
			e.fields, typedKey.key = fields, withSchema(e.key)
			send("values", e)
			send("keys", typedKey)
		}

		flat := fmt.Sprint("shop.db.flat", i)
		r.sendText(flat, kept, withSchema(kept))
		r.sendText(flat, gone, withSchema(gone))

		r.sendText(flat, gone, withSchema(`{"id":`+c.gone+`,"__deleted":"true"}`))
		defer r.expect(fmt.Sprintf("SELECT id FROM values%d FINAL", i), c.want)
		defer r.expect(fmt.Sprintf("SELECT id FROM flat%d FINAL", i), c.want)
		defer r.expect(fmt.Sprintf("SELECT id FROM keys%d FINAL", i), strings.Trim(c.kept, `"`))
	}

	r.run(0)
}

func TestARenameWithNoPositionGoesByName(t *testing.T) {
	r := newRig(t, 1)
	r.sendText(topic, `{"id":1}`, `{"op":"c","after":{"id":1,"city":"Oslo"}}`)
	r.run(0)
	r.sendText("shop", "", `{"databaseName":"db","ddl":"ALTER TABLE t RENAME COLUMN city TO town"}`)
	r.sendText(topic, `{"id":2}`, `{"op":"c","after":{"id":2,"town":"Lima"}}`)
	r.send(change("c", 3, `{"id":3,"city":"Rome"}`).fromMySQL())
	r.run(0)
	r.expect("SELECT town FROM t FINAL ORDER BY id", "Oslo", "Lima", "Rome")
}
