package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// publisher takes a run's units through stage, intend, publish and commit, one at a time.
// Its goroutine owns all of its fields. Before that starts, the filler uses it to recover.
type publisher struct {
	*lane
	member Member
	// units takes a unit, or nil as a request to commit.
	units chan *kafkaUnit
	// rules goes into each intent.
	rules string

	// committed is each owned partition's entry with no unit of this run in it.
	committed ledger.Group
	// uncommitted has been published. Its commit shares a request with the next intent, if that is ready.
	uncommitted *kafkaUnit
	// confirmed is when the last commit that succeeded was sent.
	confirmed time.Time
}

func newPublisher(l *lane, member Member) *publisher {
	return &publisher{lane: l, member: member, units: make(chan *kafkaUnit), committed: ledger.Group{}}
}

func (pub *publisher) deliverAll(ctx context.Context) error {
	for {
		u, err := pub.nextUnit(ctx)

		switch {
		case err != nil:
		case u == nil:
			err = pub.commit(ctx, nil)
		default:
			err = pub.deliver(ctx, u)
		}

		if err != nil {
			return err
		}
	}
}

// nextUnit returns nil if it is time to commit. It does not wait for a unit while a commit is owed.
func (pub *publisher) nextUnit(ctx context.Context) (*kafkaUnit, error) {
	if pub.uncommitted != nil {
		select {
		case u := <-pub.units:
			return u, nil
		default:
			return nil, nil
		}
	}

	select {
	case u := <-pub.units:
		return u, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (pub *publisher) deliver(ctx context.Context, u *kafkaUnit) error {
	defer u.close()

	if err := pub.stage(ctx, u); err != nil {
		return err
	}

	// With no rows there is nothing to intend.
	if u.Rows() == 0 {
		if err := pub.commit(ctx, nil); err != nil {
			return err
		}

		pub.uncommitted = u

		return nil
	}

	for p, span := range u.spans {
		span.Partitions, span.At, span.Rules = len(u.spans), time.Now().UnixMilli(), pub.rules

		if pub.pipeline.Codec.Shaping != nil {
			span.Parts = len(u.FilledParts())
		}

		u.InDoubt = u.InDoubt || span.From < pub.committed[p].DoubtUntil
	}

	return pub.publish(ctx, u)
}

// stage does all that must be durable before the intent.
func (pub *publisher) stage(ctx context.Context, u *kafkaUnit) error {
	// Nothing is set aside on the word of a stale description. This costs one read a unit.
	for session, layout := range u.unsure {
		if err := session.Confirm(ctx, layout); err != nil {
			return err
		}
	}

	if err := pub.checkSource(ctx, u); err != nil {
		return err
	}

	if err := pub.stageRows(ctx, u); err != nil {
		return err
	}

	if err := pub.holdEarlyRows(ctx, u); err != nil {
		return err
	}

	return pub.sendLetters(ctx, u.letters)
}

// stageRows gives up a unit that is too large, while it can still be read again as smaller ones.
func (pub *publisher) stageRows(ctx context.Context, u *kafkaUnit) error {
	err := u.Stage(ctx, u.sinkSpans())
	u.chargeMemory()

	rows := u.largestPart()

	tooLarge := errors.Is(err, sink.ErrTooLarge) || err == nil && u.filledIn() > int(pub.pipeline.Config.Batch.MaxBytes)

	if tooLarge && u.storedRecords() > 1 && !u.rebuilt {
		pub.rowLimit.halve(rows)
		return pub.restartAtOnce()
	}

	if err != nil {
		return pub.rowLimit.adapt(rows, err)
	}

	return nil
}

func (pub *publisher) publish(ctx context.Context, u *kafkaUnit) error {
	return pub.rowLimit.adapt(u.largestPart(), u.Publish(ctx, commitJournal{pub, u}))
}

func (pub *publisher) sendLetters(ctx context.Context, letters []deadletter.Letter) error {
	if len(letters) == 0 {
		return nil
	}

	if err := pub.Step("dead_letter", func() error { return pub.pipeline.DeadLetters.Send(ctx, letters) }); err != nil {
		return err
	}

	pub.noteLetters(letters)

	return nil
}
