package destination

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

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
	open := func(cfg config.Pipeline) (routable, error) {
		cfg.Routes = nil

		opened, err := OpenMaintained(cfg, budget, instruments, log)
		if err != nil {
			return nil, err
		}

		if d, ok := opened.(routable); ok {
			return d, nil
		}

		return nil, errors.Join(errors.New("this sink takes no routes"), opened.Close())
	}

	own, err := open(cfg)
	if err != nil {
		return nil, err
	}

	d := &routed{routable: own, cfg: cfg, sinks: map[int]routable{}}

	for i, route := range cfg.Routes {
		if !route.HasTableOptions() {
			continue
		}

		opened, err := open(cfg.Along(route))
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

func (d *clickHouseTables) openBeside(topic, name string) (sink.Table, error) {
	return d.Table(d.router.Expand(d.database, topic), name), nil
}

func (d *clickHouseTables) RoutedName(topic, name string) string {
	if database := d.router.Expand(d.database, topic); database != d.database {
		return database + "." + name
	}

	return name
}

func (d *clickHouseTables) OwnName(topic string) string { return d.router.Table(topic) }
func (d *clickHouseTables) Stages() bool                { return false }

func (d *parquetTables) openBeside(topic, name string) (sink.Table, error) {
	address := d.router.Expand(d.url, topic)
	if !strings.Contains(address, "://") {
		return d.Table(filepath.Join(address, name), d.RoutedName(topic, name))
	}

	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("parquet.url is not a URL")
	}

	return d.Table(parsed.JoinPath(name).String(), d.RoutedName(topic, name))
}

func (d *parquetTables) RoutedName(topic, name string) string {
	if captures := d.router.Captures(d.url, topic); captures != "" {
		return captures + "/" + name
	}

	return name
}

func (d *parquetTables) OwnName(string) string { return "" }
func (d *parquetTables) Stages() bool          { return true }

func (d *icebergTables) beside(topic, name string) []string {
	identifier := d.identifier(topic)
	identifier[len(identifier)-1] = name

	return identifier
}

func (d *icebergTables) openBeside(topic, name string) (sink.Table, error) {
	table, err := d.Table(d.beside(topic, name)...)
	if err != nil {
		return nil, err
	}

	return table, nil
}

func (d *icebergTables) RoutedName(topic, name string) string {
	return strings.Join(d.beside(topic, name), ".")
}

func (d *icebergTables) OwnName(topic string) string {
	identifier := d.identifier(topic)
	return identifier[len(identifier)-1]
}

func (d *icebergTables) Stages() bool { return false }
