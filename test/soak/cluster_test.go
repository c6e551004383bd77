package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// onShards takes a DSN. Only the table with a quorum has its replicas destroyed.
const onShards = `pipelines:
  - name: plain
    topics: [events]
    dead_letter: {topic: dead.plain}
    clickhouse: {dsn: "%[1]s", distributed: true, table: plain}
  - name: durable
    topics: [events]
    dead_letter: {topic: dead.durable}
    clickhouse: {dsn: "%[1]s&insert_quorum=2&insert_quorum_timeout=10000", distributed: true, table: durable}
  - name: mirror
    topics: [changes]
    envelope: debezium
    clickhouse: {dsn: "%[1]s", distributed: true, table: mirror}
`

// TestClusterSoak has two shards of two replicas take events, events under a quorum, and a mirror with unchanged values.
func TestClusterSoak(t *testing.T) {
	if *duration == 0 {
		t.Skip("run make soak")
	}

	s := newSoakOfKafka(t)
	s.db = harness.StartClickHouseCluster(t, 2, harness.ClickHouseOptions{}).Database(t)
	s.kafka.CreateTopic(changesTopic, partitions)

	for i := range s.instances {
		s.instances[i] = s.newInstance(i, fmt.Sprintf(onShards, s.clusterDSN(i)))
		harness.Must(t, s.start(s.instances[i]))
	}

	ctx, stopProducing := context.WithCancel(t.Context())
	defer stopProducing()

	source := newSource(*seed)
	producer := s.newProducer()

	var running sync.WaitGroup
	running.Go(func() { s.produce(ctx, producer, s.event) })
	running.Go(func() { s.produce(ctx, producer, source.change) })

	for _, table := range []string{"plain", "durable", "mirror"} {
		harness.Eventually(t, func() error { return s.db.Server.Exec(s.db.Name, "DESCRIBE TABLE "+table) })
	}

	faulty, cancel := context.WithTimeout(ctx, *duration)
	defer cancel()

	s.injectFaults(faulty, s.clusterDeck())
	stopProducing()
	running.Wait()

	s.drain(map[string]string{"plain": topic, "durable": topic, "mirror": changesTopic})
	s.replaceBrokenReplicas()
	harness.Eventually(t, s.db.Sync)

	events, _ := s.events()
	s.compareReplicas("plain", "", events)
	s.compareReplicas("durable", "", events)
	s.compareReplicas("mirror", "FINAL", source.lines())
	s.summarizeLogs()
}

// clusterDSN gives each instance another first server. One uses HTTP, and one never prefers its server's own replica.
func (s *soak) clusterDSN(instance int) string {
	servers := s.db.Cluster.Servers
	scheme := []string{"clickhouse", "http", "clickhouse"}[instance]

	var addresses []string
	for _, server := range slices.Concat(servers[instance:], servers[:instance]) {
		addresses = append(addresses, map[string]string{"clickhouse": server.TCPAddr, "http": server.HTTPAddr}[scheme])
	}

	return fmt.Sprintf("%s://default@%s/%s?prefer_localhost_replica=%d", scheme, strings.Join(addresses, ","), s.db.Name, min(instance, 1))
}

// compareReplicas expects the first replicas of the shards to hold the rows between them, and so the second.
func (s *soak) compareReplicas(table, modifier string, want []string) {
	servers := s.db.Cluster.Servers
	for replica := range 2 {
		var got []string
		for _, server := range []*harness.ClickHouseServer{servers[replica], servers[replica+2]} {
			got = append(got, tableRows(s.db.On(server), table+"_local", modifier)...)
		}

		s.expect(fmt.Sprintf("%s on replicas %d and %d", table, replica+1, replica+3), want, got, false)
	}
}

// clusterDeck lets one server be broken at a time, so that rows flow during most faults.
func (s *soak) clusterDeck() []fault {
	deck := []fault{s.newField(), s.newField()}
	for i, in := range s.instances {
		deck = append(deck, s.instanceFaults(in, i > 0)...)
	}

	keeper := s.db.Cluster.Keeper
	restartKeeper := fault{"kill -9 ZooKeeper", &s.servers, func(*rand.Rand) error {
		keeper.Kill()
		return keeper.Start()
	}}

	deck = append(deck, restartKeeper, restartKeeper)

	for i := range s.db.Cluster.Servers {
		deck = append(deck, s.replicaFaults(i)...)
	}

	return deck
}

func (s *soak) replicaFaults(index int) []fault {
	const longest = 8 * time.Second

	// The replicas of a shard are neighbours.
	server, sibling := s.db.Cluster.Servers[index], s.db.Cluster.Servers[index^1]
	exec := func(statement string) error {
		return harness.Poll(func() error { return server.Exec(s.db.Name, statement) })
	}

	return []fault{
		{"kill -9 a replica", &s.servers, func(*rand.Rand) error {
			server.Kill()
			return server.Start()
		}},
		{"freeze a replica", &s.servers, func(r *rand.Rand) error {
			server.Freeze()
			pause(r, 2*longest)
			server.Thaw()

			return nil
		}},
		{"let a replica lag", new(sync.Mutex), func(r *rand.Rand) error {
			err := exec("SYSTEM STOP FETCHES")
			pause(r, longest)

			return errors.Join(err, exec("SYSTEM START FETCHES"))
		}},
		{"destroy a replica", &s.servers, func(*rand.Rand) error { return s.replaceReplica("durable_local", server, sibling) }},
	}
}

// replaceReplica drops one copy of a table, with all that only it held, and makes a new one.
func (s *soak) replaceReplica(table string, server, sibling *harness.ClickHouseServer) error {
	definition := "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name = '" + table + "'" +
		" SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 1"

	return errors.Join(
		harness.Poll(func() error { return server.Exec(s.db.Name, "DROP TABLE IF EXISTS "+table+" SYNC") }),
		harness.Poll(func() error {
			rows, err := sibling.Query(s.db.Name, definition)
			if err != nil {
				return err
			}

			return server.Exec(s.db.Name, strings.Replace(rows[0][0], "CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1))
		}),
		harness.Poll(func() error { return server.Exec(s.db.Name, "SYSTEM SYNC REPLICA "+table+" LIGHTWEIGHT") }))
}

// replaceBrokenReplicas does what an operator would. A server that is killed during an ALTER can find, when it starts,
// that a table's columns are not those in Keeper, and then leaves that table read-only for good.
func (s *soak) replaceBrokenReplicas() {
	const readOnly = "SELECT table, replica_name FROM system.replicas WHERE database = currentDatabase() AND is_readonly"

	servers := s.db.Cluster.Servers

	// A table is read-only for a moment after any start.
	_ = harness.Poll(func() (err error) {
		for _, server := range servers {
			if rows, _ := server.Query(s.db.Name, readOnly); len(rows) > 0 {
				err = errors.New("a replica is read-only")
			}
		}

		return err
	})

	for i, server := range servers {
		for _, row := range s.db.On(server).Query(readOnly) {
			table, replica, sibling := row[0], row[1], servers[i^1]
			s.t.Logf("ClickHouse left %s read-only on server %d; replacing it", table, i+1)

			harness.Must(s.t, server.Exec(s.db.Name, "DROP TABLE "+table+" SYNC"))

			// The table takes its entry in Keeper with it only if it can reach that.
			_ = sibling.Exec(s.db.Name, fmt.Sprintf("SYSTEM DROP REPLICA '%s' FROM TABLE %s.%s", replica, s.db.Name, table))

			harness.Must(s.t, s.replaceReplica(table, server, sibling))
		}
	}
}
