package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// This file stops single partitions, and tries them again, while the lane's others go on.

const badRecordRemedy = "set dead_letter.topic, change the table to take the record, or pass it with sinkd skip"

func (p *Pipeline) badRecord(partition records.Partition, bad *decode.Bad) error {
	remedy := badRecordRemedy
	if p.DeadLetters != nil || errors.Is(bad.Err, cdc.ErrSharedTruncate) {
		remedy = "the partition waits until then"
	}

	return &sink.BlockedError{Reason: "bad_record", Remedy: remedy, Err: &records.Error{Partition: partition, Offset: bad.Record.Offset, Err: bad.Err}}
}

func (f *filler) blockOrSkip(ctx context.Context, p records.Partition, bad *decode.Bad) {
	cause := f.pipeline.badRecord(p, bad)
	if f.skipIfAsked(ctx, f.member, cause) {
		f.refetch(p)
	} else {
		f.block(p, "bad_record", cause)
	}
}

func (f *filler) fetchFailed(ctx context.Context, p records.Partition, cause error) error {
	if !errors.Is(cause, kerr.OffsetOutOfRange) {
		f.block(p, "fetch", cause)
		return nil
	}

	// What is in the open unit may be gone from Kafka too, so it goes first.
	if err := f.flush(ctx); err != nil {
		return err
	}

	return fmt.Errorf("%w: %w", errRestart, cause)
}

func (f *filler) block(p records.Partition, reason string, cause error) {
	if len(f.blocked) == 0 {
		f.retry.Reset(retryBlocked)
	}

	f.blocked[p] = f.next[p]
	f.unfollow(p)

	f.stalls.set(p.String(), reason, cause)
	signal(f.pipeline.progressed)
}

// retryBlocked follows the blocked partitions again, for tables that an operator may have changed.
func (f *filler) retryBlocked(ctx context.Context) error {
	if len(f.blocked) == 0 {
		return nil
	}

	isStale := func(s *deliver.Session) bool { return errors.Is(s.Confirm(ctx, s.Layout()), sink.ErrStale) }
	if slices.ContainsFunc(f.allTables(), isStale) {
		if err := f.describeAgain(ctx); err != nil {
			return err
		}
	}

	for p, from := range f.blocked {
		f.rejections.refuse(p, nil)
		f.follow(p, from)
	}

	clear(f.blocked)

	return nil
}
