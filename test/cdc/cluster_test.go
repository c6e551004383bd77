package cdc

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// onCluster moves a rig to a topology, as a user with just the documented grants, less those that contain a text.
func (r *rig) onCluster(topology harness.Topology, parameters, without string) {
	r.db = harness.ClusterDatabase(r.t, topology)

	page, err := os.ReadFile("../../docs/clickhouse.md")
	harness.Must(r.t, err)

	var grants []string
	for _, grant := range harness.DocumentedGrants(r.t, string(page), topology, r.db.Name) {
		if without == "" || !strings.Contains(grant, without) {
			grants = append(grants, grant)
		}
	}

	r.db.DSN = strings.Replace(r.db.DSN, "default@", r.db.CreateUser(grants)+"@", 1) + parameters
}

func (r *rig) sendToEach(keys int, op string, at int, fields string) {
	var events []event
	for id := range keys {
		events = append(events, change(op, at+id, fmt.Sprintf(`{"id":%d,%s}`, id, fields)))
	}

	r.send(events...)
}

func (r *rig) awaitStatus(phrases ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		p := harness.StartSinkd(r.t, "status", "http://"+r.listen)
		p.Wait()

		for _, phrase := range phrases {
			if !strings.Contains(p.Stdout(), phrase) {
				return fmt.Errorf("the status lacks %q:\n%s%s", phrase, p.Stdout(), p.Logs())
			}
		}

		return nil
	})
}

func TestAMirrorNeedsOnlyTheDocumentedGrants(t *testing.T) {
	for _, topology := range harness.Topologies(harness.Shards) {
		t.Run(string(topology), func(t *testing.T) {
			const keys = 200

			r := newRigOfItsOwn(t, 1, "batch: {max_wait: 50ms, max_rows: 100}", "delivery: exactly_once")
			r.onCluster(topology, "?prefer_localhost_replica=0&connection_open_strategy=round_robin", "")

			r.sendToEach(keys+50, "c", 1000, `"n":1,"body":"gone"`)
			r.send(event{op: "t", at: 2000})
			r.sendToEach(keys, "c", 3000, `"n":1,"body":"old"`)
			r.sendToEach(keys, "u", 4000, `"n":2,"body":"new"`)
			r.sendToEach(keys, "u", 5000, `"n":2.5,"body":"`+placeholder+`","more":true`)
			r.start()

			r.await("SELECT count(), min(n), any(more), groupUniqArray(body) FROM t FINAL", "200|2.5|true|['new']")

			for _, command := range []string{"check", "verify"} {
				r.kafka.WaitCaughtUp(r.group, topic)

				p := harness.StartSinkd(t, command, "-c", r.config())
				if status := p.Wait(); status != 0 || strings.Contains(p.Stdout(), "lacks") {
					t.Errorf("%s: exit status %d\n%s%s", command, status, p.Stdout(), p.Logs())
				}
			}
		})
	}
}

func TestUnchangedValuesNeverComeFromALaggingReplica(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	r.onCluster(harness.Shards, "?prefer_localhost_replica=0", "")

	r.sendToEach(50, "c", 1000, `"n":1,"body":"old"`)
	r.start()
	r.await("SELECT count() FROM t FINAL", "50")

	servers := r.db.Cluster.Servers
	fetches := func(verb string, replicas ...int) {
		for _, i := range replicas {
			r.db.On(servers[i]).Exec("SYSTEM " + verb + " FETCHES t_local")
		}
	}

	// Each replica of the first shard comes to lack a part of the other's.
	fetches("STOP", 0, 1, 2, 3)

	for i, server := range servers[:2] {
		r.db.On(server).Exec(fmt.Sprintf("INSERT INTO t_local (id, is_deleted) VALUES (%d, 1)", 1000+i))
	}

	r.sendToEach(50, "u", 2000, `"n":2,"body":"new"`)
	r.kafka.WaitCaughtUp(r.group, topic)
	r.sendToEach(50, "u", 3000, `"n":3,"body":"`+placeholder+`"`)
	r.awaitStatus("waiting", "has not fetched part")

	// One replica of each shard is enough.
	fetches("START", 1, 3)
	r.kafka.WaitCaughtUp(r.group, topic)

	fetches("START", 0, 2)
	r.await("SELECT count(), min(n), groupUniqArray(body) FROM t FINAL", "50|3|['new']")
}

func TestUnchangedValuesAreNotReadWithoutTheGrantToWaitForThem(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	r.onCluster(harness.Shards, "", "system.zookeeper")

	r.sendToEach(5, "c", 1000, `"n":1,"body":"old"`)
	r.start()
	r.await("SELECT count() FROM t FINAL", "5")

	r.sendToEach(5, "u", 2000, `"n":2,"body":"`+placeholder+`"`)
	r.awaitStatus("blocked", "GRANT SELECT ON system.zookeeper")
	r.expect("SELECT max(n) FROM t FINAL", "1")
}

func TestAMirrorIsNotSpreadOverShardsByAFailover(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	r.db = harness.ClusterDatabase(t, harness.Shards)
	r.keys = []string{fmt.Sprintf("clickhouse: {dsn: %q}", r.db.DSN)}

	r.sendToEach(5, "c", 1000, `"n":1`)
	r.start()
	r.awaitStatus("blocked", "a failover splits its rows")

	firstDown := "clickhouse://" + harness.FreeAddr(t) + "," + r.db.Cluster.Servers[2].TCPAddr + "/" + r.db.Name
	r.keys = []string{fmt.Sprintf("clickhouse: {dsn: %q}", firstDown)}
	r.group = "other"
	r.start()
	r.awaitStatus("waiting", "may be another shard")
	r.expect("SELECT count() FROM cluster(main, currentDatabase(), t)", "0")
}

func TestAnInsertThatWaitsForItsQuorumShowsInTheStatus(t *testing.T) {
	harness.OnlyInMatrix(t)

	r := newRigOfItsOwn(t, 1)
	r.onCluster(harness.Replicas, "?insert_quorum=2", "")

	r.sendToEach(5, "c", 1000, `"n":1`)
	r.start()
	r.await("SELECT count() FROM t FINAL", "5")

	second := r.db.On(r.db.Cluster.Servers[1])
	second.Exec("SYSTEM STOP FETCHES t")
	r.sendToEach(5, "u", 2000, `"n":2`)
	r.awaitStatus("waiting", "insert_quorum = 2")

	if r.kafka.Server.CaughtUp(r.group, topic) == nil {
		t.Error("the offsets were committed without the quorum")
	}

	second.Exec("SYSTEM START FETCHES t")
	r.kafka.WaitCaughtUp(r.group, topic)
	r.awaitStatus("idle")
}

func TestInitSpreadsATableOverTheShardsThatItFinds(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	r.db = harness.ClusterDatabase(t, harness.Shards)
	r.sendToEach(50, "c", 1000, `"n":1`)

	dir := t.TempDir()
	for _, args := range [][]string{{"init", topic, "--brokers", r.kafka.Addr, "--dsn", r.db.DSN}, {"run", "--until-caught-up"}} {
		cmd := harness.SinkdCommand(t, args...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "SINKD_HTTP_LISTEN=")

		if status := harness.Start(t, cmd).Wait(); status != 0 {
			t.Fatalf("%s: exit status %d", args[0], status)
		}
	}

	r.expect("SELECT count(), uniq(_shard_num) FROM t FINAL", "50|2")
}
