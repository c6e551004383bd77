package destination

import (
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
)

type clickHouseTables struct {
	*clickhouse.Sink
	router   *config.Router
	database string
}

// OpenClickHouse returns the sink of a pipeline that delivers to ClickHouse.
func OpenClickHouse(cfg config.Pipeline, log *zap.Logger) (*clickhouse.Sink, error) {
	ch := cfg.ClickHouse
	tls, err := ch.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("clickhouse.%w", err)
	}

	opened, err := clickhouse.Open(clickhouse.Options{
		DSN: ch.DSN.Reveal(), Password: func() (string, error) { return ch.Password.OrFile(ch.PasswordFile) }, TLS: tls,
		Cluster: ch.Cluster, Distributed: ch.Distributed,
		Engine: ch.Engine, OrderBy: ch.OrderBy, PartitionBy: ch.PartitionBy, TTL: ch.TTL, Settings: ch.Settings,
		MaxRows: cfg.Batch.MaxRows, MaxBytes: int(cfg.Batch.MaxBytes), MaxWait: cfg.Batch.MaxWait, Logger: log,
	})
	if err != nil {
		return nil, fmt.Errorf("clickhouse: %w", err)
	}

	return opened, nil
}

func openClickHouse(cfg config.Pipeline, router *config.Router, log *zap.Logger) (routable, error) {
	opened, err := OpenClickHouse(cfg, log)
	if err != nil {
		return nil, err
	}

	ch := cfg.ClickHouse
	if ch.Database == "" && strings.Count(ch.Table, ".") == 1 && !strings.Contains(ch.Table, "$") {
		log.Warn("the dot in clickhouse.table is part of the table's name; name a database in clickhouse.database", zap.String("table", ch.Table))
	}

	return &clickHouseTables{Sink: opened, router: router, database: ch.Database}, nil
}

func (d *clickHouseTables) ID(topic string) string {
	return schema.QuoteName(d.router.Expand(d.database, topic)) + "." + schema.QuoteName(d.router.Table(topic))
}

func (d *clickHouseTables) Name(topic string) string { return d.RoutedName(topic, d.OwnName(topic)) }

func (d *clickHouseTables) Open(topic string) (sink.Table, error) {
	return d.openBeside(topic, d.OwnName(topic))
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
