package harness

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// A cell of make clickhouse-matrix is a release in ClickHouseVariable, with or without a topology in TopologyVariable.

func inMatrix() bool { return os.Getenv(ClickHouseVariable) != "" }

// Topologies returns all of them in the matrix, and otherwise the given ones, which keeps CI short.
func Topologies(inCI ...Topology) []Topology {
	if inMatrix() {
		return []Topology{Replicas, ReplicatedDatabase, Shards}
	}

	return inCI
}

// OnlyInMatrix skips a test that is too slow for CI.
func OnlyInMatrix(t testing.TB) {
	t.Helper()

	if !inMatrix() {
		t.Skip("run make clickhouse-matrix")
	}
}

// SkipOnTopology skips, in the cells that have a topology, a test that is about one server or chooses its own.
func SkipOnTopology(t testing.TB) {
	t.Helper()

	if os.Getenv(TopologyVariable) != "" {
		t.Skip("the cell of this release with no topology runs it")
	}
}

// OnCluster returns the clause with which DDL reaches every server of the database, if it needs one.
func (d *Database) OnCluster() string {
	if d.Cluster == nil || d.Topology == ReplicatedDatabase {
		return ""
	}

	return " ON CLUSTER " + ClusterName
}

// CreateTable replaces a table as an operator would on the database's topology. The engine is a plain one of
// the MergeTree family, with its clauses. Shards get NAME_local, and a Distributed table that goes by the first column.
func (d *Database) CreateTable(name, columns, engine string) {
	d.t.Helper()

	create := func(name, engine string) {
		d.Exec("DROP TABLE IF EXISTS "+name+d.OnCluster()+" SYNC",
			fmt.Sprintf("CREATE TABLE %s%s (%s) ENGINE = %s", name, d.OnCluster(), columns, engine))
	}

	switch {
	case d.Cluster == nil:
		create(name, engine)
	case d.Sharded():
		firstColumn, _, _ := strings.Cut(columns, " ")

		create(name+"_local", "Replicated"+engine)
		create(name, fmt.Sprintf("Distributed(%s, %s, %s_local, cityHash64(%s))", ClusterName, d.Name, name, firstColumn))
	default:
		create(name, "Replicated"+engine)
	}
}

// Insert stores rows, given as VALUES or as a SELECT, and waits until every replica has them.
func (d *Database) Insert(table, rows string) {
	d.t.Helper()

	d.Exec("INSERT INTO " + table + " SETTINGS distributed_foreground_insert = 1 " + rows)
	Eventually(d.t, d.Sync)
}
