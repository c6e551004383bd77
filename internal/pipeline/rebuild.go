package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// republish publishes a unit that has all of its intents, and of which any part may be stored.
func (f *filler) republish(ctx context.Context, judged ledger.Group, u *kafkaUnit) error {
	select {
	case f.pipeline.rebuilds <- struct{}{}:
		defer func() { <-f.pipeline.rebuilds }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	f.Info("publishing a unit that may have been published", zap.String("unit", u.ID), zap.Int("partitions", len(u.spans)))

	// What is staged has its rows and its table already, so finishing it is exact under any rules.
	parts := u.spans[records.SortedPartitions(u.spans)[0]].Parts

	err := deliver.Resume(ctx, u.ID, parts, f.tables.Sessions())
	if err == nil {
		f.published = u.ID
		return nil
	}

	mustRebuild := errors.Is(err, sink.ErrRebuild)
	if _, blocked := errors.AsType[*sink.BlockedError](err); (mustRebuild || blocked) && !f.hasRulesOf(u) {
		return rulesChanged(u)
	}

	if !mustRebuild {
		return err
	}

	if err := f.checkTopics(ctx, judged, u); err != nil {
		return err
	}

	if err := f.rebuild(ctx, u); err != nil {
		return err
	}

	if err := f.publisher.stage(ctx, u); err != nil {
		return err
	}

	return f.publisher.publish(ctx, u)
}

// hasRulesOf reports whether the lane would give a unit's records to the tables that they were intended for.
func (f *filler) hasRulesOf(u *kafkaUnit) bool {
	for p, intent := range u.spans {
		if f.pipeline.Destination.ID(p.Topic) != f.id {
			return false
		}

		// An intent that has no rules is from a release that did no shaping.
		if intent.Rules != f.publisher.rules && (intent.Rules != "" || f.pipeline.Codec.Shaping != nil) {
			return false
		}
	}

	return true
}

func rulesChanged(u *kafkaUnit) error {
	topics := strings.Join(records.Topics(records.SortedPartitions(u.spans)), ", ")

	return &sink.BlockedError{
		Reason: "rules_changed",
		Err:    fmt.Errorf("unit %s of %s may be stored already, under a configuration that made other rows of its records or sent them elsewhere", u.ID, topics),
		Remedy: "run the earlier configuration until it has finished the unit, stop it with SIGTERM, and then make the change; " +
			"or stop sinkd and accept that these records may be in both places (kafka-consumer-groups --reset-offsets --to-current --execute)",
	}
}

// checkTopics keeps a unit from being rebuilt with a recreated topic's records, until that partition's owner has emptied its intent.
func (f *filler) checkTopics(ctx context.Context, group ledger.Group, u *kafkaUnit) error {
	for _, p := range records.SortedPartitions(u.spans) {
		id, err := f.member.TopicID(ctx, p)
		if err != nil {
			return err
		}

		if was := group[p].TopicID; was != "" && was != id {
			return fmt.Errorf("unit %s waits for the owner of %s: %w", u.ID, p, consumer.ErrTopicChanged)
		}
	}

	return nil
}

// rebuild fills a unit again with the records of its spans, including those of partitions that others own.
func (f *filler) rebuild(ctx context.Context, u *kafkaUnit) error {
	intents := u.spans
	u.spans, u.rebuilt, u.InDoubt = map[records.Partition]*ledger.Intent{}, true, true

	if f.pipeline.Codec.HasChangeData() {
		u.rewindClocks(intents)
	}

	starts, err := f.member.Edges(ctx, records.SortedPartitions(intents), consumer.Start)
	if err != nil {
		return err
	}

	for _, p := range records.SortedPartitions(intents) {
		// The table may take by now what it refused, and only it can say.
		f.rejections.refuse(p, nil)

		from, to := intents[p].From, intents[p].To
		if err := f.reportMissing(p, from, min(starts[p], to)); err != nil {
			return err
		}

		err := f.member.Read(ctx, p, max(from, starts[p]), to, func(segment records.Segment) error { return f.refill(ctx, u, segment) })
		if err != nil {
			return err
		}
	}

	if err := f.publisher.checkIntact(ctx, u.ID, intents); err != nil {
		return err
	}

	// Dead letters were durable before the intent, unless the table has changed what is refused.
	u.letters = slices.DeleteFunc(u.letters, func(letter deadletter.Letter) bool {
		return u.spans[letter.Partition].DeadSum == intents[letter.Partition].DeadSum
	})

	// Rows that the destination refused are rows again, until it refuses them again.
	for p, span := range u.spans {
		intents[p].Tally = span.Tally
	}

	u.spans = intents

	return nil
}

func (f *filler) refill(ctx context.Context, u *kafkaUnit, segment records.Segment) error {
	for segment.From < segment.To {
		result := f.pipeline.decode(ctx, f.tables.Layouts(), segment, f.decodeOptions(segment.Partition), always)
		err := f.refillFrom(ctx, u, result)
		result.Release()

		if err != nil {
			return err
		}

		segment.From = result.To
	}

	return nil
}

func (f *filler) refillFrom(ctx context.Context, u *kafkaUnit, result *decode.Result) error {
	switch {
	case result.Err != nil:
		return &stageError{"decode", result.Err}
	case result.Blocker != nil:
		return f.pipeline.badRecord(result.Partition, result.Blocker)
	case result.NeedsLayout:
		if err := u.add(ctx, result, result.From, result.To); err != nil {
			return err
		}

		return f.tables.Adapt(ctx, result)
	case result.NeedsAdapting():
		u.close()

		if err := f.tables.Adapt(ctx, result); err != nil {
			return err
		}

		return f.restartAtOnce()
	default:
		return u.add(ctx, result, result.From, result.To)
	}
}
