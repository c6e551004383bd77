package cdc

import (
	"encoding/base64"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// A rebuilt unit must read its unchanged values again. If the server has no memory for that, the unit is not ready.
func TestAUnitWhoseUnchangedValuesCannotBeReadIsNotPublished(t *testing.T) {
	const rows, bodyBytes = 300, 100_000

	r := newRigOfItsOwn(t, 1, "batch: {max_wait: 1m}")
	r.sendToEach(rows, "c", 1, `"n":1,"body":"small"`)
	r.run(0)

	body := fmt.Sprintf("repeat(leftPad(toString(id), 4) || ',', %d)", bodyBytes/5)
	r.db.Exec("ALTER TABLE t UPDATE body = " + body + " WHERE 1 SETTINGS mutations_sync = 1")

	r.sendToEach(rows, "u", 1000, `"n":2,"body":"`+placeholder+`"`)
	r.kafka.RunUntilCrash(harness.SinkdCommand(t, "run", "--until-caught-up", "-c", r.config()), r.group, harness.AfterIntent)

	// The 30 MB of values do not fit, while an insert without them would.
	unlimited := r.keys
	r.keys = []string{fmt.Sprintf("clickhouse: {dsn: %q}", r.db.DSN+"?max_memory_usage=20000000")}
	limited := r.start()

	harness.Eventually(t, func() error {
		if harness.Metric(r.listen, "sinkd_retries_total") < 2 && r.kafka.Server.CaughtUp(r.group, topic) != nil {
			return errors.New("sinkd has neither failed nor finished")
		}

		return nil
	})

	limited.Stop()

	wholeBody := "ifNull(body, '') = " + body
	r.expect("SELECT count() FROM t WHERE NOT "+wholeBody, "0")

	r.keys = unlimited
	r.run(0)
	r.expect("SELECT n, uniqExact(id), count() FROM t FINAL WHERE "+wholeBody+" GROUP BY n", fmt.Sprintf("2|%d|%[1]d", rows))
}

// Text formats end a row with a newline, which must not be mistaken for the last byte of a value or of a key.
func TestUnchangedValuesKeepEveryLastByte(t *testing.T) {
	fields := []string{"code string", "n int32", "body string?", "blob bytes", `tags array "items":{"type":"string"}`}

	row := func(op string, id int, body string, blob []byte) event {
		n, code := map[string]int{"c": 1, "u": 2}[op], fmt.Sprint(id, "\n")
		after := fmt.Sprintf(`{"id":%d,"code":%q,"n":%d,"body":%q,"blob":%q,"tags":[%[4]q]}`,
			id, code, n, body, base64.StdEncoding.EncodeToString(blob))

		return event{op: op, at: 1000*n + id, key: fmt.Sprintf(`{"code":%q}`, code), after: after}.typed(fields...)
	}

	var inserts, updates []event
	var want []string

	for id := range 256 {
		body := []string{"text\n", "\n", "text\r\n", "text\n\n", "text\t", "text"}[id%6]
		blob := []byte{'\n', byte(id)}

		inserts = append(inserts, row("c", id, body, blob))
		updates = append(updates, row("u", id, placeholder, []byte(placeholder)))
		want = append(want, fmt.Sprintf("%d|2|%X|%X|%[2]X", id, body, blob))
	}

	r := newRig(t, 1)
	r.send(inserts...)
	r.run(0)
	r.send(updates...)
	r.run(0)
	r.expect("SELECT id, n, hex(body), hex(blob), hex(tags[1]) FROM t FINAL ORDER BY id", want...)
}

// Were they to wait, partitions that lag behind a truncate would take turns, a few rows at a time.
func TestRowsThatATruncateHasRemovedWaitForNoOtherPartition(t *testing.T) {
	r := newRig(t, 2)
	at := func(n int) time.Time { return time.Now().Add(time.Duration(n-100) * time.Minute) }

	r.send(change("c", 10, `{"id":1,"body":"gone"}`).when(at(1)), event{op: "t", at: 100}.in(1).when(at(2)))
	r.run(0)

	// With no dead-letter topic, this record holds its partition up for good.
	r.send(event{op: "c", at: 110, key: `{"id":3}`, after: `{"id":`}.in(1).when(at(3)))
	r.send(change("u", 20, `{"id":1,"body":"`+placeholder+`"}`).when(at(4)), change("c", 120, `{"id":2,"body":"new"}`).when(at(5)))

	r.start()
	r.await("SELECT id, body FROM t FINAL", "2|new")
}
