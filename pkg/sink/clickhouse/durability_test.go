package clickhouse

import (
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// With no position columns, all depends on the server: it must not acknowledge a repeat of an insert that still lacks its quorum.
func TestADroppedRepeatIsNoProofOfAQuorum(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.db.CreateTable("t", "id UInt32", "MergeTree ORDER BY id")
	f.on[1].Exec("SYSTEM STOP FETCHES t")

	const quorum = "?insert_quorum=2&insert_quorum_timeout=200"

	f.expectOutage(f.via(0, quorum).publish("a", ids(0, 10)))

	second := f.via(1, quorum)
	f.expectOutage(second.publishInDoubt("a", ids(0, 10)))

	f.on[1].Exec("SYSTEM START FETCHES t")
	second.eventually(func() error { return second.publishInDoubt("a", ids(0, 10)) })
	f.expectIDsEverywhere(10)
}

// A frozen server may store the first attempt long after the second, and so undo a truncate that came in between.
func TestALateInsertIntoAReplicatedMirrorIsDropped(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas).via(0, "")
	f.db.CreateTable("t", "id UInt32, v UInt64, gone UInt8, "+positions, "ReplacingMergeTree(v, gone) ORDER BY id")

	publish := func(attempt sink.Attempt) {
		layout := f.describe()
		rows := build(f, layout.Columns, numbered(0, 10, `{"id":%d,"v":1,"gone":0}`))
		rows.Batch.Changes = &batch.Changes{Key: []int{0}, Version: 1, Deleted: 2, Position: -1, Time: -1}

		unit := f.table.(*table).newInsertion("a", layout)
		defer unit.Close()

		f.must(unit.Append(f.Context(), rows))
		f.must(unit.Publish(f.Context(), attempt))
	}

	publish(sink.Attempt{InDoubt: true})
	f.expect("SELECT count() FROM t FINAL", "10")

	f.db.Insert("t", "SELECT * REPLACE (1 AS gone) FROM t FINAL")
	publish(sink.Attempt{})
	f.expect("SELECT count() FROM t FINAL", "0")
}

// The replica is destroyed while it holds one unit that was acknowledged, and the only copy of one that was not.
func TestWithAQuorumADestroyedReplicaCostsNoRow(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		if f.db.Topology == harness.ReplicatedDatabase {
			f.Skip("such a database drops a table on all replicas or on none")
		}

		f.create()
		f.must(f.via(0, "?insert_quorum=2").publish("a", ids(0, 100)))

		f.on[1].Exec("SYSTEM STOP FETCHES " + f.storage())
		f.expectOutage(f.via(0, "?insert_quorum=2&insert_quorum_timeout=200").publish("b", ids(100, 200)))

		definition := f.on[0].Value("SHOW CREATE TABLE " + f.storage() + " SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 1")
		f.on[0].Exec("DROP TABLE "+f.storage()+" SYNC", definition)
		f.on[1].Exec("SYSTEM START FETCHES " + f.storage())

		survivor := f.via(1, "?insert_quorum=2")
		survivor.eventually(func() error { return survivor.publishInDoubt("b", ids(100, 200)) })
		f.expectIDsEverywhere(200)
	})
}
