package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/wait"
)

// maxAttempts is how many conflicts in a row count as an outage.
const maxAttempts = 30

// untilCommitted repeats an attempt, which begins with a load, while other writers get in first.
// The library's own retries would commit on top of a version that the attempt never saw.
func (t *Table) untilCommitted(ctx context.Context, attempt func() error) error {
	if err := t.committing.Acquire(ctx, 1); err != nil {
		return err
	}

	defer t.committing.Release(1)

	for n := 1; ; n++ {
		err := attempt()
		if !errors.Is(err, errConflict) || n == maxAttempts {
			return err
		}

		if err := wait.Sleep(ctx, rand.N(time.Duration(n)*20*time.Millisecond)); err != nil {
			return err
		}
	}
}

// totals count data files, or the difference that a snapshot makes to them.
type totals struct{ files, rows, bytes int64 }

func (t *totals) add(file ice.DataFile) {
	t.files++
	t.rows += file.Count()
	t.bytes += file.FileSizeBytes()
}

// A change is a snapshot in the making. Its manifests are written once, and suit any version that still has those that they replace.
type change struct {
	table      *Table
	layout     *layout
	operation  table.Operation
	snapshotID int64

	manifests      []ice.ManifestFile
	replaced       map[string]bool // by location
	added, removed totals

	// prepare looks at each version that the change is about to be made to, and returns properties to set with it.
	prepare func(now version, manifests []ice.ManifestFile) (ice.Properties, error)
	// confirm, if not nil, is called last before each commit.
	confirm func() error
	// inDoubt is set once a commit has been sent. Even a conflict proves little: a gateway
	// that repeats a request which succeeded gets one.
	inDoubt bool
	// sent is the snapshot of the last commit that was sent.
	sent *table.Snapshot
}

func (t *Table) newChange(l *layout, operation table.Operation) *change {
	return &change{table: t, layout: l, operation: operation, snapshotID: 1 + rand.Int64N(math.MaxInt64), replaced: map[string]bool{}}
}

// addManifest writes a manifest of the entries that fill gives it, unless there are none.
func (c *change) addManifest(ctx context.Context, fill func(*ice.ManifestWriter) error) error {
	var data bytes.Buffer

	writer, err := ice.NewManifestWriter(formatVersion, &data, c.layout.spec, c.layout.schema, c.snapshotID)
	if err != nil {
		return err
	}

	if err := fill(writer); err != nil {
		return err
	}

	err = writer.Close()
	if errors.Is(err, ice.ErrEmptyManifest) {
		return nil
	} else if err != nil {
		return err
	}

	encoded := withDecimalScales(data.Bytes())

	manifest, err := writer.ToManifestFile(c.layout.metadataDir()+"/"+c.layout.newFileName()+"-m.avro", int64(len(encoded)))
	if err != nil {
		return err
	}

	c.manifests = append(c.manifests, manifest)

	return c.table.files.write(ctx, manifest.FilePath(), encoded)
}

func (c *change) addFiles(ctx context.Context, files []ice.DataFile) error {
	return c.addManifest(ctx, func(writer *ice.ManifestWriter) error {
		for _, file := range files {
			c.added.add(file)

			if err := writer.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &c.snapshotID, nil, nil, file)); err != nil {
				return err
			}
		}

		return nil
	})
}

func (c *change) manifestLocations() []string {
	locations := make([]string, len(c.manifests))
	for i, manifest := range c.manifests {
		locations[i] = manifest.FilePath()
	}

	return locations
}

var errOvertaken = errors.New("another writer has changed the same files")

func (c *change) commit(ctx context.Context) error {
	return c.table.untilCommitted(ctx, func() error {
		now, err := c.table.load(ctx)
		if err != nil {
			return err
		}

		if now.SnapshotByID(c.snapshotID) != nil {
			return nil
		}

		// A copy of the request that is still on its way could succeed until the table has passed that snapshot's number.
		if c.sent != nil && now.LastSequenceNumber() >= c.sent.SequenceNumber {
			_ = c.table.files.remove(ctx, c.sent.ManifestList) // or else it is removed as abandoned
		}

		current, err := c.table.readManifestList(ctx, now.CurrentSnapshot())
		if storage.IsNotFound(err) {
			return fmt.Errorf("%w, or a file of its current snapshot is lost: %w", errConflict, err)
		} else if err != nil {
			return err
		}

		properties, err := c.prepare(now, current)
		if err != nil {
			return err
		}

		kept := slices.DeleteFunc(slices.Clone(current), func(m ice.ManifestFile) bool { return c.replaced[m.FilePath()] })
		if len(current)-len(kept) < len(c.replaced) {
			return errOvertaken
		}

		snapshot, err := c.writeSnapshot(ctx, now, slices.Concat(c.manifests, kept))
		if err != nil {
			return err
		}

		return c.commitSnapshot(ctx, now, snapshot, properties)
	})
}

func (c *change) writeSnapshot(ctx context.Context, now version, manifests []ice.ManifestFile) (*table.Snapshot, error) {
	parent := now.CurrentSnapshot()
	snapshot := &table.Snapshot{
		SnapshotID: c.snapshotID, SequenceNumber: now.LastSequenceNumber() + 1, SchemaID: new(now.layout.schema.ID),
		// Readers refuse a history that runs backwards, which a slow clock would give.
		TimestampMs:  max(time.Now().UnixMilli(), now.LastUpdatedMillis()),
		ManifestList: c.layout.metadataDir() + "/" + c.layout.newFileName() + ".avro",
		Summary:      c.summary(parent),
	}

	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}

	var data bytes.Buffer

	err := ice.WriteManifestList(formatVersion, &data, c.snapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests)
	if err != nil {
		return nil, err
	}

	return snapshot, c.table.files.write(ctx, snapshot.ManifestList, data.Bytes())
}

func (c *change) commitSnapshot(ctx context.Context, now version, snapshot *table.Snapshot, properties ice.Properties) error {
	// The branch keeps whatever retention its owner has set.
	branch := now.Ref()
	updates := []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, c.snapshotID, table.BranchRef,
			orZero(branch.MaxRefAgeMs), orZero(branch.MaxSnapshotAgeMs), orZero(branch.MinSnapshotsToKeep)),
	}

	if len(properties) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(properties))
	}

	if c.confirm != nil {
		if err := c.confirm(); err != nil {
			return err
		}
	}

	c.inDoubt, c.sent = true, snapshot

	return c.table.sink.catalog.commit(ctx, c.table, []table.Requirement{
		table.AssertTableUUID(now.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID),
		table.AssertCurrentSchemaID(now.layout.schema.ID),
	}, updates)
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}

	return v
}

// summary carries the parent's totals on. One that the parent lacks is unknown, and is left out.
func (c *change) summary(parent *table.Snapshot) *table.Summary {
	properties := ice.Properties{}
	for name, n := range map[string]int64{
		"added-data-files": c.added.files, "added-records": c.added.rows, "added-files-size": c.added.bytes,
		"deleted-data-files": c.removed.files, "deleted-records": c.removed.rows, "removed-files-size": c.removed.bytes,
	} {
		if n > 0 {
			properties[name] = strconv.FormatInt(n, 10)
		}
	}

	for name, difference := range map[string]int64{
		"total-data-files": c.added.files - c.removed.files, "total-records": c.added.rows - c.removed.rows,
		"total-files-size":   c.added.bytes - c.removed.bytes,
		"total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	} {
		before := "0"
		if parent != nil {
			before = orZero(parent.Summary).Properties[name]
		}

		if n, err := strconv.ParseInt(before, 10, 64); err == nil {
			properties[name] = strconv.FormatInt(n+difference, 10)
		}
	}

	return &table.Summary{Operation: c.operation, Properties: properties}
}
