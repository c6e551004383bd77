package registry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/wait"
)

// A registry's nodes learn of a new schema one after another, so that "not found" is believed only once it has lasted.
const (
	minAttempts          = 3
	firstPause, maxPause = 20 * time.Millisecond, time.Second
	// missesMatterFor is how long a wait that was in vain shortens the next.
	missesMatterFor = time.Minute
	maxMisses       = 4096
)

// misses are the ids that were waited for in vain. They keep a stream of bad records from costing a whole wait each.
type misses struct {
	mu     sync.Mutex
	ids    map[ID]bool
	latest time.Time
}

func (m *misses) add(id ID) {
	m.mu.Lock()
	defer m.mu.Unlock()

	if m.ids == nil || len(m.ids) == maxMisses {
		m.ids = map[ID]bool{}
	}

	m.ids[id] = true
}

// noteWait records that a wait has run to its end.
func (m *misses) noteWait() {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.latest = time.Now()
}

// deadline returns until when a schema is worth asking for.
func (m *misses) deadline(id ID, from *format.Origin, maxLag time.Duration) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()

	now := time.Now()
	if m.ids[id] {
		return now
	}

	// A schema is older than its records, so the time since the record was written counts as waited.
	if now.Sub(m.latest) < missesMatterFor && from.Record != nil && from.Record.Timestamp < now.UnixMilli() {
		return time.UnixMilli(from.Record.Timestamp).Add(maxLag)
	}

	return now.Add(maxLag)
}

// fetchPatiently asks again for as long as schema_registry.max_lag, while the registry says that it lacks a schema.
func (c *Client) fetchPatiently(ctx context.Context, wanted lookup, from *format.Origin) (*Schema, error) {
	deadline := c.misses.deadline(wanted.id, from, c.settings.MaxLag)
	pause := firstPause

	for attempt := 1; ; attempt++ {
		// Without its subject the id may be another context's, so that is left out only once no lag can explain the miss.
		isLast := attempt >= minAttempts && !time.Now().Before(deadline)

		s, err := c.fetch(ctx, wanted, isLast)

		if isLast {
			c.misses.noteWait()
		}

		if _, notFound := errors.AsType[notFoundError](err); !notFound {
			return s, err
		}

		if isLast {
			c.misses.add(wanted.id)
			return nil, err
		}

		// A load balancer may give a new connection to another node.
		c.http.CloseIdleConnections()

		if wait.Sleep(ctx, pause) != nil {
			return nil, &format.OutageError{Err: ctx.Err()}
		}

		pause = min(2*pause, maxPause)
	}
}
