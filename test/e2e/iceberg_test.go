package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// icebergRig is a rig whose pipeline writes an Iceberg table.
type icebergRig struct {
	*rig
	// catalog is where sinkd goes, which a test may lead through a proxy.
	catalog, table string
	produced       int
}

func newIcebergRig(t *testing.T, catalog string, partitions int) *icebergRig {
	t.Helper()
	kafka := harness.FakeKafka(t)

	return &icebergRig{
		rig:     &rig{t: t, kafka: kafka, topic: kafka.Topic(partitions), group: harness.UniqueName("group")},
		catalog: catalog, table: "shop." + harness.UniqueName("events"),
	}
}

func (r *icebergRig) sink(keys string) string {
	return fmt.Sprintf("iceberg: {catalog: %q, table: %s, %s}", r.catalog, r.table, keys)
}

func (r *icebergRig) produceIDs(partition int32, n int) {
	records := make([]string, n)
	for i := range records {
		records[i] = fmt.Sprintf(`{"id":%d,"text":"t%[1]d"}`, r.produced)
		r.produced++
	}

	r.produce(partition, records...)
}

// command runs sinkd to its end, checks the exit status, and returns all that it printed.
func (r *icebergRig) command(status int, keys []string, args ...string) string {
	r.t.Helper()

	p := harness.StartSinkd(r.t, append(args, "-c", r.config(keys...))...)
	if got := p.Wait(); got != status {
		r.t.Fatalf("%v: exit status %d, want %d\n%s%s", args, got, status, p.Stdout(), p.Logs())
	}

	return p.Stdout() + p.Logs()
}

// inFolder has ClickHouse read a table of a local catalog as the view t.
func (r *icebergRig) inFolder() {
	r.db = harness.ClickHouse(r.t)
	r.db.Exec(fmt.Sprintf("CREATE VIEW t AS SELECT * FROM icebergLocal('%s/%s')", r.catalog, strings.ReplaceAll(r.table, ".", "/")))
}

// expectEachOnce reads a table of the REST catalog with pyiceberg.
func (r *icebergRig) expectEachOnce(server *harness.IcebergServer) {
	r.t.Helper()

	const script = `
import sys
from pyiceberg.catalog.rest import RestCatalog
catalog, endpoint, name, count = sys.argv[1:]
rows = RestCatalog("test", uri=catalog, **{"s3.endpoint": endpoint}).load_table(name).scan(selected_fields=("id", "text")).to_arrow()
got = rows.sort_by("id").to_pylist()
assert got == [{"id": n, "text": f"t{n}"} for n in range(int(count))], [row["id"] for row in got]
`

	harness.RunPyIceberg(r.t, server.S3.Env(), script, server.URL, server.S3.Endpoint, r.table, fmt.Sprint(r.produced))
}

// startProxy returns the URL of a proxy that calls hook before it forwards a request, and again before it answers.
// If hook returns false, the connection is cut.
func startProxy(t *testing.T, target string, hook func(r *http.Request, answered bool) bool) string {
	address, err := url.Parse(target)
	harness.Must(t, err)

	forward := httputil.NewSingleHostReverseProxy(address)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	forward.ModifyResponse = func(response *http.Response) error {
		if !hook(response.Request, true) {
			return http.ErrAbortHandler
		}

		return nil
	}

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hook(r, false) {
			panic(http.ErrAbortHandler)
		}

		forward.ServeHTTP(w, r)
	}))

	t.Cleanup(proxy.Close)

	return proxy.URL
}

func isTableCommit(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/")
}

// One table goes through all the kills. After each more records arrive, so the units of the next run end elsewhere.
func TestIcebergSurvivesAKillAtEachStep(t *testing.T) {
	server := harness.Iceberg(t)

	type step struct {
		method, suffix string
		answered       bool
		wire           *tripwire
	}

	var current atomic.Pointer[step]
	hook := func(r *http.Request, answered bool) bool {
		s := current.Load()
		return s == nil || r.Method != s.method || !strings.HasSuffix(r.URL.Path, s.suffix) || answered != s.answered || !s.wire.trips()
	}

	harness.Setenv(t, append(server.S3.Env(), "AWS_ENDPOINT_URL="+startProxy(t, server.S3.Endpoint, hook)))
	r := newIcebergRig(t, startProxy(t, server.URL, hook), 2)
	r.instanceID = "only" // so that a run need not wait for the session of the one before it to end

	_, name, _ := strings.Cut(r.table, ".")

	sink := r.sink(`partition_by: ["bucket(2, id)"]`)

	for _, s := range []step{
		{method: http.MethodPost, suffix: "/tables", answered: true},
		{method: http.MethodPut, suffix: ".parquet", answered: true},
		{method: http.MethodPut, suffix: "-m.avro"}, // the first request after the intent
		{method: http.MethodPost, suffix: name},
		{method: http.MethodPost, suffix: name, answered: true},
	} {
		s.wire = &tripwire{process: make(chan *harness.Process, 1)}
		s.wire.left.Store(1)
		current.Store(&s)

		r.produceIDs(0, 20)
		r.produceIDs(1, 20)

		p := harness.StartSinkd(t, "run", "--until-caught-up", "-c", r.config(sink))
		s.wire.process <- p

		if status := p.Wait(); status != -1 {
			t.Fatalf("%+v: exit status %d, want a kill\n%s", s, status, p.Logs())
		}
	}

	current.Store(nil)
	r.produceIDs(0, 20)
	r.runOnce(0, sink)
	r.expectEachOnce(server)
}

// Three instances share a table. One is frozen while its commit is on the way, and that commit arrives after the others have taken over.
func TestIcebergSurvivesAFrozenInstanceAndALostReply(t *testing.T) {
	server := harness.Iceberg(t)
	harness.Setenv(t, server.S3.Env())

	r := newIcebergRig(t, server.URL, 3)
	const keys = "rotate: {max_age: 50ms}, maintenance: {keep_snapshots: 1s}"

	r.produceIDs(0, 10)
	r.runOnce(0, r.sink(keys))

	var commits, replies atomic.Int32
	held, release := make(chan struct{}), make(chan struct{})

	r.catalog = startProxy(t, server.URL, func(request *http.Request, answered bool) bool {
		if isTableCommit(request) && !answered && commits.Add(1) == 1 {
			close(held)
			<-release
		}

		return true
	})

	frozen := r.start(r.sink(keys))

	produceEverywhere := func() {
		for partition := range int32(3) {
			r.produceIDs(partition, 10)
		}
	}

	produceEverywhere()
	<-held
	frozen.Signal(syscall.SIGSTOP)

	r.catalog = startProxy(t, server.URL, func(request *http.Request, answered bool) bool {
		return !isTableCommit(request) || !answered || replies.Add(1) != 2
	})

	r.start(r.sink(keys))
	r.start(r.sink(keys))

	for round := range 6 {
		if round == 3 {
			close(release)
			frozen.Signal(syscall.SIGCONT)
		}

		produceEverywhere()
		r.waitCaughtUp()
	}

	r.expectEachOnce(server)
}

func TestIcebergWorksWithEveryCommand(t *testing.T) {
	t.Parallel()
	r := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 1)
	keys := []string{
		r.sink("partition_by: [day(at), shop], rotate: {max_rows: 1}, maintenance: {enabled: false, keep_snapshots: 0s}"), r.deadLetterKey(),
	}

	r.produce(0, `{"id":1,"at":"2026-01-31T01:00:00Z","user":{"name":"a"}}`)
	expectContains(t, r.command(0, keys, "check"), "add at Nullable(DateTime64(6))", "would be partitioned by day(at)", "may write files", "exactly once")
	r.runOnce(0, keys...)
	expectContains(t, r.command(0, keys, "check"), "no column shop yet")

	r.produce(0, `{"id":2,"at":1769821200000,"user":{"name":"b","age":7}}`, `{"id":3,"at":"2026-01-31T03:00:00Z","_file":"x"}`)
	r.runOnce(0, keys...)
	r.command(0, keys, "verify")

	keys = append(keys, "schema: {fields: {file: _file}}")
	r.command(0, keys, "dead-letter", "replay")

	expectContains(t, r.command(0, keys, "maintain"), r.table+": data files merged: 3 into 1")
	r.command(0, keys, "verify")

	r.inFolder()
	r.expect("SELECT id, toUnixTimestamp(at), toString(user), ifNull(file, ''), _kafka_offset FROM t ORDER BY id",
		"1|1769821200|('a',NULL)||0", "2|1769821200|('b',7)||1", "3|1769828400|(NULL,NULL)|x|2")
}

func TestInitWritesAnIcebergPipelineThatRuns(t *testing.T) {
	t.Parallel()
	r := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 1)
	r.table = "default." + r.topic
	r.produce(0, `{"key":"3210bc50-e007-42ce-a80f-ac08907677c6","created_at":"2026-01-31T01:00:00.123456Z"}`)

	file := t.TempDir() + "/sinkd.yaml"
	for _, args := range [][]string{
		{"init", r.topic, "--brokers", r.kafka.Addr, "--iceberg", r.catalog, "-o", file}, {"run", "--until-caught-up", "-c", file},
	} {
		if p := harness.StartSinkd(t, args...); p.Wait() != 0 {
			t.Fatalf("%v failed:\n%s", args, p.Logs())
		}
	}

	r.inFolder()
	r.expect("SELECT key, toUnixTimestamp64Micro(created_at) FROM t", "3210bc50-e007-42ce-a80f-ac08907677c6|1769821200123456")
}

func TestLakesKeepChangeDataAsHistory(t *testing.T) {
	t.Parallel()
	r, folder := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 1), t.TempDir()

	const source = `"source":{"connector":"postgresql","ts_ms":1769821200000,"lsn":%d}`

	r.kafka.ProduceRecords(
		keyed(r.topic, `{"id":1}`, fmt.Sprintf(`{"op":"c","before":null,"after":{"id":1,"name":"a"},`+source+`}`, 10)),
		keyed(r.topic, `{"id":1}`, fmt.Sprintf(`{"op":"d","before":{"id":1,"name":"a"},"after":null,`+source+`}`, 20)),
	)

	expectContains(t, r.command(2, []string{r.sink(""), "envelope: debezium"}, "run"), "set mode: history")

	for _, sink := range []string{r.sink(""), fmt.Sprintf("parquet: {url: %q, types: portable}", folder)} {
		r.group = harness.UniqueName("group")
		keys := []string{sink, "envelope: debezium", "mode: history"}

		r.runOnce(0, keys...)
		r.command(0, keys, "verify")
	}

	r.inFolder()

	for _, table := range []string{"t", "file('" + folder + "/*.parquet')"} {
		r.expect("SELECT id, name, is_deleted, _source_position, toUnixTimestamp(_source_time) FROM "+table+" ORDER BY _version",
			"1|a|0|10|1769821200", "1|a|1|20|1769821200")
	}
}

func keyed(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}
