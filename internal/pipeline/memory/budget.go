// Package memory shares memory_limit among pipelines.
package memory

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sinkd/sinkd/internal/wait"
)

// Budget is the process's memory for buffers.
type Budget struct {
	limit, shareCount, used, reserved atomic.Int64

	mu     sync.Mutex
	shares []*Share
}

// SetLimit may be called at any time.
func (b *Budget) SetLimit(bytes int64) {
	b.limit.Store(bytes)
	b.notifyAll()
}

// Limit returns the budget's size now.
func (b *Budget) Limit() int64 { return b.limit.Load() }

// Used returns the bytes that are reserved, and that all shares hold.
func (b *Budget) Used() int64 { return b.used.Load() + b.reserved.Load() }

// Reserve notes that bytes more, or fewer, are held outside the shares, which shrink by as much.
func (b *Budget) Reserve(bytes int64) {
	b.reserved.Add(bytes)
	b.notifyAll()
}

func (b *Budget) notifyAll() {
	b.mu.Lock()
	defer b.mu.Unlock()

	for _, share := range b.shares {
		wait.Signal(share.changed)
	}
}

// shared leaves the shares a quarter whatever is reserved, so that delivery never waits for other work.
func (b *Budget) shared() int64 {
	limit := b.Limit()
	return max(limit-b.reserved.Load(), limit/4)
}

// Use is what memory is held for.
type Use int

// The uses, in the order in which a record passes through them.
const (
	// Queued is fetched and waiting to be decoded.
	Queued Use = iota
	// Parked is Queued for a table that is waiting, and so must not keep others from fetching.
	Parked
	// Decompressing is what a codec remembers while a large batch is read in pieces.
	Decompressing
	// Decoded is waiting to join a unit.
	Decoded
	// Filling is in a unit that is still open.
	Filling
	// Delivering is in a unit that will be freed without anyone's help.
	Delivering
	uses
)

// Share is one pipeline's equal part, so that one destination's outage starves no other.
type Share struct {
	budget *Budget
	held   [uses]atomic.Int64
	// watcher is held by the one caller of Wait that changed wakes. The others queue for it.
	watcher, changed chan struct{}
}

// NewShare makes the other shares smaller until it is closed.
func (b *Budget) NewShare() *Share {
	s := &Share{budget: b, watcher: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	b.changeShares(func(shares []*Share) []*Share { return append(shares, s) })

	return s
}

// Close gives the share back.
func (s *Share) Close() {
	s.budget.changeShares(func(shares []*Share) []*Share {
		return slices.DeleteFunc(shares, func(other *Share) bool { return other == s })
	})
}

func (b *Budget) changeShares(change func([]*Share) []*Share) {
	defer b.notifyAll()

	b.mu.Lock()
	defer b.mu.Unlock()

	b.shares = change(b.shares)
	b.shareCount.Store(int64(len(b.shares)))
}

// Limit returns the share's size now.
func (s *Share) Limit() int64 { return s.budget.shared() / max(s.budget.shareCount.Load(), 1) }

// Held returns the bytes held for a use.
func (s *Share) Held(use Use) int64 { return s.held[use].Load() }

// Spent reports whether the share is used up.
func (s *Share) Spent() bool {
	var total int64
	for use := range uses {
		total += s.Held(use)
	}

	return total >= s.Limit()
}

// Add notes that bytes more, or fewer, are held for a use.
func (s *Share) Add(use Use, bytes int) {
	s.held[use].Add(int64(bytes))
	s.budget.used.Add(int64(bytes))
	wait.Signal(s.changed)
}

// Wait returns once ready is true. That is asked again whenever the share's limit or what it holds has changed.
func (s *Share) Wait(ctx context.Context, ready func() bool) error {
	select {
	case s.watcher <- struct{}{}:
		defer func() { <-s.watcher }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	for !ready() {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	return nil
}

// Move notes that bytes have passed from one use to another.
func (s *Share) Move(from, to Use, bytes int) {
	s.Add(to, bytes)
	s.Add(from, -bytes)
}
