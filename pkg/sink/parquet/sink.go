// Package parquet is the sink that writes Parquet files to a disk, an object store or HDFS.
//
// A unit's files wait under the table's _sinkd folder until its intent is in Kafka, and are then
// moved into place. Instances share a table without locks.
package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Options configures a Sink. The zero value of each field but Group has a meaning or a default.
type Options struct {
	// Group is the consumer group. Each group sees only its own staged units.
	Group string
	// PartitionBy has one entry for each level of folders: a column, name=column, or
	// name=function(column) with year, month, day or hour.
	PartitionBy []string
	// A unit ends when one of its files has MaxRows (5,000,000), about MaxBytes (128 MiB), or MaxAge (5 minutes).
	MaxRows  int
	MaxBytes int64
	MaxAge   time.Duration
	// Portable gives a new folder only the types and names that all common engines read. A folder keeps the form that it has.
	Portable bool
	// Compression is zstd (the default), snappy, gzip or none.
	Compression string
	// MaxOpenFiles (128) caps the files that one table has open in its store.
	MaxOpenFiles int
	// HadoopConfDir holds core-site.xml and hdfs-site.xml, for URLs that name no conf_dir.
	HadoopConfDir string
	// Zone (UTC) is that of text times that name none, when they are partitioned by.
	Zone    *time.Location
	Metrics *metrics.Pipeline
	Logger  *zap.Logger
}

// Sink holds what the tables of one pipeline share. It is safe for concurrent use.
type Sink struct {
	options   Options
	keys      []hive.Key
	pool      *pqfile.Pool
	openStore func(ctx context.Context, url string) (storage.Store, error)

	mu    sync.Mutex
	roots map[string]storage.Store // by URL; nil once closed
}

// Open checks the options, and contacts nothing.
func Open(options Options) (*Sink, error) {
	switch {
	case options.Group == "":
		return nil, errors.New("the Parquet sink needs the name of its consumer group")
	case options.MaxRows < 0 || options.MaxBytes < 0 || options.MaxAge < 0 || options.MaxOpenFiles < 0:
		return nil, errors.New("the Parquet sink's limits cannot be negative")
	}

	options.MaxRows = cmp.Or(options.MaxRows, 5_000_000)
	options.MaxBytes = cmp.Or(options.MaxBytes, 128<<20)
	options.MaxAge = cmp.Or(options.MaxAge, 5*time.Minute)
	options.MaxOpenFiles = cmp.Or(options.MaxOpenFiles, 128)
	options.Logger = cmp.Or(options.Logger, zap.NewNop())

	keys, err := hive.ParseKeys(options.PartitionBy)
	if err != nil {
		return nil, err
	}

	pool, err := pqfile.NewPool(cmp.Or(options.Compression, "zstd"))
	if err != nil {
		return nil, err
	}

	return &Sink{options: options, keys: keys, pool: pool, openStore: drivers.Open, roots: map[string]storage.Store{}}, nil
}

// Table returns the table at a path or URL; name labels its metrics. It works during an outage.
func (s *Sink) Table(url, name string) (sink.Table, error) {
	location, err := storage.ParseURL(url)
	if err != nil {
		return nil, err
	}

	store, err := s.storeAt(location)
	if err != nil {
		return nil, err
	}

	return newFolder(s, lake.Metered(store, s.options.Metrics, name), name, location), nil
}

// storeAt resolves the configuration of each bucket or cluster once.
func (s *Sink) storeAt(location storage.Location) (storage.Store, error) {
	root, dir := s.splitRoot(location)

	s.mu.Lock()
	defer s.mu.Unlock()

	if s.roots == nil {
		return nil, errors.New("the Parquet sink is closed")
	}

	store, ok := s.roots[root]
	if !ok {
		var err error
		if store, err = s.openStore(context.Background(), root); err != nil {
			return nil, err
		}

		s.roots[root] = store
	}

	if dir == "" {
		return store, nil
	}

	return storage.Sub(store, dir)
}

// splitRoot keeps everything in the root that could configure its store.
func (s *Sink) splitRoot(l storage.Location) (root, dir string) {
	if l.Scheme == "file" {
		return l.Path, ""
	}

	if l.Scheme == "hdfs" && s.options.HadoopConfDir != "" && !l.Params.Has("conf_dir") {
		l.Params.Set("conf_dir", s.options.HadoopConfDir)
	}

	if l.User != "" {
		l.Host = l.User + "@" + l.Host
	}

	return fmt.Sprintf("%s://%s/%s", l.Scheme, l.Host, &url.URL{RawQuery: l.Params.Encode()}), l.Path
}

// Close releases the stores' connections. Close every unit first.
func (s *Sink) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()

	var errs []error
	for _, store := range s.roots {
		errs = append(errs, store.Close())
	}

	s.roots = nil

	return errors.Join(errs...)
}
