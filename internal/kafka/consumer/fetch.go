package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// span is the offsets [from, until) that a fetch is for.
type span struct{ from, until int64 }

type fetchRequest struct {
	broker int32
	// order is the order in which the broker fills its answer.
	order    []records.Partition
	spans    map[records.Partition]span
	wait     time.Duration
	maxBytes int
}

type fetched struct {
	segments []records.Segment
	// end is where the partition's committed records end.
	end int64
	err error
}

func (c *Cluster) fetch(ctx context.Context, client *kgo.Client, f fetchRequest) (map[records.Partition]fetched, error) {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.IsolationLevel, request.SessionEpoch = -1, 1, -1
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(f.wait.Milliseconds()), 1, int32(f.maxBytes)

	// A small share would spend much of the answer on batches that are cut short.
	share := max(f.maxBytes/len(f.order), min(f.maxBytes, 1<<20))

	names := map[[16]byte]string{}
	for _, group := range byTopic(f.order) {
		topic := kmsg.FetchRequestTopic{Topic: group[0].Topic}
		topic.TopicID, _ = c.locate(group[0])
		names[topic.TopicID] = topic.Topic

		for _, p := range group {
			wanted := kmsg.NewFetchRequestTopicPartition()
			wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Index, f.spans[p].from, int32(share)
			topic.Partitions = append(topic.Partitions, wanted)
		}

		request.Topics = append(request.Topics, topic)
	}

	response, err := request.RequestWith(ctx, client.Broker(int(f.broker)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}

	if err != nil {
		return nil, fmt.Errorf("fetch from broker %d: %w", f.broker, err)
	}

	results := make(map[records.Partition]fetched, len(f.order))
	for _, topic := range response.Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}

		for i := range topic.Partitions {
			p := records.Partition{Topic: topic.Topic, Index: topic.Partitions[i].Partition}
			if wanted, ok := f.spans[p]; ok {
				results[p] = split(p, &topic.Partitions[i], wanted)
			}
		}
	}

	return results, nil
}

func split(p records.Partition, answer *kmsg.FetchResponseTopicPartition, wanted span) fetched {
	result := fetched{end: answer.LastStableOffset, err: kerr.ErrorForCode(answer.ErrorCode)}
	if result.err == nil {
		var aborted []records.Aborted
		for _, transaction := range answer.AbortedTransactions {
			aborted = append(aborted, records.Aborted{ProducerID: transaction.ProducerID, FirstOffset: transaction.FirstOffset})
		}

		result.segments, result.err = records.Split(p, answer.RecordBatches, wanted.from, wanted.until, aborted)
	}

	if result.err != nil {
		result.err = fmt.Errorf("fetch %s at offset %d: %w", p, wanted.from, result.err)
	}

	return result
}

// Read passes visit consecutive segments that cover the offsets [from, to).
// Offsets that Kafka no longer holds give kerr.OffsetOutOfRange.
func (c *Cluster) Read(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error {
	const maxBytes, bytesPerRecord, tries = 4 << 20, 1 << 10, 5
	for failures := 0; from < to; {
		if _, err := c.TopicID(ctx, p); err != nil {
			return err
		}

		_, leader := c.locate(p)
		results, err := c.fetch(ctx, c.client, fetchRequest{
			broker: leader, order: []records.Partition{p}, spans: map[records.Partition]span{p: {from, to}},
			maxBytes: int(min(to-from, maxBytes/bytesPerRecord) * bytesPerRecord),
		})

		result := results[p]
		if err == nil && result.err != nil && !kerr.IsRetriable(result.err) {
			return result.err
		}

		for _, segment := range result.segments {
			if err := visit(segment); err != nil {
				return err
			}

			from, failures = segment.To, 0
		}

		if len(result.segments) > 0 {
			continue
		}

		failures++
		if failures == tries {
			return cmp.Or(err, result.err, fmt.Errorf("fetch %s: no records at offset %d, and the partition ends at %d", p, from, result.end))
		}

		if err := cmp.Or(sleep(ctx, time.Duration(failures)*50*time.Millisecond), c.refresh(ctx, []string{p.Topic})); err != nil {
			return err
		}
	}

	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
