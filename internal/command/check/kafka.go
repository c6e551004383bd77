package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// extent is the offsets [start, end) that a partition holds, of which the pipeline would read those from next on.
type extent struct {
	partition        records.Partition
	start, next, end int64
}

// checkTopics returns the partitions that can be read.
func (p *pipelineCheck) checkTopics(ctx context.Context, found *Findings) (partitions []records.Partition) {
	var refusals map[string]error
	if !p.askKafka(ctx, found, func(ctx context.Context) (err error) {
		if partitions, refusals, err = p.cluster.Partitions(ctx, p.cfg.Topics, p.router.Matches); err != nil {
			return err
		}

		denied, err := p.cluster.MayUse(ctx, kmsg.ACLOperationRead, records.Topics(partitions)...)
		maps.Copy(refusals, denied)

		return err
	}) {
		return nil
	}

	for _, topic := range slices.Sorted(maps.Keys(refusals)) {
		found.add(feature.Failed, "%v", kafka.Explain(refusals[topic]))
	}

	partitions = slices.DeleteFunc(partitions, func(partition records.Partition) bool { return refusals[partition.Topic] != nil })
	if len(partitions) > 0 {
		found.add(feature.OK, "may read %s", describeTopics(partitions))
	} else if len(refusals) == 0 {
		found.add(feature.Failed, "no topic matches %s; check topic_pattern, and that this user may describe the topics", p.cfg.TopicPattern)
	}

	return partitions
}

func describeTopics(partitions []records.Partition) string {
	topics := records.Topics(partitions)
	subject := display.Plural(len(topics), "topic")
	if len(topics) == 1 {
		subject = "topic " + topics[0]
	}

	return subject + " with " + display.Plural(len(partitions), "partition")
}

// checkGroup sets the extents.
func (p *pipelineCheck) checkGroup(ctx context.Context, found *Findings, partitions []records.Partition) {
	var starts, nexts, ends map[records.Partition]int64
	if !p.askKafka(ctx, found, func(ctx context.Context) (err error) {
		if err = p.cluster.MayJoin(ctx, p.cfg.Group); err != nil {
			return err
		}

		if starts, err = p.cluster.Edges(ctx, partitions, consumer.Start); err != nil {
			return err
		}

		if nexts, err = p.nextOffsets(ctx, found, partitions); err != nil {
			return err
		}

		ends, err = p.cluster.Edges(ctx, partitions, consumer.End)

		return err
	}) {
		return
	}

	var waiting, missing int64
	for _, partition := range partitions {
		e := extent{partition: partition, start: starts[partition], end: ends[partition]}

		next, known := nexts[partition]
		if known {
			missing += max(e.start-next, 0)
		}

		e.next = min(max(next, e.start), e.end)
		p.extents = append(p.extents, e)
		waiting += e.end - e.next
	}

	found.add(feature.OK, "may join group %s, which has %s to read", p.cfg.Group, display.Plural(int(waiting), "offset"))

	if missing > 0 {
		level, remedy := feature.Warning, "raise the topic's retention"
		if p.cfg.OnMissingOffsets == config.MissingOffsetsBlock {
			level, remedy = feature.Failed, "set on_missing_offsets to resume to go on without them"
		}

		found.add(level, "Kafka removed %s unread; %s", display.Plural(int(missing), "offset"), remedy)
	}
}

// nextOffsets returns where the pipeline would begin. It leaves out the partitions that it would read from their start.
func (p *pipelineCheck) nextOffsets(
	ctx context.Context, found *Findings, partitions []records.Partition,
) (map[records.Partition]int64, error) {
	commits, err := p.cluster.GroupCommits(ctx, p.cfg.Group)
	if err != nil || len(partitions) == 0 {
		return nil, err
	}

	if len(commits) > 0 {
		return p.resumedOffsets(ctx, found, partitions, commits)
	}

	switch from := p.cfg.StartFrom; from.Kind {
	case config.StartGroup:
		return p.groupOffsets(ctx, from.Group, partitions)
	case config.StartLatest:
		return p.cluster.Edges(ctx, partitions, consumer.End)
	case config.StartTime:
		return consumer.OffsetsAt(ctx, p.cluster, partitions, from.Time)
	default:
		return nil, nil
	}
}

// resumedOffsets returns where the pipeline would go on from its group's commits, and says where that is not simply their offset.
func (p *pipelineCheck) resumedOffsets(
	ctx context.Context, found *Findings, partitions []records.Partition, commits map[records.Partition]ledger.Commit,
) (map[records.Partition]int64, error) {
	group, err := ledger.Decode(commits)
	if err != nil {
		return nil, err
	}

	positions, counts := map[records.Partition]records.Position{}, map[ledger.Origin]int{}
	for _, partition := range partitions {
		entry, committed := group[partition]

		origin, err := p.originOf(ctx, partition, entry)
		if err != nil {
			return nil, err
		}

		counts[origin]++

		if origin == ledger.CopiedTopic {
			positions[partition] = records.Position{Offset: entry.Offset}
		} else if origin == ledger.SameTopic && committed {
			positions[partition] = entry.Position()
		}
	}

	if n := counts[ledger.CopiedTopic]; n > 0 {
		found.add(feature.Warning, "the offsets of %s were copied from another cluster; sinkd will go on from them, and may store some records again",
			display.Plural(n, "partition"))
	}

	if n := counts[ledger.NewTopic]; n > 0 {
		found.add(feature.Warning, "the topic of %s was recreated since the last commit, and will be read from its start", display.Plural(n, "partition"))
	}

	truncated, err := p.cluster.Truncations(ctx, positions)
	if len(truncated) > 0 {
		found.add(feature.Warning, "Kafka has truncated %s below the committed offset; sinkd will go back to where the new records start",
			display.Plural(len(truncated), "partition"))
	}

	maps.Copy(positions, truncated)

	offsets := map[records.Partition]int64{}
	for partition, position := range positions {
		offsets[partition] = position.Offset
	}

	return offsets, err
}

func (p *pipelineCheck) originOf(ctx context.Context, partition records.Partition, entry ledger.Entry) (ledger.Origin, error) {
	topic, err := consumer.TopicOf(ctx, p.cluster, partition)
	if err != nil {
		return ledger.SameTopic, err
	}

	return consumer.OriginOf(ctx, p.cluster, partition, topic, entry)
}

// groupOffsets returns those of the group that start_from names, and fails if it has none for the partitions.
func (p *pipelineCheck) groupOffsets(
	ctx context.Context, group string, partitions []records.Partition,
) (map[records.Partition]int64, error) {
	commits, err := p.cluster.GroupCommits(ctx, group)
	if err != nil {
		return nil, err
	}

	offsets := map[records.Partition]int64{}
	for _, partition := range partitions {
		if commit, ok := commits[partition]; ok {
			offsets[partition] = commit.Offset
		}
	}

	if len(offsets) == 0 {
		return nil, fmt.Errorf("group %s has no offsets for the pipeline's topics; check the group's name, or choose another start_from", group)
	}

	return offsets, nil
}

func (p *pipelineCheck) checkDeadLetters(ctx context.Context, found *Findings, sources []string) {
	topic := p.cfg.DeadLetter.Topic
	if topic == "" {
		return
	}

	p.askKafka(ctx, found, func(ctx context.Context) error {
		refusals, err := p.cluster.MayUse(ctx, kmsg.ACLOperationWrite, topic)
		switch {
		case err != nil:
			return err
		case errors.Is(refusals[topic], kerr.UnknownTopicOrPartition):
			found.add(feature.Warning, "the dead-letter topic %s does not exist, so the first dead letter will create it; "+
				"unless this user may create topics, create it now with retention.ms=-1", topic)
		case refusals[topic] != nil:
			return fmt.Errorf("dead-letter %w", refusals[topic])
		default:
			found.add(feature.OK, "may write dead letters to %s", topic)
			p.checkLetterRetention(ctx, found, topic, sources)
		}

		return nil
	})
}

// checkLetterRetention says nothing where the settings cannot be read, as a pipeline needs no right to them.
func (p *pipelineCheck) checkLetterRetention(ctx context.Context, found *Findings, topic string, sources []string) {
	retentions, _ := p.cluster.Retentions(ctx, append([]string{topic}, sources...)...)

	letters, known := retentions[topic]
	if !known || letters.FromArrival {
		return
	}

	keptLonger := func(source string) bool { return retentions[source].Millis > letters.Millis }
	if i := slices.IndexFunc(sources, keptLonger); i >= 0 {
		found.add(feature.Warning, "the dead-letter topic %s has a shorter retention than %s, "+
			"so Kafka would remove the letter of an old record at once; set its retention.ms to -1",
			topic, sources[i])
	}
}
