package daemon

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/pipeline"
	"github.com/sinkd/sinkd/pkg/metrics"
)

// assembled is a pipeline with the clients that it was given.
type assembled struct {
	*pipeline.Pipeline
	running
	inputs inputs
	// Each pipeline has a registry of its own, so that a reload can assemble its successor while it runs.
	registry *prometheus.Registry
	closers  []func()
}

func (a *assembled) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

// assemble contacts nothing, so its errors are those of the configuration.
func (d *Daemon) assemble(all *config.Config, cfg config.Pipeline) (_ *assembled, err error) {
	a := &assembled{registry: prometheus.NewRegistry()}
	defer func() {
		if err != nil {
			a.close()
			err = fmt.Errorf("pipeline %s: %w", cfg.Name, err)
		}
	}()

	options := pipeline.Options{
		Config: cfg, SessionTimeout: all.Kafka.SessionTimeout, UntilCaughtUp: d.options.UntilCaughtUp, Goal: d.options.goal,
		Decoders: d.decoders, Memory: d.budget.NewShare(), Log: d.options.Log.With(zap.String("pipeline", cfg.Name)),
		FetchBytes: int64(all.Kafka.Fetch.MaxBytes),
	}

	a.closers = append(a.closers, options.Memory.Close)

	for _, warning := range cfg.Warnings() {
		options.Log.Warn("a setting has no effect", zap.String("reason", warning))
	}

	if options.Metrics, err = metrics.NewPipeline(a.registry, cfg.Name); err != nil {
		return nil, err
	}

	if options.Codec, err = decode.NewCodec(cfg, all.SchemaRegistry); err != nil {
		return nil, err
	}

	tables, err := destination.OpenMaintained(cfg, &d.budget, options.Metrics, options.Log)
	if err != nil {
		return nil, err
	}

	options.Destination = tables
	a.closers = append(a.closers, func() { _ = tables.Close() })

	client, err := kafka.Options(all.Kafka)
	if err != nil {
		return nil, err
	}

	client = append(client, kafka.WithLogger(options.Log))
	if topic := cfg.DeadLetter.Topic; topic != "" {
		letters, err := deadletter.NewWriter(client, cfg.Name, topic)
		if err != nil {
			return nil, err
		}

		options.DeadLetters = letters
		a.closers = append(a.closers, letters.Close)
	}

	router, err := cfg.Router()
	if err != nil {
		return nil, err
	}

	options.NewMember = func() (pipeline.Member, error) {
		return consumer.NewMember(consumer.Membership{
			Group: cfg.Group, InstanceID: all.Kafka.InstanceID, Topics: cfg.Topics, Pattern: router.Pattern(),
			Client: client, GroupClient: kafka.GroupOptions(all.Kafka), MaxRecordBytes: cfg.Limits.MaxExpandedBytes(), Log: options.Log,
		})
	}

	if a.Pipeline, err = pipeline.New(options); err != nil {
		return nil, err
	}

	a.registerMetrics()

	return a, nil
}

// registerMetrics adds the series that come from the pipeline's configuration and status.
func (a *assembled) registerMetrics() {
	own := prometheus.Labels{"pipeline": a.Config.Name}

	paused := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "sinkd_paused", Help: "1 while the configuration pauses the pipeline.", ConstLabels: own,
	})

	if a.Config.Paused {
		paused.Set(1)
	}

	waiting := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sinkd_waiting", Help: "1 while the pipeline waits out a failure of Kafka, the registry or a destination.", ConstLabels: own,
	}, a.waiting)

	a.registry.MustRegister(paused, waiting)
}

// waiting is 1 during any outage. No other metric shows that Kafka is down, as lag is then unknown and nothing is retried.
func (a *assembled) waiting() float64 {
	if slices.ContainsFunc(a.Stalls(), func(stall pipeline.Stall) bool { return !stall.Blocked }) {
		return 1
	}

	return 0
}
