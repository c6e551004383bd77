package destination

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/parquet"
)

type parquetTables struct {
	*parquet.Sink
	router *config.Router
	url    string
	// shared names the one table that several topics go to when the URL has no capture.
	shared string
}

func openParquet(cfg config.Pipeline, router *config.Router, instruments *metrics.Pipeline, log *zap.Logger) (routable, error) {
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
