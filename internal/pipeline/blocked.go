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
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/sink"
)

// This file stops single partitions, and tries them again, while the lane's others go on.

const badRecordRemedy = "set dead_letter.topic, change the table to take the record, or pass it with sinkd skip"

func (p *Pipeline) badRecord(partition records.Partition, bad *decode.Bad) error {
	reason, remedy := "bad_record", badRecordRemedy
	if _, unreadable := errors.AsType[*records.UnreadableError](bad.Err); unreadable {
		reason, remedy = "unreadable", "to go on without what it holds, pass this offset with sinkd skip"
	} else if p.DeadLetters != nil || errors.Is(bad.Err, cdc.ErrSharedTruncate) {
		remedy = "the partition waits until then"
	}

	cause := &records.Error{Partition: partition, Offset: bad.Record.Offset, Err: bad.Err}

	return &sink.BlockedError{Reason: reason, Remedy: remedy, Err: cause}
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
	if !errors.Is(cause, kerr.OffsetOutOfRange) && !errors.Is(cause, consumer.ErrTruncated) {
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
	wait.Signal(f.pipeline.progressed)
}

// retryBlocked follows the blocked partitions again, for tables that an operator may have changed.
func (f *filler) retryBlocked(ctx context.Context) error {
	if len(f.blocked) == 0 {
		return nil
	}

	isStale := func(s *deliver.Session) bool { return errors.Is(s.Confirm(ctx, s.Layout()), sink.ErrStale) }
	if slices.ContainsFunc(f.tables.Sessions(), isStale) {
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

const unavailableReason = "unavailable"

// leaveOut reports the partitions that gave no answer. The run goes on as if another instance owned them.
func (f *filler) leaveOut(unavailable consumer.PartitionsError) {
	f.unavailable = records.SortedPartitions(unavailable)

	for _, p := range f.partitions {
		if cause := unavailable[p]; cause != nil {
			f.stalls.set(p.String(), unavailableReason, cause)
		} else {
			f.stalls.clearIf(p.String(), unavailableReason)
		}
	}
}

// probeUnavailable asks after the partitions that the run left out. It does so in the background, since a broker that is down
// may take long to fail.
func (f *filler) probeUnavailable(ctx context.Context) {
	if len(f.unavailable) == 0 {
		return
	}

	f.retry.Reset(retryBlocked)

	if f.probe != nil {
		return
	}

	answered := make(chan bool, 1)
	f.probe = answered

	go func() {
		group, err := f.member.Ledger(ctx)
		if err == nil {
			_, err = takeSurvey(ctx, f.member, group, f.unavailable)
		}

		answered <- err == nil
	}()
}

// finishProbe ends the run if a partition that it left out has answered.
func (f *filler) finishProbe(ctx context.Context, answered bool) error {
	f.probe = nil

	if !answered {
		return nil
	}

	if err := f.flush(ctx); err != nil {
		return err
	}

	return f.restartAtOnce()
}
