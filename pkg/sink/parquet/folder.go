package parquet

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A folder is one Parquet table: the files under a URL.
type folder struct {
	dialect
	drivers.Traits
	sink     *Sink
	name     string
	store    storage.Store
	location storage.Location
	// stagedDir holds this consumer group's units.
	stagedDir string
	// openFiles counts the files open in the store, over all units.
	openFiles *semaphore.Weighted

	schemaFiles schemaFiles
	// claim is the file that says that this instance is changing the columns.
	claim string

	mu      sync.Mutex
	current *columnSet
	// filling has the ids of the units that are open here and not yet staged.
	filling map[string]bool
}

func newFolder(s *Sink, store storage.Store, name string, location storage.Location) *folder {
	t := &folder{
		sink: s, name: name, store: store, location: location, Traits: drivers.TraitsOf(location.Scheme),
		stagedDir: groupDir(s.options.Group), claim: lake.ClaimDir + "/" + rand.Text(),
		openFiles: semaphore.NewWeighted(int64(s.options.MaxOpenFiles)), filling: map[string]bool{},
	}

	t.portable.Store(s.options.Portable)

	return t
}

// A columnSet is what units with the same columns share, and pass on to one another.
type columnSet struct {
	columns *schema.Schema
	writer  *fileset.Writer
	// confirmed is set once no other instance can have given the columns other types at the same moment.
	confirmed    atomic.Bool
	spareRouters chan *hive.Router
}

// Begin implements sink.Table.
func (t *folder) Begin(id sink.UnitID, description sink.Description) sink.Unit {
	t.mu.Lock()
	defer t.mu.Unlock()

	if t.current == nil || t.current.columns.Fingerprint() != description.Columns.Fingerprint() {
		t.current = t.newColumnSet(description.Columns)
	}

	t.filling[id.ID] = true
	u := &stagedFiles{folder: t, columnSet: t.current, id: id, dir: t.unitDir(id)}

	var router fileset.Router
	if len(t.sink.keys) > 0 {
		select {
		case u.router = <-u.columnSet.spareRouters:
		default:
			u.router = t.newRouter(description.Columns)
		}

		router = u.router
	}

	u.Set = u.columnSet.writer.Begin(u.cost.Track(t.store), router, func(number int) string { return u.dir + "/" + stagedName(number) })

	return u
}

func (t *folder) newColumnSet(columns *schema.Schema) *columnSet {
	var folders []string
	for _, key := range t.sink.keys {
		folders = append(folders, key.Name)
	}

	layout := pqfile.NewLayout(columns.Fields(), folders...)
	if t.portable.Load() {
		layout.DeclareCalendar()
	}

	options := &t.sink.options
	writer := fileset.NewWriter(layout, fileset.Options{
		MaxRows: options.MaxRows, MaxBytes: options.MaxBytes, OpenFiles: t.openFiles, StreamBuffer: t.StreamBuffer, Pool: t.sink.pool,
	})

	set := &columnSet{columns: columns, writer: writer, spareRouters: make(chan *hive.Router, 2)}

	if len(columns.Fields()) == 0 {
		return set
	}

	router := t.newRouter(columns)
	for _, key := range router.Unmatched() {
		t.sink.options.Logger.Warn("partition_by names a column that the table lacks or that is nested; its rows go to "+hive.Default,
			zap.String("table", t.name), zap.String("column", key.Column))
	}

	set.spareRouters <- router

	return set
}

func (t *folder) newRouter(columns *schema.Schema) *hive.Router {
	return hive.NewRouter(t.sink.keys, columns.Fields(), t.sink.options.Zone)
}

func (t *folder) doneFilling(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()

	delete(t.filling, id)
}

func (t *folder) isFilling(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()

	return t.filling[id]
}

// list holds a whole listing in memory, so it is only for sinkd's own folders.
func (t *folder) list(ctx context.Context, dir string, depth storage.Depth) (entries []storage.Entry, err error) {
	for entry, err := range t.store.List(ctx, dir, depth) {
		if err != nil {
			return nil, err
		}

		entries = append(entries, entry)
	}

	return entries, nil
}
