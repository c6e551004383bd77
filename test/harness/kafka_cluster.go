package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"
)

// KafkaCluster is three Apache Kafka brokers with the ids 1 to 3, in the racks rack-1 to rack-3. The first is also the controller.
type KafkaCluster struct {
	// Broker reaches the cluster through its first node.
	*Broker
	nodes [3]*KafkaServer
}

const kafkaClusterProperties = `offsets.topic.replication.factor=3
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
broker.session.timeout.ms=60000
auto.leader.rebalance.enable=false
`

// StartKafkaCluster starts a cluster that ends with the test.
func StartKafkaCluster(t testing.TB) *KafkaCluster {
	t.Helper()

	var controller int
	Must(t, reservePorts(&controller))

	c := &KafkaCluster{}
	var starting errgroup.Group

	for i := range c.nodes {
		starting.Go(func() (err error) {
			c.nodes[i], err = newKafkaNode(i+1, address(controller))
			return err
		})
	}

	err := starting.Wait()

	for i, node := range c.nodes {
		if node.lifecycle != nil {
			closeWithTest(t, fmt.Sprint("Kafka node ", i+1), node)
		}
	}

	Must(t, err)
	c.Broker = c.nodes[0].Broker(t)
	Eventually(t, c.nodes[0].coordinatesGroups)

	return c
}

func newKafkaNode(id int, controller string) (*KafkaServer, error) {
	k := &KafkaServer{}

	return k, launch("kafka", func(s *Service) error {
		var port int
		if err := reservePorts(&port); err != nil {
			return err
		}

		k.lifecycle, k.Addr = s, address(port)
		s.ready = func() error { return accepts(k.Addr) }

		jvm, err := kafkaJVM(s)
		if err != nil {
			return err
		}

		s.command = func() *exec.Cmd { return jvm(nil, "kafka.Kafka", s.path("server.properties")) }

		roles, listeners := "broker", "PLAINTEXT://"+k.Addr
		if id == 1 {
			roles, listeners = "broker,controller", listeners+",CONTROLLER://"+controller
		}

		own := fmt.Sprintf("node.id=%[1]d\nbroker.rack=rack-%[1]d\nprocess.roles=%s\nlisteners=%s\ncontroller.quorum.voters=1@%s\nlog.dirs=%s\n",
			id, roles, listeners, controller, s.path("data"))

		return cmp.Or(s.write("server.properties", kafkaProperties+kafkaClusterProperties+own), formatKafka(s, jvm, kafkaClusterID, id))
	})
}

// Node returns the broker with an id.
func (c *KafkaCluster) Node(id int32) *KafkaServer { return c.nodes[id-1] }

// Addrs returns every broker's address, separated by commas.
func (c *KafkaCluster) Addrs() string {
	return strings.Join([]string{c.nodes[0].Addr, c.nodes[1].Addr, c.nodes[2].Addr}, ",")
}

// WaitInSync waits until each partition of every topic has a leader, and all of its replicas are in sync.
func (c *KafkaCluster) WaitInSync() {
	c.t.Helper()
	Eventually(c.t, func() error {
		return c.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
			topics, err := admin.ListTopicsWithInternal(ctx)
			topics.EachPartition(func(p kadm.PartitionDetail) {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					err = fmt.Errorf("%s/%d has the leader %d, and %v of %v in sync", p.Topic, p.Partition, p.Leader, p.ISR, p.Replicas)
				}
			})

			return err
		})
	})
}

// OldestKafkaVariable names the variable that, if set, makes the shared Kafka the oldest that sinkd supports.
const OldestKafkaVariable = "SINKD_TEST_OLDEST_KAFKA"

const oldestKafkaVersion = "2.4.1"

func newSharedKafka() (*KafkaServer, error) {
	if os.Getenv(OldestKafkaVariable) == "" {
		return NewKafka(KafkaOptions{})
	}

	zooKeeper, err := NewZooKeeper()
	if err != nil {
		return nil, err
	}

	onExit(zooKeeper.Close)

	k := &KafkaServer{}

	return k, launch("kafka", func(s *Service) error {
		var port int
		if err := reservePorts(&port); err != nil {
			return err
		}

		k.lifecycle, k.Addr = s, address(port)
		s.ready = k.coordinatesGroups

		jars, err := mavenJars("kafka", "org.apache.kafka:kafka_2.13:"+oldestKafkaVersion)
		s.command = func() *exec.Cmd { return java(jars)(nil, "kafka.Kafka", s.path("server.properties")) }

		// It ignores the properties that came after its time.
		own := fmt.Sprintf("listeners=PLAINTEXT://%s\nzookeeper.connect=%s\nzookeeper.session.timeout.ms=60000\nlog.dirs=%s\n",
			k.Addr, address(zooKeeper.port), s.path("data"))

		return cmp.Or(err, s.write("server.properties", kafkaProperties+own))
	})
}
