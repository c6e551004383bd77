package parquet

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A folder is one Parquet table: the files under a URL.
type folder struct {
	dialect
	storeTraits
	sink  *Sink
	name  string
	store storage.Store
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

func newFolder(s *Sink, store storage.Store, name string, traits storeTraits) *folder {
	return &folder{
		sink: s, name: name, store: store, stagedDir: groupDir(s.options.Group), storeTraits: traits,
		openFiles: semaphore.NewWeighted(int64(s.options.MaxOpenFiles)), filling: map[string]bool{},
		claim: lake.ClaimDir + "/" + rand.Text(),
	}
}

// A columnSet is what units with the same columns share, and pass on to one another.
type columnSet struct {
	columns *schema.Schema
	parquet *pqfile.Layout
	// confirmed is set once no other instance can have given the columns other types at the same moment.
	confirmed atomic.Bool
	// encodedPerMiB is the bytes that a MiB of batches last came to.
	encodedPerMiB atomic.Int64
	spareFiles    chan *file
	spareRouters  chan *hive.Router
}

const (
	maxSpareFiles = 32
	// maxSpareFileMemory keeps what an idle table holds small.
	maxSpareFileMemory = 512 << 10
)

// Begin implements sink.Table.
func (t *folder) Begin(id sink.UnitID, description sink.Description) sink.Unit {
	t.mu.Lock()
	defer t.mu.Unlock()

	if t.current == nil || t.current.columns.Fingerprint() != description.Columns.Fingerprint() {
		t.current = t.newColumnSet(description.Columns)
	}

	t.filling[id.ID] = true
	u := &fileSet{folder: t, layout: t.current, id: id, dir: t.unitDir(id)}
	u.store = u.cost.Track(t.store)
	u.writing, u.stopWriting = context.WithCancel(context.Background())

	if len(t.sink.keys) > 0 {
		select {
		case u.router = <-u.layout.spareRouters:
		default:
			u.router = t.newRouter(description.Columns)
		}
	}

	return u
}

func (t *folder) newColumnSet(columns *schema.Schema) *columnSet {
	var folders []string
	for _, key := range t.sink.keys {
		folders = append(folders, key.Name)
	}

	l := &columnSet{
		columns: columns, parquet: pqfile.NewLayout(columns.Fields(), folders...),
		spareFiles: make(chan *file, maxSpareFiles), spareRouters: make(chan *hive.Router, 2),
	}

	l.encodedPerMiB.Store(1 << 20)

	if len(columns.Fields()) == 0 {
		return l
	}

	router := t.newRouter(columns)
	for _, key := range router.Unmatched() {
		t.sink.options.Logger.Warn("partition_by names a column that the table lacks or that is nested; its rows go to "+hive.Default,
			zap.String("table", t.name), zap.String("column", key.Column))
	}

	l.spareRouters <- router

	return l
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

func offer[T any](spare chan<- T, v T) {
	select {
	case spare <- v:
	default:
	}
}
