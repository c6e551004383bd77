package operate

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	pipeline := func(name string, keys ...string) string {
		return entry(name, topic, append(keys, intoTable(db.DSN, name))...)
	}

	s := configure(t, plainKafka(broker), pipeline("kept"), pipeline("changed"), pipeline("removed")).start()
	broker.Produce(topic, 0, `{"id":1,"note":"a"}`)
	s.waitMetric(3, "sinkd_records_total")

	s.write(plainKafka(broker), pipeline("added"), pipeline("changed", "schema: {exclude: [note]}"), pipeline("kept"))
	expectAll(t, s.reload(), `"stopped":["changed","removed"]`, `"started":["added","changed"]`, `"unchanged":1`)
	expectNone(t, s.get("/metrics")+s.get("/status"), "removed\"")

	if got := s.metric("sinkd_records_total", `pipeline="changed"`); got != 0 {
		t.Errorf("the restarted pipeline's series begin at %v", got)
	}

	broker.Produce(topic, 0, `{"id":2,"note":"b"}`)

	for name, records := range map[string]float64{"kept": 2, "changed": 1, "added": 2} {
		s.waitMetric(records, "sinkd_records_total", `pipeline="`+name+`"`)
	}

	expectRows(t, db, "SELECT _table, id, note FROM merge('') ORDER BY _table, id",
		"added|1|a", "added|2|b", "changed|1|a", "changed|2|"+harness.Null, "kept|1|a", "kept|2|b", "removed|1|a")

	if moves := linesWith(s.Logs(), `"msg":"partitions assigned","pipeline":"kept"`, `"msg":"partitions revoked","pipeline":"kept"`); len(moves) != 1 {
		t.Errorf("the unchanged pipeline was disturbed:\n%s", strings.Join(moves, "\n"))
	}

	finish(t, stopped(s), 0)
}

func stopped(s *instance) *harness.Process {
	s.Stop()
	return s.Process
}

func TestBadReloadLeavesTheOldConfigurationRunning(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	good := entry("p", topic, intoTable(db.DSN, "t"))
	s := configure(t, plainKafka(broker), good).start()

	elsewhere, notASchema := entry("p", topic, intoTable(db.DSN, "other")), harness.WriteFile(t, "r.avsc", "{")
	for i, c := range []struct {
		spoil func()
		words string
	}{
		{func() { s.write(plainKafka(broker)+"memory_limt: 1GiB\n", elsewhere) }, "did you mean"},
		// This one loads, and fails only when the second pipeline is assembled.
		{func() {
			s.write(plainKafka(broker), elsewhere, entry("q", topic, "format: avro, schema: {file: "+notASchema+"}", intoTable(db.DSN, "q")))
		}, "r.avsc"},
		{func() { harness.Must(t, os.Truncate(s.file, 0)) }, "sinkd.yaml"},
		{func() { harness.Must(t, os.Remove(s.file)) }, "cannot read the configuration"},
	} {
		c.spoil()
		expectAll(t, s.reload(), "the reload was refused", c.words)
		expectAll(t, s.status(), "reload was refused", c.words)
		s.waitMetric(1, "sinkd_reload_failed")
		broker.Produce(topic, 0, fmt.Sprintf(`{"id":%d}`, i))
		s.waitMetric(float64(i+1), "sinkd_records_total")
	}

	s.write(plainKafka(broker), good)
	expectAll(t, s.reload(), `"unchanged":1`)
	s.waitMetric(0, "sinkd_reload_failed")
	expectNone(t, s.status(), "Needs attention")
	expectRows(t, db, "SELECT _table, id FROM merge('') ORDER BY id", "t|0", "t|1", "t|2", "t|3")
}

func TestReloadSeesFilesAndProcessKeys(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	const record = `{"type":"record","name":"R","fields":[{"name":%q,"type":"long"}]}`

	file := harness.WriteFile(t, "r.avsc", fmt.Sprintf(record, "before"))
	pipeline := entry("p", topic, "format: avro, schema: {file: "+file+"}", intoTable(db.DSN, "t"))
	s := configure(t, plainKafka(broker), pipeline).start()
	softLimit := s.metric("go_gc_gomemlimit_bytes")

	s.write(plainKafka(broker)+"memory_limit: 64MiB\nhttp: {pprof: true}\nlog: {level: debug}\n", pipeline)
	expectAll(t, s.reload(), `"unchanged":1`)
	expectAll(t, s.Logs(), "a change to http or log.format waits for a restart")

	if now := s.metric("go_gc_gomemlimit_bytes"); now >= softLimit && os.Getenv("GOMEMLIMIT") == "" {
		t.Errorf("Go's limit went from %v to %v", softLimit, now)
	}

	harness.Must(t, os.WriteFile(file, fmt.Appendf(nil, record, "after"), 0o600))
	expectAll(t, s.reload(), `"started":["p"]`)
	broker.Produce(topic, 0, "\x0e")
	broker.WaitCaughtUp("sinkd-p", topic)
	expectRows(t, db, "SELECT after FROM t", "7")
	s.WaitLog(t, `"level":"debug"`)
}

func TestReloadsUnderLoadLeaveEachRecordOnce(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(2)

	// With no deduplication and no position columns, a repeat would show.
	db.Exec("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
	pipeline := func(name string) string { return entry(name, topic, "group: g", intoTable(db.DSN, "t")) }
	s := configure(t, plainKafka(broker), pipeline("p")).start()

	const rounds, each = 6, 2000

	for round := range rounds {
		var values []string
		for i := range each {
			values = append(values, fmt.Sprintf(`{"id":%d}`, round*each+i))
		}

		broker.Produce(topic, 0, values[:each/2]...)
		s.eventually("rows are committed", func() bool { return s.metric("sinkd_records_total") > 0 })
		broker.Produce(topic, 1, values[each/2:]...)
		s.write(plainKafka(broker), pipeline(fmt.Sprint("p", round)))
		s.reload()
	}

	broker.WaitCaughtUp("g", topic)
	expectRows(t, db, "SELECT groupArray(id) = range(12000) FROM (SELECT id FROM t ORDER BY id)", "1")
}
