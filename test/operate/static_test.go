package operate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func staticKafka(broker *harness.Broker, id string) string {
	return fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 5m, instance_id: %s}\n", broker.Addr, id)
}

func (s *instance) waitPartitions(want ...int) {
	s.t.Helper()
	s.eventually(fmt.Sprint("the tables have these partitions: ", want), func() bool {
		var got []int
		for _, table := range s.report().Pipelines[0].Tables {
			got = append(got, table.Partitions)
		}

		return slices.Equal(got, want)
	})
}

func TestStaticMemberRestartMovesNoPartition(t *testing.T) {
	t.Parallel()
	broker, db := apache(t), harness.ClickHouse(t)
	topic, name := broker.Topic(2), harness.UniqueName("p")
	pipeline := entry(name, topic, intoTable(db.DSN, "t"))
	a, b := configure(t, staticKafka(broker, "a"), pipeline).start(), configure(t, staticKafka(broker, "b"), pipeline).start()
	a.waitPartitions(1)
	b.waitPartitions(1)

	// One of the two leads the group.
	for i, pair := range [][2]*instance{{a, b}, {b, a}} {
		restarted, other := pair[0], pair[1]
		moves := len(linesWith(other.Logs(), `"msg":"partitions `))
		finish(t, stopped(restarted), 0)
		broker.Produce(topic, 0, fmt.Sprintf(`{"id":%d}`, 2*i))
		broker.Produce(topic, 1, fmt.Sprintf(`{"id":%d}`, 2*i+1))
		restarted.start()
		broker.WaitCaughtUp("sinkd-"+name, topic)

		if now := linesWith(other.Logs(), `"msg":"partitions `); len(now) != moves {
			t.Errorf("the other instance's partitions moved:\n%s", strings.Join(now[moves:], "\n"))
		}
	}

	expectRows(t, db, "SELECT id FROM t ORDER BY id", "0", "1", "2", "3")
}

// Kafka gives a static member its old partitions back, whatever it now subscribes to.
func TestStaticMemberFollowsAChangeOfTopics(t *testing.T) {
	t.Parallel()
	broker, db := apache(t), harness.ClickHouse(t)
	old, next, added, name := broker.Topic(2), broker.Topic(2), broker.Topic(1), harness.UniqueName("p")
	pipeline := func(topics string) string { return entry(name, topics, intoTable(db.DSN, "t")) }
	leader := configure(t, staticKafka(broker, "leader"), pipeline(old)).start()
	leader.waitPartitions(2)
	follower := configure(t, staticKafka(broker, "follower"), pipeline(old)).start()
	follower.waitPartitions(1)

	leader.write(staticKafka(broker, "leader"), pipeline(next))
	leader.reload()
	leader.waitPartitions(2)
	follower.waitPartitions(2)
	follower.write(staticKafka(broker, "follower"), pipeline(next))
	follower.reload()
	broker.Produce(old, 0, `{"id":-1}`)
	broker.Produce(next, 0, `{"id":1}`)
	leader.waitPartitions(1)
	follower.waitPartitions(1)

	follower.write(staticKafka(broker, "follower"), pipeline(next+", "+added))
	follower.reload()
	broker.Produce(added, 0, `{"id":2}`)
	broker.WaitCaughtUp("sinkd-"+name, added)
	follower.eventually("the first record is in", func() bool { return broker.Committed("sinkd-"+name, next)[0].Offset == 1 })
	expectRows(t, db, "SELECT id FROM t ORDER BY id", "1", "2")
}

func TestTwoInstancesWithOneIDAreToldSo(t *testing.T) {
	t.Parallel()
	broker := apache(t)
	topic, name := oneRecord(broker)
	pipeline := entry(name, topic, intoFiles(t.TempDir()))
	first := configure(t, staticKafka(broker, "a"), pipeline).start()
	first.waitPartitions(1)
	configure(t, staticKafka(broker, "a"), pipeline).start()
	first.WaitLog(t, "another instance has the same kafka.instance_id")
}
