package iceberg

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
)

// These table properties are Iceberg's own.
const (
	// gcProperty is false in a table whose files also belong to another.
	gcProperty           = "gc.enabled"
	minSnapshotsProperty = "history.expire.min-snapshots-to-keep"
)

func (v version) mayRemoveFiles() bool { return v.Properties().GetBool(gcProperty, true) }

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

// planExpiry leaves no gap in a line of snapshots. Engines cannot travel in time across one,
// and Java's expiry has taken the snapshots before a gap for rolled back, and deleted their live files.
func (t *Table) planExpiry(now version) expiry {
	current := now.CurrentSnapshot()
	if current == nil || !now.mayRemoveFiles() {
		return expiry{}
	}

	line, cutoff := now.ancestry(current.SnapshotID), t.cutoff()

	// A snapshot's time runs from when the next replaced it, since a query may have begun just before that.
	count := 1
	for count < min(len(line), t.maintenance().MaxSnapshots) && line[count-1].TimestampMs > cutoff {
		count++
	}

	required := cmp.Or(orZero(now.Ref().MinSnapshotsToKeep), now.Properties().GetInt(minSnapshotsProperty, 0))
	count = min(max(count, required), len(line))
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
	if err != nil || !now.mayRemoveFiles() {
		return err
	}

	done.ExpiredSnapshots += len(plan.snapshots)

	return errors.Join(t.removeFreed(ctx, now.layout, plan, done), t.removeListed(ctx, now.layout, done))
}

// removeFreed removes the files that only the expired snapshots had.
func (t *Table) removeFreed(ctx context.Context, l *layout, plan expiry, done *feature.Maintained) error {
	// With several lines, only reading all of them tells which files are free. removeAbandoned does that.
	if len(plan.snapshots) == 0 || plan.oldestKept == nil {
		return nil
	}

	metadata, data, err := t.freedFiles(ctx, plan)
	if storage.IsNotFound(err) {
		return nil // another expiry is removing the same files
	} else if err != nil {
		return err
	}

	if err := t.removeAfterQueries(ctx, l, data, plan.oldestKept.TimestampMs, done); err != nil {
		return err
	}

	return t.removeFiles(ctx, l, metadata, done)
}

func (t *Table) freedFiles(ctx context.Context, plan expiry) (metadata, data []string, err error) {
	freed := map[string]bool{}

	// Oldest first, so that what the kept snapshot has is taken back out.
	line := slices.Concat([]*table.Snapshot{plan.oldestKept}, plan.snapshots)
	for i, snapshot := range slices.Backward(line) {
		manifests, err := t.readManifestList(ctx, snapshot)
		if err != nil {
			return nil, nil, err
		}

		expired := snapshot != plan.oldestKept
		freed[snapshot.ManifestList] = expired

		for _, manifest := range manifests {
			freed[manifest.FilePath()] = expired
		}

		// What the oldest snapshot replaced was freed when its parent expired.
		if i == len(line)-1 {
			continue
		}

		replaced, err := t.replacedFiles(ctx, snapshot, manifests)
		if err != nil {
			return nil, nil, err
		}

		data = append(data, replaced...)
	}

	maps.DeleteFunc(freed, func(_ string, free bool) bool { return !free })

	return slices.Collect(maps.Keys(freed)), data, nil
}

// replacedFiles returns those that a compaction merged. What another operation removed may have been added again, and is
// left to removeAbandoned or to the engine that removed it.
func (t *Table) replacedFiles(ctx context.Context, by *table.Snapshot, manifests []ice.ManifestFile) (locations []string, err error) {
	if orZero(by.Summary).Operation != table.OpReplace {
		return nil, nil
	}

	for _, manifest := range manifests {
		if manifest.SnapshotID() != by.SnapshotID || manifest.DeletedDataFiles() == 0 {
			continue
		}

		err := t.eachEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
			if entry.Status() == ice.EntryStatusDELETED {
				locations = append(locations, entry.DataFile().FilePath())
			}

			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	return locations, nil
}
