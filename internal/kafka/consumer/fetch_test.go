package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

func TestEveryCodecIsRead(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		var want []string
		for i, codec := range []kgo.CompressionCodec{
			kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
		} {
			value := strings.Repeat(fmt.Sprint("codec ", i), 50)
			record := &kgo.Record{Topic: f.topic, Value: []byte(value)}
			harness.Must(t, f.Client(kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), record).FirstErr())
			want = append(want, fmt.Sprintf("%d=%s", i, value))
		}

		m := f.join(1)
		m.follow(0, 0)
		m.expect(0, 5, want...)
	})
}

// The broker's own encoders frame snappy and lz4 in other ways than franz-go's.
func TestBatchesThatTheBrokerCompressedAreRead(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		f := newFixture(t, harness.Kafka(t), 1, "compression.type="+codec)
		value := strings.Repeat(codec, 40_000)
		record := &kgo.Record{Topic: f.topic, Value: []byte(value)}
		harness.Must(t, f.Client(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(), record).FirstErr())
		f.newMember().expectRead(0, 1, "0="+value)
	}
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		producer := f.Client(kgo.TransactionalID(f.group))
		begin := func(values ...string) {
			harness.Must(t, producer.BeginTransaction())
			for _, value := range values {
				harness.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Value: []byte(value)}).FirstErr())
			}
		}

		m := f.join(1)
		m.follow(0, 0)
		begin("aborted", "aborted too")
		f.Produce(f.topic, 0, "plain")
		harness.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
		m.expect(0, 4, "2=plain")

		begin("open")
		f.Produce(f.topic, 0, "behind")

		for edge, want := range map[consumer.Edge]int64{consumer.End: 4, consumer.HighWatermark: 6} {
			if got, err := m.Edges(t.Context(), []records.Partition{f.partition(0)}, edge); err != nil || got[f.partition(0)] != want {
				t.Errorf("edge %d is %v, %v, want %d", edge, got, err, want)
			}
		}

		if m.Read(t.Context(), f.partition(0), 4, 6, func(records.Segment) error { return nil }) == nil {
			t.Error("an open transaction was read")
		}

		m.expect(0, 4, "2=plain")
		harness.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		m.expect(0, 7, "2=plain", "4=open", "5=behind")

		// From the middle of the aborted transaction.
		m.expectRead(1, 5, "2=plain", "4=open")
	})
}

func TestCompactedTopicIsReadThroughABrokerCrash(t *testing.T) {
	t.Parallel()
	apache := harness.StartKafka(t, harness.KafkaOptions{Properties: []string{"log.cleaner.backoff.ms=100"}})
	for name, broker := range map[string]*harness.Broker{"apache": apache, "fake": harness.FakeKafka(t)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, broker, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
			for _, batch := range []string{"ab", "c", "bc", "c", "y", "z"} {
				var keyed []*kgo.Record
				for _, key := range batch {
					keyed = append(keyed, &kgo.Record{Topic: f.topic, Key: []byte{byte(key)}, Value: []byte{byte(key)}})
				}

				f.ProduceRecords(keyed...)
			}

			harness.Eventually(t, func() error {
				if f.Server.Fake != nil {
					f.Server.Fake.Compact()
				}

				if left := len(f.ReadTopic(f.topic)); left != 5 {
					return fmt.Errorf("%d records are left", left)
				}

				return nil
			})

			m := f.join(1)
			m.follow(0, 0)
			m.expect(0, 8, "0=a", "3=b", "5=c", "6=y", "7=z")
			m.expectRead(1, 3)
			m.expectRead(2, 5, "3=b")

			// The same broker comes back from a crash, and the same member goes on.
			f.Server.Kill()
			harness.Must(t, f.Server.Start())
			harness.Must(t, f.Client().ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Key: []byte("k"), Value: []byte("after")}).FirstErr())
			m.expect(0, 9, "0=a", "3=b", "5=c", "6=y", "7=z", "8=after")
		})
	}
}

func TestFetchingFollowsLeaders(t *testing.T) {
	t.Parallel()
	const partitions, rounds = 3, 6

	f := newFixture(t, harness.FakeKafka(t, kfake.NumBrokers(3)), partitions)
	m := f.join(partitions)
	for index := range int32(partitions) {
		m.follow(index, 0)
	}

	var want []string
	for round := range int32(rounds) {
		want = append(want, fmt.Sprintf("%d=r%[1]d", round))

		for index := range int32(partitions) {
			harness.Must(t, f.Server.Fake.MoveTopicPartition(f.topic, index, (round+index*(round%2))%3))
		}

		producer := f.Client()
		for index := range int32(partitions) {
			record := &kgo.Record{Topic: f.topic, Partition: index, Value: fmt.Append(nil, "r", round)}
			harness.Must(t, producer.ProduceSync(t.Context(), record).FirstErr())
		}

		m.expectRead(0, int64(round+1), want...)

		for index := range int32(partitions) {
			m.expect(index, int64(round+1), want...)
		}
	}
}

func TestAddedPartitionIsAssigned(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		m := f.join(1)
		f.admin(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.CreatePartitions(ctx, 1, f.topic)
			return err
		})

		m.waitOwning(2)
		f.Produce(f.topic, 1, "added")
		m.follow(1, 0)
		m.expect(1, 1, "0=added")
		harness.Must(t, m.commit(f.partition(1), 1))
	})
}

func TestOffsetsOutsideTheLogFailAndAreNotReset(t *testing.T) {
	onBothBrokers(t, 1, func(t *testing.T, f *fixture) {
		f.Produce(f.topic, 0, "a", "b", "c")
		f.admin(func(ctx context.Context, admin *kadm.Client) error {
			_, err := admin.DeleteRecords(ctx, kadm.Offsets{f.topic: {0: {Topic: f.topic, At: 2}}})
			return err
		})

		m := f.join(1)
		for _, from := range []int64{1, 9} {
			m.follow(0, from)
			m.eventually(func() error {
				if !errors.Is(m.failed, kerr.OffsetOutOfRange) || len(m.values[0]) > 0 {
					return fmt.Errorf("offset %d gave %q and the error %w", from, m.values[0], m.failed)
				}

				m.failed = nil
				return nil
			})
		}
	})
}
