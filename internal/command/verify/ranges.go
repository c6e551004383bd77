package verify

import (
	"context"
	"fmt"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// delivered returns, for each partition, where the committed offsets end, and where the units in flight do.
func (c *comparison) delivered(ctx context.Context) (committed, intended []int64, err error) {
	commits, err := c.Kafka.GroupCommits(ctx, c.Config.Group)
	if err != nil {
		return nil, nil, err
	}

	group, err := ledger.Decode(commits)
	if err != nil {
		return nil, nil, err
	}

	ends, err := c.Kafka.Edges(ctx, c.partitions, consumer.End)
	if err != nil {
		return nil, nil, err
	}

	for _, p := range c.partitions {
		topicID, err := c.Kafka.TopicID(ctx, p)
		if err != nil {
			return nil, nil, err
		}

		entry, known := group[p]
		c.started = c.started || known

		if entry.TopicID != "" && entry.TopicID != topicID {
			entry = ledger.Entry{}
		}

		committed = append(committed, min(entry.Offset, ends[p]))

		if entry.Open != nil {
			entry.Offset = entry.Open.To
		}

		intended = append(intended, min(entry.Offset, ends[p]))
	}

	return committed, intended, nil
}

// offsetsAt returns each partition's first offset from a time on, or its end. For no time it returns the edge.
func (c *comparison) offsetsAt(ctx context.Context, at time.Time, otherwise consumer.Edge) (map[records.Partition]int64, error) {
	if at.IsZero() {
		return c.Kafka.Edges(ctx, c.partitions, otherwise)
	}

	return consumer.OffsetsAt(ctx, c.Kafka, c.partitions, at)
}

func (c *comparison) chooseRanges(ctx context.Context) error {
	committed, _, err := c.delivered(ctx)
	if err != nil {
		return err
	}

	c.committed = committed

	since := c.Since
	if start := c.Config.StartFrom; start.Kind == config.StartTime && since.IsZero() && c.FromOffset == 0 {
		since = start.Time
	}

	starts, err := c.offsetsAt(ctx, since, consumer.Start)
	if err != nil {
		return err
	}

	ends, err := c.offsetsAt(ctx, c.Until, consumer.End)
	if err != nil {
		return err
	}

	var waiting int64
	for i, p := range c.partitions {
		var offsets readback.Range
		if c.selects(p) {
			from, to := max(starts[p], c.FromOffset), min(ends[p], c.ToOffset)
			waiting += max(to-max(from, committed[i]), 0)
			to = min(to, committed[i])
			offsets = readback.Range{From: min(from, to), To: to}
			c.report.Ranges = append(c.report.Ranges, Range{p.Topic, p.Index, offsets.From, offsets.To})
		}

		c.ranges = append(c.ranges, offsets)
	}

	if waiting > 0 && !c.started {
		return fmt.Errorf("nothing was compared, as group %s has no offsets for it: either the pipeline has delivered nothing yet, "+
			"or its name or group has changed, or Kafka has expired them", c.Config.Group)
	}

	if waiting > 0 {
		c.report.note("%d offsets were not compared, as group %s has not committed them", waiting, c.Config.Group)
	}

	return nil
}

// scope returns the ranges that are not empty.
func (c *comparison) scope() map[records.Partition]readback.Range {
	ranges := map[records.Partition]readback.Range{}
	for i, offsets := range c.ranges {
		if offsets.From < offsets.To {
			ranges[c.partitions[i]] = offsets
		}
	}

	return ranges
}

func (c *comparison) inRange(at position) bool { return c.ranges[at.partition].Holds(at.offset) }
