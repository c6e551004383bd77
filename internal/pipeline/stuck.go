package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

// stuckAfter is how long a partition may be behind without moving before that is reported, whatever the cause.
const stuckAfter = 30 * time.Second

// movement is when a partition last moved, or last had no need to.
type movement struct {
	// read is the furthest since the last commit, so that reading the same records again and again is no movement.
	read, committed int64
	at              time.Time
}

// step is a request that a lane is waiting for.
type step struct {
	stage string
	since time.Time
}

// watchStuck has a goroutine of its own, since whatever holds up a partition may hold up the lag watcher too.
func (p *Pipeline) watchStuck(ctx context.Context, member Member) {
	for wait.Sleep(ctx, p.lagInterval()) == nil {
		for _, l := range p.allLanes() {
			l.reportStuck(member)
		}
	}
}

// reportStuck counts the stuck partitions, and gives a stall to those that have none which says why.
func (l *lane) reportStuck(member Member) {
	const maxListed = 5

	stuck := l.findStuck(time.Now())
	l.metrics.Stuck(len(stuck))

	var lines []string
	for _, at := range stuck {
		if !l.stalls.has(at.partition.String()) {
			lines = append(lines, fmt.Sprintf("%s has not moved from offset %d for %s or more: %v",
				at.partition, at.offset, stuckAfter, l.lastError(member, at.partition)))
		}
	}

	if len(stuck) == 0 {
		l.stalls.clear(stuckStall)
	}

	if len(lines) == 0 || l.stalls.has(tableStall) {
		l.stalls.forget(stuckStall)
		return
	}

	if more := len(lines) - maxListed; more > 0 {
		lines = append(lines[:maxListed], fmt.Sprintf("and %d more", more))
	}

	l.stalls.set(stuckStall, stuckStall, errors.New(strings.Join(lines, ". ")))
}

// findStuck returns the stuck partitions with their committed offsets.
func (l *lane) findStuck(now time.Time) (stuck []position) {
	// Otherwise, what has been read is only waiting for its unit to fill.
	delivering := l.undelivered.Load() > 0 || l.stalls.has(tableStall)

	l.mu.Lock()
	defer l.mu.Unlock()

	sample, before := &l.progress.lag, l.progress.movements

	l.progress.movements = make(map[records.Partition]movement, len(l.progress.owned))

	for _, p := range l.progress.owned {
		committed := l.progress.offsetOf(p)
		read := max(committed, l.progress.read[p])
		behind := sample.failures[p] != nil || sample.ends[p] > read || read > committed && delivering

		last, seen := before[p]
		if !seen || !behind || committed != last.committed || read > last.read {
			last = movement{read: read, committed: committed, at: now}
		}

		l.progress.movements[p] = last

		if now.Sub(last.at) >= stuckAfter {
			stuck = append(stuck, position{p, committed})
		}
	}

	return stuck
}

// lastError returns the best that is known of why a partition does not move.
func (l *lane) lastError(member Member, p records.Partition) error {
	if err := member.FetchError(p); err != nil {
		return kafka.Explain(err)
	}

	l.mu.Lock()
	err := l.progress.lag.failures[p]
	l.mu.Unlock()

	waiting, changedAt := l.step.Load(), l.changedAt.Load()

	switch {
	case err != nil:
		return kafka.Explain(err)
	case changedAt != nil && time.Since(*changedAt) < stuckAfter:
		return errors.New("records are changing the table's columns, and all of its partitions wait for each change")
	case waiting != nil:
		return fmt.Errorf("the table has been at the stage %s for %s", waiting.stage, time.Since(waiting.since).Round(time.Second))
	case l.pipeline.Memory.Spent():
		return errors.New("the pipeline's share of memory_limit is spent; see which of its tables is waiting")
	default:
		return errors.New("no request has failed; the brokers or the schema registry may be slow to answer")
	}
}

// noteRead records that a partition's records before an offset are in units.
func (l *lane) noteRead(p records.Partition, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.progress.read[p] = offset
}
