package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

// Read passes visit consecutive segments that cover the offsets [from, to). None of them is large.
// Offsets that Kafka no longer holds give kerr.OffsetOutOfRange.
func (c *Cluster) Read(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error {
	const tries = 5

	// The topic of an empty range need not exist.
	if from >= to {
		return nil
	}

	if err := c.learn(ctx, p); err != nil {
		return err
	}

	at := readFrom{partition: p, replica: -1, rack: c.fetching.Rack}
	for failures := 0; from < to; {
		segments, err := c.readOnce(ctx, &at, from, to)
		for _, segment := range segments {
			if err := c.visitInPieces(segment, visit); err != nil {
				return err
			}

			from, failures = segment.To, 0
		}

		if err == nil {
			continue
		}

		failures++

		refusal, refused := errors.AsType[*kerr.Error](err)
		if failures == tries || refused && !refusal.Retriable && at.replica < 0 {
			return err
		}

		at.replica, at.rack = -1, "" // the leader has every record, and the last word on errors

		if err := cmp.Or(wait.Sleep(ctx, time.Duration(failures)*50*time.Millisecond), c.refresh(ctx, []string{p.Topic})); err != nil {
			return err
		}
	}

	return nil
}

// readFrom is where Read gets a partition from: a replica that the leader named, or else the leader.
type readFrom struct {
	partition records.Partition
	replica   int32
	rack      string
}

// readOnce returns segments or an error, or neither once the leader has named a replica.
func (c *Cluster) readOnce(ctx context.Context, at *readFrom, from, to int64) ([]records.Segment, error) {
	const maxBytes, bytesPerRecord = 4 << 20, 1 << 10

	p := at.partition
	request := fetchRequest{
		broker: at.replica, order: []records.Partition{p}, rack: at.rack, hurried: true,
		targets:  map[records.Partition]fetchTarget{p: {from: records.Position{Offset: from}, until: to, leaderEpoch: -1}},
		maxBytes: int(min(to-from, maxBytes/bytesPerRecord) * bytesPerRecord),
	}

	if at.replica < 0 {
		request.broker = c.leaderOf(p).broker
	}

	results, err := c.fetch(ctx, c.client, nil, request)
	result, answered := results[p]

	switch {
	case err != nil:
		return nil, err
	case !answered:
		return nil, fmt.Errorf("fetch %s: %w", p, errLeftOut)
	case result.err != nil || len(result.segments) > 0:
		return result.segments, result.err
	case result.replica >= 0 && at.replica < 0:
		at.replica = result.replica
		return nil, nil
	default:
		return nil, errWithheld(p, from, result.end)
	}
}

func (c *Cluster) visitInPieces(segment records.Segment, visit func(records.Segment) error) error {
	if !segment.Large() {
		return visit(segment)
	}

	for segment.Large() {
		if err := visit(segment.Cut(c.maxRecordBytes)); err != nil {
			return err
		}
	}

	return nil
}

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
