package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// courier takes a run's units through stage, intend, publish and commit, one at a time.
type courier struct {
	*lane
	member Member
	// units takes a unit, or nil as a request to commit.
	units chan *unit

	// resting is each owned partition's entry with no unit of this run in it.
	resting ledger.Group
	// uncommitted has been published. Its commit shares a request with the next intent, if that is ready.
	uncommitted *unit
	// confirmed is when the last commit that succeeded was sent.
	confirmed time.Time
}

func newCourier(l *lane, member Member) *courier {
	return &courier{lane: l, member: member, units: make(chan *unit), resting: ledger.Group{}}
}

func (c *courier) deliverAll(ctx context.Context) error {
	for {
		var u *unit
		if c.uncommitted != nil {
			select {
			case u = <-c.units:
			default:
			}
		} else {
			select {
			case u = <-c.units:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}

		var err error
		if u == nil {
			err = c.commit(ctx, nil)
		} else {
			err = c.deliver(ctx, u)
		}

		if err != nil {
			return err
		}
	}
}

func (c *courier) deliver(ctx context.Context, u *unit) error {
	defer u.close()

	if err := c.stageUnit(ctx, u); err != nil {
		return err
	}

	if u.count == 0 {
		if err := c.commit(ctx, nil); err != nil {
			return err
		}

		c.uncommitted = u
		return nil
	}

	inDoubt := false
	for p, span := range u.spans {
		span.Partitions, span.At = len(u.spans), time.Now().UnixMilli()
		inDoubt = inDoubt || span.From < c.resting[p].DoubtUntil
	}

	if err := c.commit(ctx, u); err != nil {
		return err
	}

	if err := c.publish(ctx, u, inDoubt); err != nil {
		return err
	}

	c.uncommitted = u

	return nil
}

// stageUnit does all that must be durable before the intent.
func (c *courier) stageUnit(ctx context.Context, u *unit) error {
	// Nothing is set aside on the word of a stale description. This costs one read a unit.
	if u.unsure {
		table, err := c.describe(ctx)
		if err != nil {
			return err
		}

		if !u.layout.Matches(table) {
			return sink.ErrStale
		}
	}

	if u.count > 0 {
		if err := c.stageRows(ctx, u); err != nil {
			return err
		}
	}

	return c.sendLetters(ctx, u.letters)
}

func (c *courier) sendLetters(ctx context.Context, letters []deadletter.Letter) error {
	if len(letters) == 0 {
		return nil
	}

	if err := c.stage("dead_letter", func() error { return c.pipeline.DeadLetters.Send(ctx, letters) }); err != nil {
		return err
	}

	c.noteLetters(letters)

	return nil
}

// commit stores, in one request, the end of the published unit and the intent of the next; either may be nil.
func (c *courier) commit(ctx context.Context, intended *unit) error {
	finished, entries := c.uncommitted, ledger.Group{}
	ended := finished.owned(c.resting)
	for p, span := range ended {
		entry := c.resting[p]
		entry.Offset, entry.Clock = span.To, max(entry.Clock, span.Clock.To)

		if span.Partitions > 0 {
			// Needed only if this request succeeds in part, so the next one drops it.
			entry.Done = append(slices.Clone(entry.Done), finished.id)
		}

		entries[p] = entry
	}

	for p, span := range intended.owned(c.resting) {
		entry, ok := entries[p]
		if !ok {
			entry = c.resting[p]
		}

		entry.Open = span
		entries[p] = entry
	}

	if err := c.store(ctx, entries); err != nil {
		return err
	}

	for p, span := range ended {
		entry := c.resting[p]
		entry.Offset, entry.Clock = span.To, max(entry.Clock, span.Clock.To)

		if len(ended) < span.Partitions {
			// Another instance has the unit open, and must be able to learn its fate.
			entry.Done = entries[p].Done
		}

		c.resting[p] = entry
	}

	c.noteCommits(ended)
	c.uncommitted = nil

	if finished != nil {
		c.advanced.Store(true)
		c.stalls.clear(tableStall)
		signal(c.pipeline.progressed)
	}

	return nil
}

// owned returns the spans, of a unit that may be nil, whose partitions are in entries.
func (u *unit) owned(entries ledger.Group) map[records.Partition]*ledger.Intent {
	if u == nil {
		return nil
	}

	spans := maps.Clone(u.spans)
	maps.DeleteFunc(spans, func(p records.Partition, _ *ledger.Intent) bool {
		_, ok := entries[p]
		return !ok
	})

	return spans
}

func (c *courier) store(ctx context.Context, entries ledger.Group) error {
	if len(entries) == 0 {
		return nil
	}

	sent := time.Now()

	err := c.stage("commit", func() error { return c.member.Commit(ctx, entries) })
	if err == nil {
		c.confirmed = sent
	}

	return err
}

// publish writes an intended unit, setting aside the rows that the destination refuses.
func (c *courier) publish(ctx context.Context, u *unit, inDoubt bool) error {
	// A process that was frozen, or kept waiting, must not write for partitions that have moved on.
	fence := func() error {
		// The freeze may come between a commit and its answer too.
		for time.Since(c.confirmed) >= c.pipeline.SessionTimeout/3 {
			if err := c.commit(ctx, u); err != nil {
				return err
			}
		}

		return nil
	}

	for {
		err := c.stage("publish", func() error { return u.rows.Publish(ctx, sink.Attempt{InDoubt: inDoubt, Fence: fence}) })
		refused, ok := errors.AsType[*sink.RefusedError](err)
		if !ok {
			err = c.afterPublish(u, err)

			// An insert this late may have been dropped for a token that a successor used up. The commit
			// then fails, and the next run must look for the rows.
			if !inDoubt && time.Since(c.confirmed) >= c.pipeline.SessionTimeout/2 {
				c.published = ""
			}

			return err
		}

		inDoubt = inDoubt || refused.Written
		if c.pipeline.DeadLetters == nil {
			return c.blockOnRefusal(ctx, u, refused, inDoubt)
		}

		if err := c.setAside(ctx, u, refused.Rows); err != nil {
			return err
		}

		if err := c.commit(ctx, u); err != nil {
			return err
		}
	}
}

// neverFits is how long a unit may be too large before that stops counting as an outage.
const neverFits = time.Minute

// afterPublish adapts the size of later units to the outcome.
func (c *courier) afterPublish(u *unit, err error) error {
	switch {
	case err == nil:
		if limit := c.rowLimit.Load(); limit > 0 && c.tooLargeSince.IsZero() && u.count >= limit {
			c.rowLimit.Store(limit + limit/100 + 1)
		}

		c.published, c.tooLargeSince = u.id, time.Time{}
	case !errors.Is(err, sink.ErrTooLarge):
	case c.tooLargeSince.IsZero():
		c.rowLimit.Store(max(u.count/2, 1))
		c.tooLargeSince = time.Now()
	case time.Since(c.tooLargeSince) > neverFits:
		return &sink.BlockedError{Reason: "too_large", Err: err, Remedy: fmt.Sprintf(
			"give the destination more memory until these %d rows are in, since they cannot be split; then lower batch.max_rows", u.count)}
	}

	return err
}
