// Package schemacache keeps what is worked out once for each schema, within a bound.
package schemacache

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/format"
)

const (
	// MaxEntries and maxWeight bound a cache; the least recently used entries make room.
	MaxEntries = 4096
	maxWeight  = 64 << 20
	// failureTTL is how long a failure is repeated without another attempt.
	failureTTL = 5 * time.Second
)

// loader makes a value, and estimates the bytes that it holds.
type loader[V any] func(ctx context.Context) (value V, weight int, err error)

// Cache loads each key once, however many goroutines ask for it at a time. The zero value is ready.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[K, V]
	byUse   list.List // of the loaded entries, latest first
	weight  int
}

type entry[K comparable, V any] struct {
	key    K
	loaded chan struct{}
	place  *list.Element

	value     V
	weight    int
	err       error
	expires   time.Time // of err
	abandoned bool      // the loading goroutine's context ended
}

// Get returns the value for key, calling load unless it is held or being loaded.
// A failure is remembered briefly, but a *format.OutageError not at all.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load loader[V]) (V, error) {
	for {
		e, isNew := c.find(key)
		if isNew {
			e.value, e.weight, e.err = load(ctx)
			e.abandoned = e.err != nil && ctx.Err() != nil
			if e.abandoned {
				e.err = &format.OutageError{Err: ctx.Err()}
			}

			c.settle(e)

			return e.value, e.err
		}

		select {
		case <-e.loaded:
			if !e.abandoned {
				return e.value, e.err
			}
		case <-ctx.Done():
			var none V
			return none, &format.OutageError{Err: ctx.Err()}
		}
	}
}

// Len returns the number of entries held.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()

	return len(c.entries)
}

func (c *Cache[K, V]) find(key K) (e *entry[K, V], isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	e = c.entries[key]
	if e != nil {
		if e.place == nil {
			return e, false
		}

		if e.err == nil || time.Now().Before(e.expires) {
			c.byUse.MoveToFront(e.place)
			return e, false
		}

		c.remove(e)
	}

	if c.entries == nil {
		c.entries = map[K]*entry[K, V]{}
	}

	e = &entry[K, V]{key: key, loaded: make(chan struct{})}
	c.entries[key] = e

	return e, true
}

func (c *Cache[K, V]) settle(e *entry[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.loaded)

	if _, outage := errors.AsType[*format.OutageError](e.err); outage {
		delete(c.entries, e.key)
		return
	}

	e.expires = time.Now().Add(failureTTL)
	e.place = c.byUse.PushFront(e)

	c.weight += e.weight
	for c.byUse.Len() > MaxEntries || c.weight > maxWeight && c.byUse.Len() > 1 {
		c.remove(c.byUse.Back().Value.(*entry[K, V]))
	}
}

func (c *Cache[K, V]) remove(e *entry[K, V]) {
	c.byUse.Remove(e.place)
	c.weight -= e.weight
	delete(c.entries, e.key)
}
