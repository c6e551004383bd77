package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// This file decides where a run starts each partition, given that Kafka may have changed since the last commit.

// survey is what Kafka says of some partitions and their entries.
type survey struct {
	// starts has the oldest offset of each partition that answered. unavailable says why the others did not.
	starts      map[records.Partition]int64
	unavailable consumer.PartitionsError
	// ends are read before cuts, so that a cut explains any end that an election has moved back.
	ends map[records.Partition]int64
	// topics are read once, and before starts. If one is recreated meanwhile, its entries then name the old one, which a later run notices.
	topics  map[records.Partition]ledger.Topic
	origins map[records.Partition]ledger.Origin
	// cuts has, for each partition that lacks records which its entry covers, where the two logs part.
	cuts map[records.Partition]records.Position
}

// tolerate notes the partitions that gave no answer, and returns any other error.
func (s *survey) tolerate(err error) error {
	failures, partial := errors.AsType[consumer.PartitionsError](err)
	if !partial {
		return err
	}

	for p, cause := range failures {
		s.unavailable[p] = cause
		delete(s.starts, p)
	}

	return nil
}

// takeSurvey fails if none of the partitions answers.
func takeSurvey(ctx context.Context, member Member, group ledger.Group, partitions []records.Partition) (*survey, error) {
	s := &survey{
		unavailable: consumer.PartitionsError{},
		topics:      map[records.Partition]ledger.Topic{}, origins: map[records.Partition]ledger.Origin{},
	}

	if err := s.readTopics(ctx, member, partitions); err != nil {
		return nil, err
	}

	var err error

	s.starts, err = member.Edges(ctx, records.SortedPartitions(s.topics), consumer.Start)
	if s.tolerate(err) != nil {
		return nil, err
	}

	s.ends, err = member.Edges(ctx, records.SortedPartitions(s.starts), consumer.HighWatermark)
	if s.tolerate(err) != nil {
		return nil, err
	}

	reached := map[records.Partition]records.Position{}
	for _, p := range records.SortedPartitions(s.starts) {
		if s.origins[p], err = consumer.OriginOf(ctx, member, p, s.topics[p], group[p]); err != nil {
			return nil, err
		}

		if s.origins[p] == ledger.SameTopic {
			reached[p] = group[p].Reach()
		}
	}

	s.cuts, err = member.Truncations(ctx, reached)
	if s.tolerate(err) != nil {
		return nil, err
	}

	if len(s.starts) == 0 {
		return nil, s.unavailable
	}

	return s, nil
}

// readTopics asks no more of a topic that has failed once, and takes the rest of its partitions for unavailable.
func (s *survey) readTopics(ctx context.Context, member Member, partitions []records.Partition) error {
	failures := map[string]error{}

	for _, p := range partitions {
		if failures[p.Topic] == nil {
			s.topics[p], failures[p.Topic] = consumer.TopicOf(ctx, member, p)
		}

		err := failures[p.Topic]

		switch {
		case errors.Is(err, consumer.ErrTopicChanged):
			return err
		case err != nil:
			s.unavailable[p] = err
			delete(s.topics, p)
		}
	}

	return nil
}

// adopt takes over the entries of the partitions that answered, and returns the units that they have open.
// If an entry no longer fits its partition, it stores one that does, and the run must start again.
func (pub *publisher) adopt(ctx context.Context, group ledger.Group, s *survey) (open []string, err error) {
	corrected := ledger.Group{}

	for _, p := range records.SortedPartitions(s.starts) {
		entry, known := group[p]
		if !known {
			entry.Offset = s.starts[p]
		}

		entry, changed := pub.correct(p, entry, s)
		entry.ClusterID, entry.TopicID = s.topics[p].ClusterID, s.topics[p].TopicID

		if changed {
			corrected[p] = entry
		}

		if entry.Open != nil && !slices.Contains(open, entry.Open.ID) {
			open = append(open, entry.Open.ID)
		}

		entry.Open, entry.Done = nil, group.StillOpen(entry.Done)
		pub.committed[p] = entry
	}

	if len(corrected) == 0 {
		return open, nil
	}

	// The same offsets may now be those of other records.
	pub.rejections.forgetSkips()

	if err := pub.store(ctx, corrected); err != nil {
		return nil, err
	}

	return nil, pub.restartAtOnce()
}

// correct makes an entry fit what has become of its partition, and reports that.
func (l *lane) correct(p records.Partition, entry ledger.Entry, s *survey) (_ ledger.Entry, changed bool) {
	cut, truncated := s.cuts[p]

	switch {
	case s.origins[p] == ledger.CopiedTopic:
		l.Warn(fmt.Sprintf("the offset was copied from another cluster; going on from %d, which may store some records again", entry.Offset),
			partitionField(p))

		entry = ledger.Entry{Offset: entry.Offset}
	case s.origins[p] == ledger.NewTopic:
		l.Warn("the topic was recreated, and is read from its start", partitionField(p))

		entry = entry.RestartedAt(s.starts[p])
	case truncated:
		reached := entry.Reach().Offset
		l.Error(fmt.Sprintf("Kafka truncated offsets %d-%d after they were read, as an unclean election does; "+
			"rows that were stored stay, and the new records at those offsets are delivered too", cut.Offset, reached-1), partitionField(p))
		l.metrics.Truncated(reached - cut.Offset)

		entry = entry.TruncatedAt(cut)
	default:
		return entry, false
	}

	l.rejections.refuse(p, nil)

	return entry, true
}

// checkIntact fails if what was just read of a unit's spans may be other records than it was made of.
func (pub *publisher) checkIntact(ctx context.Context, id string, spans map[records.Partition]*ledger.Intent) error {
	reached := map[records.Partition]records.Position{}
	for p, span := range spans {
		if span.From < span.To {
			reached[p] = records.Position{Offset: span.To, Mark: span.Mark}
		}
	}

	cuts, err := pub.member.Truncations(ctx, reached)
	if len(cuts) > 0 {
		return fmt.Errorf("unit %s waits for the owner of %s: %w", id, records.SortedPartitions(cuts)[0], consumer.ErrTruncated)
	}

	return err
}

// readable checks each committed offset against what Kafka holds.
func (pub *publisher) readable(ctx context.Context, s *survey) (map[records.Partition]records.Position, error) {
	readable, moved := map[records.Partition]records.Position{}, ledger.Group{}

	for _, p := range records.SortedPartitions(s.starts) {
		entry := pub.committed[p]
		if err := pub.checkOffset(p, entry, s.starts[p], s.ends[p]); err != nil {
			pub.stalls.set(p.String(), "", err)
			continue
		}

		if entry.Offset < s.starts[p] {
			entry.Offset, entry.Mark = s.starts[p], records.Mark{}
			moved[p], pub.committed[p] = entry, entry
		}

		readable[p] = entry.Position()
	}

	if err := pub.store(ctx, moved); err != nil {
		return nil, err
	}

	pub.notePositions(pub.committed, true)

	return readable, nil
}

// checkOffset fails if a partition that holds [start, end) must not be read from its committed offset on.
func (l *lane) checkOffset(p records.Partition, entry ledger.Entry, start, end int64) error {
	if entry.Replacing {
		return &sink.BlockedError{
			Reason: "rewind", Remedy: "pause the pipeline, and repeat sinkd rewind with --replace",
			Err: fmt.Errorf("a rewind of %s has not finished removing rows", p),
		}
	}

	offset := entry.Offset
	if offset > end {
		return &sink.BlockedError{
			Reason: "offset_ahead", Remedy: "Kafka has lost records; stop sinkd and reset the group's offset to where the new ones start",
			Err: fmt.Errorf("%s is committed at offset %d, but ends at %d", p, offset, end),
		}
	}

	return l.reportMissing(p, offset, start)
}

// reportMissing deals with any offsets [from, to) that retention removed. It returns an error if they must not be passed.
func (l *lane) reportMissing(p records.Partition, from, to int64) error {
	if from >= to {
		return nil
	}

	if l.pipeline.Config.OnMissingOffsets == config.MissingOffsetsBlock {
		return &sink.BlockedError{
			Reason: "missing_offsets", Remedy: "set on_missing_offsets to resume, or reset the group's offset",
			Err: fmt.Errorf("Kafka removed offsets %d-%d of %s before they were delivered", from, to-1, p),
		}
	}

	l.Error(fmt.Sprintf("Kafka removed offsets %d-%d before they were delivered; resuming after them", from, to-1), partitionField(p))
	l.metrics.Missing(to - from)

	return nil
}
