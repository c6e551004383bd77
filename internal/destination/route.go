package destination

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// routable is a sink that can open a table beside a topic's own.
type routable interface {
	Destination
	openBeside(topic, name string) (sink.Table, error)
	RoutedName(topic, name string) string
	OwnName(topic string) string
	Stages() bool
}

// routed implements feature.Router.
type routed struct {
	routable
	cfg config.Pipeline
	// sinks has one for each route that has table options of its own, by the route's index.
	sinks map[int]routable
}

func openRouted(cfg config.Pipeline, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger) (Destination, error) {
	own, err := openSink(cfg, budget, instruments, log)
	if err != nil {
		return nil, err
	}

	d := &routed{routable: own, cfg: cfg, sinks: map[int]routable{}}

	for i, route := range cfg.Routes {
		if !route.HasTableOptions() {
			continue
		}

		opened, err := openSink(cfg.Along(route), budget, instruments, log)
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}

		d.sinks[i] = opened
	}

	return d, nil
}

func (d *routed) OpenRoute(topic, name string) (sink.Table, error) {
	if own := d.sinks[d.cfg.RouteOf(name)]; own != nil {
		return own.openBeside(topic, name)
	}

	return d.openBeside(topic, name)
}

func (d *routed) Routes(ctx context.Context, topic string) ([]string, error) {
	table, err := d.Open(topic)

	neighbourhood, ok := table.(feature.Neighbourhood)
	if !ok {
		return nil, err
	}

	names, err := neighbourhood.Neighbours(ctx)

	return slices.DeleteFunc(names, func(name string) bool { return config.CheckTableName(name) != nil }), err
}

func (d *routed) Close() error {
	err := d.routable.Close()
	for _, own := range d.sinks {
		err = errors.Join(err, own.Close())
	}

	return err
}
