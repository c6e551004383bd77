package harness_test

import (
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestWholeServersRunTheirReleaseAndCreateUsers(t *testing.T) {
	for _, version := range []string{harness.ClickHouse24, harness.ClickHouse25} {
		db := harness.StartClickHouse(t, harness.ClickHouseOptions{Version: version}).Database(t)
		db.Exec("CREATE USER app", "GRANT SELECT ON *.* TO app")

		equal(t, db.Value("SELECT substring(version(), 1, 4)"), version)
		equal(t, db.Value("SHOW GRANTS FOR app"), "GRANT SELECT ON *.* TO app")
	}
}

func TestClusterReplicates(t *testing.T) {
	cluster := harness.StartClickHouseCluster(t, 1, harness.ClickHouseOptions{})
	db := cluster.Database(t)
	db.Exec("CREATE TABLE t ON CLUSTER main (n Int8) ENGINE ReplicatedMergeTree ORDER BY n",
		"INSERT INTO t SETTINGS insert_quorum = 2 VALUES (7)")

	equal(t, db.On(cluster.Servers[1]).Value("SELECT n FROM t"), "7")
}
