package consumer

import (
	"errors"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

// Inbox receives a followed partition's records. Its methods must not block or call the Member.
type Inbox interface {
	// Room returns how many bytes to fetch now; none, to pause.
	Room() int
	// Put may be given large segments.
	Put(segments []records.Segment)
	// Fail ends the following of a partition, after all that was Put.
	Fail(p records.Partition, err error)
}

const (
	// leaderCheck is how often leaders, and with them topic ids, are read without cause, and leaderCheckGap the least time between two reads.
	leaderCheck, leaderCheckGap = 30 * time.Second, 250 * time.Millisecond
	// replicaLease is how long a replica is read before the leader is asked again, who may know a better one by then.
	replicaLease = 5 * time.Minute
)

// cursor is how far a partition has been fetched, and where the next fetch goes.
type cursor struct {
	from  records.Position
	until int64
	inbox Inbox

	// leader is the one that from is known to hold for. Any other must first be asked about truncation,
	// and so must this one if a broker has fenced it off.
	leader leader
	fenced bool
	// replica is read in place of that leader until replicaUntil.
	replica      int32
	replicaUntil time.Time
	// fromReplica is set if the last records came from one.
	fromReplica bool

	// served is the turn in which the partition last got all that it could expect. The longest unserved goes first.
	served   uint64
	fetching bool
	// pausedSince is zero unless the inbox had no room when it was last asked.
	pausedSince time.Time

	// err is the last of so many failures in a row, which delay the next fetch until notBefore.
	err       error
	failures  int
	notBefore time.Time
}

// broker returns the one to fetch from, given the partition's leader now.
func (c *cursor) broker(current leader, now time.Time) int32 {
	if current == c.leader && now.Before(c.replicaUntil) {
		return c.replica
	}

	return current.broker
}

// follower keeps one fetch going to each broker that a followed partition is read from.
type follower struct {
	mu      sync.Mutex
	cursors map[records.Partition]*cursor
	sources map[int32]*source
	turn    uint64
	changed time.Time
	stale   chan struct{} // asks for leaders to be read again
}

// Follow sends a partition's offsets [from, until) to an inbox. TopicID must have been called for it.
// The inbox fails with ErrTruncated if a new leader lacks some of what came before.
func (m *Member) Follow(p records.Partition, from records.Position, until int64, inbox Inbox) {
	f := &m.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	if from.Offset < until {
		f.cursors[p] = &cursor{from: from, until: until, inbox: inbox, leader: leader{-1, -1}}
		f.changed = time.Now()
		m.wakeSource(p)
	}
}

// Unfollow stops a partition. Nothing more of it reaches the inbox once it returns.
func (m *Member) Unfollow(p records.Partition) {
	m.follower.mu.Lock()
	defer m.follower.mu.Unlock()

	delete(m.follower.cursors, p)
	m.follower.changed = time.Now()
}

// Wake says that an inbox may have room again.
func (m *Member) Wake() {
	m.follower.mu.Lock()
	defer m.follower.mu.Unlock()

	for _, s := range m.follower.sources {
		wait.Signal(s.wake)
	}
}

// FetchError returns what keeps a followed partition from being fetched, or nil if nothing does.
func (m *Member) FetchError(p records.Partition) error {
	m.follower.mu.Lock()
	defer m.follower.mu.Unlock()

	c := m.follower.cursors[p]
	switch {
	case c == nil:
		return nil
	case m.leaderOf(p).broker < 0:
		return errNoLeader
	default:
		return c.err
	}
}

// wakeSource needs the follower's lock.
func (m *Member) wakeSource(p records.Partition) {
	f := &m.follower
	broker := f.cursors[p].broker(m.leaderOf(p), time.Now())

	switch {
	case broker < 0:
		wait.Signal(f.stale)
	case f.sources[broker] != nil:
		wait.Signal(f.sources[broker].wake)
	case m.ctx.Err() == nil:
		f.sources[broker] = &source{member: m, broker: broker, wake: make(chan struct{}, 1)}
		m.loops.Go(f.sources[broker].run)
	}
}

// trackLeaders reads leaders when a fetch found them stale, and now and then.
func (m *Member) trackLeaders() {
	f := &m.follower
	for {
		select {
		case <-f.stale:
		case <-time.After(leaderCheck):
		case <-m.ctx.Done():
			return
		}

		// Topics that are not being fetched count too: a blocked partition's may be recreated.
		if err := m.refresh(m.ctx, m.knownTopics()); errors.Is(err, ErrTopicChanged) {
			m.end(err)
		}

		f.mu.Lock()

		for p := range f.cursors {
			m.wakeSource(p)
		}

		f.mu.Unlock()
		_ = wait.Sleep(m.ctx, leaderCheckGap)
	}
}
