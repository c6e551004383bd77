package iceberg

import (
	"context"
	"path"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
)

const (
	// abandonedAfter is the age at which a file of sinkd's that no snapshot has will never be committed.
	abandonedAfter = 24 * time.Hour
	// sweepProperty has the day, counted from 1970, on which an instance last looked for such files.
	sweepProperty = "sinkd.swept"
)

// removeAbandoned removes sinkd's own old files that no snapshot has.
func (t *Table) removeAbandoned(ctx context.Context, done *feature.Maintained) error {
	before, err := t.load(ctx)
	if err != nil || !before.mayRemoveFiles() {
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

	var data, others []string
	for _, location := range abandoned {
		if path.Ext(location) == ".parquet" {
			data = append(data, location)
		} else {
			others = append(others, location)
		}
	}

	// A query may still be reading a data file that an expired snapshot had.
	if err := t.removeAfterQueries(ctx, before.layout, data, now.historyStart(), done); err != nil {
		return err
	}

	return t.removeFiles(ctx, before.layout, others, done)
}

// historyStart returns the Unix millisecond at which the last snapshot that has expired was replaced, or 0 if none has.
func (v version) historyStart() int64 {
	current := v.CurrentSnapshot()
	if current == nil {
		return 0
	}

	line := v.ancestry(current.SnapshotID)

	oldest := line[len(line)-1]
	if oldest.ParentSnapshotID == nil {
		return 0
	}

	return oldest.TimestampMs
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
