package iceberg

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
)

// A query reads manifests as it begins, and data files until it ends. So when max_snapshots expires a snapshot early, its data files
// stay for the rest of keep_snapshots. Until then a removal list names them: a text file with a path in the table's location on each line.

// removalListName has the Unix millisecond by which the list's files had left the table, and a part that makes it unique.
const removalListName = "%d-%s"

func (l *layout) removalListDir() string { return l.metadataDir() + "/" + l.ownPrefix() + "removals" }

// cutoff returns the Unix millisecond up to which nothing that left the table need be kept.
func (t *Table) cutoff() int64 { return time.Now().Add(-t.maintenance().KeepSnapshots).UnixMilli() }

// removeFiles takes locations that no snapshot has, and leaves those outside the table's own.
func (t *Table) removeFiles(ctx context.Context, l *layout, locations []string, done *feature.Maintained) error {
	locations = slices.DeleteFunc(locations, func(location string) bool { return !strings.HasPrefix(location, l.key.location+"/") })
	done.RemovedFiles += len(locations)

	return t.files.remove(ctx, locations...)
}

// removeAfterQueries is removeFiles for data files, which had left the table by the Unix millisecond leftBy.
func (t *Table) removeAfterQueries(ctx context.Context, l *layout, locations []string, leftBy int64, done *feature.Maintained) error {
	if leftBy <= t.cutoff() {
		return t.removeFiles(ctx, l, locations, done)
	}

	var list []byte
	for _, location := range locations {
		if path, inside := strings.CutPrefix(location, l.key.location+"/"); inside {
			list = append(list, path+"\n"...)
		}
	}

	if len(list) == 0 {
		return nil
	}

	return t.files.write(ctx, l.removalListDir()+"/"+fmt.Sprintf(removalListName, leftBy, randomName()), list)
}

// removeListed removes the files of each removal list whose time has come, and then the list.
func (t *Table) removeListed(ctx context.Context, l *layout, done *feature.Maintained) error {
	lists, err := t.files.folder(l.removalListDir())
	if err != nil {
		return err
	}

	due, err := dueLists(ctx, lists, t.cutoff())
	if err != nil {
		return err
	}

	for _, name := range due {
		list, err := storage.ReadFile(ctx, lists, name)
		if storage.IsNotFound(err) {
			continue // another instance was first
		} else if err != nil {
			return err
		}

		var locations []string
		for path := range strings.Lines(string(list)) {
			locations = append(locations, l.key.location+"/"+strings.TrimSuffix(path, "\n"))
		}

		if err := t.removeFiles(ctx, l, locations, done); err != nil {
			return err
		}

		if err := lists.Delete(ctx, name); err != nil {
			return err
		}
	}

	return nil
}

func dueLists(ctx context.Context, lists storage.Store, cutoff int64) (names []string, err error) {
	for entry, err := range lists.List(ctx, "", storage.Shallow) {
		if err != nil {
			return nil, err
		}

		var leftBy int64

		_, err = fmt.Sscanf(entry.Path, removalListName, &leftBy, new(string))
		if err == nil && leftBy <= cutoff {
			names = append(names, entry.Path)
		}
	}

	return names, nil
}
