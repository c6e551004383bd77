package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// lakeRig is a rig whose pipeline writes Parquet files.
type lakeRig struct {
	*rig
	// url is where sinkd writes, which a test may lead through a proxy; store is the same place, reached directly.
	url   string
	store storage.Store
	// want has "id text" for each record that produceIDs made.
	want []string
}

func newLakeRig(t *testing.T, url string, partitions int) *lakeRig {
	t.Helper()

	kafka := harness.FakeKafka(t)
	store, err := drivers.Open(t.Context(), url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = store.Close() })

	return &lakeRig{rig: &rig{t: t, kafka: kafka, topic: kafka.Topic(partitions), group: harness.UniqueName("group")}, url: url, store: store}
}

func (r *lakeRig) sink(keys string) string { return fmt.Sprintf("parquet: {url: %q, %s}", r.url, keys) }

// produceIDs adds n records, each with at least so many bytes of text.
func (r *lakeRig) produceIDs(partition int32, n, bytes int) {
	records := make([]string, n)
	for i := range records {
		id := len(r.want)
		text := fmt.Sprint("t", id, strings.Repeat("x", bytes))
		records[i], r.want = fmt.Sprintf(`{"id":%d,"key":%d,"text":%q}`, id, id%2, text), append(r.want, fmt.Sprint(id, " ", text))
	}

	r.produce(partition, records...)
}

// files fails the test if a reader would meet a partial file.
func (r *lakeRig) files() []laketest.File {
	r.t.Helper()

	files, err := laketest.Read(r.t.Context(), r.store)
	harness.Must(r.t, err)

	return files
}

func (r *lakeRig) expectValues(want []string, columns ...string) {
	r.t.Helper()
	if got := laketest.Values(r.files(), columns...); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("%v: %d rows, want %d\n got %.40q\nwant %.40q", columns, len(got), len(want), got[:min(len(got), 50)], want[:min(len(want), 50)])
	}
}

func (r *lakeRig) staged() []string {
	return storagetest.Names(r.t, r.store, lake.StagedDir, storage.Deep)
}

// expectEachOnce also wants nothing left staged, and manifests that account for each record once.
func (r *lakeRig) expectEachOnce() {
	r.t.Helper()

	r.expectValues(r.want, "id", "text")

	if left := r.staged(); len(left) > 0 {
		r.t.Errorf("left staged: %v", left)
	}

	var rows, offsets int64
	for _, name := range storagetest.Names(r.t, r.store, lake.ManifestDir, storage.Deep) {
		data, err := storage.ReadFile(r.t.Context(), r.store, name)
		harness.Must(r.t, err)
		manifest, err := lake.DecodeManifest(data)
		harness.Must(r.t, err)
		rows += manifest.Rows

		for _, span := range manifest.Ranges {
			offsets += span.To - span.From
		}
	}

	if int(rows) != len(r.want) || offsets != rows {
		r.t.Errorf("the manifests have %d rows and %d offsets, want %d", rows, offsets, len(r.want))
	}
}

func (r *lakeRig) waitUntil(what string, holds func() bool) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if !holds() {
			return fmt.Errorf("still waiting until %s", what)
		}

		return nil
	})
}

func (r *lakeRig) waitForRetry() {
	r.t.Helper()
	r.waitUntil("delivery fails", func() bool { return r.metric("sinkd_retries_total") > 0 })
}

func TestParquetOrdersArriveAsClickHouseReadsThem(t *testing.T) {
	const n = 5000

	w, r := workload.Orders(1), newLakeRig(t, t.TempDir(), 4)
	r.kafka.Load(r.topic, 4, w.Records(0, n))
	keys := []string{
		r.sink("partition_by: [country, dt=day(created_at)], rotate: {max_rows: 200}"),
		`schema: {columns: {price: "Decimal(18,4)", order_uuid: UUID, updated_at: "DateTime64(3)", ship_date: Date, created_at: "DateTime64(6)"}}`,
	}

	r.runOnce(0, keys...)
	r.runOnce(0, keys...)

	for _, file := range r.files() {
		first := file.Rows[0]
		if len(file.Rows) > 200 || path.Dir(file.Path) != "country="+first["country"]+"/dt=2026-01-01" {
			t.Errorf("%s has %d rows, such as %v", file.Path, len(file.Rows), first)
		}
	}

	r.db = harness.ClickHouse(t)
	r.db.Exec(w.DDL("t"))
	r.db.Exec("INSERT INTO t SELECT " + strings.Join(r.columnsOf("t"), ",") + " FROM file('" + r.url + "/**/*.parquet')")
	r.expectWorkload(w, n)
}

func TestParquetFileOfAQuietTopicClosesOnTime(t *testing.T) {
	t.Parallel()
	const age = time.Second

	r := newLakeRig(t, t.TempDir(), 1)
	r.start(r.sink("rotate: {max_age: 1s}"))
	produced := time.Now()
	r.produceIDs(0, 3, 0)
	r.produceIDs(0, 2, 0)
	r.waitCaughtUp()

	if took := time.Since(produced); took < age {
		t.Errorf("the file was published after %v", took)
	}

	r.expectEachOnce()
	r.waitMetric(5, "sinkd_records_total", `outcome="committed"`)

	var size int64
	for _, file := range r.files() {
		size += file.Size()
	}

	r.waitMetric(float64(size), "sinkd_storage_bytes_total", `kind="data"`, `op="write"`)
}

func TestParquetSchemaChangeStartsANewFile(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	keys := []string{r.sink("rotate: {max_age: 1h}"), r.deadLetterKey()}
	r.produce(0, `{"id":1,"n":1,"user":{"a":1}}`, `{"n":2,"id":2}`)
	r.runOnce(0, keys...)
	r.produce(0, `{"id":3,"n":18446744073709551615,"added":"x","user":{"a":3,"b":"y"}}`, `{"id":4,"n":[4]}`, `{"id":5,"n":5}`)
	r.runOnce(0, keys...)

	got := harness.RunPython(t, `
import sys, duckdb
db = duckdb.connect(config={"autoinstall_known_extensions": False})
query = "SELECT id, n::VARCHAR, added, t.user.a, t.user.b, _offset FROM read_parquet(?, union_by_name = true) t ORDER BY id"
for row in db.execute(query, [sys.argv[1] + "/*.parquet"]).fetchall():
    print(*row)`, r.url)

	const want = "1 1 None 1 None 0\n2 2 None None None 1\n3 18446744073709551615 x 3 y 2\n5 5 None None None 4\n"
	if got != want || len(r.files()) != 2 {
		t.Errorf("%d files hold\n%swant 2 with\n%s", len(r.files()), got, want)
	}

	if dead := r.kafka.ReadTopic(r.topic + ".dead"); len(dead) != 1 || string(dead[0].Value) != `{"id":4,"n":[4]}` {
		t.Errorf("the dead letters are %v", dead)
	}
}

func TestParquetCleanupSparesALiveInstance(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	sink := r.sink("compression: none, rotate: {max_rows: 200, max_age: 1h}")
	live := r.start(sink)
	r.produceIDs(0, 199, 100<<10)
	r.waitUntil("a file is open", func() bool { return len(r.staged()) > 0 })

	// Another member of the group, with a topic of its own, finds what a crash left.
	other := *r.rig
	other.topic = r.kafka.Topic(1)
	storagetest.Put(t, r.store, lake.StagedDir+"/"+r.group+"/"+other.topic+".t/0.crashed/0.staged")
	other.produce(0, `{"id":-1,"text":"other"}`)
	other.runOnce(0, sink)

	if left := r.staged(); len(left) != 1 || !strings.Contains(left[0], r.topic) {
		t.Fatalf("staged: %v", left)
	}

	r.produceIDs(0, 1, 0)
	r.waitCaughtUp()
	r.want = append(r.want, "-1 other")
	r.expectEachOnce()

	if r.metric("sinkd_retries_total") > 0 {
		t.Errorf("the live instance had to start again:\n%s", live.Logs())
	}
}

func TestParquetStorageSeriesStartAtZero(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	r.start("topics: [missing]", r.sink(""))
	r.waitUntil("it serves", func() bool { status, _ := r.get("/metrics"); return status == 200 })

	_, page := r.get("/metrics")
	for _, what := range []string{"operations", "bytes", "seconds"} {
		for op := range storage.NumOps {
			for kind := range storage.NumKinds {
				expectContains(t, page, fmt.Sprintf("sinkd_storage_%s_total{kind=%q,op=%q,pipeline=\"p\",table=\"missing\"} 0\n", what, kind, op))
			}
		}
	}
}
