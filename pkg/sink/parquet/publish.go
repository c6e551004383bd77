package parquet

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A unit is staged in GROUP/TOPIC.t/PARTITION.ID, whose name alone says whom it belongs to.
const (
	// topicSuffix keeps a topic's name from matching *.parquet.
	topicSuffix    = ".t"
	stagedManifest = "manifest.json"
)

func groupDir(group string) string { return lake.StagedDir + "/" + hive.Segment([]byte(group), 100) }

func (t *folder) unitDir(id sink.UnitID) string {
	return t.stagedDir + "/" + url.PathEscape(id.Topic) + topicSuffix + "/" + strconv.Itoa(int(id.Partition)) + "." + id.ID
}

func manifestPath(id string) string { return lake.ManifestDir + "/" + id + ".json" }

// publish moves the manifest last, so one in ManifestDir proves that all its files were moved.
func (t *folder) publish(ctx context.Context, dir string, m *lake.Manifest) error {
	err := storage.ForEach(m.Files, storage.Workers, func(f lake.File) error {
		return t.store.Rename(ctx, dir+"/"+f.Staged, f.Path)
	})
	if err == nil {
		err = t.store.Rename(ctx, dir+"/"+stagedManifest, manifestPath(m.ID))
	}

	if storage.IsNotFound(err) {
		return t.lostUnlessPublished(ctx, m.ID, err)
	} else if err != nil {
		return err
	}

	if err := t.removeFolder(ctx, dir); err != nil {
		t.sink.options.Logger.Debug("a published unit's folder is left for the next cleanup", zap.Error(err))
	}

	return nil
}

func (t *folder) removeFolder(ctx context.Context, dir string) error {
	if !t.HasFolders {
		return nil
	}

	return t.store.Delete(ctx, dir)
}

func (t *folder) exists(ctx context.Context, name string) (bool, error) {
	_, err := t.store.Stat(ctx, name)
	if storage.IsNotFound(err) {
		return false, nil
	}

	return err == nil, err
}

// lostUnlessPublished explains something missing: another instance may have just finished the unit.
func (t *folder) lostUnlessPublished(ctx context.Context, id string, cause error) error {
	if published, err := t.exists(ctx, manifestPath(id)); published || err != nil {
		return err
	}

	return &sink.BlockedError{Reason: "lost_files", Err: fmt.Errorf("unit %s was staged, but is no longer whole: %w", id, cause), Remedy: redoRemedy(id)}
}

func redoRemedy(id string) string {
	return "restore it; or stop sinkd, delete any files named part-" + id + "-*, and have the records read again by " +
		"resetting the group's offsets to where they are (kafka-consumer-groups --reset-offsets --to-current --execute)"
}

// Resume implements sink.Table.
func (t *folder) Resume(ctx context.Context, id string) error { return classify(t.resume(ctx, id)) }

func (t *folder) resume(ctx context.Context, id string) error {
	if published, err := t.exists(ctx, manifestPath(id)); published || err != nil {
		return err
	}

	units, err := t.listUnits(ctx)
	if err != nil {
		return err
	}

	i := slices.IndexFunc(units, func(u sink.UnitID) bool { return u.ID == id })
	if i < 0 {
		return t.lostUnlessPublished(ctx, id, fmt.Errorf("%s has no folder for it", storage.FileURL(t.store, t.stagedDir)))
	}

	dir := t.unitDir(units[i])
	data, err := storage.ReadFile(ctx, t.store, dir+"/"+stagedManifest)
	if storage.IsNotFound(err) {
		return t.lostUnlessPublished(ctx, id, err)
	} else if err != nil {
		return err
	}

	m, err := lake.DecodeManifest(data)
	if err != nil {
		return t.unreadable(dir+"/"+stagedManifest, err, redoRemedy(id))
	}

	// Nothing more is moved of a unit that cannot be finished.
	err = storage.ForEach(m.Files, storage.Workers, func(f lake.File) error { return t.checkFile(ctx, dir, f) })
	if storage.IsNotFound(err) {
		return t.lostUnlessPublished(ctx, id, err)
	} else if err != nil {
		return err
	}

	return t.publish(ctx, dir, m)
}

// checkFile looks in the order in which a file moves, so a move meanwhile cannot hide it.
func (t *folder) checkFile(ctx context.Context, dir string, f lake.File) error {
	name := dir + "/" + f.Staged
	entry, err := t.store.Stat(ctx, name)
	if storage.IsNotFound(err) {
		if moved, err := t.exists(ctx, f.Path); moved || err != nil {
			return err
		}
	}

	if err == nil && entry.Size != f.Bytes {
		return fmt.Errorf("%s has %d of its %d bytes, and the rest are %w", storage.FileURL(t.store, name), entry.Size, f.Bytes, storage.ErrNotFound)
	}

	return err
}

// Staged implements sink.Table. It leaves out the units that this table is still filling.
func (t *folder) Staged(ctx context.Context) ([]sink.UnitID, error) {
	units, err := t.listUnits(ctx)
	return slices.DeleteFunc(units, func(u sink.UnitID) bool { return t.isFilling(u.ID) }), classify(err)
}

func (t *folder) listUnits(ctx context.Context) (units []sink.UnitID, err error) {
	entries, err := t.listStaged(ctx)
	seen := map[sink.UnitID]bool{}
	for _, entry := range entries {
		if id, ok := parseUnitPath(strings.TrimPrefix(entry.Path, t.stagedDir+"/")); ok && !seen[id] {
			units, seen[id] = append(units, id), true
		}
	}

	return units, err
}

// listStaged returns the units' folders, even empty ones, or else their files: some S3 servers
// go on listing a prefix after its last object has gone.
func (t *folder) listStaged(ctx context.Context) (entries []storage.Entry, err error) {
	if !t.HasFolders {
		return t.list(ctx, t.stagedDir, storage.Deep)
	}

	topics, err := t.list(ctx, t.stagedDir, storage.Shallow)
	if err != nil {
		return nil, err
	}

	for _, topic := range topics {
		if strings.HasSuffix(topic.Path, topicSuffix) {
			units, err := t.list(ctx, topic.Path, storage.Shallow)
			if err != nil {
				return nil, err
			}

			entries = append(entries, units...)
		}
	}

	return entries, nil
}

func parseUnitPath(path string) (id sink.UnitID, ok bool) {
	escaped, rest, _ := strings.Cut(path, topicSuffix+"/")
	folder, _, _ := strings.Cut(rest, "/")
	number, unit, _ := strings.Cut(folder, ".")
	topic, topicErr := url.PathUnescape(escaped)
	partition, err := strconv.ParseInt(number, 10, 32)

	return sink.UnitID{ID: unit, Topic: topic, Partition: int32(partition)}, topicErr == nil && err == nil && unit != ""
}

// Discard implements sink.Table. It touches nothing that was published.
func (t *folder) Discard(ctx context.Context, id sink.UnitID) error {
	dir := t.unitDir(id)
	files, err := t.list(ctx, dir, storage.Deep)
	if err == nil {
		err = storage.ForEach(files, storage.Workers, func(f storage.Entry) error { return t.store.Delete(ctx, f.Path) })
	}

	if err == nil {
		err = t.removeFolder(ctx, dir)
	}

	return classify(err)
}
