package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// latency times each record from its Kafka timestamp until a query first sees the part that holds it.
func (b *bench) latency() error {
	var percentiles []float64
	for range b.rounds {
		p99, err := b.latencyRound()
		if err != nil {
			return err
		}

		percentiles = append(percentiles, p99)
	}

	slices.Sort(percentiles)
	atMost("p99 from produce to visible at 100,000 records a second, in ms", percentiles[len(percentiles)/2], 1500)

	return nil
}

func (b *bench) latencyRound() (float64, error) {
	const rate, seconds = 100_000, 15

	w := workload.Orders(seed)
	w.Columns += ", _timestamp DateTime64(3)"

	s, err := load(b.kafka, w, partitions, partitions)
	if err != nil {
		return 0, err
	}

	process, err := b.startSinkd("latency", s)
	if err != nil {
		return 0, err
	}
	defer process.Close()

	// The first records show that sinkd has joined its group, and are not timed.
	if err := b.waitForRows(s.rows); err != nil {
		return 0, err
	}

	var producing errgroup.Group
	producing.Go(func() error { return s.produceSteadily(rate, rate*seconds) })

	var parts, seenAt []string
	for rows, deadline := 0, time.Now().Add(harness.Patience); rows < rate*seconds+partitions; time.Sleep(25 * time.Millisecond) {
		listed, err := b.clickhouse.Query(database, "SELECT name, rows FROM system.parts WHERE database = currentDatabase() AND active")
		if err != nil || time.Now().After(deadline) {
			return 0, fmt.Errorf("%d rows are visible: %w", rows, err)
		}

		for _, part := range listed {
			if name := "'" + part[0] + "'"; !slices.Contains(parts, name) {
				n, _ := strconv.Atoi(part[1])
				parts, seenAt, rows = append(parts, name), append(seenAt, strconv.FormatInt(time.Now().UnixMilli(), 10)), rows+n
			}
		}
	}

	if err := producing.Wait(); err != nil {
		return 0, err
	}

	p99, err := b.value(fmt.Sprintf("SELECT quantileExact(0.99)([%s][indexOf([%s], _part)] - toUnixTimestamp64Milli(_timestamp)) FROM t_0 WHERE id >= %d",
		strings.Join(seenAt, ","), strings.Join(parts, ","), s.rows))
	if err != nil {
		return 0, err
	}

	return strconv.ParseFloat(p99, 64)
}

func (s *stream) produceSteadily(rate, count uint64) error {
	client, err := s.kafka.Client(kgo.ProducerLinger(10*time.Millisecond), kgo.MaxBufferedRecords(int(rate)))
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

	start := time.Now()
	for i := range count {
		if i%(rate/200) == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		}

		client.Produce(ctx, &kgo.Record{Topic: s.topic, Partition: int32(i % partitions), Value: s.Append(make([]byte, 0, 512), s.rows+i)}, acknowledged)
	}

	_ = client.Flush(ctx) // fails only through ctx

	return context.Cause(ctx)
}
