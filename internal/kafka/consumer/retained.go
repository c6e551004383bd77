package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// ReadRetained is Read for those of the offsets that Kafka still holds, also as retention removes more.
func (c *Cluster) ReadRetained(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error {
	for {
		err := c.Read(ctx, p, from, to, func(segment records.Segment) error {
			from = segment.To
			return visit(segment)
		})
		if !errors.Is(err, kerr.OffsetOutOfRange) {
			return err
		}

		starts, edgeErr := c.Edges(ctx, []records.Partition{p}, Start)
		if edgeErr != nil || starts[p] <= from {
			return errors.Join(err, edgeErr)
		}

		from = starts[p]
	}
}

// EachRecord lends visit the records that ReadRetained finds.
func (c *Cluster) EachRecord(ctx context.Context, p records.Partition, from, to int64, visit func(*records.Record) error) error {
	return c.ReadRetained(ctx, p, from, to, func(segment records.Segment) (failure error) {
		err := segment.Each(func(r *records.Record) bool {
			failure = visit(r)
			return failure == nil
		})

		return errors.Join(err, failure)
	})
}
