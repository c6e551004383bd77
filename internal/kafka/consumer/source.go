package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

const (
	// A fetch that waits holds up the partitions that are not in it. So for hurryFor after one has paused, come or gone,
	// the broker is asked to answer at once, every pollEvery.
	hurryFor, pollEvery = time.Second, 10 * time.Millisecond
	// A partition that fails is left out for a time that doubles.
	firstRetry, maxRetry = 100 * time.Millisecond, 2 * time.Second
	promptRetries        = 3
	// rackPause is how long a leader is told no rack after a replica that it named has failed, so that it serves the records itself.
	rackPause = 30 * time.Second
	// fullFetches is how many brokers may each be asked for all the room that an inbox has. More must share it.
	fullFetches = 3
)

// source fetches from one broker.
type source struct {
	member *Member
	broker int32
	wake   chan struct{}
	// noRackUntil is under the follower's lock.
	noRackUntil time.Time
}

// round is one request's worth of cursors, each with the leader that it had then.
type round struct {
	fetchRequest
	cursors map[records.Partition]*cursor
	leaders map[records.Partition]leader
	// unchecked are those of the targets that must be checked for truncation. If there are any, the round does only that.
	unchecked map[records.Partition]fetchTarget
	// waiting is set if some partition of this broker was left out for now.
	waiting bool
}

func (s *source) run() {
	m := s.member
	for m.ctx.Err() == nil {
		r := s.nextRound()

		switch {
		case len(r.cursors) == 0 && !r.waiting:
			s.pause(nil)
		case len(r.cursors) == 0:
			s.pause(time.After(2 * pollEvery))
		case len(r.unchecked) > 0:
			s.checkForTruncation(r)
		case !s.fetch(r):
			// Whatever a broker answers, it is not asked again without a pause.
			s.pause(time.After(pollEvery))
		}
	}
}

func (s *source) pause(until <-chan time.Time) {
	select {
	case <-s.wake:
	case <-until:
	case <-s.member.ctx.Done():
	}
}

func (s *source) nextRound() *round {
	m, f := s.member, &s.member.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	now := time.Now()
	r := &round{
		fetchRequest: fetchRequest{broker: s.broker, targets: map[records.Partition]fetchTarget{}, hurried: now.Sub(f.changed) < hurryFor},
		cursors:      map[records.Partition]*cursor{}, leaders: map[records.Partition]leader{}, unchecked: map[records.Partition]fetchTarget{},
	}

	for p, c := range f.cursors {
		// A lease that has run out hands the partition back to its leader's source, which may be asleep.
		if !c.replicaUntil.IsZero() && !now.Before(c.replicaUntil) {
			c.replicaUntil = time.Time{}
			m.wakeSource(p)
		}

		current := m.leaderOf(p)
		if c.broker(current, now) == s.broker {
			r.consider(p, c, current, now)
		}
	}

	r.maxBytes = max(r.maxBytes*fullFetches/max(len(f.sources), fullFetches), 1)
	r.order = slices.SortedFunc(maps.Keys(r.cursors), func(a, b records.Partition) int {
		return cmp.Or(cmp.Compare(r.cursors[a].served, r.cursors[b].served), a.Compare(b))
	})

	if now.After(s.noRackUntil) {
		r.rack = m.fetching.Rack
	}

	return r
}

// consider adds a cursor to the round, if it is ready.
func (r *round) consider(p records.Partition, c *cursor, current leader, now time.Time) {
	if c.fetching || now.Before(c.notBefore) {
		// The others' long wait must not put off a partition's first retries.
		r.waiting = true
		r.hurried = r.hurried || !c.fetching && c.failures <= promptRetries

		return
	}

	room := c.inbox.Room()
	if room == 0 {
		if c.pausedSince.IsZero() {
			c.pausedSince = now
		}

		r.waiting = true
		r.hurried = r.hurried || now.Sub(c.pausedSince) < hurryFor

		return
	}

	c.fetching, c.pausedSince = true, time.Time{}
	r.cursors[p], r.leaders[p] = c, current
	r.maxBytes = max(r.maxBytes, room)
	r.targets[p] = fetchTarget{from: c.from, until: c.until, leaderEpoch: current.epoch}

	newLeader := current != c.leader && current.epoch != c.from.Mark.Epoch
	if (newLeader || c.fenced) && hasEpochs(c.from, current) {
		r.unchecked[p] = r.targets[p]
	}
}

// finish calls visit, under the follower's lock, for each cursor of a round that is still followed.
func (s *source) finish(r *round, visit func(records.Partition, *cursor)) {
	f := &s.member.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	f.turn++

	for p, c := range r.cursors {
		c.fetching = false
		if f.cursors[p] == c {
			visit(p, c)
		}
	}
}

func (s *source) checkForTruncation(r *round) {
	truncated, failures := s.member.askEpochEnds(s.member.ctx, s.broker, r.unchecked)

	s.finish(r, func(p records.Partition, c *cursor) {
		_, asked := r.unchecked[p]
		end, isTruncated := truncated[p]

		switch {
		case !asked:
		case isTruncated:
			s.giveUp(p, c, fmt.Errorf("%s was read up to offset %d, and is cut at %d: %w", p, c.from.Offset, end.Offset, ErrTruncated))
		case failures[p] != nil:
			s.fail(p, c, r.leaders[p], failures[p])
		default:
			c.leader, c.fenced, c.replicaUntil = r.leaders[p], false, time.Time{}
		}
	})
}

// fetch reports whether any records came.
func (s *source) fetch(r *round) bool {
	m := s.member

	results, err := m.fetch(m.ctx, m.group, &m.shelf, r.fetchRequest)
	if err != nil {
		// This client learns of brokers only from its own metadata.
		m.group.ForceMetadataRefresh()
		s.finish(r, func(p records.Partition, c *cursor) { s.retry(p, c, r.leaders[p], err) })

		return false
	}

	gotRecords := false
	for _, result := range results {
		gotRecords = gotRecords || len(result.segments) > 0
	}

	s.finish(r, func(p records.Partition, c *cursor) {
		if result, answered := results[p]; answered {
			s.apply(p, c, r.leaders[p], result, gotRecords)
		}
	})

	return gotRecords
}

// apply takes the answer for one partition. If others got records, they may have left it no room.
func (s *source) apply(p records.Partition, c *cursor, asked leader, result fetched, othersGotRecords bool) {
	if result.err != nil {
		s.fail(p, c, asked, result.err)
		return
	}

	if c.leader != asked {
		c.leader, c.replicaUntil = asked, time.Time{}
	}

	switch {
	case len(result.segments) > 0:
		s.deliver(p, c, result.segments)
	case result.replica >= 0 && s.broker == asked.broker:
		c.replica, c.replicaUntil = result.replica, time.Now().Add(replicaLease)
		s.member.wakeSource(p)
	case result.replica >= 0:
		s.retry(p, c, asked, fmt.Errorf("fetch %s: broker %d, which the leader named, names broker %d", p, s.broker, result.replica))
	case result.end <= c.from.Offset:
		c.served, c.err, c.failures = s.member.follower.turn, nil, 0
	case !othersGotRecords:
		s.retry(p, c, asked, errWithheld(p, c.from.Offset, result.end))
	}
}

func (s *source) deliver(p records.Partition, c *cursor, segments []records.Segment) {
	f := &s.member.follower
	last := &segments[len(segments)-1]

	if s.broker != c.leader.broker && !c.fromReplica {
		s.member.membership.Log.Debug("reading from a replica", zap.Stringer("partition", p), zap.Int32("broker", s.broker))
	}

	c.fromReplica = s.broker != c.leader.broker
	c.from = records.Position{Offset: last.To, Mark: last.Mark}
	c.served, c.err, c.failures = f.turn, nil, 0
	c.inbox.Put(segments)

	if c.from.Offset >= c.until {
		delete(f.cursors, p)
	}
}

// fail gives a partition up if its leader has refused it for good. A replica's word is never the last.
func (s *source) fail(p records.Partition, c *cursor, asked leader, err error) {
	refusal, refused := errors.AsType[*kerr.Error](err)
	if errors.Is(err, kerr.FencedLeaderEpoch) {
		c.fenced = true
	} else if refused && !refusal.Retriable && s.broker == asked.broker {
		s.giveUp(p, c, err)
		return
	}

	s.retry(p, c, asked, err)
}

func (s *source) giveUp(p records.Partition, c *cursor, err error) {
	delete(s.member.follower.cursors, p)
	c.inbox.Fail(p, err)
}

// retry sends a partition to its leader, whoever that then is, after a delay.
func (s *source) retry(p records.Partition, c *cursor, asked leader, err error) {
	f, now := &s.member.follower, time.Now()

	c.err, c.replicaUntil = err, time.Time{}
	c.notBefore = now.Add(min(firstRetry<<min(c.failures, 10), maxRetry))
	c.failures++

	if theLeader := f.sources[asked.broker]; theLeader != nil && theLeader != s {
		theLeader.noRackUntil = now.Add(rackPause)
	}

	wait.Signal(f.stale)
	s.member.wakeSource(p)
}
