package scaffold

import (
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// The bounds of a sample. A window is a run of neighbouring records, and takes about one fetch.
const (
	maxSampleRecords = 10_000
	maxSampleBytes   = 32 << 20
	maxWindows       = 48
	maxPartitions    = 16
)

// window is the offsets [from, to) of a partition.
type window struct {
	partition records.Partition
	from, to  int64
}

// sample returns records from all over a topic, each partition's in their order.
func sample(ctx context.Context, cfg config.Kafka, topic string) (sampled []format.Origin, err error) {
	cluster, err := kafka.NewCluster(cfg)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	held, err := retained(ctx, cluster, topic)
	if err != nil {
		return nil, err
	}

	windows := spread(held)

	budget := 0

	for _, w := range windows {
		budget += maxSampleBytes / len(windows)

		err := cluster.EachRecord(ctx, w.partition, w.from, w.to, func(r *records.Record) error {
			if budget <= 0 {
				return errWindowFull
			}

			if r.Value != nil {
				sampled = append(sampled, format.Origin{Topic: topic, Record: new(r.Clone())})
				budget -= r.Size()
			}

			return nil
		})
		if err != nil && !errors.Is(err, errWindowFull) {
			return nil, err
		}
	}

	return sampled, nil
}

var errWindowFull = errors.New("the window has had its share of the sample")

// retained returns all that each partition holds, and leaves out those that are empty.
func retained(ctx context.Context, cluster *consumer.Cluster, topic string) (held []window, err error) {
	partitions, unreadable, err := cluster.Partitions(ctx, []string{topic}, nil)
	if err != nil || unreadable[topic] != nil {
		return nil, errors.Join(err, unreadable[topic])
	}

	starts, ends, err := consumer.Bounds(ctx, cluster, partitions)
	if err != nil {
		return nil, err
	}

	for _, p := range partitions {
		if starts[p] < ends[p] {
			held = append(held, window{p, starts[p], ends[p]})
		}
	}

	return held, nil
}

// spread picks partitions evenly, and in each places windows evenly from its oldest record to its newest.
func spread(held []window) (windows []window) {
	partitions := min(len(held), maxPartitions)
	for i := range partitions {
		whole := held[i*len(held)/partitions]
		count := int64(maxWindows / partitions)

		size := maxSampleRecords / int64(partitions) / count

		if whole.to-whole.from <= count*size {
			windows = append(windows, whole)
			continue
		}

		for n := range count {
			from := whole.from + (whole.to-size-whole.from)*n/(count-1)
			windows = append(windows, window{whole.partition, from, from + size})
		}
	}

	return windows
}
