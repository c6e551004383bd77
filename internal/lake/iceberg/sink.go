// Package iceberg is the sink that appends to Apache Iceberg tables, and keeps them compact.
//
// A unit's files are written in place, where no reader looks until a snapshot names them. The commit
// that adds the snapshot also notes the unit in the table's properties, so that it is added only once.
package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/metrics"
)

// Sink holds what the tables of one pipeline share. It is safe for concurrent use.
type Sink struct {
	cfg         config.Iceberg
	group       string
	keys        []partitionKey
	catalog     catalog
	pool        *pqfile.Pool
	budget      feature.Budget
	instruments *metrics.Pipeline
	log         *zap.Logger

	// background ends when the sink is closed, and maintaining counts the goroutines that it governs.
	background     context.Context
	stopBackground context.CancelFunc
	maintaining    sync.WaitGroup

	mu     sync.Mutex
	tables map[string]*Table // by their names, joined with slashes
}

// Open checks the settings, which have their defaults, and contacts nothing. instruments and log may be nil.
// So may budget, for a caller that does no maintenance.
func Open(cfg config.Iceberg, group string, budget feature.Budget, instruments *metrics.Pipeline, log *zap.Logger) (*Sink, error) {
	s := &Sink{cfg: cfg, group: group, budget: budget, instruments: instruments, log: cmp.Or(log, zap.NewNop()), tables: map[string]*Table{}}

	var err error
	if s.keys, err = parsePartitionKeys(cfg.PartitionBy); err != nil {
		return nil, err
	}

	if s.pool, err = pqfile.NewPool(cfg.Compression); err != nil {
		return nil, err
	}

	if cfg.IsREST() {
		s.catalog, err = newRESTCatalog(cfg)
	} else {
		s.catalog, err = newFolderCatalog(cfg.Catalog.Reveal())
	}

	if err != nil {
		return nil, err
	}

	s.background, s.stopBackground = context.WithCancel(context.Background())

	return s, nil
}

// Table returns the table of that namespace and name. It contacts nothing.
func (s *Sink) Table(identifier ...string) (*Table, error) {
	name := strings.Join(identifier, ".")
	for _, part := range identifier {
		if storage.CheckChild(part) != nil || strings.Contains(part, "/") {
			return nil, blocked("configuration", fmt.Errorf("%q cannot name an Iceberg table", name), "correct iceberg.table")
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	key := strings.Join(identifier, "/")
	if t := s.tables[key]; t != nil {
		return t, nil
	}

	t := &Table{
		sink: s, identifier: identifier, name: name, log: s.log.With(zap.String("table", name)),
		openFiles: semaphore.NewWeighted(int64(s.cfg.MaxOpenFiles)), committing: semaphore.NewWeighted(1),
	}

	t.files = newFileIO(s.instruments, name, t.renewCredentials)
	s.tables[key] = t

	return t, nil
}

// Close abandons any maintenance that is under way, and releases the connections. Close every unit first.
func (s *Sink) Close() error {
	s.stopBackground()
	s.maintaining.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()

	errs := []error{s.catalog.close()}
	for _, t := range s.tables {
		errs = append(errs, t.files.close())
	}

	return errors.Join(errs...)
}
