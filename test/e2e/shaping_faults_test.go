package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

var shapedKills = flag.Bool("shaped-kills", false, "kill a pipeline with ten routed tables twenty times")

const shapedTables = 10

var shapingKeys = []string{
	"split: true", `transform: {explode: items, where: "items % 7 != 0"}`, `routes: [{table_from: "concat('part_', items % 10)"}]`,
}

// killWhileShaping feeds the pipeline while it is killed twenty times, and returns each table's values.
func (r *rig) killWhileShaping(keys ...string) (want [shapedTables][]string) {
	next := 0
	feed := func() {
		for partition := range int32(2) {
			var records []string

			for range 30 {
				records = append(records, fmt.Sprintf(`[{"items":[%d,%d,%d]},{"items":[%d]}]`, next, next+1, next+2, next+3))
				next += 4
			}

			r.produce(partition, records...)
		}
	}

	keys = slices.Concat(keys, shapingKeys)
	random, inDoubt := rand.New(rand.NewPCG(1, 1)), 0

	var second *harness.Process

	for kill := range 20 {
		if kill == 12 {
			r.instanceID = "second"
			second = r.start(keys...)
		}

		r.instanceID = "first"
		first := r.start(keys...)

		// Feeding only an empty topic keeps a slow machine from falling ever further behind.
		harness.Eventually(r.t, func() error {
			if r.metric("sinkd_records_total", "committed") > 0 {
				return nil
			}

			if next == 0 || r.kafka.Server.CaughtUp(r.group, r.topic) == nil {
				feed()
			}

			return fmt.Errorf("nothing is committed:\n%s", first.Logs())
		})

		feed()
		r.awaitIntent()
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		first.Kill()

		if strings.Contains(first.Logs(), "may have been published") {
			inDoubt++
		}
	}

	second.Kill()
	r.runOnce(0, keys...)
	r.withKeys(0, "verify", keys...)
	r.t.Logf("%d values; %d starts found a unit in doubt", next, inDoubt)

	if inDoubt == 0 {
		r.t.Error("no kill fell inside a unit, so nothing was shown")
	}

	for n := range next {
		if n%7 != 0 {
			want[n%shapedTables] = append(want[n%shapedTables], fmt.Sprint(n))
		}
	}

	return want
}

// awaitIntent returns once a unit is open, or none is left to come.
func (r *rig) awaitIntent() {
	harness.Eventually(r.t, func() error {
		if len(r.kafka.OpenIntents(r.group, r.topic)) > 0 {
			return nil
		}

		return r.kafka.Server.CaughtUp(r.group, r.topic)
	})
}

func TestKillsLeaveEachShapedRowOnce(t *testing.T) {
	if !*shapedKills {
		t.Skip("make test-shaped-kills runs this")
	}

	t.Run("ClickHouse", func(t *testing.T) {
		r := newRig(t, harness.Kafka(t), 2)
		for table, want := range r.killWhileShaping("batch: {max_rows: 8, max_wait: 10ms}") {
			r.expect(fmt.Sprintf("SELECT items FROM part_%d ORDER BY items", table), want...)
		}
	})

	t.Run("Parquet", func(t *testing.T) {
		r := newLakeRig(t, t.TempDir(), 2)
		r.kafka = harness.Kafka(t)
		r.topic = r.kafka.Topic(2)

		for table, want := range r.killWhileShaping(r.sink("rotate: {max_rows: 8, max_age: 10ms}")) {
			if got := r.routedValues(fmt.Sprint("part_", table), "items"); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("part_%d has %d rows, want %d", table, len(got), len(want))
			}
		}
	})

	t.Run("Iceberg", func(t *testing.T) {
		r := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 2)
		r.kafka, r.db = harness.Kafka(t), harness.ClickHouse(t)
		r.topic = r.kafka.Topic(2)

		for table, want := range r.killWhileShaping(r.sink("rotate: {max_rows: 8, max_age: 10ms}")) {
			r.expect(fmt.Sprintf("SELECT items FROM %s ORDER BY items", r.routed(fmt.Sprint("part_", table))), want...)
		}
	})
}

func TestAPartlyStoredRecordIsCompleted(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (n Int8, " + positions + ") ENGINE MergeTree PARTITION BY n ORDER BY n")
	r.produce(0, `{"n":[1,2,3]}`)

	const explode = "transform: {explode: n}"

	r.instanceID = "only"
	r.kafka.RunUntilCrash(harness.SinkdCommand(t, "run", "-c", r.config(explode)), r.group, harness.BeforeCommit)
	r.db.Exec("ALTER TABLE t DROP PARTITION 2")

	p := r.start(`transform: {explode: n, where: "n > 1"}`)
	p.WaitLog(t, "run the earlier configuration")
	p.Kill()
	r.expect("SELECT n FROM t ORDER BY n", "1", "3")

	r.runOnce(0, explode)
	r.expect("SELECT n, _index FROM t ORDER BY n", "1|0", "2|1", "3|2")
}
