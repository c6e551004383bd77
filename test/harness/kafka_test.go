package harness_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sinkd/sinkd/test/harness"
)

func checkBroker(t *testing.T, broker *harness.Broker) {
	topic := broker.Topic(3, "retention.bytes=-1")
	equal(t, len(broker.ReadTopic(topic)), 0)
	broker.Load(topic, 2, slices.Values([][]byte{[]byte("a"), []byte("b"), []byte("c")}))
	broker.Produce(topic, 1, "d")
	equal(t, broker.Committed("g", topic), map[int32]harness.Commit{})

	if broker.Server.CaughtUp("g", topic) == nil {
		t.Fatal("a group with no commit counts as caught up")
	}

	harness.Must(t, broker.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: topic, Partition: 0, At: 2, LeaderEpoch: -1, Metadata: "m"})
		offsets.Add(kadm.Offset{Topic: topic, Partition: 1, At: 2, LeaderEpoch: -1, Metadata: "n"})

		return admin.CommitAllOffsets(ctx, "g", offsets)
	}))

	broker.Server.Stop()
	harness.Must(t, broker.Server.Start())

	var got []string
	for _, record := range broker.ReadTopic(topic) {
		got = append(got, fmt.Sprintf("%d/%d=%s", record.Partition, record.Offset, record.Value))
	}

	equal(t, got, []string{"0/0=a", "0/1=c", "1/0=b", "1/1=d"})
	equal(t, broker.Committed("g", topic), map[int32]harness.Commit{0: {Offset: 2, Metadata: "m"}, 1: {Offset: 2, Metadata: "n"}})
	broker.WaitCaughtUp("g", topic)
}

func TestFakeKafka(t *testing.T) { checkBroker(t, harness.FakeKafka(t)) }

func TestApacheKafka(t *testing.T) {
	t.Parallel()
	broker := harness.StartKafka(t, harness.KafkaOptions{Secure: true})
	checkBroker(t, broker)

	server := broker.Server
	ping := func(addr string, config *tls.Config, opts ...kgo.Opt) error {
		return broker.Client(append(opts, kgo.SeedBrokers(addr), kgo.DialTLSConfig(config))...).Ping(t.Context())
	}

	config := server.Certs.ClientConfig()
	account := scram.Auth{User: harness.KafkaUser, Pass: harness.KafkaPassword}
	harness.Must(t, ping(server.SASLAddr, config, kgo.SASL(account.AsSha256Mechanism())))
	harness.Must(t, ping(server.SASLAddr, config, kgo.SASL(account.AsSha512Mechanism())))
	harness.Must(t, ping(server.SASLAddr, config, kgo.SASL(plain.Auth{User: account.User, Pass: account.Pass}.AsMechanism())))
	harness.Must(t, ping(server.MutualTLSAddr, config))
	account.Pass = "wrong"

	if err := ping(server.SASLAddr, config, kgo.SASL(account.AsSha512Mechanism())); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a wrong password gave %v", err)
	}

	if ping(server.MutualTLSAddr, &tls.Config{RootCAs: config.RootCAs}) == nil {
		t.Error("the mutual listener took a client with no certificate")
	}
}
