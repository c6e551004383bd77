// Package daemon runs a configuration's pipelines in one process.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/memory"
	"github.com/sinkd/sinkd/internal/pipeline"
)

// Options are what the configuration does not say.
type Options struct {
	UntilCaughtUp bool
	Log           *zap.Logger
}

// Daemon is a set of pipelines that share memory, cores and a registry.
type Daemon struct {
	options   Options
	config    *config.Config
	registry  *prometheus.Registry
	budget    memory.Budget
	decoders  chan struct{}
	pipelines []*assembled
}

// New contacts nothing, so its errors are those of the configuration.
func New(cfg *config.Config, options Options) (*Daemon, error) {
	d := &Daemon{options: options, config: cfg, registry: prometheus.NewRegistry(), decoders: make(chan struct{}, runtime.GOMAXPROCS(0))}
	d.budget.SetLimit(int64(cfg.MemoryLimit))
	d.registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "sinkd_buffered_bytes", Help: "Memory held by buffers, which memory_limit bounds."},
			func() float64 { return float64(d.budget.Used()) }),
	)
	for _, entry := range cfg.Pipelines {
		p, err := d.assemble(cfg, entry)
		if err != nil {
			d.Close()
			return nil, err
		}
		d.pipelines = append(d.pipelines, p)
	}
	return d, nil
}

// Close frees the pipelines' clients and ends their series.
func (d *Daemon) Close() {
	for _, p := range d.pipelines {
		p.close()
	}
}

// Run delivers until drain ends, or until caught up. It then has
// shutdown_timeout, or until abort ends, to deliver what it has read.
func (d *Daemon) Run(drain, abort context.Context) error {
	abort, cutShort := context.WithCancelCause(abort)
	defer cutShort(nil)
	defer context.AfterFunc(drain, func() {
		d.options.Log.Info("shutting down")
		select {
		case <-time.After(d.config.ShutdownTimeout):
			cutShort(fmt.Errorf("shutdown_timeout (%s) passed", d.config.ShutdownTimeout))
		case <-abort.Done():
		}
	})()
	failures := make([]error, len(d.pipelines))
	var running sync.WaitGroup
	for i, p := range d.pipelines {
		running.Go(func() { failures[i] = p.Run(drain, abort) })
	}
	running.Wait()
	switch {
	case abort.Err() != nil:
		failures = append(failures, fmt.Errorf("stopped before all that was read was delivered, which the next start will do: %w", context.Cause(abort)))
	case drain.Err() != nil && d.options.UntilCaughtUp:
		failures = append(failures, errors.New("stopped by a signal before catching up"))
	}
	return errors.Join(failures...)
}

// Gatherer returns the daemon's metrics.
func (d *Daemon) Gatherer() prometheus.Gatherer { return d.registry }

// Status returns each pipeline's status.
func (d *Daemon) Status() []pipeline.Status {
	statuses := make([]pipeline.Status, len(d.pipelines))
	for i, p := range d.pipelines {
		statuses[i] = p.Status()
	}
	return statuses
}
