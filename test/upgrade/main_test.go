// Package upgrade tests that today's binary and the last release's can take over from each other, as in a rolling upgrade or a rollback.
package upgrade

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func TestMain(m *testing.M) { harness.Main(m) }

const partitions = 4

// version is one of the two binaries.
type version struct {
	name    string
	command func(t testing.TB, args ...string) *exec.Cmd
}

var (
	release = version{"the release", harness.ReleaseCommand}
	today   = version{"today's binary", harness.SinkdCommand}
)

// pipeline is a topic, its destination, and what that must hold.
type pipeline struct {
	topic, group string
	// keys are those of the configuration that differ between pipelines.
	keys []string
	// next returns n more records.
	next func(n int) []*kgo.Record
	// upset makes the next records begin with something that is hard to repeat: a new field, or a truncate.
	upset func()
	// compare returns nil if the destination holds exactly what the records so far amount to.
	compare func() error
}

// eventPipeline is a pipeline of plain records. read returns their id, text and note, ordered by id.
func eventPipeline(broker *harness.Broker, sink string, read func() [][]string) *pipeline {
	p := &pipeline{topic: broker.Topic(partitions), group: harness.UniqueName("group"), keys: []string{sink}}

	var want [][]string
	withNotes := false

	p.upset = func() { withNotes = true }
	p.compare = func() error { return harness.CompareRows(read(), want) }
	p.next = func(n int) (records []*kgo.Record) {
		for range n {
			id := len(want)
			text, note := fmt.Sprint("text-", id), laketest.Null

			fields := fmt.Sprintf(`"id":%d,"shard":%d,"text":%q`, id, id%3, text)

			if withNotes {
				note = fmt.Sprint("note-", id)
				fields += fmt.Sprintf(`,"note":%q`, note)
			}

			want = append(want, []string{strconv.Itoa(id), text, note})
			records = append(records, &kgo.Record{Topic: p.topic, Partition: int32(id % partitions), Value: []byte("{" + fields + "}")})
		}

		return records
	}

	return p
}

// createdTable is a table that sinkd creates, with position columns.
func createdTable(t *testing.T, broker *harness.Broker) *pipeline {
	return tablePipeline(broker, harness.ClickHouse(t))
}

// tokenOnlyTable has no position columns, so both binaries must give a unit the same token.
func tokenOnlyTable(t *testing.T, broker *harness.Broker) *pipeline {
	db := harness.ClickHouse(t)
	db.Exec("CREATE TABLE t (id Int64, shard Int64, text String, note Nullable(String)) ENGINE = MergeTree PARTITION BY shard ORDER BY id " +
		"SETTINGS non_replicated_deduplication_window = 10000")

	return tablePipeline(broker, db)
}

func tablePipeline(broker *harness.Broker, db *harness.Database) *pipeline {
	return eventPipeline(broker, tableKeys(db), func() [][]string {
		return db.Query("SELECT id, text, ifNull(note, '" + laketest.Null + "') FROM t ORDER BY id")
	})
}

func parquetFolder(t *testing.T, broker *harness.Broker) *pipeline {
	dir := t.TempDir()

	return eventPipeline(broker, fmt.Sprintf("parquet: {url: %q, partition_by: [shard], rotate: {max_age: $WAIT}}", dir), func() [][]string {
		store, err := drivers.Open(t.Context(), dir)
		harness.Must(t, err)
		defer store.Close()

		files, err := laketest.Read(t.Context(), store)
		harness.Must(t, err)

		var rows [][]string
		for _, line := range laketest.Values(files, "id", "text", "note") {
			rows = append(rows, strings.Fields(line))
		}

		// The rows are in the order of their text, and a shorter id is a smaller one.
		slices.SortStableFunc(rows, func(a, b []string) int { return len(a[0]) - len(b[0]) })

		return rows
	})
}

// mirror gets unchanged values, and no truncate.
func mirror(t *testing.T, broker *harness.Broker) *pipeline {
	p, _ := mirrorPipeline(t, broker)
	return p
}

func truncatedMirror(t *testing.T, broker *harness.Broker) *pipeline {
	p, source := mirrorPipeline(t, broker)

	var pending []*kgo.Record
	p.upset = func() { pending = append(pending, source.Truncate()) }
	p.next = func(n int) []*kgo.Record {
		records := slices.Concat(pending, source.Changes(n))
		pending = nil

		return records
	}

	return p
}

func mirrorPipeline(t *testing.T, broker *harness.Broker) (*pipeline, *workload.Source) {
	db := harness.ClickHouse(t)
	topic := broker.Topic(partitions)
	source := workload.NewSource(1, topic, partitions, 200)

	return &pipeline{
		topic:   topic,
		group:   harness.UniqueName("group"),
		keys:    []string{"envelope: debezium", tableKeys(db)},
		next:    source.Changes,
		upset:   func() {},
		compare: func() error { return harness.CompareRows(db.Query(source.MirrorQuery("t")), source.Rows()) },
	}, source
}

// instance is what a configuration holds besides its pipelines.
type instance struct {
	broker *harness.Broker
	listen string
	// id makes the instance a static member, whose successor need not wait for its session to expire.
	id string
	// wait is how long a unit stays open for more records.
	wait string
}

// config writes a configuration that both binaries take. Each pipeline is named after its group.
func (i instance) config(t *testing.T, pipelines ...*pipeline) string {
	text := fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 3s, instance_id: %q}\nhttp: {listen: %q}\npipelines:\n",
		i.broker.Addr, i.id, i.listen)

	for _, p := range pipelines {
		keys := append([]string{"name: " + p.group, "group: " + p.group, "topics: [" + p.topic + "]"}, p.keys...)
		text += "  - " + strings.Join(keys, "\n    ") + "\n"
	}

	return harness.WriteFile(t, "sinkd.yaml", strings.ReplaceAll(text, "$WAIT", i.wait))
}

func tableKeys(db *harness.Database) string {
	return fmt.Sprintf("clickhouse: {dsn: %q, table: t}\n    batch: {max_wait: $WAIT}", db.DSN)
}
