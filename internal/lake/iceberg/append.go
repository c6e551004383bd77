package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// An appendUnit is a unit: data files, and the one snapshot that adds them.
type appendUnit struct {
	*fileset.Set
	table   *Table
	layout  *layout
	id      string
	begunAt time.Time
	router  *router // nil if the table has no partitions

	// refused are the rows that lack a required value. They are in no file.
	refused []sink.Refusal
	// Set by Stage.
	spans []sink.Span
	files []ice.DataFile
	// inDoubt is set once a commit of these very files has been sent.
	inDoubt bool
}

// Begin implements sink.Table.
func (t *Table) Begin(id sink.UnitID, description sink.Description) sink.Unit {
	l := t.layoutFor(description.Columns)
	if l == nil {
		return failedUnit{sink.ErrStale}
	}

	u := &appendUnit{table: t, layout: l, id: id.ID, begunAt: time.Now()}

	var routing fileset.Router
	if len(l.partitions) > 0 {
		u.router = newRouter(l.partitions)
		routing = u.router
	}

	var err error
	if u.Set, err = t.beginFiles(l, l.appends, routing); err != nil {
		return failedUnit{classify(err)}
	}

	return u
}

// beginFiles gives the files names of their own, so that a unit that is built again overwrites nothing.
func (t *Table) beginFiles(l *layout, writer *fileset.Writer, routing fileset.Router) (*fileset.Set, error) {
	store, err := t.files.folder(l.dataDir())
	if err != nil {
		return nil, err
	}

	stem := l.newFileName()

	return writer.Begin(store, routing, func(number int) string { return stem + "-" + strconv.Itoa(number) + ".parquet" }), nil
}

func (u *appendUnit) MaxAge() time.Duration { return u.table.sink.cfg.Rotate.MaxAge }

func (u *appendUnit) Append(ctx context.Context, rows batch.Rows) error {
	for row := rows.From; row < rows.To && len(u.layout.constrained) > 0; row++ {
		column := u.layout.missingColumn(rows.Batch, row)
		if column == "" {
			continue
		}

		first, end := u.refuseRecord(rows.Batch, row, column)
		if err := u.Set.Append(ctx, batch.Rows{Batch: rows.Batch, From: rows.From, To: first}); err != nil {
			return classify(err)
		}

		rows.From, row = end, end-1
	}

	return classify(u.Set.Append(ctx, rows))
}

// refuseRecord refuses all the rows [first, end) that come from the same record as row, since a record is whole or refused.
func (u *appendUnit) refuseRecord(b *batch.Batch, row int, column string) (first, end int) {
	offset := b.Offsets[row]
	first, _ = slices.BinarySearch(b.Offsets, offset)
	end, _ = slices.BinarySearch(b.Offsets, offset+1)

	reason := "column " + column + ": the table requires a value that the record lacks; make it optional in the table"
	for range end - first {
		u.refused = append(u.refused, sink.Refusal{Topic: b.Topic, Partition: b.Partition, Offset: offset, Reason: reason})
	}

	return first, end
}

func (u *appendUnit) Stage(ctx context.Context, spans []sink.Span) error {
	written, err := u.Finish(ctx)
	if err != nil {
		return classify(err)
	}

	u.spans = spans

	for _, w := range written {
		var values partition
		if u.router != nil {
			values = u.router.partition(w.Number)
		}

		file, err := u.layout.dataFile(w, values)
		if err != nil {
			return err
		}

		u.files = append(u.files, file)
	}

	return nil
}

var errPublished = errors.New("the unit is in the table")

func (u *appendUnit) Publish(ctx context.Context, attempt sink.Attempt) error {
	if refused := u.refused; len(refused) > 0 {
		u.refused = nil
		return &sink.RefusedError{Rows: refused}
	}

	if len(u.files) == 0 {
		return nil
	}

	t := u.table
	change := t.newChange(u.layout, table.OpAppend)
	if err := change.addFiles(ctx, u.files); err != nil {
		return classify(err)
	}

	var claimed bool

	change.prepare = func(now version, _ []ice.ManifestFile) (ice.Properties, error) {
		if err := u.checkPublishable(ctx, now); err != nil {
			return nil, err
		}

		properties := noteUnit(now.Properties(), t.sink.group, u.id, u.spans)
		claimed = t.claimMaintenance(now, properties)

		return properties, nil
	}

	// A note is replaced only by a later owner of its partition. So if this process
	// still owns one after the load, then what it loaded says truly whether the unit is there.
	change.confirm = attempt.Fence
	if attempt.Confirm != nil {
		change.confirm = attempt.Confirm
	}

	err := change.commit(ctx)

	u.inDoubt = u.inDoubt || change.inDoubt

	switch {
	case errors.Is(err, errPublished):
		if !u.inDoubt { // the table has another instance's copy
			_ = t.files.remove(ctx, append(locationsOf(u.files), change.manifestLocations()...)...)
		}

		return nil
	case errors.Is(err, errNoTable):
		return fmt.Errorf("%s was dropped: %w", t.name, sink.ErrStale)
	case err == nil && claimed:
		t.startMaintenance()
	}

	return classify(err)
}

func (u *appendUnit) checkPublishable(ctx context.Context, now version) error {
	switch {
	case hasUnit(now.Properties(), u.id):
		return errPublished
	case !u.layout.suits(now.layout):
		return sink.ErrStale
	case time.Since(u.begunAt) > abandonedAfter/2:
		return fmt.Errorf("its files are so old that maintenance may soon take them for abandoned: %w", sink.ErrRebuild)
	}

	err := u.table.files.checkPresent(ctx, locationsOf(u.files))
	if storage.IsNotFound(err) {
		return fmt.Errorf("something removed a file of unit %s before its commit: %w", u.id, sink.ErrRebuild)
	}

	return err
}

// Units are noted in properties, because a snapshot's summary expires with it.
const (
	// lastUnitPrefix, a group, a topic and a partition name the property that has that partition's last unit.
	lastUnitPrefix = "sinkd.unit."
	// recentUnitsPrefix and a group name the property that has its last maxRecentUnits, for
	// callers such as replay, whose units of one partition need not finish in order.
	recentUnitsPrefix = "sinkd.units."
	maxRecentUnits    = 64
)

// noteUnit returns the properties to set.
func noteUnit(current ice.Properties, group, id string, spans []sink.Span) ice.Properties {
	recent := append(strings.Fields(current[recentUnitsPrefix+group]), id)
	notes := ice.Properties{recentUnitsPrefix + group: strings.Join(recent[max(len(recent)-maxRecentUnits, 0):], " ")}

	for _, span := range spans {
		// No topic's name has a slash.
		notes[fmt.Sprintf("%s%s/%s/%d", lastUnitPrefix, group, span.Topic, span.Partition)] = id
	}

	return notes
}

func hasUnit(properties ice.Properties, id string) bool {
	for name, value := range properties {
		if !strings.HasPrefix(name, lastUnitPrefix) && !strings.HasPrefix(name, recentUnitsPrefix) {
			continue
		}

		for noted := range strings.FieldsSeq(value) {
			if noted == id {
				return true
			}
		}
	}

	return false
}

// A failedUnit could not be begun, and says why at its first use.
type failedUnit struct{ err error }

func (u failedUnit) Append(context.Context, batch.Rows) error    { return u.err }
func (u failedUnit) Stage(context.Context, []sink.Span) error    { return u.err }
func (u failedUnit) Publish(context.Context, sink.Attempt) error { return u.err }
func (failedUnit) Room(rows batch.Rows) int                      { return rows.Len() }
func (failedUnit) Full() bool                                    { return false }
func (failedUnit) MaxAge() time.Duration                         { return time.Second }
func (failedUnit) Size() int                                     { return 0 }
func (failedUnit) Close()                                        {}
