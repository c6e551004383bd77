package deadletter

import (
	"bytes"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// expectRoundTrip sends each record as a letter, and finds each once in the topic, with its own value and time.
func expectRoundTrip(t *testing.T, broker *harness.Broker, topic string, sent ...records.Record) {
	t.Helper()

	options := []kgo.Opt{kgo.SeedBrokers(broker.Addr)}
	writer, err := NewWriter(options, "p", topic)
	harness.Must(t, err)
	t.Cleanup(writer.Close)

	var letters []Letter
	for i, r := range sent {
		r.Offset = int64(i)
		letters = append(letters, Letter{Partition: records.Partition{Topic: "source"}, Record: r, Reason: errors.New("bad")})
	}

	// A new topic may have no leader for a moment.
	harness.Eventually(t, func() error { return writer.Send(t.Context(), letters) })

	cluster, err := consumer.NewCluster(options)
	harness.Must(t, err)
	t.Cleanup(cluster.Close)

	found := 0
	harness.Must(t, Read(t.Context(), cluster, topic, "p", func(letter *Stored) error {
		found++

		if want := sent[letter.Record.Offset]; !bytes.Equal(letter.Record.Value, want.Value) || letter.Record.Timestamp != want.Timestamp {
			t.Errorf("letter %d has another value or time than its record", letter.Record.Offset)
		}

		return nil
	}))

	if found != len(sent) {
		t.Errorf("the topic has %d letters, want %d", found, len(sent))
	}
}

func TestLettersOfAnySizeAndTimeAreWritten(t *testing.T) {
	broker, now := harness.Kafka(t), time.Now()

	large := make([]byte, 2<<20)
	_, _ = rand.Read(large)

	odd := []records.Record{
		{Value: []byte("usual"), Timestamp: now.UnixMilli()},
		{Value: []byte("ahead"), Timestamp: now.Add(2 * time.Hour).UnixMilli()},
		{Value: []byte("old"), Timestamp: 1000},
	}

	expectRoundTrip(t, broker, harness.UniqueName("created"), append(odd, records.Record{Value: large, Timestamp: odd[1].Timestamp})...)
	expectRoundTrip(t, broker, broker.Topic(1, "message.timestamp.before.max.ms=3600000"), odd...)
}

func TestAServiceThatTakesNoZstdGetsLettersUncompressed(t *testing.T) {
	broker := harness.FakeKafka(t)
	refusals := broker.Server.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnsupportedCompressionType, Count: -1,
		When: func(request kmsg.Request) bool {
			const attributesAt, codecMask = 22, 7
			return request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records[attributesAt]&codecMask != 0
		},
	})

	expectRoundTrip(t, broker, broker.Topic(1), records.Record{Value: bytes.Repeat([]byte("value"), 100), Timestamp: 1000})

	if refusals.Hits() != 1 {
		t.Errorf("%d requests were refused", refusals.Hits())
	}
}
