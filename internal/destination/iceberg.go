package destination

import (
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake/iceberg"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

type icebergTables struct {
	*iceberg.Sink
	router *config.Router
	table  string
}

func openIceberg(
	cfg config.Pipeline, router *config.Router, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger,
) (routable, error) {
	opened, err := iceberg.Open(*cfg.Iceberg, cfg.Group, budget, instruments, log)
	if err != nil {
		return nil, fmt.Errorf("iceberg: %w", err)
	}

	return &icebergTables{Sink: opened, router: router, table: cfg.Iceberg.Table}, nil
}

// identifier splits the name before it fills in the captures, so that a dot in a topic's name makes no namespace.
func (d *icebergTables) identifier(topic string) []string {
	parts := strings.Split(d.table, ".")
	for i, part := range parts {
		parts[i] = d.router.Expand(part, topic)
	}

	return parts
}

func (d *icebergTables) ID(topic string) string   { return strings.Join(d.identifier(topic), "/") }
func (d *icebergTables) Name(topic string) string { return strings.Join(d.identifier(topic), ".") }

func (d *icebergTables) Open(topic string) (sink.Table, error) {
	return d.openBeside(topic, d.OwnName(topic))
}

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
