// Package destination opens the sink that a pipeline's configuration names, and routes topics to its tables.
package destination

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
	"github.com/sinkd/sinkd/pkg/sink/parquet"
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

// Open contacts nothing, so its errors are those of the configuration. Its tables get no maintenance.
func Open(cfg config.Pipeline, instruments *metrics.Pipeline, log *zap.Logger) (Destination, error) {
	return OpenMaintained(cfg, nil, instruments, log)
}

// OpenMaintained is Open for a command that also keeps tables compact, with memory from the budget.
func OpenMaintained(cfg config.Pipeline, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger) (Destination, error) {
	if len(cfg.Routes) > 0 {
		return openRouted(cfg, budget, instruments, log)
	}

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

func openClickHouse(cfg config.Pipeline, router *config.Router, log *zap.Logger) (Destination, error) {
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
	return d.Table(d.router.Expand(d.database, topic), d.router.Table(topic)), nil
}

type parquetTables struct {
	*parquet.Sink
	router *config.Router
	url    string
	// shared names the one table that several topics go to when the URL has no capture.
	shared string
}

func openParquet(cfg config.Pipeline, router *config.Router, instruments *metrics.Pipeline, log *zap.Logger) (Destination, error) {
	files := cfg.Parquet

	zone, err := cfg.Schema.Location()
	if err != nil {
		return nil, err
	}

	opened, err := parquet.Open(parquet.Options{
		Group: cfg.Group, PartitionBy: files.PartitionBy, Compression: files.Compression, MaxOpenFiles: files.MaxOpenFiles,
		MaxRows: files.Rotate.MaxRows, MaxBytes: int64(files.Rotate.MaxBytes), MaxAge: files.Rotate.MaxAge,
		HadoopConfDir: files.HadoopConfDir, Portable: files.Types == config.TypesPortable, Zone: zone, Metrics: instruments, Logger: log,
	})
	if err != nil {
		return nil, fmt.Errorf("parquet: %w", err)
	}

	d := &parquetTables{Sink: opened, router: router, url: files.URL, shared: cfg.Name}
	if len(cfg.Topics) == 1 {
		d.shared = router.Table(cfg.Topics[0])
	}

	if instruments != nil {
		// This starts the series before any partition is assigned. Any other failure comes again when the table is needed.
		for _, topic := range cfg.Topics {
			if _, err := d.Open(topic); errors.Is(err, storage.ErrBadURL) {
				return nil, errors.Join(err, d.Close())
			}
		}
	}

	return d, nil
}

// ID leaves out the URL's parameters, which are the same for all tables and may be secret.
func (d *parquetTables) ID(topic string) string {
	address := d.router.Expand(d.url, topic)
	if location, err := storage.ParseURL(address); err == nil {
		return location.String()
	}

	return config.Redact(address)
}

func (d *parquetTables) Name(topic string) string {
	if captures := d.router.Captures(d.url, topic); captures != "" {
		return captures
	}

	return d.shared
}

func (d *parquetTables) Open(topic string) (sink.Table, error) {
	table, err := d.Table(d.router.Expand(d.url, topic), d.Name(topic))
	if errors.Is(err, storage.ErrBadURL) {
		err = &sink.BlockedError{Reason: "configuration", Err: err, Remedy: "correct parquet.url"}
	}

	return table, err
}
