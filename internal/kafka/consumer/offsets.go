package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// PartitionsError says why a request has no answer for some partitions. The answers for the others are good.
type PartitionsError map[records.Partition]error

func (e PartitionsError) Error() string {
	if len(e) > 1 {
		return fmt.Sprintf("%d partitions give no answer, among them: %v", len(e), e.Unwrap())
	}

	return e.Unwrap().Error()
}

// Unwrap returns the first partition's error.
func (e PartitionsError) Unwrap() error { return e[records.SortedPartitions(e)[0]] }

func (e PartitionsError) orNil() error {
	if len(e) == 0 {
		return nil
	}

	return e
}

var errLeftOut = errors.New("the broker left it out of its answer")

// Edge picks an offset of a partition. A value that is not negative is a time
// in Unix milliseconds, and picks the first record from then on, or -1 if there is none.
type Edge int64

const (
	// End is where reading stops, which is before any open transaction unless uncommitted records are read.
	End Edge = -1
	// Start is the oldest offset that Kafka still holds.
	Start Edge = -2
	// HighWatermark is End with the records of open transactions.
	HighWatermark Edge = -1 << 32
)

// EdgeAt returns the edge that picks the first record from a time on.
func EdgeAt(at time.Time) Edge { return Edge(max(at.UnixMilli(), 0)) }

// EdgeReader is a Cluster, or what stands in for one.
type EdgeReader interface {
	Edges(ctx context.Context, partitions []records.Partition, edge Edge) (map[records.Partition]int64, error)
}

// Bounds returns each partition's Start and End.
func Bounds(ctx context.Context, kafka EdgeReader, partitions []records.Partition) (starts, ends map[records.Partition]int64, err error) {
	starts, err = kafka.Edges(ctx, partitions, Start)
	if err != nil {
		return nil, nil, err
	}

	ends, err = kafka.Edges(ctx, partitions, End)

	return starts, ends, err
}

// OffsetsAt returns each partition's first offset from a time on, or its End if no record is that late.
func OffsetsAt(ctx context.Context, kafka EdgeReader, partitions []records.Partition, at time.Time) (map[records.Partition]int64, error) {
	// The ends come first, so that a record which arrives in between is not passed over.
	offsets, err := kafka.Edges(ctx, partitions, End)
	if err != nil {
		return offsets, err
	}

	later, err := kafka.Edges(ctx, partitions, EdgeAt(at))
	for p, offset := range later {
		if offset >= 0 {
			offsets[p] = offset
		}
	}

	return offsets, err
}

// Edges returns one offset of each partition. With a PartitionsError, it returns those of the other partitions.
func (c *Cluster) Edges(ctx context.Context, partitions []records.Partition, edge Edge) (map[records.Partition]int64, error) {
	offsets := make(map[records.Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}

	var unanswered error
	refusals := map[records.Partition]error{}

	for _, shard := range c.client.RequestSharded(ctx, c.listOffsets(partitions, edge)) {
		response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			unanswered = cmp.Or(unanswered, shard.Err)
			continue
		}

		for _, topic := range response.Topics {
			for _, listed := range topic.Partitions {
				p := records.Partition{Topic: topic.Topic, Index: listed.Partition}

				refusals[p] = kerr.ErrorForCode(listed.ErrorCode)
				if refusals[p] == nil {
					offsets[p] = listed.Offset
				}
			}
		}
	}

	failures := PartitionsError{}
	for _, p := range partitions {
		if _, listed := offsets[p]; !listed {
			failures[p] = fmt.Errorf("list the offsets of %s: %w", p, cmp.Or(refusals[p], unanswered, errLeftOut))
		}
	}

	return offsets, failures.orNil()
}

func (c *Cluster) listOffsets(partitions []records.Partition, edge Edge) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = c.fetching.isolationLevel()
	if edge == HighWatermark {
		request.IsolationLevel, edge = 0, End
	}

	for _, group := range byTopic(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: group[0].Topic}
		for _, p := range group {
			wanted := kmsg.NewListOffsetsRequestTopicPartition()
			wanted.Partition, wanted.Timestamp = p.Index, int64(edge)
			topic.Partitions = append(topic.Partitions, wanted)
		}

		request.Topics = append(request.Topics, topic)
	}

	return request
}
