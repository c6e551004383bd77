package skip

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

const (
	// MaxReasonBytes leaves room for several requests with their details.
	MaxReasonBytes = 200
	// maxBytes is Kafka's default offset.metadata.max.bytes.
	maxBytes = 4096
)

// ErrNotWaiting is a request for something that is no record, or one that the pipeline has left behind.
var ErrNotWaiting = errors.New("nothing to skip")

var errNotKept = errors.New("Kafka does not keep the metadata of commits, which is where skips are stored; " +
	"stop sinkd, and move the group's offset past the record")

// Add stores a request, and returns it. If the record has one already, it returns that.
func Add(ctx context.Context, kafka *consumer.Cluster, pipelineGroup string, p records.Partition, request Request) (Request, error) {
	partitions, unreadable, err := kafka.Partitions(ctx, []string{p.Topic}, nil)
	if err = errors.Join(err, unreadable[p.Topic]); err != nil {
		return Request{}, err
	}

	if !slices.Contains(partitions, p) {
		return Request{}, fmt.Errorf("%w: topic %s has the partitions 0-%d", ErrNotWaiting, p.Topic, len(partitions)-1)
	}

	// Commits cannot be conditional, so reading back is what shows that another operator's has replaced this one.
	for tried := false; ; tried = true {
		requests, err := Read(ctx, kafka, pipelineGroup, p)
		if stored, ok := requests.Find(p, request.Offset); ok || err != nil {
			return stored, err
		}

		// Another operator's commit would have left a request of its own.
		if tried && len(requests[p]) == 0 {
			return Request{}, errNotKept
		}

		if err := store(ctx, kafka, pipelineGroup, p, append(requests[p], request)); err != nil {
			return Request{}, err
		}
	}
}

// store checks the last of the requests, and commits them all.
func store(ctx context.Context, kafka *consumer.Cluster, pipelineGroup string, p records.Partition, requests []Request) error {
	offset := requests[len(requests)-1].Offset

	topicID, err := kafka.TopicID(ctx, p)
	if err != nil {
		return err
	}

	committed, err := committedOffset(ctx, kafka, pipelineGroup, p, topicID)
	if err != nil {
		return err
	}

	if offset < committed {
		return fmt.Errorf("%w: the pipeline has passed %s offset %d, and is at %d", ErrNotWaiting, p, offset, committed)
	}

	if err := checkExists(ctx, kafka, p, offset); err != nil {
		return err
	}

	metadata, err := entry{Version: version, TopicID: topicID, Requests: requests}.encode(committed)
	if err != nil {
		return err
	}

	return kafka.SetGroupCommits(ctx, Group(pipelineGroup), map[records.Partition]ledger.Commit{p: {Offset: offset, Metadata: metadata}})
}

func committedOffset(ctx context.Context, kafka Kafka, pipelineGroup string, p records.Partition, topicID string) (int64, error) {
	commits, err := kafka.GroupCommits(ctx, pipelineGroup)
	if err != nil {
		return 0, err
	}

	group, err := ledger.Decode(commits)
	if e := group[p]; e.TopicID == "" || e.TopicID == topicID {
		return e.Offset, err
	}

	return 0, err
}

func checkExists(ctx context.Context, kafka *consumer.Cluster, p records.Partition, offset int64) error {
	starts, ends, err := consumer.Bounds(ctx, kafka, []records.Partition{p})
	if err != nil {
		return err
	}

	found := false
	if offset >= starts[p] && offset < ends[p] {
		err = kafka.Read(ctx, p, offset, offset+1, func(segment records.Segment) error {
			return segment.Each(func(*records.Record) bool {
				found = true
				return false
			})
		})
	}

	if _, unreadable := errors.AsType[*records.UnreadableError](err); unreadable {
		return nil
	}

	if err == nil && !found {
		return fmt.Errorf("%w: %s has no record at offset %d; it starts at %d and ends before %d", ErrNotWaiting, p, offset, starts[p], ends[p])
	}

	return err
}

// encode makes room by dropping the details of the oldest requests, and then the oldest that the pipeline has passed.
func (e entry) encode(committed int64) (string, error) {
	e.Requests = slices.Clone(e.Requests)
	for {
		text, err := json.Marshal(e)
		if err != nil || len(text) <= maxBytes {
			return string(text), err
		}

		older := e.Requests[:len(e.Requests)-1]
		if i := slices.IndexFunc(older, func(r Request) bool { return r != Request{Offset: r.Offset} }); i >= 0 {
			older[i] = Request{Offset: older[i].Offset}
		} else if i := slices.IndexFunc(older, func(r Request) bool { return r.Offset < committed }); i >= 0 {
			e.Requests = slices.Delete(e.Requests, i, i+1)
		} else {
			return "", fmt.Errorf("the partition has %d skips waiting, which is all that Kafka can hold; let the pipeline pass them first", len(older))
		}
	}
}
