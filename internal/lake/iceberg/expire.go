package iceberg

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
)

const (
	// abandonedAfter is the age at which a file of sinkd's that no snapshot has will never be committed.
	abandonedAfter = 24 * time.Hour
	// sweepProperty has the day, counted from 1970, on which an instance last looked for such files.
	sweepProperty = "sinkd.swept"
	// gcProperty is false in a table whose files also belong to another.
	gcProperty = "gc.enabled"
)

// ancestry returns a snapshot and those before it that the table still has, the latest first.
func (v version) ancestry(id int64) (line []*table.Snapshot) {
	for snapshot := v.SnapshotByID(id); snapshot != nil; snapshot = v.SnapshotByID(*snapshot.ParentSnapshotID) {
		line = append(line, snapshot)
		if snapshot.ParentSnapshotID == nil {
			break
		}
	}

	return line
}

// An expiry is the snapshots to remove from one version.
type expiry struct {
	snapshots []*table.Snapshot
	// oldestKept is nil unless the table has one line of snapshots, so that a file which has left that line is in no other.
	oldestKept *table.Snapshot
}

func (t *Table) planExpiry(now version) expiry {
	current := now.CurrentSnapshot()
	if current == nil || !now.Properties().GetBool(gcProperty, true) {
		return expiry{}
	}

	settings, line := t.maintenance(), now.ancestry(current.SnapshotID)
	cutoff := time.Now().Add(-settings.KeepSnapshots).UnixMilli()

	// A snapshot's time runs from when the next replaced it, since a query may have begun just before that.
	count := 1
	for count < min(len(line), settings.MaxSnapshots) && line[count-1].TimestampMs > cutoff {
		count++
	}

	count = min(max(count, orZero(now.Ref().MinSnapshotsToKeep)), len(line))
	kept, linear := snapshotsOfOtherRefs(now), len(line) == len(now.Snapshots())

	var plan expiry
	if linear && len(kept) == 0 {
		plan.oldestKept = line[count-1]
	}

	onLine := map[int64]bool{}
	for i, snapshot := range line {
		onLine[snapshot.SnapshotID] = true
		if i >= count && !kept[snapshot.SnapshotID] {
			plan.snapshots = append(plan.snapshots, snapshot)
		}
	}

	// The rest were rolled back, or cut off from the line when a snapshot between expired.
	for _, snapshot := range now.Snapshots() {
		if !onLine[snapshot.SnapshotID] && !kept[snapshot.SnapshotID] && snapshot.TimestampMs < cutoff {
			plan.snapshots = append(plan.snapshots, &snapshot)
		}
	}

	return plan
}

// snapshotsOfOtherRefs returns those that tags name, and the whole history of each branch but main.
func snapshotsOfOtherRefs(now version) map[int64]bool {
	ids := map[int64]bool{}
	for name, ref := range now.Refs() {
		switch {
		case ref.SnapshotRefType == table.TagRef:
			ids[ref.SnapshotID] = true
		case name != table.MainBranch:
			for _, snapshot := range now.ancestry(ref.SnapshotID) {
				ids[snapshot.SnapshotID] = true
			}
		}
	}

	return ids
}

func (t *Table) expire(ctx context.Context, done *feature.Maintained) error {
	var now version
	var plan expiry

	err := t.untilCommitted(ctx, func() (err error) {
		if now, err = t.load(ctx); err != nil {
			return err
		}

		plan = t.planExpiry(now)
		if len(plan.snapshots) == 0 {
			return nil
		}

		requirements := []table.Requirement{table.AssertTableUUID(now.TableUUID())}
		for name, ref := range now.Refs() {
			requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}

		// Older catalogs take only one snapshot in an update.
		var updates []table.Update
		for _, snapshot := range plan.snapshots {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{snapshot.SnapshotID}, false))
		}

		return t.sink.catalog.commit(ctx, t, requirements, updates)
	})
	if err != nil || len(plan.snapshots) == 0 {
		return err
	}

	done.ExpiredSnapshots += len(plan.snapshots)

	// With several lines, only reading all of them tells which files are free. removeAbandoned does that.
	if plan.oldestKept == nil {
		return nil
	}

	freed, err := t.freedFiles(ctx, plan)
	if storage.IsNotFound(err) {
		return nil // another expiry is removing the same files
	} else if err != nil {
		return err
	}

	freed = slices.DeleteFunc(freed, func(location string) bool { return !strings.HasPrefix(location, now.layout.key.location+"/") })
	done.RemovedFiles += len(freed)

	return t.files.remove(ctx, freed...)
}

// freedFiles returns those that only the expired snapshots had.
func (t *Table) freedFiles(ctx context.Context, plan expiry) ([]string, error) {
	freed := map[string]bool{}

	// Oldest first, so that what a later snapshot has, or adds again, is taken back out.
	line := slices.Concat([]*table.Snapshot{plan.oldestKept}, plan.snapshots)
	for _, snapshot := range slices.Backward(line) {
		manifests, err := t.readManifestList(ctx, snapshot)
		if err != nil {
			return nil, err
		}

		expired := snapshot != plan.oldestKept
		freed[snapshot.ManifestList] = expired

		for _, manifest := range manifests {
			freed[manifest.FilePath()] = expired

			if manifest.SnapshotID() != snapshot.SnapshotID || manifest.DeletedDataFiles() == 0 {
				continue
			}

			if err := t.noteRemovedFiles(ctx, manifest, snapshot, freed); err != nil {
				return nil, err
			}
		}
	}

	maps.DeleteFunc(freed, func(_ string, free bool) bool { return !free })

	return slices.Collect(maps.Keys(freed)), nil
}

// noteRemovedFiles frees the files that a compaction merged. What another operation removed may have been added again, and is
// left to removeAbandoned or to the engine that removed it.
func (t *Table) noteRemovedFiles(ctx context.Context, manifest ice.ManifestFile, by *table.Snapshot, freed map[string]bool) error {
	if orZero(by.Summary).Operation != table.OpReplace {
		return nil
	}

	return t.eachEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
		if entry.Status() == ice.EntryStatusDELETED {
			freed[entry.DataFile().FilePath()] = true
		}

		return nil
	})
}

// removeAbandoned removes sinkd's own old files that no snapshot has.
func (t *Table) removeAbandoned(ctx context.Context, done *feature.Maintained) error {
	before, err := t.load(ctx)
	if err != nil || !before.Properties().GetBool(gcProperty, true) {
		return err
	}

	// Names are compared, and not locations, which engines spell in several ways.
	abandoned, err := t.listOldFiles(ctx, before.layout)
	if err != nil || len(abandoned) == 0 {
		return err
	}

	now, err := t.load(ctx)
	if err != nil || now.TableUUID() != before.TableUUID() {
		return err
	}

	if err := t.eachFileInUse(ctx, now, func(location string) { delete(abandoned, path.Base(location)) }); err != nil {
		return err
	}

	done.RemovedFiles += len(abandoned)

	return t.files.remove(ctx, slices.Collect(maps.Values(abandoned))...)
}

// listOldFiles returns locations by name.
func (t *Table) listOldFiles(ctx context.Context, l *layout) (map[string]string, error) {
	old := map[string]string{}
	for _, dir := range []string{l.dataDir(), l.metadataDir()} {
		store, err := t.files.folder(dir)
		if err != nil {
			return nil, err
		}

		for entry, err := range store.List(ctx, "", storage.Shallow) {
			if err != nil {
				return nil, err
			}

			if (l.owns(entry.Path) || storage.IsTemp(entry.Path)) && !entry.IsDir && time.Since(entry.ModTime) > abandonedAfter {
				old[entry.Path] = dir + "/" + entry.Path
			}
		}
	}

	return old, nil
}

func (t *Table) eachFileInUse(ctx context.Context, now version, visit func(location string)) error {
	read := map[string]bool{}
	for _, snapshot := range now.Snapshots() {
		visit(snapshot.ManifestList)

		manifests, err := t.readManifestList(ctx, &snapshot)
		if err != nil {
			return err
		}

		for _, manifest := range manifests {
			if read[manifest.FilePath()] {
				continue
			}

			read[manifest.FilePath()] = true
			visit(manifest.FilePath())

			err := t.eachLiveEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
				visit(entry.DataFile().FilePath())
				return nil
			})
			if err != nil {
				return err
			}
		}
	}

	return nil
}
