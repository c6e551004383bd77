package operate

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

func TestNoLineIsLongWhateverTheSchema(t *testing.T) {
	t.Parallel()

	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)

	members := func(from, to int) string {
		var list []string
		for i := from; i < to; i++ {
			list = append(list, fmt.Sprintf(`"member_with_a_long_name_%d":{"n":%d}`, i, i))
		}

		return strings.Join(list, ",")
	}

	s := configure(t, plainKafka(broker), entry("p", topic, "dead_letter: {topic: "+topic+".dead}", intoTable(db.DSN, "t"))).start()

	broker.Produce(topic, 0, `{"payload":{`+members(0, 200)+`}}`)
	s.waitMetric(1, "sinkd_records_total")

	hidden := strings.Repeat("\u200b", 3000)
	broker.Produce(topic, 0, `{"payload":{`+members(0, 201)+`}}`, `{"payload":"`+hidden+`"}`, `{"`+hidden+`":`)
	s.waitMetric(4, "sinkd_records_total")
	s.waitMetric(1, "sinkd_dead_letters_total", `column="payload"`)

	status := s.status()
	expectAll(t, status, "add payload.member_with_a_long_name_200 ")

	for line := range strings.Lines(status + s.Logs()) {
		if len(line) > 2048 || strings.HasPrefix(line, "{") && !json.Valid([]byte(line)) {
			t.Errorf("a line of %d bytes: %.300s", len(line), line)
		}
	}
}

func TestATableThatOverflowsNeedsAttention(t *testing.T) {
	t.Parallel()

	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	s := configure(t, plainKafka(broker), entry("p", topic, "schema: {overflow: _rest, columns: {code: UInt16}}", intoTable(db.DSN, "t"))).start()

	broker.Produce(topic, 0, slices.Repeat([]string{`{"code":200}`}, 30)...)
	s.waitMetric(30, "sinkd_records_total")
	expectNone(t, s.status(), "Needs attention")

	broker.Produce(topic, 0, slices.Repeat([]string{`{"code":"OK"}`}, 20)...)
	s.waitMetric(50, "sinkd_records_total")
	s.waitMetric(20, "sinkd_overflowed_records_total")
	expectAll(t, s.status(), "Needs attention", "overflowing 20 of 50 records", "field is code")
}

// Two records are refused before the bad deploy: one for a limit that is then raised, and one for good.
func TestAnIncidentIsMendedWithoutKafkasTools(t *testing.T) {
	t.Parallel()

	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(2)

	deploy := func(keys ...string) string {
		return entry("p", topic, append(keys, "dead_letter: {topic: "+topic+".dead}", intoTable(db.DSN, "t"))...)
	}

	var want []string

	send := func(day, id int, value string) {
		at := time.Date(2026, 1, day, 0, 0, id, 0, time.UTC)
		broker.ProduceRecords(&kgo.Record{Topic: topic, Partition: int32(id % 2), Timestamp: at, Value: []byte(value)})
	}

	order := func(day, id int, note string) {
		send(day, id, fmt.Sprintf(`{"id":%d,"note":%q}`, id, note))
		want = append(want, fmt.Sprintf("%d|%s", id, note))
	}

	s := configure(t, plainKafka(broker), deploy("limits: {max_record_bytes: 100}")).start()
	order(1, 0, "first")
	order(1, 1, strings.Repeat("long", 30))
	send(1, 0, "not JSON")
	s.waitMetric(3, "sinkd_records_total")

	// The bad deploy stores some records without their note, and refuses most.
	s.write(plainKafka(broker), deploy("limits: {max_record_bytes: 30}", "schema: {exclude: [note]}"))
	s.reload()

	for id := 2; id < 32; id++ {
		order(2, id, strings.Repeat("n", id))
	}

	s.waitMetric(30, "sinkd_records_total")
	expectAll(t, s.status(), "refusing", "Needs attention", "of 30 records", "limits.max_record_bytes")
	expectFiring(t, "SinkdRefusing", s.metric("sinkd_records_total", `outcome="dead_letter"`), s.metric("sinkd_records_total", `outcome="committed"`))

	rewind := func(status int) (errors string) {
		p := s.command("rewind", "-c", s.file, "--to", "2026-01-02", "--replace", "--yes")
		finish(t, p, status)

		return p.Logs()
	}

	expectAll(t, rewind(1), "paused: true")

	s.write(plainKafka(broker), deploy("paused: true"))
	s.reload()
	order(3, 32, "while paused")
	s.waitMetric(1, "sinkd_lag_records")
	expectAll(t, s.status(), "paused")
	s.get("/readyz")

	rewind(0)
	s.waitMetric(31, "sinkd_lag_records")

	s.write(plainKafka(broker), deploy())
	s.reload()
	s.waitMetric(31, "sinkd_records_total", `outcome="committed"`)

	letters := func(status int, args ...string) string {
		return finish(t, s.command(append([]string{"dead-letter", "-c", s.file}, args...)...), status)
	}

	expectAll(t, letters(1, "replay"), "1 replayed", "1 still failing")
	expectAll(t, letters(0, "discard", "--reason", "not JSON", "--why", "a stray line"), "1 discarded")
	expectAll(t, letters(0, "replay"), "0 replayed", "0 still failing")

	expectAll(t, finish(t, s.command("verify", "-c", s.file), 0), "33 matched", "1 discarded")
	expectRows(t, db, "SELECT concat(toString(id), '|', ifNull(note, 'NULL')) FROM t ORDER BY id", want...)
}

// expectFiring has Prometheus's own tool judge the shipped rules on counters that rose from zero to these values.
func expectFiring(t *testing.T, alert string, refused, stored float64) {
	t.Helper()

	rules, err := filepath.Abs("../../deploy/prometheus/alerts.yml")
	harness.Must(t, err)

	test := fmt.Sprintf(`rule_files: [%q]
tests:
  - interval: 1m
    input_series:
      - {series: 'sinkd_records_total{table="t",outcome="dead_letter"}', values: 0 %[2]vx9}
      - {series: 'sinkd_records_total{table="t",outcome="committed"}', values: 0 %[3]vx9}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="%[4]s",alertstate="firing"})', eval_time: 9m, exp_samples: [{value: 1}]}
`, rules, refused, stored, alert)

	out, err := exec.Command(harness.Tool(t, "promtool"), "test", "rules", harness.WriteFile(t, "test.yml", test)).CombinedOutput()
	if err != nil {
		t.Errorf("%s does not fire: %v\n%s", alert, err, out)
	}
}
