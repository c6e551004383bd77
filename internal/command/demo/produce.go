package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
)

const (
	orderCount = 200_000
	// A malformed order follows the one at badAt, and orders from couponsFrom on may have a coupon.
	badAt       = orderCount * 3 / 10
	couponsFrom = orderCount * 6 / 10

	burst         = 2000
	burstInterval = 40 * time.Millisecond
)

// produce sends the orders at a pace that a person can follow, and adds them up in sent.
func produce(ctx context.Context, broker string, firstID uint64, sent totals) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	if err != nil {
		return err
	}
	defer client.Close()

	pace := time.NewTicker(burstInterval)
	defer pace.Stop()

	for from := 0; from < orderCount; from += burst {
		records := make([]*kgo.Record, 0, burst+1)
		for i := from; i < from+burst; i++ {
			order := sample.NewOrder(1, firstID+uint64(i))
			value := order.AppendJSON(make([]byte, 0, 512))

			hasCoupon := i >= couponsFrom && i%4 == 0
			if hasCoupon {
				value = append(value[:len(value)-1], `,"coupon":"WELCOME10"}`...)
			}

			sent.add(order.Country, int64(order.ID), int64(order.Qty)*order.PriceCents, hasCoupon)

			records = append(records, &kgo.Record{Partition: int32(i % partitions), Value: value})
			if i == badAt {
				records = append(records, &kgo.Record{Value: []byte(`{"id":-1,"country":"SE","qty":"many"}`)})
			}
		}

		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return fmt.Errorf("produce to the embedded broker: %w", err)
		}

		<-pace.C
	}

	return nil
}
