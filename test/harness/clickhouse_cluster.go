package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// ClusterName is the name under which the servers of a ClickHouseCluster know each other.
const ClusterName = "main"

// ClickHouseCluster is shards of two replicas each, with their ZooKeeper. Each server has the macros {shard} and {replica}.
type ClickHouseCluster struct {
	Keeper *ZooKeeperServer
	// Servers holds the replicas of the first shard, then those of the second, and so on.
	Servers []*ClickHouseServer
}

const replicasPerShard = 2

// replicaXML takes loopback, the ports for fetches and of ZooKeeper, and the numbers of the shard and the replica.
// Sessions are short, so that a killed replica soon counts as inactive.
const replicaXML = `<interserver_listen_host>%[1]s</interserver_listen_host>
<interserver_http_host>%[1]s</interserver_http_host>
<interserver_http_port>%[2]d</interserver_http_port>
<zookeeper>
<node><host>%[1]s</host><port>%[3]d</port></node>
<session_timeout_ms>8000</session_timeout_ms><operation_timeout_ms>8000</operation_timeout_ms>
</zookeeper>
<distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>
<macros><shard>%[4]d</shard><replica>r%[5]d</replica></macros>
<merge_tree><initialization_retry_period>1</initialization_retry_period></merge_tree>
`

// Topology is a way to lay out a database over a cluster.
type Topology string

// The topologies that sinkd is tested on.
const (
	// Replicas is an Atomic database on two replicas.
	Replicas Topology = "replicas"
	// ReplicatedDatabase is a database of that engine on two replicas.
	ReplicatedDatabase Topology = "replicated-database"
	// Shards is an Atomic database on two shards of two replicas.
	Shards Topology = "shards"
)

// TopologyVariable names a Topology for the databases that ClickHouse returns.
const TopologyVariable = "SINKD_TEST_TOPOLOGY"

var (
	sharedReplicas = shared(func() (*ClickHouseCluster, error) { return NewClickHouseCluster(1, ClickHouseOptions{}) })
	sharedShards   = shared(func() (*ClickHouseCluster, error) { return NewClickHouseCluster(2, ClickHouseOptions{}) })
)

// ClusterDatabase returns a fresh database on a cluster that the test binary shares.
func ClusterDatabase(t testing.TB, topology Topology) *Database {
	t.Helper()

	start, known := map[Topology]func() (*ClickHouseCluster, error){
		Replicas: sharedReplicas, ReplicatedDatabase: sharedReplicas, Shards: sharedShards,
	}[topology]
	if !known {
		t.Fatalf("there is no topology %q: use %s, %s or %s", topology, Replicas, ReplicatedDatabase, Shards)
	}

	if os.Getenv(ClickHouseVariable) == ClickHouse26 {
		t.Skip("the engine of this release cannot replicate")
	}

	cluster, err := start()
	Must(t, err)

	if topology == ReplicatedDatabase {
		return cluster.ReplicatedDatabase(t)
	}

	return cluster.Database(t)
}

// StartClickHouseCluster starts a cluster that ends with the test.
func StartClickHouseCluster(t testing.TB, shards int, opts ClickHouseOptions) *ClickHouseCluster {
	t.Helper()

	cluster, err := NewClickHouseCluster(shards, opts)
	Must(t, err)
	closeWithTest(t, "The cluster", cluster)

	return cluster
}

// NewClickHouseCluster starts a cluster that the caller must Close. ClickHouse26 cannot replicate, so ClickHouse25 runs in its place.
func NewClickHouseCluster(shards int, opts ClickHouseOptions) (*ClickHouseCluster, error) {
	opts.Version = cmp.Or(opts.Version, os.Getenv(ClickHouseVariable), ClickHouse26)
	if opts.Version == ClickHouse26 {
		opts.Version = ClickHouse25
	}

	c := &ClickHouseCluster{}
	for range shards * replicasPerShard {
		server, err := reserveClickHouse()
		if err != nil {
			return nil, err
		}

		c.Servers = append(c.Servers, server)
	}

	var err error
	if c.Keeper, err = NewZooKeeper(); err != nil {
		return nil, err
	}

	var starts sync.WaitGroup
	failures := make([]error, len(c.Servers))

	for i := range c.Servers {
		starts.Go(func() { failures[i] = c.launchServer(i, opts) })
	}

	starts.Wait()

	if err := errors.Join(failures...); err != nil {
		c.Close()
		return nil, err
	}

	return c, nil
}

func (c *ClickHouseCluster) launchServer(index int, opts ClickHouseOptions) error {
	fetchPort, err := ReservePort()
	if err != nil {
		return err
	}

	opts.ConfigXML += fmt.Sprintf(replicaXML, loopback, fetchPort, c.Keeper.port, index/replicasPerShard+1, index+1)
	opts.replicatedClusterXML = c.remoteServersXML()

	return c.Servers[index].launch(opts)
}

func (c *ClickHouseCluster) remoteServersXML() string {
	var shards strings.Builder
	for replicas := range slices.Chunk(c.Servers, replicasPerShard) {
		shards.WriteString("<shard><internal_replication>true</internal_replication>")

		for _, server := range replicas {
			fmt.Fprintf(&shards, "<replica><host>%s</host><port>%d</port></replica>", loopback, server.tcpPort)
		}

		shards.WriteString("</shard>")
	}

	// With a secret, a query that passes from server to server keeps its user.
	return fmt.Sprintf("<%[1]s><secret>cluster-test-secret</secret>%[2]s</%[1]s>", ClusterName, &shards)
}

// Close kills every server and deletes its data.
func (c *ClickHouseCluster) Close() {
	for _, server := range c.Servers {
		if server.Service != nil {
			server.Close()
		}
	}

	c.Keeper.Close()
}

// Logs returns the end of what each server has printed.
func (c *ClickHouseCluster) Logs() string {
	var all strings.Builder
	for i, server := range c.Servers {
		logs := server.Logs()
		fmt.Fprintf(&all, "r%d: %s\n", i+1, logs[max(0, len(logs)-1000):])
	}

	return all.String()
}

// Database creates an Atomic database on every server. Its methods use the first server, and its DSNs name them all.
func (c *ClickHouseCluster) Database(t testing.TB) *Database {
	t.Helper()

	topology := Replicas
	if len(c.Servers) > replicasPerShard {
		topology = Shards
	}

	return c.database(t, topology, UniqueName("test"), "Atomic")
}

// ReplicatedDatabase is Database with the engine Replicated, which runs each DDL statement on every server.
func (c *ClickHouseCluster) ReplicatedDatabase(t testing.TB) *Database {
	t.Helper()

	name := UniqueName("test")

	return c.database(t, ReplicatedDatabase, name, "Replicated('/clickhouse/databases/"+name+"', '{shard}', '{replica}')")
}

func (c *ClickHouseCluster) database(t testing.TB, topology Topology, name, engine string) *Database {
	t.Helper()

	var native, http []string
	for _, server := range c.Servers {
		Must(t, server.Exec("", "CREATE DATABASE "+name+" ENGINE = "+engine))
		t.Cleanup(func() { _ = server.Exec("", "DROP DATABASE "+name) }) // the test may have stopped the server

		native, http = append(native, server.TCPAddr), append(http, server.HTTPAddr)
	}

	return &Database{
		Server: c.Servers[0], Name: name, Cluster: c, Topology: topology, t: t,
		DSN:     "clickhouse://default@" + strings.Join(native, ",") + "/" + name,
		HTTPDSN: "http://default@" + strings.Join(http, ",") + "/" + name,
	}
}

// On returns the same database as another server of its cluster has it. Its DSNs name that server alone.
func (d *Database) On(server *ClickHouseServer) *Database {
	there := *d
	there.Server, there.DSN, there.HTTPDSN = server, server.DSN(d.Name), server.HTTPDSN(d.Name)

	return &there
}

// Sharded reports whether the database is on several shards.
func (d *Database) Sharded() bool {
	return d.Cluster != nil && len(d.Cluster.Servers) > replicasPerShard
}

// Sync waits until every replica of the database's tables holds all that has been stored. On a single server it does nothing.
func (d *Database) Sync() error {
	if d.Cluster == nil {
		return nil
	}

	for _, server := range d.Cluster.Servers {
		tables, err := server.Query(d.Name, "SELECT table FROM system.replicas WHERE database = currentDatabase()")
		if err != nil {
			return err
		}

		for _, table := range tables {
			if err := server.Exec(d.Name, "SYSTEM SYNC REPLICA `"+table[0]+"` LIGHTWEIGHT"); err != nil {
				return err
			}
		}
	}

	return nil
}
