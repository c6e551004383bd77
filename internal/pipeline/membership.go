package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

// revokeTimeout is how long a lane may take to finish before its partitions
// move. It is well within the time that the group waits for a member.
const revokeTimeout = 20 * time.Second

// membership is the pipeline for as long as it is one member of its group. It implements consumer.Listener.
type membership struct {
	*Pipeline
	member Member
	ctx    context.Context // the membership's lifetime, for the group's callbacks

	// turn is a lock that is held while lanes drain. Waiting for a mutex would stop the simulation's clock.
	turn    chan struct{}
	workers map[*lane]*worker
	closed  bool
}

// worker runs a lane for one set of partitions.
type worker struct {
	partitions []records.Partition
	drain      chan struct{}
	cancel     context.CancelFunc
	ended      chan struct{}
}

func (p *Pipeline) runMembership(drain, abort context.Context, member Member) error {
	ctx, cancel := context.WithCancel(member.Context())
	defer cancel()
	defer context.AfterFunc(abort, cancel)()

	m := &membership{Pipeline: p, member: member, ctx: ctx, turn: make(chan struct{}, 1), workers: map[*lane]*worker{}}
	if err := member.Join(m); err != nil {
		return err
	}

	var watching sync.WaitGroup
	watching.Go(func() { p.watchLag(ctx, member) })
	watching.Go(func() { p.watchStuck(ctx, member) })

	defer watching.Wait()
	defer cancel()
	defer m.close()

	var poll <-chan time.Time
	for {
		if p.UntilCaughtUp {
			if p.reachedGoal(ctx, member) {
				return errCaughtUp
			}

			poll = time.After(250 * time.Millisecond)
		}

		select {
		case <-p.progressed:
		case <-poll:
		case <-drain.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// close drains every lane, for as long as the membership's context allows.
func (m *membership) close() {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()

	m.closed = true
	m.setJoined(false)

	for _, w := range m.workers {
		close(w.drain)
	}

	for l, w := range m.workers {
		<-w.ended
		l.own(nil, false)
	}

	clear(m.workers)
}

func (p *Pipeline) setJoined(joined bool) {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.joined = joined
}

func (m *membership) Trouble(err error) {
	m.stalls.set(groupStall, "kafka", fmt.Errorf("group %s: %w", m.Config.Group, err))
	wait.Signal(m.progressed)
}

func (m *membership) Assigned(partitions []records.Partition) {
	m.stalls.clear(groupStall)

	if len(partitions) > 0 {
		m.Log.Info("partitions assigned", zap.Int("count", len(partitions)))
	}

	m.reassign(partitions, false, func(owned, given []records.Partition) []records.Partition {
		owned = slices.Concat(owned, given)
		slices.SortFunc(owned, records.Partition.Compare)

		return slices.Compact(owned)
	})

	m.setJoined(m.ctx.Err() == nil)
}

func (m *membership) Revoked(partitions []records.Partition, lost bool) {
	if len(partitions) > 0 && m.ctx.Err() == nil {
		m.Log.Info("partitions revoked", zap.Int("count", len(partitions)), zap.Bool("lost", lost))
	}

	m.reassign(partitions, lost, func(owned, taken []records.Partition) []records.Partition {
		return slices.DeleteFunc(slices.Clone(owned), func(p records.Partition) bool { return slices.Contains(taken, p) })
	})
}

// reassign ends the workers of the lanes that the partitions belong to, and starts them again with their new sets.
func (m *membership) reassign(partitions []records.Partition, atOnce bool, change func(owned, moved []records.Partition) []records.Partition) {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()

	if m.closed {
		return
	}

	moved := map[*lane][]records.Partition{}
	for _, p := range partitions {
		l := m.lane(p.Topic)
		moved[l] = append(moved[l], p)
	}

	for l := range moved {
		if w := m.workers[l]; w != nil {
			close(w.drain)

			if atOnce {
				w.cancel()
			}

			defer time.AfterFunc(revokeTimeout, w.cancel).Stop()
		}
	}

	for l, partitions := range moved {
		var owned []records.Partition
		if w := m.workers[l]; w != nil {
			<-w.ended
			owned = w.partitions
			delete(m.workers, l)
		}

		owned = change(owned, partitions)
		l.own(owned, true)

		if len(owned) > 0 {
			m.workers[l] = m.startWorker(l, owned)
		}
	}
}

func (m *membership) startWorker(l *lane, partitions []records.Partition) *worker {
	ctx, cancel := context.WithCancel(m.ctx)
	w := &worker{partitions: partitions, drain: make(chan struct{}), cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		defer cancel()

		l.work(ctx, w.drain, m.member, partitions)
	}()

	return w
}
