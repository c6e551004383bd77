package template

import (
	"slices"
	"sync"
	"time"
)

const (
	maxIdle  = 16
	idleLife = time.Minute
	// largestKeptRow spares the pool the buffers that an unusual row has grown.
	largestKeptRow = 1_000_000
)

// Pool lends projections, which unlike plans hold buffers and so serve one reader at a time. It keeps
// at most 16 idle, each for a minute; give each worker its own. The zero value is ready, and is safe
// for concurrent use.
type Pool[Projection any] struct {
	mu sync.Mutex
	// idle has the longest idle first.
	idle    []idleProjection[Projection]
	sweeper *time.Timer
}

type idleProjection[Projection any] struct {
	key        Key
	projection Projection
	since      time.Time
}

// Lease takes the projection for a key out of the pool, or builds one.
func (p *Pool[Projection]) Lease(key Key, build func() (Projection, error)) (Projection, error) {
	p.mu.Lock()

	for i, idle := range slices.Backward(p.idle) {
		if idle.key == key {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.mu.Unlock()

			return idle.projection, nil
		}
	}

	p.mu.Unlock()

	return build()
}

// Return ends a lease, given the bytes of the largest row that it saw. After a row over 1 MB the projection is dropped.
func (p *Pool[Projection]) Return(key Key, projection Projection, largestRow int) {
	if largestRow > largestKeptRow {
		return
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	if len(p.idle) == maxIdle {
		p.idle = slices.Delete(p.idle, 0, 1)
	}

	p.idle = append(p.idle, idleProjection[Projection]{key, projection, time.Now()})

	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleLife, p.sweep)
	}
}

func (p *Pool[Projection]) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.idle = slices.DeleteFunc(p.idle, func(idle idleProjection[Projection]) bool { return time.Since(idle.since) >= idleLife })

	p.sweeper = nil
	if len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(idleLife-time.Since(p.idle[0].since), p.sweep)
	}
}
