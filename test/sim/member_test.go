package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// member keeps the promises of consumer.Member, which has tests of its own, and no more.
type member struct {
	*process
	ctx   context.Context
	end   context.CancelCauseFunc
	loops sync.WaitGroup
	// ownership is held while a commit or a read of the group is in flight, and by revocation.
	ownership chan struct{}
	owned     []records.Partition

	// These are under the world's lock.

	id         string
	generation int
	topicIDs   map[string]string

	following sync.Mutex
	cursors   map[records.Partition]context.CancelFunc
}

func (p *process) newMember() (pipeline.Member, error) {
	m := &member{process: p, ownership: make(chan struct{}, 1), topicIDs: map[string]string{}, cursors: map[records.Partition]context.CancelFunc{}}
	m.ctx, m.end = context.WithCancelCause(context.Background())

	return m, nil
}

func (m *member) Context() context.Context { return m.ctx }

func (m *member) Evict(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}

	return m.call(ctx, request{step: "leave", effect: func(*rand.Rand) error {
		m.removeMember(id)
		return nil
	}})
}

func (m *member) Leave() (id string) {
	m.end(context.Canceled)
	m.loops.Wait()
	m.locked(func() { id = m.id })
	_ = m.Evict(context.Background(), id)

	return id
}

func (m *member) Join(listener consumer.Listener) error {
	m.loops.Go(func() {
		for m.ctx.Err() == nil {
			m.stayInGroup(listener)
		}
	})

	return nil
}

// stayInGroup joins under a new id, and returns when that is no longer known.
func (m *member) stayInGroup(listener consumer.Listener) {
	var id string
	m.locked(func() { id = fmt.Sprintf("%s-%04x", m.name, m.dice(m.name+" member id").Uint32()) })

	if m.call(m.ctx, request{step: "join", effect: func(*rand.Rand) error {
		m.group.heard[id] = time.Now()
		m.rebalance()

		return nil
	}}) != nil {
		sleep(m.ctx.Done(), heartbeat)
		return
	}

	m.locked(func() { m.id = id })

	alive, out := context.WithCancel(m.ctx)
	defer out()

	// Heartbeats go on while the listener is busy.
	m.loops.Go(func() {
		for sleep(alive.Done(), heartbeat) {
			_ = m.call(alive, request{step: "heartbeat", routine: true, effect: func(*rand.Rand) error {
				m.touch(id)
				return nil
			}})
		}
	})

	latest := 0
	for round := 1; m.ctx.Err() == nil; round++ {
		held := m.owned
		given, err := ask(m.ctx, m.process, request{step: "sync", routine: true}, func() (assignment, error) {
			// Kafka tells a request that was overtaken by its generation.
			latest = max(latest, round)
			if round < latest {
				return assignment{}, kerr.IllegalGeneration
			}

			return m.assign(id, held)
		})
		if errors.Is(err, kerr.UnknownMemberID) {
			break
		}

		if err != nil || !m.adopt(listener, given) {
			sleep(m.ctx.Done(), heartbeat)
		}
	}

	lost := m.owned
	m.own(nil)
	listener.Revoked(lost, true)
}

func without(all, some []records.Partition) []records.Partition {
	return slices.DeleteFunc(slices.Clone(all), func(p records.Partition) bool { return slices.Contains(some, p) })
}

// adopt reports whether it let go of anything, which the coordinator should hear at once.
func (m *member) adopt(listener consumer.Listener, given assignment) bool {
	m.locked(func() { m.generation = given.generation })

	released, gained := without(m.owned, given.partitions), without(given.partitions, m.owned)
	if len(released) > 0 {
		listener.Revoked(released, false)
	}

	m.own(given.partitions)

	if len(gained) > 0 {
		listener.Assigned(gained)
	}

	return len(released) > 0
}

func (m *member) own(partitions []records.Partition) {
	m.ownership <- struct{}{}
	m.owned = partitions
	<-m.ownership
}

// inTurn runs one group request at a time, each to its end even if its caller stops waiting.
func inTurn[T any](ctx context.Context, m *member, do func() (T, error)) (none T, err error) {
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}

	select {
	case m.ownership <- struct{}{}:
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}

	var result T
	done := make(chan error, 1)
	m.running.Go(func() {
		var err error
		result, err = do()
		<-m.ownership
		done <- err
	})

	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func (m *member) Ledger(ctx context.Context) (ledger.Group, error) {
	return inTurn(ctx, m, func() (ledger.Group, error) {
		return ask(m.ctx, m.process, request{step: "read group"}, func() (ledger.Group, error) { return m.ledger(), nil })
	})
}

func (m *member) Commit(ctx context.Context, entries ledger.Group) error {
	// Encoded at once, as the caller may change its intents while a late request is on its way.
	commits := map[records.Partition]ledger.Commit{}
	step := "commit"
	for p, entry := range entries {
		commits[p] = entry.Commit()
		if entry.Open != nil {
			step = "intend"
		}
	}

	for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		_, err := inTurn(ctx, m, func() (struct{}, error) { return struct{}{}, m.send(step, must(ledger.Decode(commits))) })
		if !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, kerr.IllegalGeneration) && !errors.Is(err, kerr.RequestTimedOut) {
			return err
		}

		sleep(ctx.Done(), delay)
	}
}

func (m *member) send(step string, entries ledger.Group) error {
	if len(without(slices.Collect(maps.Keys(entries)), m.owned)) > 0 {
		return consumer.ErrNotOwner
	}

	m.mu.Lock()
	id, generation, topicIDs := m.id, m.generation, maps.Clone(m.topicIDs)
	m.mu.Unlock()

	err := m.call(m.ctx, request{step: step, effect: func(r *rand.Rand) error { return m.commit(r, id, generation, topicIDs, entries) }})
	if errors.Is(err, kerr.IllegalGeneration) {
		m.locked(func() { m.generation = m.group.generation })
	} else if _, answered := errors.AsType[*kerr.Error](err); err != nil && !answered || errors.Is(err, kerr.UnknownTopicID) {
		m.end(err)
	}

	return err
}

func (m *member) GroupCommits(ctx context.Context, _ string) (map[records.Partition]ledger.Commit, error) {
	return ask(ctx, m.process, request{step: "read offsets", routine: true}, func() (map[records.Partition]ledger.Commit, error) {
		return maps.Clone(m.commits), nil
	})
}

func (m *member) SetGroupCommits(context.Context, string, map[records.Partition]ledger.Commit) error {
	return errors.New("the simulation starts from the earliest offset, which needs no seeding")
}
