package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// Reader is the part of a Cluster that OriginOf needs.
type Reader interface {
	EdgeReader
	ClusterID() string
	TopicID(ctx context.Context, p records.Partition) (string, error)
	Read(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error
}

// TopicOf returns the ids of a partition's topic and cluster.
func TopicOf(ctx context.Context, kafka Reader, p records.Partition) (ledger.Topic, error) {
	id, err := kafka.TopicID(ctx, p)
	return ledger.Topic{ClusterID: kafka.ClusterID(), TopicID: id}, err
}

// OriginOf finds out which topic a partition's entry was written for. It reads the partition only if that is another one.
func OriginOf(ctx context.Context, kafka Reader, p records.Partition, topic ledger.Topic, entry ledger.Entry) (ledger.Origin, error) {
	if entry.WrittenFor(topic) {
		return ledger.SameTopic, nil
	}

	ends, err := kafka.Edges(ctx, []records.Partition{p}, End)
	if err != nil {
		return ledger.SameTopic, err
	}

	evidence, mark := ledger.Evidence{End: ends[p]}, entry.Mark
	if mark.Timestamp > 0 && mark.Offset < evidence.End {
		err = kafka.Read(ctx, p, mark.Offset, mark.Offset+1, func(segment records.Segment) error {
			// A record that cannot be read shows nothing.
			_ = segment.Each(func(r *records.Record) bool {
				evidence.HasMark = r.Timestamp == mark.Timestamp
				return false
			})

			return nil
		})
	}

	if errors.Is(err, kerr.OffsetOutOfRange) {
		err = nil
	}

	return entry.OriginOf(topic, evidence), err
}
