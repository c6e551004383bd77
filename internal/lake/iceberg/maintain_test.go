package iceberg

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// onDisk returns the paths of all of a local table's files.
func (f *fixture) onDisk() (paths []string) {
	must(f.t, filepath.WalkDir(f.now().Location(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}

		return err
	}))

	return paths
}

// update changes the table as another engine would.
func (f *fixture) update(updates ...table.Update) {
	must(f.t, f.sink.catalog.commit(f.t.Context(), f.Table, nil, updates))
}

// tag names the current snapshot, and returns its id.
func (f *fixture) tag(name string) int64 {
	id := f.now().CurrentSnapshot().SnapshotID
	f.update(table.NewSetSnapshotRefUpdate(name, id, table.TagRef, 0, 0, 0))

	return id
}

func TestExpiryKeepsWhatIsYoungOrTagged(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	cfg.Maintenance.KeepSnapshots, cfg.Maintenance.MaxSnapshots = time.Hour, 3
	f := newFixture(t, cfg, "id Int64")
	f.deliver(ids(0, 1)...)

	tagged := f.tag("audit")

	for n := 1; n < 8; n++ {
		f.deliver(ids(n, n+1)...)
	}

	f.makeOld()
	f.maintainNow()

	equal(t, len(f.now().Snapshots()), 4)
	equal(t, f.now().SnapshotByName("audit").SnapshotID, tagged)
	f.wantEverySnapshotWhole()
}

func (f *fixture) wantEverySnapshotWhole() {
	f.t.Helper()

	var inUse []string
	must(f.t, f.eachFileInUse(f.t.Context(), f.now(), func(location string) { inUse = append(inUse, location) }))
	must(f.t, f.files.checkPresent(f.t.Context(), inUse))
}

func TestExpiryRemovesOnlyWhatNoSnapshotHas(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	cfg.Maintenance.KeepSnapshots, cfg.Maintenance.MaxSnapshots = time.Hour, 5

	f := newFixture(t, cfg, "id Int64")

	for n := range 12 {
		f.deliver(ids(n, n+1)...)

		if n%3 == 2 {
			f.maintainNow()
			f.wantEverySnapshotWhole()
		}
	}

	// Once keep_snapshots has passed, nothing is left for the search for abandoned files.
	cfg.Maintenance.KeepSnapshots = 0
	must(t, f.removeListed(t.Context(), f.now().layout, new(feature.Maintained)))
	f.wantEverySnapshotWhole()
	f.makeOld()

	var done feature.Maintained
	must(t, f.removeAbandoned(t.Context(), &done))
	equal(t, done.RemovedFiles, 0)
}

func TestARunningQueryKeepsItsFilesWhenItsSnapshotExpiresEarly(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cfg config.Iceberg) {
		cfg.Maintenance.KeepSnapshots, cfg.Maintenance.MaxSnapshots = time.Hour, 1
		f := newFixture(t, cfg, "id Int64")
		f.deliver(ids(0, 1)...)
		f.deliver(ids(1, 2)...)

		planned, rows := locationsOf(f.dataFiles()), 0

		must(t, f.ScanRows(t.Context(), f.description.Columns, func(int) bool { return true }, func(b *batch.Batch) error {
			rows += b.Len()
			f.maintainNow()

			return nil
		}))

		equal(t, []int{rows, len(f.now().Snapshots()), len(f.dataFiles())}, []int{2, 1, 1})
		must(t, f.files.checkPresent(t.Context(), planned))

		cfg.Maintenance.KeepSnapshots = 0
		f.maintainNow()

		for _, location := range planned {
			equal(t, storage.IsNotFound(f.files.checkPresent(t.Context(), []string{location})), true)
		}

		equal(t, f.values("id"), []string{"0", "1"})
	})
}

// With a tag, expiry leaves all files to that search.
func TestTheSearchForAbandonedFilesSparesThoseOfARunningQuery(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	cfg.Maintenance.KeepSnapshots, cfg.Maintenance.MaxSnapshots = time.Hour, 1
	f := newFixture(t, cfg, "id Int64")
	f.deliver(ids(0, 1)...)
	f.tag("audit")
	f.deliver(ids(1, 2)...)

	planned := locationsOf(f.dataFiles())
	f.makeOld()
	f.maintainNow()
	must(t, f.files.checkPresent(t.Context(), planned))

	cfg.Maintenance.KeepSnapshots = 0
	f.maintainNow()

	f.wantEverySnapshotWhole()
	equal(t, storage.IsNotFound(f.files.checkPresent(t.Context(), planned)), true)
}

func TestATablesOwnMinimumOfSnapshotsIsKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")
	f.update(table.NewSetPropertiesUpdate(ice.Properties{minSnapshotsProperty: "3"}))

	for n := range 4 {
		f.deliver(ids(n, n+1)...)
	}

	f.maintainNow()
	equal(t, len(f.now().Snapshots()), 3)
}

func (f *fixture) makeOld() {
	old := time.Now().Add(-abandonedAfter - time.Hour)
	for _, path := range f.onDisk() {
		must(f.t, os.Chtimes(path, old, old))
	}
}

func TestOnlySinkdsOwnOldFilesAreTakenForAbandoned(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")
	f.deliver(ids(0, 1)...)

	data := f.now().layout.dataDir()
	others := []string{data + "/spark.parquet", data + "/sinkd-of-another-table-0.parquet"}

	for _, path := range others {
		must(t, os.WriteFile(path, nil, 0o600))
	}

	abandoned := f.stage("abandoned", ids(5, 6)...).(*appendUnit).files[0].FilePath()
	f.makeOld()

	waiting := f.stage("waiting", ids(1, 2)...)
	f.maintainNow()

	must(t, waiting.Publish(t.Context(), sink.Attempt{}))
	must(t, f.files.checkPresent(t.Context(), others))
	equal(t, slices.Contains(f.onDisk(), abandoned), false)
	equal(t, f.values("id"), []string{"0", "1"})
}

func TestOfTwoCompactionsOfTheSameFilesOneGivesWay(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)

	f := newFixture(t, cfg, "id Int64")

	for n := range 3 {
		f.deliver(ids(n, n+1)...)
	}

	slow, err := f.beginRewrite(t.Context())
	must(t, err)

	_, err = slow.mergeFiles(t.Context(), true)
	must(t, err)

	var done feature.Maintained
	must(t, newFixture(t, cfg, "").compact(t.Context(), true, &done))

	equal(t, errors.Is(slow.finish(t.Context(), &done), errOvertaken), true)
	equal(t, f.values("id"), numbered("%d", 0, 3))
}

func TestRoutineCompactionRewritesARowFewTimes(t *testing.T) {
	t.Parallel()
	const fileBytes, rounds, target = 100 << 10, 500, 256 << 20

	var files []smallFile
	var rewritten int64

	for range rounds {
		files = append(files, slices.Repeat([]smallFile{{bytes: fileBytes}}, commitsPerRound)...)

		for _, merge := range chooseMerges(slices.Clone(files), target, false) {
			var output smallFile
			for _, merged := range merge {
				i := slices.Index(files, merged)
				files = slices.Delete(files, i, i+1)
				output.bytes += merged.bytes
			}

			rewritten += output.bytes

			if output.bytes < target/2 {
				files = append(files, output)
			}
		}
	}

	if times := rewritten / (fileBytes * commitsPerRound * rounds); times > 5 || len(files) > 10 {
		t.Errorf("each row was rewritten %d times, and %d small files are left", times, len(files))
	}
}
