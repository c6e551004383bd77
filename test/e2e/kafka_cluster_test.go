package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

var kafkaClusters = flag.Bool("kafka-clusters", false, "run the tests that start several Kafka brokers")

func needsKafkaClusters(t *testing.T) {
	if !*kafkaClusters {
		t.Skip("make test-kafka runs this")
	}
}

// newClusterRig has a topic with the given replicas for each partition. The first of them leads.
func newClusterRig(t *testing.T, cluster *harness.KafkaCluster, replicas ...[]int32) *rig {
	db := harness.ClickHouse(t)
	r := &rig{t: t, kafka: cluster.Server.Broker(t), db: db, dsn: db.DSN, topic: harness.UniqueName("topic"), group: harness.UniqueName("group")}
	r.kafka.Addr = cluster.Addrs()

	topic := kmsg.CreateTopicsRequestTopic{Topic: r.topic, NumPartitions: -1, ReplicationFactor: -1}
	for i, brokers := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: brokers})
	}

	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)

	response, err := request.RequestWith(t.Context(), r.kafka.Client())
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	harness.Eventually(t, func() error {
		_, err := r.kafka.Server.EndOffsets(r.topic)
		return err
	})

	return r
}

func TestThreeBrokers(t *testing.T) {
	needsKafkaClusters(t)
	cluster := harness.StartKafkaCluster(t)

	t.Run("a follower serves its rack", func(t *testing.T) { readFromFollower(t, cluster) })
	t.Run("a rolling restart under load", func(t *testing.T) { restartEachBroker(t, cluster) })
	t.Run("an unclean election", func(t *testing.T) { electUncleanly(t, cluster) })
}

func readFromFollower(t *testing.T, cluster *harness.KafkaCluster) {
	r := newClusterRig(t, cluster, []int32{2, 3})
	r.kafkaKeys, r.top = "rack: rack-3", "log: {level: debug}"
	r.produceIDs(0, 100)

	p := r.start()
	r.waitCaughtUp()
	r.produceIDs(100, 200)
	r.waitCaughtUp()
	p.WaitLog(t, "reading from a replica")

	cluster.Node(3).Stop()
	r.produceIDs(200, 300)
	r.waitCaughtUp()
	r.expectIDsOnce(300)

	harness.Must(t, cluster.Node(3).Start())
	cluster.WaitInSync()
}

func restartEachBroker(t *testing.T, cluster *harness.KafkaCluster) {
	w := workload.Orders(7)
	r := newClusterRig(t, cluster, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2})
	r.db.Exec(w.DDL("t") + deduplicating)

	instances := []*harness.Process{r.start(), r.start()}
	stop := r.produceUntil(w, 3, 30)
	r.waitForACommit()

	for id := int32(1); id <= 3; id++ {
		cluster.Node(id).Stop()
		harness.Must(t, cluster.Node(id).Start())
		cluster.WaitInSync()
	}

	n := stop()
	r.waitCaughtUp()
	r.expectWorkload(w, n)
	t.Logf("%d records", n)

	for _, p := range instances {
		if strings.Contains(p.Logs(), "truncated") {
			t.Errorf("a clean election was reported as a truncation:\n%s", p.Logs())
		}
	}
}

// electUncleanly truncates a partition of two pipelines: one that runs throughout, and one that starts again once the offsets are reused.
func electUncleanly(t *testing.T, cluster *harness.KafkaCluster) {
	running, stopped := newClusterRig(t, cluster, []int32{2, 3}, []int32{1, 3}), newClusterRig(t, cluster, []int32{2, 3})
	rigs := []*rig{running, stopped}
	produce := func(from, to int) {
		for _, r := range rigs {
			r.produceIDs(from, to)
		}
	}

	p := running.start()
	produce(0, 100)

	// Only broker 2 gets these.
	cluster.Node(3).Stop()
	produce(100, 150)
	running.waitCaughtUp()
	stopped.runOnce(0)

	cluster.Node(2).Stop()
	running.produce(1, `{"id":230}`)
	running.waitCommitted(1, 1)
	harness.Must(t, cluster.Node(3).Start())

	for _, r := range rigs {
		harness.Eventually(t, func() error {
			return r.kafka.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
				_, electErr := admin.ElectLeaders(ctx, kadm.ElectLiveReplica, kadm.TopicsSet{r.topic: {0: {}}})

				topics, err := admin.ListTopics(ctx, r.topic)
				if leader := topics[r.topic].Partitions[0].Leader; leader != 3 {
					return cmp.Or(electErr, err, fmt.Errorf("the leader is %d", leader))
				}

				return nil
			})
		})
	}

	produce(150, 230)
	running.waitCommitted(0, 180)
	running.expectIDsOnce(231)
	running.waitMetric(50, "sinkd_truncated_offsets_total")
	expectContains(t, p.Logs(), "truncated offsets 100-149")

	expectContains(t, stopped.succeed("check"), "truncated", "has 80 offsets to read")
	expectContains(t, stopped.runOnce(0), "truncated offsets 100-149")
	stopped.expectIDsOnce(230)
}

func TestFailoverWithMirrorMaker(t *testing.T) {
	needsKafkaClusters(t)
	const removed, delivered, total = 250, 1250, 1500

	primary, standby := harness.StartKafka(t, harness.KafkaOptions{}), harness.StartKafka(t, harness.KafkaOptions{ClusterID: "c2lua2QtdGVzdC1zcGFyZQ"})
	r := newRig(t, primary, 1)

	// The copy lacks the first records, so its offsets differ.
	r.produceIDs(0, removed)
	r.runOnce(0)
	r.admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteRecords(ctx, r.offsetOf(removed))
		return err
	})

	r.produceIDs(removed, delivered)
	r.runOnce(0)
	r.produceIDs(delivered, total)

	mirrorMaker := harness.StartMirrorMaker(t, primary, standby, r.topic)
	harness.Eventually(t, func() error {
		time.Sleep(time.Second)

		ends, err := standby.Server.EndOffsets(r.topic)
		if commit := standby.Committed(r.group, r.topic)[0]; ends[0] != total-removed || commit.Metadata == "" {
			return cmp.Or(err, fmt.Errorf("the copy ends at %d, and has the commit %v", ends[0], commit))
		}

		return nil
	})

	mirrorMaker.Kill()
	primary.Server.Kill()

	r.kafka = standby
	resumesAt := removed + int(standby.Committed(r.group, r.topic)[0].Offset)
	t.Logf("MirrorMaker's translation repeats %d records", delivered-resumesAt)

	expectContains(t, r.succeed("check"), "copied from another cluster", fmt.Sprint("has ", total-resumesAt, " offsets to read"))
	r.runOnce(0)

	var want []string
	for id := range total {
		copies := 1
		if id >= resumesAt && id < delivered {
			copies = 2
		}

		want = append(want, slices.Repeat([]string{fmt.Sprint(id)}, copies)...)
	}

	r.expect("SELECT id FROM t ORDER BY id", want...)
}
