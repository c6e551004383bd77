// Package backfill tests backfill and files cat with the sinkd binary and a real ClickHouse.
package backfill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/internal/command/backfill"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const deduplicates = " SETTINGS non_replicated_deduplication_window = 1000"

// rig is an archive, and a database whose table t is loaded from it.
type rig struct {
	t    *testing.T
	db   *harness.Database
	from string
	env  []string
	// stderr takes the place of a process's Logs, if it is set.
	stderr io.Writer
	// kafka is nil until records are produced. Their topic is t.
	kafka *harness.Broker
	// cut closes the connections of the last backfill that was held.
	cut func()
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()

	return &rig{t: t, db: harness.ClickHouse(t), from: t.TempDir()}
}

func (r *rig) sinkd(args ...string) *harness.Process {
	r.t.Helper()

	cmd := harness.SinkdCommand(r.t, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, r.env...), r.stderr

	return harness.Start(r.t, cmd)
}

// arguments are those of a backfill. A flag that is given again wins.
func (r *rig) arguments(flags ...string) []string {
	return append([]string{"backfill", "--json", "--from", r.from, "--dsn", r.db.DSN, "--table", "t"}, flags...)
}

func (r *rig) start(flags ...string) *harness.Process { return r.sinkd(r.arguments(flags...)...) }

// ends checks a process's exit status, and what its log must say.
func (r *rig) ends(p *harness.Process, status int, said ...string) *harness.Process {
	r.t.Helper()

	if got := p.Wait(); got != status {
		r.t.Fatalf("exit status %d, want %d", got, status)
	}

	for _, text := range said {
		if !strings.Contains(p.Logs(), text) {
			r.t.Errorf("the log lacks %q", text)
		}
	}

	return p
}

func (r *rig) report(p *harness.Process) (report backfill.Report) {
	r.t.Helper()
	harness.Must(r.t, json.Unmarshal([]byte(p.Stdout()), &report))

	return report
}

// load runs a backfill that must succeed, and report so many rows and skipped files.
func (r *rig) load(rows, skipped int64, flags ...string) *harness.Process {
	r.t.Helper()

	p := r.ends(r.start(flags...), 0)
	if got := r.report(p); got.Rows != rows || got.FilesSkipped != skipped {
		r.t.Errorf("reported %+v, want %d rows and %d skipped", got, rows, skipped)
	}

	return p
}

// expect takes each row with its values joined by "|".
func (r *rig) expect(query string, want ...string) {
	r.t.Helper()

	var got []string
	for _, row := range r.db.Query(query) {
		got = append(got, strings.Join(row, "|"))
	}

	if !slices.Equal(got, want) {
		r.t.Errorf("%s\n got %.300q\nwant %.300q", query, got, want)
	}
}

func (r *rig) expectColumns(want ...string) {
	r.t.Helper()
	r.expect("SELECT name || ' ' || type FROM system.columns WHERE database = currentDatabase() AND table = 't' ORDER BY name", want...)
}

// pipeline runs one from the topic until it has caught up. Its name is its place in the topic.
func (r *rig) pipeline(name string, keys ...string) {
	r.t.Helper()
	r.ends(r.sinkd("run", "--until-caught-up", "-c", harness.WriteFile(r.t, "sinkd.yaml", fmt.Sprintf(
		"kafka: {brokers: [%q]}\nhttp: {listen: %q}\npipelines:\n  - name: %s\n    topics: [t]\n    %s\n",
		r.broker().Addr, harness.FreeAddr(r.t), name, strings.Join(keys, "\n    ")))), 0)
}

func (r *rig) broker() *harness.Broker {
	if r.kafka == nil {
		r.kafka = harness.FakeKafka(r.t)
		r.kafka.CreateTopic("t", 2)
	}

	return r.kafka
}

// archive has sinkd write records into files. The keys are further ones of the sink.
func (r *rig) archive(keys string, records ...string) {
	r.t.Helper()
	r.broker().Produce("t", 0, records...)
	r.pipeline("archive", fmt.Sprintf("parquet: {url: %q, %s}", r.from, keys))
}

func encode[Row any](t *testing.T, rows []Row, options ...parquet.WriterOption) []byte {
	t.Helper()

	var data bytes.Buffer
	harness.Must(t, parquet.Write(&data, rows, append(options, parquet.Compression(&parquet.Snappy))...))

	return data.Bytes()
}

func (r *rig) write(name string, data []byte) {
	r.t.Helper()

	name = filepath.Join(r.from, name)
	harness.Must(r.t, os.MkdirAll(filepath.Dir(name), 0o700))
	harness.Must(r.t, os.WriteFile(name, data, 0o600))
}

type numbered struct {
	ID   int64  `parquet:"id"`
	Text string `parquet:"text"`
}

// textOf is about a kilobyte, so that few rows fill a unit. textSQL says the same.
func textOf(id int64) string { return strings.Repeat(fmt.Sprint(1e8+id, " "), 100) }

const textSQL = "repeat(toString(100000000 + id) || ' ', 100)"

// numbers returns another writer's file, with the ids [from, to).
func numbers(t *testing.T, from, to int64, options ...parquet.WriterOption) []byte {
	t.Helper()

	var rows []numbered
	for id := from; id < to; id++ {
		rows = append(rows, numbered{id, textOf(id)})
	}

	return encode(t, rows, options...)
}

// expectNumbers wants each id of the ranges [from, to) once, with its text, and no other row.
func (r *rig) expectNumbers(bounds ...int64) {
	r.t.Helper()

	var ranges []string
	for pair := range slices.Chunk(bounds, 2) {
		ranges = append(ranges, fmt.Sprintf("range(%d, %d)", pair[0], pair[1]))
	}

	r.expect("SELECT id, sum(surplus) AS n FROM (SELECT assumeNotNull(id) AS id, if(text = " + textSQL + ", 1, 1000) AS surplus FROM t" +
		" UNION ALL SELECT toInt64(arrayJoin(arrayConcat(" + strings.Join(ranges, ", ") + "))), -1) GROUP BY id HAVING n != 0 ORDER BY id LIMIT 5")
}
