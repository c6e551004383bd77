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

// fetchTarget is what a fetch asks of one partition: the offsets [from, until).
type fetchTarget struct {
	from  records.Position
	until int64
	// leaderEpoch makes a broker of any other epoch refuse the fetch, unless it is -1.
	leaderEpoch int32
}

type fetchRequest struct {
	broker int32
	// order is the order in which the broker fills its answer.
	order    []records.Partition
	targets  map[records.Partition]fetchTarget
	rack     string
	maxBytes int
	// hurried has the broker answer at once if it has nothing. It still takes its time over records in tiered storage.
	hurried bool
}

// fetched is a broker's answer for one partition.
type fetched struct {
	segments []records.Segment
	// end is where the partition's readable records end.
	end int64
	// replica is the broker to ask instead, or -1.
	replica int32
	err     error
}

// maxWait is longer for a fetch of many partitions, which costs CPU for each of them. Records end the wait at once.
func (f Fetching) maxWait(partitions int) time.Duration {
	const shortest, perPartition, longest = 500 * time.Millisecond, 5 * time.Millisecond, 2 * time.Second
	return cmp.Or(f.MaxWait, min(max(time.Duration(partitions)*perPartition, shortest), longest))
}

// wireFetch is a fetch as franz-go sends it.
type wireFetch struct {
	*kmsg.FetchRequest
	// byName is set if a topic has no id.
	byName bool
	shelf  *answerShelf
}

func (f wireFetch) MaxVersion() int16 {
	const lastWithNames = 12

	if f.byName {
		return lastWithNames
	}

	return f.FetchRequest.MaxVersion()
}

func (f wireFetch) ResponseKind() kmsg.Response {
	return &fetchResponse{FetchResponse: &kmsg.FetchResponse{Version: f.Version}, shelf: f.shelf}
}

// Timeout and SetTimeout implement kmsg.TimeoutRequest, by which franz-go knows how long to wait for the answer.
func (f wireFetch) Timeout() int32          { return f.MaxWaitMillis }
func (f wireFetch) SetTimeout(millis int32) { f.MaxWaitMillis = millis }

// fetch sends one request. Its result may leave partitions out. The shelf is the client's, or nil if it has none.
func (c *Cluster) fetch(ctx context.Context, client *kgo.Client, shelf *answerShelf, f fetchRequest) (map[records.Partition]fetched, error) {
	if f.broker < 0 {
		return nil, errNoLeader
	}

	request, names := c.encodeFetch(f)
	_, lacksID := names[[16]byte{}]

	answer, err := client.Broker(int(f.broker)).Request(ctx, wireFetch{FetchRequest: request, byName: lacksID, shelf: shelf})
	if err != nil {
		return nil, fmt.Errorf("fetch from broker %d: %w", f.broker, err)
	}

	response, _ := answer.(*fetchResponse)
	defer response.buffer.Release()

	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("fetch from broker %d: %w", f.broker, err)
	}

	results := make(map[records.Partition]fetched, len(f.order))
	for _, topic := range response.Topics {
		name := cmp.Or(topic.Topic, names[topic.TopicID])

		for i := range topic.Partitions {
			p := records.Partition{Topic: name, Index: topic.Partitions[i].Partition}
			if target, wanted := f.targets[p]; wanted {
				results[p] = c.decodeFetched(p, &topic.Partitions[i], target, f.broker)
				response.buffer.Share(results[p].segments)
			}
		}
	}

	return results, nil
}

// encodeFetch also returns the topics' names by their ids, which are all that a recent broker answers with.
func (c *Cluster) encodeFetch(f fetchRequest) (*kmsg.FetchRequest, map[[16]byte]string) {
	if limit := c.fetching.MaxBytes; limit > 0 {
		f.maxBytes = min(f.maxBytes, limit)
	}

	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch = -1, -1
	request.IsolationLevel, request.Rack = c.fetching.isolationLevel(), f.rack
	request.MaxWaitMillis, request.MaxBytes = int32(c.fetching.maxWait(len(f.order)).Milliseconds()), int32(f.maxBytes)

	if !f.hurried {
		request.MinBytes = 1
	}

	// A small share would spend much of the answer on batches that are cut short.
	share := max(f.maxBytes/len(f.order), min(f.maxBytes, 1<<20))

	names := map[[16]byte]string{}
	for _, group := range byTopic(f.order) {
		topic := kmsg.FetchRequestTopic{Topic: group[0].Topic, TopicID: c.wireID(group[0].Topic)}
		names[topic.TopicID] = topic.Topic

		for _, p := range group {
			wanted := kmsg.NewFetchRequestTopicPartition()
			wanted.Partition, wanted.PartitionMaxBytes = p.Index, int32(share)
			wanted.FetchOffset, wanted.CurrentLeaderEpoch = f.targets[p].from.Offset, f.targets[p].leaderEpoch
			topic.Partitions = append(topic.Partitions, wanted)
		}

		request.Topics = append(request.Topics, topic)
	}

	return request, names
}

func (c *Cluster) decodeFetched(p records.Partition, answer *kmsg.FetchResponseTopicPartition, target fetchTarget, broker int32) fetched {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return fetched{replica: -1, err: fmt.Errorf("fetch %s at offset %d from broker %d: %w", p, target.from.Offset, broker, err)}
	}

	result := fetched{end: answer.HighWatermark, replica: -1}
	var aborted []records.Aborted

	if !c.fetching.ReadUncommitted {
		for _, transaction := range answer.AbortedTransactions {
			aborted = append(aborted, records.Aborted{ProducerID: transaction.ProducerID, FirstOffset: transaction.FirstOffset})
		}

		if answer.LastStableOffset >= 0 {
			result.end = answer.LastStableOffset
		}
	}

	result.segments = records.Split(p, answer.RecordBatches, target.from.Offset, target.until, aborted)
	if len(result.segments) == 0 && answer.PreferredReadReplica != broker {
		result.replica = answer.PreferredReadReplica
	}

	return result
}

// errWithheld is the error of an answer that has no whole batch, although it had room for one.
func errWithheld(p records.Partition, from, end int64) error {
	if end <= from {
		return fmt.Errorf("fetch %s: no records at offset %d, where the partition ends", p, from)
	}

	return fmt.Errorf("fetch %s: the broker gives no records at offset %d, although the partition ends at %d; "+
		"if they are in tiered storage, raise kafka.fetch.max_wait", p, from, end)
}
