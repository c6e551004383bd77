package harness

import (
	"iter"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is one test's view of Apache Kafka or kfake. Its methods fail that test on any error.
type Broker struct {
	Server *KafkaServer
	// Addr is the plain listener's host:port.
	Addr string

	t testing.TB
}

var sharedKafka = shared(newSharedKafka)

// Kafka returns the shared Apache Kafka. Name topics and groups with Topic and UniqueName.
func Kafka(t testing.TB) *Broker {
	t.Helper()

	server, err := sharedKafka()
	Must(t, err)

	return server.Broker(t)
}

// StartKafka starts an Apache Kafka that ends with the test.
func StartKafka(t testing.TB, opts KafkaOptions) *Broker {
	t.Helper()

	server, err := NewKafka(opts)
	Must(t, err)
	closeWithTest(t, "Kafka", server)

	return server.Broker(t)
}

// FakeKafka starts a kfake that ends with the test.
func FakeKafka(t testing.TB, opts ...kfake.Opt) *Broker {
	t.Helper()

	server, err := NewFakeKafka(opts...)
	Must(t, err)
	t.Cleanup(server.Close)

	return server.Broker(t)
}

// Broker returns a view of the server that reports to t.
func (k *KafkaServer) Broker(t testing.TB) *Broker { return &Broker{Server: k, Addr: k.Addr, t: t} }

// Client returns a client that is closed with the test.
func (b *Broker) Client(opts ...kgo.Opt) *kgo.Client {
	b.t.Helper()

	client, err := b.Server.Client(opts...)
	Must(b.t, err)
	b.t.Cleanup(client.Close)

	return client
}

// Topic creates a topic with a fresh name. Configs are key=value.
func (b *Broker) Topic(partitions int, configs ...string) string {
	b.t.Helper()

	topic := UniqueName("topic")
	b.CreateTopic(topic, partitions, configs...)

	return topic
}

// CreateTopic creates the named topic. Configs are key=value.
func (b *Broker) CreateTopic(topic string, partitions int, configs ...string) {
	b.t.Helper()
	Must(b.t, b.Server.CreateTopic(topic, partitions, configs...))
}

// Produce writes values to one partition.
func (b *Broker) Produce(topic string, partition int32, values ...string) {
	b.t.Helper()

	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
	}

	b.ProduceRecords(records...)
}

// ProduceRecords writes each record to its Topic and Partition.
func (b *Broker) ProduceRecords(records ...*kgo.Record) {
	b.t.Helper()
	Must(b.t, b.Server.Produce(records...))
}

// Load streams values, the i-th to partition i%partitions.
func (b *Broker) Load(topic string, partitions int, values iter.Seq[[]byte]) {
	b.t.Helper()
	Must(b.t, b.Server.Load(topic, partitions, values))
}

// ReadTopic returns the committed records that the topic holds now, by partition and offset.
func (b *Broker) ReadTopic(topic string) []*kgo.Record {
	b.t.Helper()

	records, err := b.Server.ReadTopic(topic)
	Must(b.t, err)

	return records
}

// Committed returns a group's commits in a topic.
func (b *Broker) Committed(group, topic string) map[int32]Commit {
	b.t.Helper()

	commits, err := b.Server.Committed(group, topic)
	Must(b.t, err)

	return commits
}

// WaitCaughtUp waits until the group has committed the end of every partition.
func (b *Broker) WaitCaughtUp(group, topic string) {
	b.t.Helper()
	Eventually(b.t, func() error { return b.Server.CaughtUp(group, topic) })
}
