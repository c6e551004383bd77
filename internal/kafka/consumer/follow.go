package consumer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Inbox receives a followed partition's records. Its methods must not block or call the Member.
type Inbox interface {
	// Room returns how many bytes to fetch now; none, to pause.
	Room() int
	Put(segments []records.Segment)
	// Fail ends the following of a partition, after all that was Put.
	Fail(p records.Partition, err error)
}

const (
	// idleWait is how long a broker may hold a fetch when every partition is in it.
	idleWait = 250 * time.Millisecond
	// A fetch costs CPU for each partition in it, so a long one is held for longer. Records end the wait at once.
	idleWaitEach, longestWait = 5 * time.Millisecond, 2 * time.Second
	// busyWait applies while a paused partition may need its turn at any moment.
	busyWait = 10 * time.Millisecond
	// leaderCheck is how often leaders, and with them topic ids, are read without cause.
	leaderCheck = 30 * time.Second
)

type cursor struct {
	span
	inbox Inbox
	// served orders cursors, so that a busy partition cannot starve the rest.
	served   uint64
	fetching bool
	// notBefore delays a partition whose leader refused it.
	notBefore time.Time
}

// follower keeps one fetch going to each broker that leads a followed partition.
type follower struct {
	mu      sync.Mutex
	cursors map[records.Partition]*cursor
	brokers map[int32]chan struct{} // wakes each broker's loop
	turn    uint64
	changed time.Time
	stale   chan struct{} // asks for leaders to be read again
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Follow sends a partition's offsets [from, until) to an inbox. TopicID must have been called for it.
func (m *Member) Follow(p records.Partition, from, until int64, inbox Inbox) {
	f := &m.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	if from < until {
		f.cursors[p], f.changed = &cursor{span: span{from, until}, inbox: inbox}, time.Now()
		m.wakeLeader(p)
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

	for _, wake := range m.follower.brokers {
		signal(wake)
	}
}

// wakeLeader needs the follower's lock.
func (m *Member) wakeLeader(p records.Partition) {
	_, leader := m.locate(p)
	switch wake := m.follower.brokers[leader]; {
	case leader < 0:
		signal(m.follower.stale)
	case wake != nil:
		signal(wake)
	case m.ctx.Err() == nil:
		wake = make(chan struct{}, 1)
		m.follower.brokers[leader] = wake
		m.loops.Go(func() { m.fetchFrom(leader, wake) })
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
			m.wakeLeader(p)
		}

		f.mu.Unlock()
		_ = sleep(m.ctx, idleWait)
	}
}

func (m *Member) fetchFrom(broker int32, wake chan struct{}) {
	for m.ctx.Err() == nil {
		request, cursors, paused := m.nextFetch(broker)
		if len(cursors) == 0 {
			var retry <-chan time.Time
			if paused {
				retry = time.After(2 * busyWait)
			}

			select {
			case <-wake:
			case <-retry:
			case <-m.ctx.Done():
			}

			continue
		}

		results, err := m.fetch(m.ctx, m.group, request)
		m.handOut(cursors, results)

		if err != nil {
			// This client learns of brokers only from its own metadata.
			m.group.ForceMetadataRefresh()
			signal(m.follower.stale)
			_ = sleep(m.ctx, idleWait)
		}
	}
}

func (m *Member) nextFetch(broker int32) (request fetchRequest, cursors map[records.Partition]*cursor, paused bool) {
	f := &m.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	now := time.Now()
	request = fetchRequest{broker: broker, spans: map[records.Partition]span{}}

	cursors = map[records.Partition]*cursor{}
	for p, c := range f.cursors {
		if _, leader := m.locate(p); leader != broker {
			continue
		}

		room := c.inbox.Room()
		if room == 0 || c.fetching || now.Before(c.notBefore) {
			paused = true
			continue
		}

		c.fetching, cursors[p], request.spans[p], request.maxBytes = true, c, c.span, max(request.maxBytes, room)
	}

	request.order = slices.SortedFunc(maps.Keys(cursors), func(a, b records.Partition) int {
		return cmp.Or(cmp.Compare(cursors[a].served, cursors[b].served), a.Compare(b))
	})

	request.wait = min(max(time.Duration(len(cursors))*idleWaitEach, idleWait), longestWait)
	if paused || now.Sub(f.changed) < time.Second {
		request.wait = busyWait
	}

	return request, cursors, paused
}

func (m *Member) handOut(cursors map[records.Partition]*cursor, results map[records.Partition]fetched) {
	f := &m.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	f.turn++
	for p, c := range cursors {
		result := results[p]
		c.fetching = false

		switch {
		case f.cursors[p] != c:
		case kerr.IsRetriable(result.err):
			c.notBefore = time.Now().Add(idleWait)
			signal(f.stale)
		case result.err != nil:
			delete(f.cursors, p)
			c.inbox.Fail(p, result.err)
		case len(result.segments) > 0:
			c.from, c.served = result.segments[len(result.segments)-1].To, f.turn
			c.inbox.Put(result.segments)

			if c.from >= c.until {
				delete(f.cursors, p)
			}
		}
	}
}
