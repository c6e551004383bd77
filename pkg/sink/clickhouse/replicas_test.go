package clickhouse

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// clusterFixture is a fixture whose database is on a cluster. Its DSN names every server.
type clusterFixture struct {
	*fixture

	// on has the database as each server has it.
	on []*harness.Database
}

func newClusterFixture(t *testing.T, topology harness.Topology) *clusterFixture {
	f := &clusterFixture{fixture: &fixture{T: t, db: harness.ClusterDatabase(t, topology)}}
	f.dsn = f.db.DSN
	f.table = f.open(Options{Distributed: f.db.Sharded()}).Table("", "t")

	for _, server := range f.db.Cluster.Servers {
		f.on = append(f.on, f.db.On(server))
	}

	return f
}

// onEachTopology runs a test on all of them in the matrix, and on just one in CI.
func onEachTopology(t *testing.T, inCI harness.Topology, test func(f *clusterFixture)) {
	for _, topology := range harness.Topologies(inCI) {
		t.Run(string(topology), func(t *testing.T) { test(newClusterFixture(t, topology)) })
	}
}

// via returns the fixture of a new process that knows only one server.
func (f *clusterFixture) via(server int, parameters string) *fixture {
	other := f.with(Options{DSN: f.on[server].DSN + parameters, Distributed: f.db.Sharded()})
	other.db = f.on[server]

	return other
}

func (f *clusterFixture) create() {
	f.Helper()

	f.eventually(func() error { return f.apply(append(positionChanges(), add("id", "Int32"))...) })

	for _, db := range f.on {
		f.eventually(func() error { return db.Server.Exec(db.Name, "SELECT 1 FROM t LIMIT 0") })
	}

	// The sink has moved to another server if that one was the first to have the table.
	f.table = f.open(Options{Distributed: f.db.Sharded()}).Table("", "t")
}

// eventually repeats a step as a pipeline would, until it no longer fails with an outage.
func (f *fixture) eventually(step func() error) {
	f.Helper()
	harness.Eventually(f, func() error {
		err := step()
		if _, blocked := errors.AsType[*sink.BlockedError](err); blocked {
			f.Fatal(err)
		}

		return err
	})
}

// storage is the table that holds the rows.
func (f *clusterFixture) storage() string {
	if f.db.Sharded() {
		return "t_local"
	}

	return "t"
}

// stop kills a server, and returns the function that starts it again, which the end of the test calls too.
func (f *clusterFixture) stop(server int) (start func()) {
	f.on[server].Server.Kill()

	start = func() {
		f.must(f.on[server].Server.Start())

		// A server answers before it has its tables back from Keeper.
		harness.Eventually(f, f.db.Sync)
	}

	f.Cleanup(start)

	return start
}

// expectEverywhere waits until a query gives the same one value on every server.
func (f *clusterFixture) expectEverywhere(query, want string) {
	f.Helper()

	for server := range f.on {
		f.expectSoon(server, query, want)
	}
}

func (f *clusterFixture) expectSoon(server int, query, want string) {
	f.Helper()

	db := f.on[server]

	harness.Eventually(f, func() error {
		got, err := db.Server.Text(db.Name, query)
		if err == nil && strings.TrimSpace(got) != want {
			err = fmt.Errorf("server %d: %s gives %q, want %q", server+1, query, got, want)
		}

		return err
	})
}

func (f *clusterFixture) expectIDsEverywhere(n int) {
	f.Helper()
	harness.Eventually(f, f.db.Sync)
	f.expectEverywhere(fmt.Sprintf("SELECT arraySort(groupArray(toUInt64(id))) = range(toUInt64(%d)) FROM t", n), "1")
}

func (f *fixture) expectWait(err error, phrases ...string) {
	f.Helper()
	f.expectOutage(err)
	f.expectPhrases(err.Error(), phrases...)
}

func rename(f *fixture, from, to string) ddl.Change {
	change := ddl.Change{Kind: ddl.Rename, From: f.column(from), To: f.column(from)}
	change.To.Name, change.To.Aliases = to, []string{from}

	return change
}

func TestOneReplicatedTableIsCreatedAndEvolves(t *testing.T) {
	onEachTopology(t, harness.ReplicatedDatabase, func(f *clusterFixture) {
		f.create()
		f.must(f.publish("a", ids(0, 100)))

		second := f.via(1, "")
		second.eventually(func() error { return second.apply(add("n", "Int8")) })
		second.eventually(func() error { return second.apply(widen(second.column("n"), "Int64")) })

		renaming := rename(second, "n", "m")
		second.eventually(func() error { return second.apply(renaming) })
		second.eventually(func() error { return second.publishInDoubt("b", numbered(100, 200, `{"id":%d,"m":4294967301}`)) })
		second.eventually(func() error { return second.publishInDoubt("a", ids(0, 100)) })

		f.expectIDsEverywhere(200)
		f.expectEverywhere("SELECT countIf(m = 4294967301) FROM t", "100")
		f.expectEverywhere("SELECT total_replicas FROM system.replicas WHERE database = currentDatabase()", "2")
		f.expectEverywhere("SELECT countIf(comment NOT LIKE '%aliases%') FROM system.columns"+
			" WHERE database = currentDatabase() AND name = 'm'", "0")
		f.expectPhrases(f.db.Value("SHOW CREATE TABLE "+f.storage()), replicatedWindowSetting+" = ", replicatedSecondsSetting+" = ")

		if caveat := f.describe().Caveat; caveat != "" {
			f.Error(caveat)
		}

		if f.db.Sharded() {
			f.expect("SELECT uniq(_shard_num) FROM t", "2")
		}
	})
}

func TestAReplicatedDatabaseIgnoresTheConfiguredCluster(t *testing.T) {
	f := newClusterFixture(t, harness.ReplicatedDatabase)

	configured := f.with(Options{DSN: f.on[0].DSN, Cluster: harness.ClusterName})
	configured.eventually(func() error { return configured.apply(append(positionChanges(), add("id", "Int32"))...) })
	configured.eventually(func() error { return configured.apply(add("n", "Int8")) })
	f.must(configured.publish("a", numbered(0, 10, `{"id":%d,"n":7}`)))
	f.expectEverywhere("SELECT countIf(n = 7) FROM t", "10")
}

func TestSeeingRowsIsNoProofOfAQuorum(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.create()
		f.on[1].Exec("SYSTEM STOP FETCHES " + f.storage())

		// Only the first server's own shard takes these rows.
		if f.db.Sharded() {
			f.on[0].Exec("CREATE OR REPLACE TABLE t AS t_local ENGINE = Distributed(main, currentDatabase(), t_local, 0)")
		}

		f.via(0, "").expectOutage(f.via(0, "?insert_quorum=2&insert_quorum_timeout=200").publish("a", ids(0, 10)))

		patient := f.via(0, "?insert_quorum=auto")
		f.expectWait(patient.publishInDoubt("a", ids(0, 10)), "insert_quorum = auto is not met", "replica r2", "from replica r1")

		f.on[1].Exec("SYSTEM START FETCHES " + f.storage())
		patient.eventually(func() error { return patient.publishInDoubt("a", ids(0, 10)) })
		f.via(1, "").expect("SELECT count() FROM "+f.storage(), "10")
		f.expectIDsEverywhere(10)
	})
}

// A server inserts into its own shard and into another by different means, and neither may change the token.
func TestATokenHoldsWhicheverServerIsGivenIt(t *testing.T) {
	f := newClusterFixture(t, harness.Shards)
	f.db.CreateTable("t", "id UInt32", "MergeTree ORDER BY id")

	for server := range f.on {
		f.must(f.via(server, "").publishInDoubt("a", ids(0, 100)))
	}

	f.must(f.via(0, "?prefer_localhost_replica=0").publishInDoubt("a", ids(0, 100)))
	f.must(f.with(Options{DSN: f.db.HTTPDSN}).publishInDoubt("a", ids(0, 100)))
	f.expectIDsEverywhere(100)
}

func TestRowsOfALostReplicaAreSentAgain(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.create()
	f.on[1].Exec("SYSTEM STOP FETCHES t")
	f.must(f.via(0, "").publish("a", ids(0, 10)))

	survivor := f.via(1, "")
	f.expectWait(survivor.publishInDoubt("a", ids(0, 10)), "replica r2", "has not fetched part all_0_0_0 from replica r1")

	f.on[0].Exec("DETACH TABLE t PERMANENTLY SYNC")
	f.on[1].Exec("SYSTEM START FETCHES t")
	f.expectWait(survivor.publishInDoubt("a", ids(0, 10)), "replica r1", "is down, and holds the only copy", "SYSTEM DROP REPLICA 'r1'")

	f.on[1].Exec("SYSTEM DROP REPLICA 'r1' FROM TABLE t")
	survivor.eventually(func() error { return survivor.publishInDoubt("a", ids(0, 10)) })
	survivor.expectIDs(10)
}

// A statement that waited for the server's own timeout, which is 180 seconds, would use up the harness's patience.
func TestAReplicaThatIsDownStopsNothing(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.create()
		f.must(f.publish("a", ids(0, 100)))
		harness.Eventually(f, f.db.Sync)

		start := f.stop(0)

		f.eventually(func() error { return f.apply(add("n", "Int8")) })
		f.eventually(func() error { return f.apply(widen(f.column("n"), "Int64")) })
		f.eventually(func() error { return f.publishInDoubt("b", numbered(100, 200, `{"id":%d,"n":4294967301}`)) })

		other := *f.fixture
		other.table = f.open(Options{Distributed: f.db.Sharded()}).Table("", "u")
		other.eventually(func() error { return other.apply(append(positionChanges(), add("id", "Int32"))...) })
		other.eventually(func() error { return other.publishInDoubt("c", ids(0, 5)) })

		start()
		f.expectEverywhere("SELECT countIf(n = 4294967301) FROM t", "100")
		f.expectEverywhere("SELECT count() FROM u", "5")
		f.expectIDsEverywhere(200)
	})
}

func TestAReadOnlyReplicaStopsNoNewColumn(t *testing.T) {
	harness.OnlyInMatrix(t)

	f := newClusterFixture(t, harness.Shards)
	f.create()
	f.must(f.publish("a", ids(0, 50)))
	harness.Eventually(f, f.db.Sync)

	// A table whose entry in Keeper is gone starts read-only, and stays so.
	f.on[3].Exec("DETACH TABLE t_local SYNC")
	f.eventually(func() error {
		return f.on[2].Server.Exec(f.db.Name, "SYSTEM DROP REPLICA 'r4' FROM TABLE "+f.db.Name+".t_local")
	})

	f.on[3].Exec("ATTACH TABLE t_local")
	f.via(3, "").expect("SELECT is_readonly FROM system.replicas WHERE database = currentDatabase()", "1")

	f.eventually(func() error { return f.apply(add("n", "Int8")) })
	f.eventually(func() error { return f.publishInDoubt("b", numbered(50, 100, `{"id":%d,"n":7}`)) })

	f.expectSoon(2, "SELECT count() > 0 AND count() = countIf(n = 7) FROM t_local WHERE id >= 50", "1")
	f.expectSoon(2, "SELECT uniqExact(id) FROM clusterAllReplicas(main, view(SELECT id FROM "+f.db.Name+".t_local))", "100")
}

func TestAFrozenServerIsLeftForAnother(t *testing.T) {
	harness.OnlyInMatrix(t)

	f := newClusterFixture(t, harness.Replicas)
	f.create()

	f.on[0].Server.Freeze()
	defer f.on[0].Server.Thaw()

	f.must(f.publish("a", ids(0, 10)))
	f.via(1, "").expectIDs(10)

	f.on[0].Server.Thaw()
	f.expectIDsEverywhere(10)
}

func TestNoSecondTableOfOneNameIsCreated(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.create()
	f.must(f.via(0, "").publish("a", ids(0, 10)))
	f.on[1].Exec("DROP TABLE t SYNC")

	changes := append(positionChanges(), add("id", "Int32"))
	f.expectWait(f.via(1, "").apply(changes...), "exists on")

	// With both addresses, the one that has the table is used.
	reversed := f.with(Options{DSN: "clickhouse://" + f.on[1].Server.TCPAddr + "," + f.on[0].Server.TCPAddr + "/" + f.db.Name})
	f.must(reversed.publish("b", ids(10, 20)))
	f.expectIDs(20)

	start := f.stop(0)
	f.expectWait(f.with(Options{}).apply(changes...), "Keeper has its replica", "/replicas/r1")
	f.via(1, "").expect("EXISTS TABLE t", "0")

	start()
	f.expectIDs(20)
}

func TestAddressesThatHoldDifferentTablesAreACaveat(t *testing.T) {
	shards := newClusterFixture(t, harness.Shards)
	shards.db.Exec("CREATE TABLE t ON CLUSTER main (id Int32) ENGINE = ReplicatedMergeTree ORDER BY id")
	shards.expectPhrases(shards.describe().Caveat, "a failover splits its rows")

	oneShard := "clickhouse://" + shards.on[0].Server.TCPAddr + "," + shards.on[1].Server.TCPAddr + "/" + shards.db.Name
	if caveat := shards.with(Options{DSN: oneShard}).describe().Caveat; caveat != "" {
		t.Error(caveat)
	}

	database := newClusterFixture(t, harness.ReplicatedDatabase)
	database.db.Exec("CREATE TABLE t (id Int32)" + plain)
	database.expectPhrases(database.via(0, "").describe().Caveat, "is not replicated")
}

func TestAShardThatRefusedAnAlterIsMended(t *testing.T) {
	f := newClusterFixture(t, harness.Shards)
	f.create()
	f.eventually(func() error { return f.apply(add("n", "Int8")) })
	f.expectEverywhere("SELECT count(n) FROM t_local", "0")

	// The type of a column that an index is on cannot change while the index may not be dropped.
	f.on[2].Exec("ALTER TABLE t_local ADD PROJECTION by_n (SELECT n, count() GROUP BY n) SETTINGS alter_sync = 2")
	f.on[2].Exec("ALTER TABLE t_local ADD INDEX on_n n TYPE minmax SETTINGS alter_sync = 2")

	widening := widen(f.column("n"), "Int64")
	for range 2 {
		if err := f.apply(widening); err == nil {
			t.Fatal("the change passed though a shard refused it")
		}
	}

	f.expect("SELECT type FROM system.columns WHERE database = currentDatabase() AND table = 't' AND name = 'n'", "Int8")

	f.on[2].Exec("ALTER TABLE t_local DROP PROJECTION by_n, DROP INDEX on_n SETTINGS alter_sync = 2")
	f.eventually(func() error { return f.apply(widening) })
	f.eventually(func() error { return f.publishInDoubt("a", numbered(0, 100, `{"id":%d,"n":4294967301}`)) })
	f.expectEverywhere("SELECT countIf(n = 4294967301) FROM t", "100")
}

func TestNoInsertIsCastOnAnotherShard(t *testing.T) {
	f := newClusterFixture(t, harness.Shards)
	f.create()
	f.on[2].Exec("ALTER TABLE t_local MODIFY COLUMN id Int8 SETTINGS alter_sync = 2")
	f.expectBlocked(f.via(0, "").publish("a", ids(1000, 1100)), "schema_change", "but Int8")
}

func TestADistributedTableFollowsShardsThatAreAhead(t *testing.T) {
	f := newClusterFixture(t, harness.Shards)
	f.create()
	f.db.Exec("ALTER TABLE t_local ON CLUSTER main MODIFY COLUMN id Int128", "ALTER TABLE t_local ON CLUSTER main ADD COLUMN n Int16")

	f.eventually(func() error { return f.apply(add("n", "Int8")) })
	f.expectStale(f.apply(widen(f.column("id"), "Int64")))
	f.expectEverywhere("SELECT toTypeName((any(id), any(n))) FROM t", "Tuple(Int128, Int16)")
}

func TestShardsAreFound(t *testing.T) {
	onEachTopology(t, harness.Shards, func(f *clusterFixture) {
		sharded, err := f.with(Options{}).table.(feature.ShardFinder).HasShards(f.Context())
		if err != nil || sharded != f.db.Sharded() {
			f.Errorf("got %t, %v", sharded, err)
		}
	})
}
