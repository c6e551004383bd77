package rewind

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// findRemovals chooses the rows of the records that Kafka holds from each partition's target on.
func (p *Plan) findRemovals(ctx context.Context, o Options) error {
	if len(o.Config.Routes) > 0 {
		return errors.New("--replace cannot find the rows that routes sent to other tables; delete those by their positions, and rewind without it")
	}

	var topics []string
	for _, move := range p.Moves {
		topics = append(topics, move.Topic)
	}

	topics = slices.Compact(topics)
	if err := refuseCompacted(ctx, o.Kafka, topics); err != nil {
		return err
	}

	for _, topics := range destination.Tables(o.Destination, topics) {
		name := o.Destination.Name(topics[0])
		if err := p.addRemoval(ctx, o, name, topics); err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
	}

	if o.Replays == nil {
		return nil
	}

	return o.Replays.CheckSettled(ctx, p.isRemoved)
}

// refuseCompacted keeps the rows of records that compaction has removed, and that would never come again.
func refuseCompacted(ctx context.Context, kafka *consumer.Cluster, topics []string) error {
	retentions, err := kafka.Retentions(ctx, topics...)
	if err != nil {
		return err
	}

	for _, topic := range topics {
		retention, known := retentions[topic]
		if !known {
			return fmt.Errorf("--replace must know that %s is not compacted; grant this user DescribeConfigs on it", topic)
		}

		if retention.Compacted {
			return fmt.Errorf("%s is compacted, so --replace would remove rows whose records are gone; rewind without it", topic)
		}
	}

	return nil
}

func (p *Plan) addRemoval(ctx context.Context, o Options, name string, topics []string) error {
	table, err := o.Destination.Open(topics[0])
	if err != nil {
		return err
	}

	remover, ok := table.(feature.RowRemover)
	if !ok {
		return errors.New("this sink cannot remove rows; " +
			"deliver to a new location under a new group, or rewind without --replace and accept repeats")
	}

	removal := Removal{Table: name, remover: remover}
	for _, move := range p.Moves {
		if !slices.Contains(topics, move.Topic) || move.To == move.end {
			continue
		}

		span := feature.TimedSpan{Span: sink.Span{Topic: move.Topic, Partition: move.Partition, From: move.To, To: move.end}}
		if span.Oldest, err = oldestTimestamp(ctx, o.Kafka, move); err != nil {
			return err
		}

		removal.rows = append(removal.rows, span)
	}

	if removal.Rows, err = remover.CountRemovable(ctx, removal.rows); err != nil {
		return err
	}

	p.Removals = append(p.Removals, removal)

	return nil
}

// oldestTimestamp reads all the records, as their timestamps need not be in order. It fails if retention has overtaken the move.
func oldestTimestamp(ctx context.Context, kafka *consumer.Cluster, move Move) (int64, error) {
	oldest := int64(math.MaxInt64)
	err := kafka.Read(ctx, move.partition(), move.To, move.end, func(segment records.Segment) error {
		return segment.Each(func(r *records.Record) bool {
			oldest = min(oldest, r.Timestamp)
			return true
		})
	})

	return oldest, err
}

// removeRows may be repeated.
func (p *Plan) removeRows(ctx context.Context, o Options) error {
	if o.Replays != nil {
		if err := o.Replays.Reopen(ctx, p.isRemoved); err != nil {
			return err
		}
	}

	for _, removal := range p.Removals {
		if err := removal.remover.RemoveRows(ctx, removal.rows); err != nil {
			return fmt.Errorf("table %s: %w", removal.Table, err)
		}
	}

	return nil
}

func (p *Plan) isRemoved(letter deadletter.ID) bool {
	return slices.ContainsFunc(p.Removals, func(removal Removal) bool {
		return slices.ContainsFunc(removal.rows, func(span feature.TimedSpan) bool {
			isThere := span.Topic == letter.Partition.Topic && span.Partition == letter.Partition.Index
			return isThere && letter.Offset >= span.From && letter.Offset < span.To && letter.Timestamp >= span.Oldest
		})
	})
}
