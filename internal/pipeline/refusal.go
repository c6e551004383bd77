package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

func reasonsByPartition(refusals []sink.Refusal) map[records.Partition]map[int64]error {
	reasons := map[records.Partition]map[int64]error{}
	for _, refusal := range refusals {
		p := records.Partition{Topic: refusal.Topic, Index: refusal.Partition}
		if reasons[p] == nil {
			reasons[p] = map[int64]error{}
		}

		reasons[p][refusal.Offset] = errors.New(refusal.Reason)
	}

	return reasons
}

// setAside makes dead letters of rows that only the destination could see were bad. Their bytes are read again from Kafka.
func (c *courier) setAside(ctx context.Context, u *unit, refusals []sink.Refusal) error {
	if c.refusalsOf != u.id {
		c.refusalsOf, c.refusals = u.id, map[position]bool{}
	}

	var letters []deadletter.Letter
	versions := map[position]uint64{}
	for _, r := range refusals {
		versions[position{records.Partition{Topic: r.Topic, Index: r.Partition}, r.Offset}] = r.Version
	}

	for p, reasons := range reasonsByPartition(refusals) {
		offsets := slices.Sorted(maps.Keys(reasons))
		err := c.member.Read(ctx, p, offsets[0], offsets[len(offsets)-1]+1, func(segment records.Segment) error {
			return segment.Each(func(r *records.Record) bool {
				if reason := reasons[r.Offset]; reason != nil && !c.refusals[position{p, r.Offset}] {
					letters = append(letters, deadletter.Letter{Partition: p, Record: r.Clone(), Reason: reason, Version: versions[position{p, r.Offset}]})
				}

				return true
			})
		})
		if err != nil {
			return err
		}
	}

	if err := c.sendLetters(ctx, letters); err != nil {
		return err
	}

	for _, letter := range letters {
		c.refusals[position{letter.Partition, letter.Record.Offset}] = true
	}

	for _, row := range refusals {
		// The checksum stays that of what decoding refuses, which is what a rebuild compares.
		span := u.spans[records.Partition{Topic: row.Topic, Index: row.Partition}]
		span.Rows, span.Dead = span.Rows-1, span.Dead+1
	}

	return nil
}

// blockOnRefusal handles refused rows with nowhere to put them. A unit that
// surely stored nothing is withdrawn, so that only their partitions stop.
func (c *courier) blockOnRefusal(ctx context.Context, u *unit, refused *sink.RefusedError, inDoubt bool) error {
	if inDoubt {
		row := refused.Rows[0]
		return &sink.BlockedError{
			Reason: "bad_record", Remedy: "set dead_letter.topic, change the table to take the record, or pass it with sinkd skip",
			Err: &records.Error{Partition: records.Partition{Topic: row.Topic, Index: row.Partition}, Offset: row.Offset, Err: refused},
		}
	}

	withdrawn := ledger.Group{}
	for p := range u.spans {
		withdrawn[p] = c.resting[p]
	}

	if err := c.store(ctx, withdrawn); err != nil {
		return err
	}

	for p, reasons := range reasonsByPartition(refused.Rows) {
		c.overrule(p, reasons)
	}

	return fmt.Errorf("%w: %w", errRestart, refused)
}
