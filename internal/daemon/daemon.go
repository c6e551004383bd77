// Package daemon runs a configuration's pipelines in one process.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/internal/wait"
)

// Options are what the configuration does not say.
type Options struct {
	UntilCaughtUp bool
	Log           *zap.Logger
	// goal is RunUntil's.
	goal map[records.Partition]int64

	// At each signal on Reload, which may be nil, Run takes a new configuration from Load. Level is Log's, and follows that.
	Reload <-chan os.Signal
	Load   func() (*config.Config, error)
	Level  zap.AtomicLevel
}

// Daemon is a set of pipelines that share memory, cores and a registry.
type Daemon struct {
	options  Options
	registry *prometheus.Registry
	budget   memory.Budget
	// decoders holds a token for each segment that is being decoded, in any pipeline.
	decoders chan struct{}
	// ended is signalled when a pipeline's Run returns.
	ended chan struct{}

	// Only Run's goroutine changes these, so it reads them without the lock.
	mu          sync.Mutex
	config      *config.Config
	pipelines   []*assembled
	reloadError error
}

// New contacts nothing, so its errors are those of the configuration.
func New(cfg *config.Config, options Options) (*Daemon, error) {
	d := &Daemon{
		options: options, config: cfg, registry: prometheus.NewRegistry(),
		decoders: make(chan struct{}, decodingCores()), ended: make(chan struct{}, 1),
	}

	LimitMemory(&d.budget, cfg.MemoryLimit)
	d.registerMetrics()

	pipelines, _, err := d.plan(cfg)
	if err != nil {
		return nil, err
	}

	d.pipelines = pipelines

	return d, nil
}

// registerMetrics registers the metrics that belong to no pipeline.
func (d *Daemon) registerMetrics() {
	buffered := prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "sinkd_buffered_bytes", Help: "Memory held by buffers, which memory_limit bounds."},
		func() float64 { return float64(d.budget.Used()) })

	reloadFailed := prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "sinkd_reload_failed", Help: "1 if the last reload was refused, so that an earlier configuration runs."},
		func() float64 {
			if d.ReloadError() != nil {
				return 1
			}

			return 0
		})

	d.registry.MustRegister(buffered, reloadFailed)
	d.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

// Close frees the pipelines' clients.
func (d *Daemon) Close() { closeAll(d.pipelines) }

// Run delivers until drain ends, or until caught up. It then has
// shutdown_timeout, or until abort ends, to deliver what it has read.
func (d *Daemon) Run(drain, abort context.Context) error {
	abort, cutShort := context.WithCancelCause(abort)
	defer cutShort(nil)

	stopWatching := context.AfterFunc(drain, func() { d.limitShutdown(abort, cutShort) })
	defer stopWatching()

	dropStartupPages()
	d.start(drain, abort, d.pipelines)

	for slices.ContainsFunc(d.pipelines, (*assembled).isRunning) {
		select {
		case <-d.ended:
		case <-d.options.Reload:
			d.reload(drain, abort)
		}
	}

	var failures []error
	for _, p := range d.pipelines {
		failures = append(failures, p.failure)
	}

	switch {
	case abort.Err() != nil:
		cause := context.Cause(abort)
		failures = append(failures, fmt.Errorf("stopped before all that was read was delivered, which the next start will do: %w", cause))
	case drain.Err() != nil && d.options.UntilCaughtUp:
		failures = append(failures, errors.New("stopped by a signal before catching up"))
	}

	return errors.Join(failures...)
}

// limitShutdown cuts a shutdown short once it has taken shutdown_timeout.
func (d *Daemon) limitShutdown(abort context.Context, cutShort context.CancelCauseFunc) {
	d.options.Log.Info("shutting down")

	d.mu.Lock()
	timeout := d.config.ShutdownTimeout
	d.mu.Unlock()

	select {
	case <-time.After(timeout):
		cutShort(fmt.Errorf("shutdown_timeout (%s) passed", timeout))
	case <-abort.Done():
	}
}

// running controls a pipeline's goroutine.
type running struct {
	drain, abort context.CancelFunc
	ended        chan struct{}
	failure      error // set once ended is closed
}

func (d *Daemon) start(drain, abort context.Context, pipelines []*assembled) {
	for _, p := range pipelines {
		ownDrain, beginDrain := context.WithCancel(drain)
		ownAbort, cutShort := context.WithCancel(abort)
		p.running = running{drain: beginDrain, abort: cutShort, ended: make(chan struct{})}

		go func() {
			p.failure = p.Run(ownDrain, ownAbort)
			if p.failure != nil && !d.options.UntilCaughtUp {
				p.Log.Error("the pipeline has ended", zap.Error(p.failure))
			}

			beginDrain()
			cutShort()
			close(p.ended)

			// One signal is enough to make Run look at every pipeline.
			wait.Signal(d.ended)
		}()
	}
}

func (a *assembled) isRunning() bool {
	select {
	case <-a.ended:
		return false
	default:
		return true
	}
}

func (d *Daemon) current() []*assembled {
	d.mu.Lock()
	defer d.mu.Unlock()

	return d.pipelines
}

// Gatherer returns the metrics of the process and of the pipelines that it has now.
func (d *Daemon) Gatherer() prometheus.Gatherer {
	all := prometheus.Gatherers{d.registry}
	for _, p := range d.current() {
		all = append(all, p.registry)
	}

	return all
}

// Status returns each pipeline's status.
func (d *Daemon) Status() []pipeline.Status {
	var statuses []pipeline.Status
	for _, p := range d.current() {
		statuses = append(statuses, p.Status())
	}

	return statuses
}

// ReloadError returns why the last reload was refused, or nil if it was not.
func (d *Daemon) ReloadError() error {
	d.mu.Lock()
	defer d.mu.Unlock()

	return d.reloadError
}
