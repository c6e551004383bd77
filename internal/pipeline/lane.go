package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// lane delivers the partitions whose topics go to one table. It outlives memberships, and has what one run leaves to the next.
//
// A run has two goroutines: the filler cuts units, and the publisher delivers them. Runs never overlap.
type lane struct {
	// These never change, or are safe for any goroutine.

	*deliver.Log
	pipeline *Pipeline
	// id tells the lane's table from all others. name is for people.
	id, name string
	// topic is any of those that go to the table.
	topic   string
	metrics metrics.Table
	stalls  stalls
	// cutEarly asks the filler to end its unit, so that its memory is freed.
	cutEarly chan struct{}
	// filling is the size of the unit that is being filled.
	filling atomic.Int64
	// undelivered counts the units that have been cut, and are not yet published.
	undelivered atomic.Int64
	// step is nil unless a request is under way. Of two at once it is the later.
	step atomic.Pointer[step]
	// changedAt is when a change to a table last began or ended. It is nil if there has been none.
	changedAt atomic.Pointer[time.Time]
	// advanced is set by any progress, and makes the next failure the first.
	advanced   atomic.Bool
	rowLimit   rowLimit
	rejections rejections
	holds      cdc.Holds

	// The filler owns these.

	tables *deliver.Tables

	// The publisher owns these. While a run recovers, the filler's goroutine plays its part.

	// published is the last unit that is known to be in the destination.
	published string
	lettered  letteredRows

	// mu guards progress, which the publisher and the lag watcher write and anyone reads.
	mu       sync.Mutex
	progress progress
}

type position struct {
	partition records.Partition
	offset    int64
}

func newLane(p *Pipeline, id, name, topic string) *lane {
	l := &lane{
		Log: deliver.NewLog(p.Log.With(zap.String("table", name))), pipeline: p, id: id, name: name, topic: topic,
		metrics: p.Metrics.Table(name), cutEarly: make(chan struct{}, 1),
	}

	l.tables = deliver.NewTables(p.Destination, topic, p.Codec, deliver.PolicyOf(p.Config), l)
	l.tables.RoutedObserver = l.observerOf
	l.progress.routedMetrics = map[string]metrics.Table{}
	l.stalls = stalls{log: l.Logger, gauge: l.metrics.Blocked}

	return l
}

// work makes runs until it is drained or cancelled.
func (l *lane) work(ctx context.Context, drain <-chan struct{}, member Member, partitions []records.Partition) {
	stopped, stop := context.WithCancel(ctx)
	defer stop()

	go func() {
		select {
		case <-drain:
			stop()
		case <-stopped.Done():
		}
	}()

	// Under a new assignment the same offsets may be those of a recreated topic.
	l.rejections.forgetSkips()
	l.warnOfNamesakes(partitions)

	ctx = wait.WithListener(ctx, l.noteWait)

	var delay backoff
	for stopped.Err() == nil {
		err := newFiller(l, member, partitions).run(ctx, drain)
		if err == nil || ctx.Err() != nil {
			return
		}

		if l.skipIfAsked(ctx, member, err) {
			continue
		}

		if l.advanced.Swap(false) {
			delay = backoff{}
		}

		l.fail(err, delay.next > time.Second)
		delay.wait(stopped.Done(), l.pipeline.Random())
	}
}

// noteWait shows a call to the destination that is taking long, for as long as it does.
func (l *lane) noteWait(cause error) {
	if cause == nil {
		l.stalls.forget(waitStall)
		return
	}

	l.stalls.set(waitStall, "slow", fmt.Errorf("table %s: %w", l.name, cause))
}

// errRestart ends a run that can do better by starting again.
var errRestart = errors.New("starting again")

// restartAtOnce is errRestart for a run that has changed what stopped it, and so need not wait.
func (l *lane) restartAtOnce() error {
	l.advanced.Store(true)
	return errRestart
}

// stageError names the stage of delivery that failed.
type stageError struct {
	stage string
	err   error
}

func (e *stageError) Error() string { return e.err.Error() }
func (e *stageError) Unwrap() error { return e.err }

// Step implements deliver.Observer. It times one stage of delivery, and labels its failure.
func (l *lane) Step(stage string, do func() error) error {
	current := &step{stage: stage, since: time.Now()}
	l.step.Store(current)
	err := do()
	l.step.CompareAndSwap(current, nil)
	l.pipeline.Metrics.Stage(stage, time.Since(current.since))

	if _, labelled := errors.AsType[*stageError](err); err != nil && !labelled {
		return &stageError{stage, err}
	}

	return err
}

// PlanBuilt implements deliver.Observer.
func (l *lane) PlanBuilt() { l.metrics.PlanBuilt() }

// TableChanged implements deliver.Observer.
func (l *lane) TableChanged(before sink.Description, changes []ddl.Change) {
	l.noteChanges(decode.DefaultRoute, before, changes)
}

func (l *lane) noteChanges(route string, before sink.Description, changes []ddl.Change) {
	l.Log.TableChanged(before, changes)

	if !before.Exists {
		l.noteChange(route, "create", fmt.Sprintf("create with %d columns", len(changes)))
		return
	}

	for _, change := range changes {
		l.noteChange(route, string(change.Kind), change.String())
	}
}

// fail reports why a run ended. One that only has to start again is no failure, unless that keeps happening.
func (l *lane) fail(err error, repeated bool) {
	if !repeated && (errors.Is(err, sink.ErrStale) || errors.Is(err, errRestart)) {
		l.Debug("starting again from the last commit", zap.Error(err))
		return
	}

	stage := "fetch"
	if failed, ok := errors.AsType[*stageError](err); ok {
		stage = failed.stage
	} else if errors.Is(err, deliver.ErrNoEffect) {
		stage = "alter"
	}

	l.metrics.Retried(stage)
	l.stalls.set(tableStall, stage, fmt.Errorf("table %s: %w", l.name, err))
	wait.Signal(l.pipeline.progressed)
}
