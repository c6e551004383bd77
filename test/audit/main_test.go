// Package audit tests verify, dead-letter and skip with the real binary.
package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/command/verify"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// rig is the pipeline p, into the table t or into a folder.
type rig struct {
	t            *testing.T
	kafka        *harness.Broker
	db           *harness.Database
	topic, group string
	dir          string
	// keys are the pipeline's, by name. A test may change them between commands.
	keys map[string]string
	// top holds top-level keys.
	top    string
	listen string
}

func newRig(t *testing.T, kafka *harness.Broker, partitions int) *rig {
	r := &rig{t: t, kafka: kafka, db: harness.ClickHouse(t), topic: kafka.Topic(partitions), group: harness.UniqueName("group")}
	r.keys = map[string]string{"topics": "[" + r.topic + "]", "group": r.group, "batch": "{max_wait: 50ms}"}
	r.useDSN(r.db.DSN)

	return r
}

func (r *rig) useDSN(dsn string) { r.keys["clickhouse"] = fmt.Sprintf("{dsn: %q, table: t}", dsn) }

// toParquet makes the sink a folder; more are further keys of it.
func (r *rig) toParquet(more string) *rig {
	r.dir = r.t.TempDir()
	delete(r.keys, "clickhouse")
	delete(r.keys, "batch")
	r.keys["parquet"] = fmt.Sprintf("{url: %q, %s}", r.dir, more)

	return r
}

func (r *rig) withDeadLetters(configs ...string) *rig {
	r.kafka.CreateTopic(r.topic+".dead", 2, configs...)
	r.keys["dead_letter"] = "{topic: " + r.topic + ".dead}"

	return r
}

func (r *rig) start(args ...string) *harness.Process {
	listen := harness.FreeAddr(r.t)
	if args[0] == "run" {
		r.listen = listen
	}

	text := fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 3s}\nhttp: {listen: %q}\n%s\npipelines:\n  - name: p\n", r.kafka.Addr, listen, r.top)
	for name, value := range r.keys {
		text += "    " + name + ": " + value + "\n"
	}

	return harness.StartSinkd(r.t, append(args, "-c", harness.WriteFile(r.t, "sinkd.yaml", text))...)
}

// sinkd runs a command to its end, and checks its exit status.
func (r *rig) sinkd(status int, args ...string) *harness.Process {
	r.t.Helper()

	p := r.start(args...)
	if got := p.Wait(); got != status {
		r.t.Fatalf("sinkd %v: exit status %d, want %d\n%s%s", args, got, status, p.Stdout(), p.Logs())
	}

	return p
}

func (r *rig) deliver() {
	r.t.Helper()
	r.sinkd(0, "run", "--until-caught-up")
}

func (r *rig) produce(partition int32, values ...string) {
	r.kafka.Produce(r.topic, partition, values...)
}

func numbered(format string, from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprintf(format, i))
	}

	return values
}

// verify expects just these differences, as the report spells them with no topic.
func (r *rig) verify(flags string, want ...string) (report verify.Report) {
	r.t.Helper()

	p := r.sinkd(3*min(len(want), 1), append([]string{"verify", "--json"}, strings.Fields(flags)...)...)
	harness.Must(r.t, json.Unmarshal([]byte(p.Stdout()), &report))

	var got []string
	for _, d := range report.Differences {
		got = append(got, strings.Replace(d.String(), r.topic+"/", "", 1))
	}

	same(r.t, got, want)
	same(r.t, report.Records, report.Matched+report.DeadLetters+report.Skipped+report.Superseded+report.BeforeFirstRow+report.Missing+report.Different)

	return report
}

// rows returns a query's rows, each with its values joined by "|". In it, t is the table or the files.
func (r *rig) rows(query string) (rows []string) {
	r.t.Helper()

	if r.dir != "" {
		query = strings.Replace(query, "FROM t", "FROM file('"+r.dir+"/**.parquet', Parquet)", 1) + " SETTINGS schema_inference_mode = 'union'"
	}

	for _, row := range r.db.Query(query) {
		rows = append(rows, strings.Join(row, "|"))
	}

	return rows
}

func (r *rig) expect(query string, want ...string) {
	r.t.Helper()
	same(r.t, r.rows(query), want)
}

// files returns the Parquet files that are not among those given.
func (r *rig) files(except ...string) []string {
	files, err := filepath.Glob(r.dir + "/*.parquet")
	harness.Must(r.t, err)

	return slices.DeleteFunc(files, func(name string) bool { return slices.Contains(except, name) })
}

func (r *rig) letters() []*kgo.Record { return r.kafka.ReadTopic(r.topic + ".dead") }

func (r *rig) mutate(change string) {
	r.db.Exec("ALTER TABLE t " + change + " SETTINGS mutations_sync = 2")
}

// interceptInserts returns a DSN whose inserts go to a function, which may pass them on whenever it likes.
func (r *rig) interceptInserts(intercept func(forward func())) string {
	return r.intercept("INSERT", intercept)
}

// intercept is interceptInserts for the statements that start with a word.
func (r *rig) intercept(word string, intercept func(forward func())) string {
	return r.db.Intercept(func(body string, forward func()) (errorCode int) {
		if strings.HasPrefix(body, word) {
			intercept(forward)
		} else {
			forward()
		}

		return 0
	})
}

func (r *rig) waitMetric(series string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		response, err := http.Get("http://" + r.listen + "/metrics") //nolint:noctx // loopback
		if err != nil {
			return err
		}
		defer response.Body.Close()

		if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), series+"\n") {
			return fmt.Errorf("the metrics lack %s", series)
		}

		return nil
	})
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// forBothSinks runs a test with a rig on kfake for each.
func forBothSinks(t *testing.T, partitions int, test func(t *testing.T, r *rig)) {
	t.Run("clickhouse", func(t *testing.T) {
		t.Parallel()
		test(t, newRig(t, harness.FakeKafka(t), partitions))
	})

	t.Run("parquet", func(t *testing.T) {
		t.Parallel()
		test(t, newRig(t, harness.FakeKafka(t), partitions).toParquet("rotate: {max_age: 50ms}"))
	})
}
