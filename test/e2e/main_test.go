// Package e2e tests the sinkd binary against real servers.
package e2e

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func TestMain(m *testing.M) {
	harness.WithRaceDetector()
	harness.Main(m)
}

// rig is one pipeline from a topic of its own into the table t of a database of its own.
type rig struct {
	t     *testing.T
	kafka *harness.Broker
	db    *harness.Database
	topic string
	group string
	// These may be changed before a start; top holds top-level keys, and kafkaKeys further keys of kafka.
	dsn, instanceID, top, kafkaKeys string
	// listen is the HTTP address of the instance that was started last.
	listen string
}

func newRig(t *testing.T, kafka *harness.Broker, partitions int) *rig {
	t.Helper()
	db := harness.ClickHouse(t)

	return &rig{t: t, kafka: kafka, db: db, topic: kafka.Topic(partitions), group: harness.UniqueName("group"), dsn: db.DSN}
}

// config writes a configuration; keys are further keys of the pipeline, one a string.
func (r *rig) config(keys ...string) string {
	r.listen = harness.FreeAddr(r.t)
	text := fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 3s, instance_id: %q, %s}\nhttp: {listen: %q}\n%s\npipelines:\n  - name: p\n    group: %s\n",
		r.kafka.Addr, r.instanceID, r.kafkaKeys, r.listen, r.top, r.group)

	for _, fallback := range []string{
		fmt.Sprintf("topics: [%s]", r.topic), fmt.Sprintf("clickhouse: {dsn: %q, table: t}", r.dsn), "batch: {max_wait: 100ms}",
	} {
		given := false
		for _, key := range keys {
			given = given || key[:5] == fallback[:5] || (strings.HasPrefix(key, "parquet") || strings.HasPrefix(key, "iceberg")) && fallback[0] == 'c'
		}

		if !given {
			keys = append(keys, fallback)
		}
	}

	return harness.WriteFile(r.t, "sinkd.yaml", text+"    "+strings.Join(keys, "\n    ")+"\n")
}

func (r *rig) start(keys ...string) *harness.Process {
	return harness.StartSinkd(r.t, "run", "-c", r.config(keys...))
}

// runOnce runs until caught up, checks the exit status, and returns the log.
func (r *rig) runOnce(status int, keys ...string) string {
	r.t.Helper()

	p := harness.StartSinkd(r.t, "run", "--until-caught-up", "-c", r.config(keys...))
	if got := p.Wait(); got != status {
		r.t.Fatalf("exit status %d, want %d\n%s", got, status, p.Logs())
	}

	return p.Logs()
}

func (r *rig) produce(partition int32, values ...string) {
	r.kafka.Produce(r.topic, partition, values...)
}

// throughProxy puts a proxy between sinkd and ClickHouse.
func (r *rig) throughProxy() *harness.Proxy {
	proxy := harness.StartProxy(r.t, r.db.Server.TCPAddr)
	r.dsn = strings.Replace(r.dsn, r.db.Server.TCPAddr, proxy.Addr, 1)

	return proxy
}

func (r *rig) waitCaughtUp() { r.kafka.WaitCaughtUp(r.group, r.topic) }

// deadLetterKey creates a dead-letter topic and returns the key that names it.
func (r *rig) deadLetterKey() string {
	r.kafka.CreateTopic(r.topic+".dead", 1)
	return "dead_letter: {topic: " + r.topic + ".dead}"
}

// expect compares a query's rows, each given with its values joined by "|".
func (r *rig) expect(query string, want ...string) {
	r.t.Helper()

	var got []string
	for _, row := range r.db.Query(query) {
		got = append(got, strings.Join(row, "|"))
	}

	if !reflect.DeepEqual(got, want) {
		r.t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}

// expectWorkload compares t, by value, with what ClickHouse itself makes of the first n records.
func (r *rig) expectWorkload(w workload.Workload, n uint64) {
	r.t.Helper()

	r.db.Exec("DROP TABLE IF EXISTS reference", w.DDL("reference"), w.ReferenceInsert("reference", 0, n))
	want := r.db.Query(workload.ChecksumQuery("reference"))
	r.expect(workload.ChecksumQuery("(SELECT "+strings.Join(r.columnsOf("reference"), ",")+" FROM t)"), strings.Join(want[0], "|"))
}

// columnsOf returns a table's column names, quoted.
func (r *rig) columnsOf(table string) (names []string) {
	for _, row := range r.db.Query("SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '" + table + "' ORDER BY position") {
		names = append(names, "`"+row[0]+"`")
	}

	return names
}

func (r *rig) get(path string) (status int, body string) {
	response, err := http.Get("http://" + r.listen + path) //nolint:noctx // loopback
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()

	text, _ := io.ReadAll(response.Body)

	return response.StatusCode, string(text)
}

func (r *rig) metric(name string, labels ...string) float64 {
	return harness.Metric(r.listen, name, labels...)
}

func (r *rig) waitMetric(want float64, name string, labels ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if got := r.metric(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}

		return nil
	})
}

func expectContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}
