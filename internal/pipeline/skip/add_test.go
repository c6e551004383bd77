package skip

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestASkipFailsOnAServiceThatDropsMetadata(t *testing.T) {
	broker := harness.FakeKafka(t)
	p := records.Partition{Topic: broker.Topic(1)}
	broker.Produce(p.Topic, p.Index, "first", "second")

	cluster, err := consumer.NewCluster([]kgo.Opt{kgo.SeedBrokers(broker.Addr)})
	harness.Must(t, err)
	t.Cleanup(cluster.Close)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()

	_, err = Add(ctx, cluster, "sinkd-orders", p, Request{Offset: 0})
	harness.Must(t, err)

	broker.Server.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.Server.Fake.KeepControl()
		request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Metadata = nil

		return nil, nil, false
	})

	_, err = Add(ctx, cluster, "sinkd-orders", p, Request{Offset: 1})
	if err == nil || !strings.Contains(err.Error(), "does not keep the metadata") {
		t.Errorf("got %v", err)
	}
}
