package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

const (
	formatVersion = 2
	// managedProperty is true in a table that sinkd created.
	managedProperty = "sinkd.managed"
	// maxLayouts is how many changes others may make between a description and a unit that is begun with it.
	maxLayouts = 8
)

// Table is one Iceberg table. It implements sink.Table.
type Table struct {
	sink       *Sink
	identifier []string
	name       string
	log        *zap.Logger
	files      *fileIO
	// openFiles counts the files open in the store, over all units.
	openFiles *semaphore.Weighted
	// committing keeps this process's own commits from conflicting with one another.
	committing *semaphore.Weighted
	// maintaining is set during a round of maintenance, and sweepDue if that round should look for abandoned files.
	maintaining, sweepDue atomic.Bool

	mu      sync.Mutex
	layouts []*layout // the latest last
}

// A version is the table as one load found it.
type version struct {
	table.Metadata
	layout *layout
}

func (t *Table) load(ctx context.Context) (version, error) {
	metadata, err := t.sink.catalog.load(ctx, t)
	if err != nil {
		return version{}, err
	}

	if metadata.Version() != formatVersion {
		return version{}, blocked("layout", fmt.Errorf("%s has format version %d", t.name, metadata.Version()),
			"sinkd writes only version 2; set the property format-version of an older table, or choose another iceberg.table")
	}

	l, err := t.layoutOf(metadata)

	return version{metadata, l}, err
}

func (t *Table) renewCredentials(ctx context.Context) error {
	_, err := t.sink.catalog.load(ctx, t)
	return err
}

// layoutOf compiles a schema and a partitioning once.
func (t *Table) layoutOf(metadata table.Metadata) (*layout, error) {
	t.mu.Lock()
	defer t.mu.Unlock()

	key := layoutKeyOf(metadata)
	if n := len(t.layouts); n > 0 && t.layouts[n-1].key == key {
		return t.layouts[n-1], nil
	}

	l, err := t.newLayout(metadata)
	if err != nil {
		return nil, err
	}

	t.layouts = append(t.layouts, l)
	if len(t.layouts) > maxLayouts {
		t.layouts = slices.Delete(t.layouts, 0, 1)
	}

	return l, nil
}

// layoutFor returns the latest layout that takes batches of these columns, or nil.
func (t *Table) layoutFor(columns *schema.Schema) *layout {
	t.mu.Lock()
	defer t.mu.Unlock()

	for _, l := range slices.Backward(t.layouts) {
		if l.takes(columns) {
			return l
		}
	}

	return nil
}

func (v version) managed() bool { return v.Properties().GetBool(managedProperty, false) }

// Describe implements sink.Table.
func (t *Table) Describe(ctx context.Context) (sink.Description, error) {
	now, err := t.load(ctx)
	if errors.Is(err, errNoTable) {
		return sink.Description{Columns: schema.New(t.name, nil), Managed: true, Portable: true}, nil
	} else if err != nil {
		return sink.Description{}, classify(err)
	}

	return sink.Description{
		Columns: now.layout.columns, Exists: true, Managed: now.managed(), Portable: true, Revision: now.TableUUID().String(),
	}, nil
}

// Resume implements sink.Table. A unit that is not in the table is built again, since anyone may have removed its files.
func (t *Table) Resume(ctx context.Context, id string) error {
	now, err := t.load(ctx)
	switch {
	case err == nil && hasUnit(now.Properties(), id):
		return nil
	case err == nil || errors.Is(err, errNoTable):
		return sink.ErrRebuild
	default:
		return classify(err)
	}
}

// Staged implements sink.Table. Maintenance removes the files of units that were never published.
func (*Table) Staged(context.Context) ([]sink.UnitID, error) { return nil, nil }

// Discard implements sink.Table.
func (*Table) Discard(context.Context, sink.UnitID) error { return nil }

// Neighbours implements feature.Neighbourhood.
func (t *Table) Neighbours(ctx context.Context) ([]string, error) {
	names, err := t.sink.catalog.list(ctx, t.identifier[:len(t.identifier)-1])
	return names, classify(err)
}
