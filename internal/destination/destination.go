// Package destination opens the sink that a pipeline's configuration names, and routes topics to its tables.
package destination

import (
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Destination is a pipeline's sink.
type Destination interface {
	io.Closer
	// ID tells a topic's table from all others. Topics with one id share the table.
	ID(topic string) string
	// Name is what logs and metrics call a topic's table. Two tables can have the same.
	Name(topic string) string
	// Open returns a topic's table, contacting nothing.
	Open(topic string) (sink.Table, error)
}

// Tables groups topics by their table, in the order of the tables' names.
func Tables(d Destination, topics []string) (tables [][]string) {
	index := map[string]int{}

	for _, topic := range topics {
		id := d.ID(topic)
		if _, seen := index[id]; !seen {
			index[id] = len(tables)
			tables = append(tables, nil)
		}

		tables[index[id]] = append(tables[index[id]], topic)
	}

	slices.SortStableFunc(tables, func(a, b []string) int { return strings.Compare(d.Name(a[0]), d.Name(b[0])) })

	return tables
}

// Open contacts nothing, so its errors are those of the configuration. Its tables get no maintenance and no metrics.
func Open(cfg config.Pipeline, log *zap.Logger) (Destination, error) {
	return OpenMaintained(cfg, nil, nil, log)
}

// OpenMaintained is Open for a command that also keeps tables compact, with memory from the budget. instruments may be nil.
func OpenMaintained(cfg config.Pipeline, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger) (Destination, error) {
	if len(cfg.Routes) > 0 {
		return openRouted(cfg, budget, instruments, log)
	}

	return openSink(cfg, budget, instruments, log)
}

// openSink takes no notice of routes.
func openSink(cfg config.Pipeline, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger) (routable, error) {
	router, err := cfg.Router()
	if err != nil {
		return nil, err
	}

	switch {
	case cfg.ClickHouse != nil:
		return openClickHouse(cfg, router, log)
	case cfg.Iceberg != nil:
		return openIceberg(cfg, router, budget, instruments, log)
	default:
		return openParquet(cfg, router, instruments, log)
	}
}
