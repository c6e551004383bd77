package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

const mirrorColumns = "id UInt32, v UInt64, gone UInt8, lsn UInt64, made DateTime64(3, 'UTC'), " + positions

const liveIDs = "SELECT arraySort(groupArray(id)) FROM t FINAL"

// sourceChanges are a row for each id from one to another, with the id as its version and its position at the source.
type sourceChanges struct {
	from, to int
	// truncates are the indexes of the rows that stand for truncates.
	truncates []int
}

func (f *fixture) tryChanges(c sourceChanges, attempt sink.Attempt) error {
	layout := f.describe()

	rows := build(f, layout.Columns, numbered(c.from, c.to, `{"id":%[1]d,"v":%[1]d,"gone":0,"lsn":%[1]d,"made":"2026-01-01T00:00:00Z"}`))
	rows.Batch.Changes = &batch.Changes{Key: []int{0}, Version: 1, Deleted: 2, Position: 3, Time: 4, Truncates: c.truncates}

	unit := f.table.Begin(sink.UnitID{ID: fmt.Sprint("from ", c.from)}, layout)
	defer unit.Close()

	f.must(unit.Append(f.Context(), rows))
	f.must(unit.Stage(f.Context(), nil))

	return unit.Publish(f.Context(), attempt)
}

// publishChanges tries again after an outage, as a pipeline would.
func (f *fixture) publishChanges(c sourceChanges) {
	f.Helper()

	var attempt sink.Attempt

	f.eventually(func() error {
		err := f.tryChanges(c, attempt)
		attempt.InDoubt = true

		return err
	})
}

func TestATruncateGoesOnWithAReplicaDown(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.db.CreateTable("t", mirrorColumns, "ReplacingMergeTree(v, gone) ORDER BY id")
		f.publishChanges(sourceChanges{from: 1, to: 10})
		harness.Eventually(f, f.db.Sync)

		start := f.stop(0)

		f.publishChanges(sourceChanges{from: 20, to: 24, truncates: []int{0}})

		// A Distributed table may read the other shard from the replica that has yet to fetch the deletes.
		f.expectSoon(1, liveIDs, "[21,22,23]")

		start()

		// The replica that missed the truncate must apply it to changes that come late.
		f.via(0, "").publishChanges(sourceChanges{from: 10, to: 20})
		harness.Eventually(f, f.db.Sync)
		f.expectEverywhere(liveIDs, "[21,22,23]")
	})
}

func TestATruncateMissesNoRowThatAReplicaHasYetToFetch(t *testing.T) {
	harness.OnlyInMatrix(t)

	for _, maySync := range []bool{true, false} {
		t.Run(fmt.Sprint("may sync: ", maySync), func(t *testing.T) {
			f := newClusterFixture(t, harness.Replicas)
			f.db.CreateTable("t", mirrorColumns, "ReplacingMergeTree(v, gone) ORDER BY id")
			f.on[1].Exec("SYSTEM STOP FETCHES t")
			f.via(0, "").publishChanges(sourceChanges{from: 1, to: 10})

			grants := slices.DeleteFunc(f.documentedGrants(), func(grant string) bool { return !maySync && strings.Contains(grant, "SYNC") })
			lagging := f.userOn(1, f.db.CreateUser(grants), Options{})

			truncate := sourceChanges{from: 20, to: 24, truncates: []int{0}}
			f.expectWait(lagging.tryChanges(truncate, sink.Attempt{}), "replica r2", "has not fetched part")

			f.on[1].Exec("SYSTEM START FETCHES t")
			lagging.publishChanges(truncate)
			f.expectEverywhere(liveIDs, "[21,22,23]")
		})
	}
}
