package clickhouse

import (
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

const mirrorColumns = "id UInt32, v UInt64, gone UInt8, lsn UInt64, made DateTime64(3, 'UTC'), " + positions

// publishChanges delivers, as a pipeline would, a row for each id from one to another, with the id as its version and position.
// The rows at the given indexes stand for truncates.
func (f *fixture) publishChanges(from, to int, truncates ...int) {
	f.Helper()

	attempts := 0

	f.eventually(func() error {
		layout := f.describe()

		rows := build(f, layout.Columns, numbered(from, to, `{"id":%[1]d,"v":%[1]d,"gone":0,"lsn":%[1]d,"made":"2026-01-01T00:00:00Z"}`))
		rows.Batch.Changes = &batch.Changes{Key: []int{0}, Version: 1, Deleted: 2, Position: 3, Time: 4, Truncates: truncates}

		unit := f.table.Begin(sink.UnitID{ID: fmt.Sprint("from ", from)}, layout)
		defer unit.Close()

		f.must(unit.Append(f.Context(), rows))
		f.must(unit.Stage(f.Context(), nil))

		attempts++

		return unit.Publish(f.Context(), sink.Attempt{InDoubt: attempts > 1})
	})
}

func TestATruncateGoesOnWithAReplicaDown(t *testing.T) {
	const liveIDs = "SELECT arraySort(groupArray(id)) FROM t FINAL"

	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.db.CreateTable("t", mirrorColumns, "ReplacingMergeTree(v, gone) ORDER BY id")
		f.publishChanges(1, 10)
		harness.Eventually(f, f.db.Sync)

		start := f.stop(0)

		f.publishChanges(20, 24, 0)
		f.via(1, "").expect(liveIDs, "[21,22,23]")

		start()

		// The replica that missed the truncate must apply it to changes that come late.
		f.via(0, "").publishChanges(10, 20)
		harness.Eventually(f, f.db.Sync)
		f.expectEverywhere(liveIDs, "[21,22,23]")
	})
}
