package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

type lifecycle interface {
	logCloser
	Start() error
	Stop()
	Kill()
}

// KafkaServer is Apache Kafka or kfake. It has the Start, Stop, Kill, Close and Logs of a Service.
type KafkaServer struct {
	lifecycle
	// Addr is the plain listener's host:port.
	Addr string
	// Fake is set for kfake, to inject faults.
	Fake *kfake.Cluster
	// SASLAddr wants TLS and KafkaUser, and MutualTLSAddr a client certificate. They and Certs are set by KafkaOptions.Secure.
	SASLAddr, MutualTLSAddr string
	Certs                   *Certs
}

// Client returns a client that the caller must close. It produces with lz4, to each record's own Partition.
func (k *KafkaServer) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.Addr),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RequestRetries(1000),
		kgo.UnknownTopicRetries(300),
		kgo.DisableClientMetrics(),
	}, opts...)...)
}

// withClient uses a new client each time, which has no stale metadata and leaves no goroutine.
func (k *KafkaServer) withClient(use func(context.Context, *kgo.Client) error, opts ...kgo.Opt) error {
	client, err := k.Client(opts...)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()

	return use(ctx, client)
}

// Admin runs use with an administration client.
func (k *KafkaServer) Admin(use func(context.Context, *kadm.Client) error) error {
	return k.withClient(func(ctx context.Context, client *kgo.Client) error { return use(ctx, kadm.NewClient(client)) })
}

// CreateTopic returns once every partition has a leader. Configs are key=value.
func (k *KafkaServer) CreateTopic(topic string, partitions int, configs ...string) error {
	settings := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		settings[key] = &value
	}

	err := k.Admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, int32(partitions), 1, settings, topic)
		return err
	})
	if err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}

	return Poll(func() error {
		_, err := k.EndOffsets(topic)
		return err
	})
}

// Produce writes the records in order, each to its Topic and Partition, and fills in their offsets.
func (k *KafkaServer) Produce(records ...*kgo.Record) error {
	return k.withClient(func(ctx context.Context, client *kgo.Client) error {
		return client.ProduceSync(ctx, records...).FirstErr()
	})
}

// Load streams any number of values, the i-th to partition i%partitions. The sequence may reuse its buffer.
func (k *KafkaServer) Load(topic string, partitions int, values iter.Seq[[]byte]) error {
	return k.LoadKeyed(topic, partitions, func(yield func(key, value []byte) bool) {
		values(func(value []byte) bool { return yield(nil, value) })
	})
}

// LoadKeyed is Load for records that have keys.
func (k *KafkaServer) LoadKeyed(topic string, partitions int, records iter.Seq2[[]byte, []byte]) error {
	client, err := k.Client(kgo.ProducerLinger(50*time.Millisecond), kgo.MaxBufferedRecords(50_000), kgo.RecordDeliveryTimeout(Patience))
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)

	acknowledged := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}

	i := 0
	for key, value := range records {
		if ctx.Err() != nil {
			break
		}

		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: bytes.Clone(key), Value: bytes.Clone(value)}, acknowledged)
		i++
	}

	_ = client.Flush(ctx) // fails only through ctx

	return context.Cause(ctx)
}

// EndOffsets returns each partition's next offset.
func (k *KafkaServer) EndOffsets(topic string) (map[int32]int64, error) {
	return k.listOffsets(topic, (*kadm.Client).ListEndOffsets)
}

func (k *KafkaServer) listOffsets(topic string, list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	return offsets, k.Admin(func(ctx context.Context, admin *kadm.Client) error {
		listed, err := list(admin, ctx, topic)
		if err = cmp.Or(err, listed.Error()); err != nil {
			return fmt.Errorf("list offsets of %s: %w", topic, err)
		}

		for partition, offset := range listed[topic] {
			offsets[partition] = offset.Offset
		}

		return nil
	})
}

// ReadTopic returns the committed records that the topic holds now, by partition and offset.
func (k *KafkaServer) ReadTopic(topic string) ([]*kgo.Record, error) {
	starts, startErr := k.listOffsets(topic, (*kadm.Client).ListStartOffsets)

	ends, endErr := k.listOffsets(topic, (*kadm.Client).ListCommittedOffsets)
	if err := cmp.Or(startErr, endErr); err != nil {
		return nil, err
	}

	maps.DeleteFunc(ends, func(partition int32, end int64) bool { return end <= starts[partition] })
	var records []*kgo.Record
	err := k.withClient(func(ctx context.Context, client *kgo.Client) error {
		for len(ends) > 0 {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("read %s: %w", topic, err)
			}

			for record := range fetches.RecordsAll() {
				if record.Offset < ends[record.Partition] && !record.Attrs.IsControl() {
					records = append(records, record)
				}

				if record.Offset+1 >= ends[record.Partition] {
					delete(ends, record.Partition)
				}
			}
		}

		return nil
	}, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))

	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })

	return records, err
}

// Commit is a group's position in a partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Committed returns a group's commits in a topic, which are none for an unknown group.
func (k *KafkaServer) Committed(group, topic string) (map[int32]Commit, error) {
	commits := map[int32]Commit{}
	return commits, k.Admin(func(ctx context.Context, admin *kadm.Client) error {
		fetched, err := admin.FetchOffsets(ctx, group)
		if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("fetch offsets of %s: %w", group, err)
		}

		for partition, offset := range fetched[topic] {
			commits[partition] = Commit{offset.At, offset.Metadata}
		}

		return nil
	})
}

// CaughtUp returns nil if the group has committed the end of every partition, and otherwise names one that lags.
func (k *KafkaServer) CaughtUp(group, topic string) error {
	ends, endErr := k.EndOffsets(topic)

	commits, commitErr := k.Committed(group, topic)
	if err := cmp.Or(endErr, commitErr); err != nil {
		return err
	}

	for partition, end := range ends {
		if at := commits[partition].Offset; at < end {
			return fmt.Errorf("group %s is at %d of %d in %s/%d", group, at, end, topic, partition)
		}
	}

	return nil
}
