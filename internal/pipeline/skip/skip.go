// Package skip keeps operators' requests to pass over single records.
//
// They are commits of a group that never has members, so they can be made
// while the pipeline runs. A request does nothing until its record blocks.
package skip

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// version is stored.
const version = 1

// Group returns the group that holds the requests for a pipeline's group.
func Group(pipelineGroup string) string { return pipelineGroup + ".skips" }

// Request is about one record. The oldest of a partition may have lost all but their offsets, to make room.
type Request struct {
	Offset int64     `json:"offset"`
	At     time.Time `json:"at,omitzero"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// entry is a partition's commit metadata.
type entry struct {
	Version int `json:"sinkd"`
	// TopicID keeps the requests from applying to a recreated topic.
	TopicID  string    `json:"topic_id,omitempty"`
	Requests []Request `json:"skips"`
}

// Kafka is what reading requests needs.
type Kafka interface {
	TopicID(ctx context.Context, p records.Partition) (string, error)
	GroupCommits(ctx context.Context, group string) (map[records.Partition]ledger.Commit, error)
}

// Requests holds each partition's requests, oldest first.
type Requests map[records.Partition][]Request

// Find returns the request for a record, if there is one.
func (r Requests) Find(p records.Partition, offset int64) (Request, bool) {
	if i := slices.IndexFunc(r[p], func(request Request) bool { return request.Offset == offset }); i >= 0 {
		return r[p][i], true
	}

	return Request{}, false
}

// Read returns the requests for some of a pipeline's partitions.
func Read(ctx context.Context, kafka Kafka, pipelineGroup string, partitions ...records.Partition) (Requests, error) {
	commits, err := kafka.GroupCommits(ctx, Group(pipelineGroup))
	if err != nil {
		return nil, err
	}

	requests := Requests{}
	for _, p := range partitions {
		var e entry
		err := json.Unmarshal([]byte(commits[p].Metadata), &e)

		if e.Version > version {
			return nil, fmt.Errorf("the skips of %s are of version %d: %w", p, e.Version, ledger.ErrNewer)
		}

		if err != nil || len(e.Requests) == 0 {
			continue
		}

		topicID, err := kafka.TopicID(ctx, p)
		if err != nil {
			return nil, err
		}

		if e.TopicID == topicID {
			requests[p] = e.Requests
		}
	}

	return requests, nil
}
