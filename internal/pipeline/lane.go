package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// lane is one table's delivery, and what it remembers from one run to the next.
type lane struct {
	pipeline *Pipeline
	name     string
	topic    string // any of those that go to the table
	log      *zap.Logger
	metrics  metrics.Table
	stalls   stalls
	squeezed chan struct{}
	// filling is the size of the open unit.
	filling atomic.Int64
	// rowLimit, if not zero, keeps units small after the destination ran out of memory.
	rowLimit atomic.Int64
	// advanced is set by a commit, and makes the next failure the first.
	advanced atomic.Bool

	// These belong to whichever run is current.

	table  sink.Table
	layout *decode.Layout
	// published is the last unit that is known to be in the destination.
	published string
	// refusals are the rows of the unit refusalsOf that the destination refused, and that are dead letters already.
	refusals      map[position]bool
	refusalsOf    string
	tooLargeSince time.Time
	// kafka and dataTopic are for reading the schema changes of change data.
	kafka     Member
	dataTopic string

	mu sync.Mutex
	// overruled are records that must count as bad although they decode.
	overruled map[records.Partition]map[int64]error
	// skipped are records that blocked, and that an operator asked to pass over.
	skipped  map[position]bool
	holds    map[records.Partition]hold
	warned   map[string]bool
	progress progress
}

type position struct {
	partition records.Partition
	offset    int64
}

func newLane(p *Pipeline, name, topic string) *lane {
	l := &lane{
		pipeline: p, name: name, topic: topic, log: p.Log.With(zap.String("table", name)), metrics: p.Metrics.Table(name),
		squeezed: make(chan struct{}, 1), overruled: map[records.Partition]map[int64]error{}, warned: map[string]bool{},
	}

	l.stalls = stalls{log: l.log, gauge: l.metrics.Blocked}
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

	l.forgetSkips()
	l.serve(member, partitions)

	var delay backoff
	for stopped.Err() == nil {
		err := newRun(l, member, partitions).run(ctx, drain)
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

// errRestart ends a run that can do better by starting again.
var errRestart = errors.New("starting again")

// stageError names the stage of delivery that failed.
type stageError struct {
	stage string
	err   error
}

func (e *stageError) Error() string { return e.err.Error() }
func (e *stageError) Unwrap() error { return e.err }

// stage times one stage of delivery, and labels its failure.
func (l *lane) stage(name string, do func() error) error {
	start := time.Now()
	err := do()
	l.pipeline.Metrics.Stage(name, time.Since(start))

	if _, labelled := errors.AsType[*stageError](err); err != nil && !labelled {
		return &stageError{name, err}
	}

	return err
}

func (l *lane) fail(err error, repeated bool) {
	stage := "fetch"
	if failed, ok := errors.AsType[*stageError](err); ok {
		stage = failed.stage
	}

	if !repeated && (errors.Is(err, sink.ErrStale) || errors.Is(err, errRestart)) {
		l.log.Debug("starting again from the last commit", zap.Error(err))
		return
	}

	l.metrics.Retried(stage)
	l.stalls.set(tableStall, stage, fmt.Errorf("table %s: %w", l.name, err))
	signal(l.pipeline.progressed)
}

// PlanBuilt implements decode.Observer.
func (l *lane) PlanBuilt() { l.metrics.PlanBuilt() }

// FieldIgnored implements decode.Observer.
func (l *lane) FieldIgnored(path, why string) {
	l.warnOnce("a field is ignored", zap.String("field", path[:min(len(path), 256)]), zap.String("reason", why))
}

// warnOnce logs a warning that it has not logged before, up to a number that keeps ever-new fields from flooding the log.
func (l *lane) warnOnce(message string, subject zap.Field, details ...zap.Field) {
	const maxWarnings = 1000

	l.mu.Lock()
	defer l.mu.Unlock()

	if key := message + subject.String; !l.warned[key] && len(l.warned) < maxWarnings {
		l.warned[key] = true
		l.log.Warn(message, append(details, subject)...)
	}
}

// overrule makes a record bad from now on. The maps are replaced, never changed, as decoders read them.
func (l *lane) overrule(p records.Partition, reasons map[int64]error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.overruled[p] = reasons
}

func (l *lane) decodeOptions(p records.Partition) decode.Options {
	l.mu.Lock()
	defer l.mu.Unlock()

	return decode.Options{StopAtBad: l.pipeline.DeadLetters == nil, Rejected: l.withSkips(p, l.overruled[p])}
}
