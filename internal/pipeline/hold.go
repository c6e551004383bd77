package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A change that leaves a value unchanged takes it from the change before. After a change of key, or
// of the number of partitions, that one is in another partition. If it may not have been delivered,
// the unit is given up before its intent, and the partition is held at that row while the others go on.

const (
	// moveDelay is how much later than a key change's insert its delete may reach Kafka.
	moveDelay = 10 * time.Second
	// longestHold is how long a hold lasts, with the other partitions standing still, before it needs an operator.
	longestHold = time.Minute
)

// hold is where a partition last had to wait.
type hold struct {
	offset int64
	since  time.Time
	active bool
	// horizon is the earliest of the other partitions', and advanced when that last changed.
	horizon  int64
	advanced time.Time
}

// waiter is a unit whose rows may depend on other partitions. Its Stage may be repeated.
type waiter interface{ Waits() []mirror.Wait }

// stageRows stages a unit's rows, unless some must wait.
func (c *courier) stageRows(ctx context.Context, u *unit) error {
	stage := func() error { return c.stage("stage", func() error { return u.rows.Stage(ctx, u.sinkSpans()) }) }
	if u.layout.Events == nil {
		return stage()
	}

	if err := c.checkLineage(ctx, u); err != nil {
		return err
	}

	err := stage()
	if errors.Is(err, sink.ErrTooLarge) && !u.rebuilt {
		c.rowLimit.Store(max(u.count/2, 1))
		c.advanced.Store(true)

		return errRestart
	}

	rows, mayWait := u.rows.(waiter)
	if errors.Is(err, sink.ErrTooLarge) {
		return nil // an intended unit cannot be split
	} else if err != nil || u.rebuilt || !mayWait || len(rows.Waits()) == 0 {
		return err
	}

	horizons, err := c.horizons(ctx, u)
	if err != nil {
		return err
	}

	// The table must be read after the horizons, or it might lack what they count as delivered.
	if err := stage(); err != nil && !errors.Is(err, sink.ErrTooLarge) {
		return err
	}

	return c.holdEarly(rows.Waits(), horizons)
}

const caughtUp = math.MaxInt64

// horizons returns, for each partition of the unit's topics, the timestamp of the first record that is neither delivered nor in the unit.
func (c *courier) horizons(ctx context.Context, u *unit) (map[records.Partition]int64, error) {
	group, err := c.member.Ledger(ctx)
	if err != nil {
		return nil, err
	}

	horizons := map[records.Partition]int64{}
	for member := range u.spans {
		if _, done := horizons[member]; done {
			continue
		}

		partitions, starts, ends, err := c.extent(ctx, c.member, member.Topic)
		if err != nil {
			return nil, err
		}

		for _, p := range partitions {
			next, end := max(starts[p], group[p].Offset), ends[p]
			for _, holder := range []*unit{c.uncommitted, u} {
				if holder != nil && holder.spans[p] != nil {
					next = max(next, holder.spans[p].To)
				}
			}

			if c.pipeline.UntilCaughtUp {
				end = min(end, c.pipeline.goal[p])
			}

			if horizons[p], err = c.firstTimestamp(ctx, p, next, end); err != nil {
				return nil, err
			}
		}
	}

	return horizons, nil
}

func (c *courier) firstTimestamp(ctx context.Context, p records.Partition, from, to int64) (int64, error) {
	first := int64(caughtUp)
	err := c.member.Read(ctx, p, from, to, func(segment records.Segment) error {
		err := segment.Each(func(r *records.Record) bool {
			first = r.Timestamp
			return false
		})
		if err == nil && first != caughtUp {
			return errFound
		}

		return err
	})
	if errors.Is(err, errFound) {
		err = nil
	}

	return first, err
}

// holdEarly holds each partition at its first row that must wait, and fails if there is one.
func (c *courier) holdEarly(waits []mirror.Wait, horizons map[records.Partition]int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	early := map[records.Partition]int64{}
	for _, w := range waits {
		p := records.Partition{Topic: w.Topic, Index: w.Partition}
		last := c.holds[p]

		// Waiting only for earlier records cannot deadlock, so a move falls back on that.
		patient := w.Moved && (last.offset != w.Offset || last.since.IsZero() || time.Since(last.since) < moveDelay)
		for other, horizon := range horizons {
			if other == p || other.Topic != p.Topic {
				continue
			}

			mayFollow := horizon < w.Timestamp+moveDelay.Milliseconds() || horizon == caughtUp && time.Since(time.UnixMilli(w.Timestamp)).Abs() < moveDelay
			if first, found := early[p]; (horizon < w.Timestamp || patient && mayFollow) && (!found || w.Offset < first) {
				early[p] = w.Offset
			}
		}
	}

	if len(early) == 0 {
		return nil
	}

	if c.holds == nil {
		c.holds = map[records.Partition]hold{}
	}

	failure := errRestart
	for p, offset := range early {
		h := c.holds[p]
		if h.offset != offset || h.since.IsZero() {
			h = hold{offset: offset, since: time.Now()}
		}

		if horizon := earliestBesides(p, horizons); horizon != h.horizon || h.advanced.IsZero() {
			h.horizon, h.advanced = horizon, time.Now()
		}

		h.active = true
		c.holds[p] = h

		if time.Since(h.advanced) > longestHold {
			failure = &sink.BlockedError{
				Reason: "partition_order", Remedy: "see why the topic's other partitions lag",
				Err: fmt.Errorf("%s offset %d takes an unchanged value from a change that another partition has yet to deliver", p, offset),
			}
		}
	}

	c.advanced.Store(true)

	return failure
}

func earliestBesides(p records.Partition, horizons map[records.Partition]int64) int64 {
	earliest := int64(caughtUp)
	for other, horizon := range horizons {
		if other != p && other.Topic == p.Topic {
			earliest = min(earliest, horizon)
		}
	}

	return earliest
}

// heldAt returns the offset that a partition must not pass for now.
func (l *lane) heldAt(p records.Partition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()

	if h := l.holds[p]; h.active {
		return h.offset
	}

	return math.MaxInt64
}

// releaseHolds tries the held partitions again, once all that comes before their holds is delivered.
func (r *run) releaseHolds(ctx context.Context) error {
	var held []records.Partition
	for p, next := range r.next {
		if at := r.heldAt(p); next >= at {
			held = append(held, p)
		} else if at != math.MaxInt64 {
			return nil
		}
	}

	if len(held) == 0 {
		return nil
	}

	if err := r.flush(ctx); err != nil {
		return err
	}

	for _, p := range held {
		r.mu.Lock()
		h := r.holds[p]
		h.active = false
		r.holds[p] = h
		r.mu.Unlock()
		from := r.next[p]
		r.unfollow(p)
		r.follow(p, from)
	}

	return nil
}
