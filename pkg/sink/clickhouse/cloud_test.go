package clickhouse

import (
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// ClickHouse Cloud cannot be run here. These tests give other servers, or plain text, what its documentation describes.

func TestCloudsEngines(t *testing.T) {
	for _, engine := range []string{"SharedMergeTree", "SharedReplacingMergeTree"} {
		statement := offlineTable(t, Options{Engine: engine, Cluster: "default"}).Statements(sink.Description{}, positionChanges())[0]
		if !strings.Contains(statement, "ENGINE = "+engine+"\n") || strings.Contains(statement, windowSetting) {
			t.Error(statement)
		}
	}

	s := snapshot{layout: &layout{columns: schema.New("", nil), entry: entry{
		engine: "SharedReplacingMergeTree", sortingKey: "id", traits: traits{replicatedWindow: 100, replicatedSeconds: 3600},
		engineFull: "SharedReplacingMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}', _version, is_deleted) ORDER BY id",
	}}}

	s.readEngine()

	if r := s.replacing(); r == nil || r.Version != "_version" || r.Deleted != "is_deleted" || s.findCaveat() != "" {
		t.Errorf("read as %+v, with the caveat %q", r, s.findCaveat())
	}
}

func TestATableInCloudNamesNoClusterAndNoWindow(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f = f.with(Options{DSN: f.dsn + "?cloud_mode=1", Cluster: "default", Distributed: true})

	statements := strings.Join(f.table.Statements(f.describe(), positionChanges()), "; ")
	f.expectPhrases(statements, "ENGINE = MergeTree\n")

	for _, unwanted := range []string{"ON CLUSTER", "Distributed", "deduplication_window"} {
		if strings.Contains(statements, unwanted) {
			t.Errorf("%s has %s", statements, unwanted)
		}
	}

	f.expectPhrases(f.report(), "in ClickHouse Cloud", "in shared storage")
}

func TestALockedSettingBlocksOnlyIfExactnessDependsOnIt(t *testing.T) {
	db := harness.ClusterDatabase(t, harness.ReplicatedDatabase)

	lockedTo := func(settings string) *fixture {
		user := db.CreateUser([]string{"INSERT, SELECT, CREATE TABLE, ALTER ON " + db.Name + ".*"})
		db.Exec("ALTER USER " + user + " SETTINGS " + settings)

		f := &fixture{T: t, db: db, dsn: "clickhouse://" + user + "@" + db.Server.TCPAddr + "/" + db.Name}

		return f.with(Options{})
	}

	f := lockedTo("alter_sync = 2 CONST, allow_experimental_variant_type = 0 CONST, async_insert = 0 CONST")
	f.eventually(func() error { return f.apply(add("id", "Int32")) })
	f.eventually(func() error { return f.apply(add("n", "Int8")) })
	f.must(f.publish("a", ids(0, 10)))

	f.expectBlocked(lockedTo("async_insert = 1 CONST").publish("b", ids(10, 20)), "permission", "async_insert")
	f.expectIDs(10)
}
