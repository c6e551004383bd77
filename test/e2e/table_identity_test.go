package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/test/harness"
)

const positionedColumns = "(id Int64, _topic String, _partition Int32, _offset Int64, _timestamp DateTime64(3))"

func TestDeliveryGoesOnIntoATableThatTakesTheOldOnesPlace(t *testing.T) {
	t.Parallel()

	const definition = positionedColumns + " ENGINE = MergeTree ORDER BY id" + deduplicating

	for name, statements := range map[string][]string{
		"exchange": {"CREATE TABLE other " + definition, "EXCHANGE TABLES t AND other"},
		"replace":  {"CREATE OR REPLACE TABLE t " + definition},
		"rename":   {"CREATE TABLE next " + definition, "RENAME TABLE t TO other, next TO t"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			r := newRig(t, harness.FakeKafka(t), 1)
			r.db.Exec("CREATE TABLE t " + definition)
			r.start("schema: {new_fields: add}")
			r.produce(0, `{"id":1}`)
			r.waitCaughtUp()

			r.db.Exec(statements...)
			r.produce(0, `{"id":2}`)
			r.waitCaughtUp()
			r.produce(0, `{"id":3,"note":"new"}`)
			r.waitCaughtUp()
			r.expect("SELECT id, note FROM t ORDER BY id", `2|\N`, "3|new")
		})
	}
}

// Replicas that were created one by one hold the same table under different UUIDs.
func TestDeliveryFailsOverToAReplicaThatWasCreatedByItself(t *testing.T) {
	t.Parallel()

	cluster := harness.StartClickHouseCluster(t, 1, harness.ClickHouseOptions{})
	first, second := cluster.Servers[0], cluster.Servers[1]

	r := newRig(t, harness.FakeKafka(t), 1)
	both := cluster.Database(t)
	r.db, r.dsn = both.On(second), both.DSN

	create := "CREATE TABLE t " + positionedColumns + " ENGINE = ReplicatedMergeTree('/tables/t', '{replica}') ORDER BY id"
	both.On(first).Exec(create)
	both.On(second).Exec(create)

	r.start()
	r.produce(0, `{"id":1}`)
	r.waitCaughtUp()
	r.db.Exec("SYSTEM SYNC REPLICA t")

	first.Kill()
	r.produce(0, `{"id":2}`)
	r.waitCaughtUp()
	r.expect("SELECT id FROM t ORDER BY id", "1", "2")
}

// idsInFolder returns the ids in a Parquet table, sorted as text.
func idsInFolder(t *testing.T, dir string) []string {
	t.Helper()

	store, err := drivers.Open(t.Context(), dir)
	harness.Must(t, err)
	defer store.Close()

	files, err := laketest.Read(t.Context(), store)
	harness.Must(t, err)

	return laketest.Values(files, "id")
}

func expectIDs(t *testing.T, where string, got []string, want ...string) {
	t.Helper()

	if !slices.Equal(got, want) {
		t.Errorf("%s has the ids %v, want %v", where, got, want)
	}
}

// Joined by a dot, the captures of both topics read alike.
func TestTablesWhoseNamesReadAlikeStayApart(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	a, dir := r.db.Name, t.TempDir()

	for id, topic := range []string{a + ".b-c", a + "-b.c"} {
		r.kafka.CreateTopic(topic, 1)
		r.kafka.Produce(topic, 0, fmt.Sprintf(`{"id":%d}`, id))
	}

	const pattern = "topic_pattern: '(.+)-(.+)'"

	r.runOnce(0, pattern, fmt.Sprintf("parquet: {url: %q}", dir+"/$1/$2"))
	expectIDs(t, "a.b/c", idsInFolder(t, filepath.Join(dir, a+".b", "c")), "0")
	expectIDs(t, "a/b.c", idsInFolder(t, filepath.Join(dir, a, "b.c")), "1")

	r.group = harness.UniqueName("group")
	r.runOnce(0, pattern, fmt.Sprintf("clickhouse: {dsn: %q, database: $1, table: $2}", r.dsn))
	r.expect("SELECT id FROM `"+a+".b`.c", "0")
	r.expect("SELECT id FROM `"+a+"`.`b.c`", "1")
}

// splitRig has the topics shop_a and shop_b, and a sink whose tables are named by a template.
type splitRig struct {
	*rig
	sink func(table string) string
	ids  func(table string) []string
}

func newSplitRig(t *testing.T, parquet bool) *splitRig {
	r := &splitRig{rig: newRig(t, harness.FakeKafka(t), 1)}
	r.instanceID = "only"
	r.kafka.CreateTopic("shop_a", 1)
	r.kafka.CreateTopic("shop_b", 1)

	if parquet {
		dir := t.TempDir()
		r.sink = func(table string) string { return fmt.Sprintf("parquet: {url: %q}", filepath.Join(dir, table)) }
		r.ids = func(table string) []string { return idsInFolder(t, filepath.Join(dir, table)) }

		return r
	}

	r.sink = func(table string) string { return fmt.Sprintf("clickhouse: {dsn: %q, table: %q}", r.dsn, table) }
	r.ids = func(table string) []string {
		if r.db.Value("EXISTS TABLE "+table) == "0" {
			return nil
		}

		return slices.Concat(r.db.Query("SELECT id FROM " + table + " ORDER BY id")...)
	}

	return r
}

func (r *splitRig) keys(table string) []string {
	return []string{"topic_pattern: 'shop_(.)'", r.sink(table), "batch: {max_wait: 1m}"}
}

func TestAnOpenUnitBlocksAConfigurationThatSplitsItsTable(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	for _, sink := range []string{"clickhouse", "parquet"} {
		for _, writer := range []string{"today's binary", "the release"} {
			for _, point := range harness.CrashPoints {
				t.Run(strings.Join([]string{sink, writer, string(point)}, ", "), func(t *testing.T) {
					t.Parallel()
					splitWithAnOpenUnit(newSplitRig(t, sink == "parquet"), writer == "the release", point)
				})
			}
		}
	}
}

func splitWithAnOpenUnit(r *splitRig, byRelease bool, point harness.CrashPoint) {
	t := r.t
	shared, split := r.keys("both"), r.keys("only_$1")

	command := harness.SinkdCommand
	if byRelease {
		command = harness.ReleaseCommand
	}

	// With the table in place, no schema change cuts the next unit short of either topic.
	r.kafka.Produce("shop_a", 0, `{"id":0}`)
	r.runOnce(0, shared...)
	r.kafka.Produce("shop_a", 0, `{"id":1}`)
	r.kafka.Produce("shop_b", 0, `{"id":2}`)
	r.kafka.RunUntilCrash(command(t, "run", "--until-caught-up", "-c", r.config(shared...)), r.group, point)

	log := r.runOnce(1, split...)
	expectContains(t, log, "rules_changed", "configuration")
	expectIDs(t, "only_a", r.ids("only_a"))
	expectIDs(t, "only_b", r.ids("only_b"))

	// The remedy is to let the old configuration finish the unit.
	r.runOnce(0, shared...)
	r.kafka.Produce("shop_a", 0, `{"id":3}`)
	r.kafka.Produce("shop_b", 0, `{"id":4}`)
	r.runOnce(0, split...)

	expectIDs(t, "both", r.ids("both"), "0", "1", "2")
	expectIDs(t, "only_a", r.ids("only_a"), "3")
	expectIDs(t, "only_b", r.ids("only_b"), "4")
}
