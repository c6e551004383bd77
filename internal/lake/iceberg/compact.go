package iceberg

import (
	"context"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/destination/feature"
)

const (
	// minFiles is how many small files a partition must have, or small manifests a table, before a routine round merges them.
	minFiles = 5
	// Manifests below smallManifestBytes are merged, into ones of up to about maxManifestBytes.
	smallManifestBytes, maxManifestBytes = 1 << 20, 4 << 20
	// manifestCopies is how many times a manifest is in memory while it is read, written and patched.
	manifestCopies = 4
)

// A rewrite is a change that replaces manifests, and perhaps files, with others that hold the same rows.
type rewrite struct {
	*change
	// base has the manifests of the version that the rewrite began with.
	base []ice.ManifestFile
	// merged has the locations of the files that outputs replace.
	merged  map[string]bool
	outputs []ice.DataFile
	// listed is the bytes of the lists of files, and reserved all that the budget has been charged.
	listed, reserved int64
}

// hold charges the budget for the lists of files, and for buffers of that size in place of the last.
func (r *rewrite) hold(buffers int64) {
	r.table.sink.budget.Reserve(r.listed + buffers - r.reserved)
	r.reserved = r.listed + buffers
}

func (r *rewrite) release() {
	r.listed = 0
	r.hold(0)
}

func (t *Table) beginRewrite(ctx context.Context) (*rewrite, error) {
	now, err := t.load(ctx)
	if err != nil {
		return nil, err
	}

	r := &rewrite{change: t.newChange(now.layout, table.OpReplace), merged: map[string]bool{}}
	r.base, err = t.readManifestList(ctx, now.CurrentSnapshot())

	return r, err
}

// lastDelete returns the highest sequence number of any delete file, or -1. No delete applies to a later data file.
func lastDelete(manifests []ice.ManifestFile) int64 {
	last := int64(-1)
	for _, manifest := range manifests {
		if manifest.ManifestContent() == ice.ManifestContentDeletes {
			last = max(last, manifest.SequenceNum())
		}
	}

	return last
}

// rewritable reports whether a manifest has data files of the current partitioning.
func (r *rewrite) rewritable(manifest ice.ManifestFile) bool {
	return manifest.ManifestContent() == ice.ManifestContentData && int(manifest.PartitionSpecID()) == r.layout.key.specID
}

// compact merges small files, and small manifests. A thorough one goes on until no more can be merged.
func (t *Table) compact(ctx context.Context, thorough bool, done *feature.Maintained) error {
	for {
		r, err := t.beginRewrite(ctx)
		if err != nil {
			return err
		}

		finished, err := r.mergeFiles(ctx, thorough)
		if err == nil {
			err = r.finish(ctx, done)
		}

		r.release()

		if err != nil {
			r.abandon(ctx)
			return err
		}

		if finished || !thorough {
			return nil
		}
	}
}

func (t *Table) mergeManifests(ctx context.Context, done *feature.Maintained) error {
	r, err := t.beginRewrite(ctx)
	if err != nil {
		return err
	}

	defer r.release()

	if err = r.finish(ctx, done); err != nil {
		r.abandon(ctx)
	}

	return err
}

// abandon removes what was written, unless the table may have it. Whatever stays is removed as abandoned later.
func (r *rewrite) abandon(ctx context.Context) {
	if !r.inDoubt {
		_ = r.table.files.remove(ctx, append(locationsOf(r.outputs), r.manifestLocations()...)...)
	}
}

// finish writes the manifests and commits, if there is anything to gain.
func (r *rewrite) finish(ctx context.Context, done *feature.Maintained) error {
	chosen := slices.DeleteFunc(slices.Clone(r.base), func(m ice.ManifestFile) bool {
		return !r.replaced[m.FilePath()] && (!r.rewritable(m) || m.Length() >= smallManifestBytes)
	})
	if len(r.outputs) == 0 && len(chosen) < minFiles {
		return nil
	}

	for _, run := range pack(chosen, maxManifestBytes, ice.ManifestFile.Length) {
		r.hold(manifestCopies * lengthOf(run))

		if err := r.addManifest(ctx, func(writer *ice.ManifestWriter) error { return r.copyEntries(ctx, run, writer) }); err != nil {
			return err
		}
	}

	if err := r.addFiles(ctx, r.outputs); err != nil {
		return err
	}

	r.prepare = func(now version, manifests []ice.ManifestFile) (ice.Properties, error) {
		// A new delete may name a merged file, and would be lost with it.
		if !r.layout.suits(now.layout) || len(r.outputs) > 0 && lastDelete(manifests) > lastDelete(r.base) {
			return nil, errOvertaken
		}

		return nil, r.table.files.checkPresent(ctx, append(locationsOf(r.outputs), r.manifestLocations()...))
	}

	if err := r.commit(ctx); err != nil {
		return err
	}

	done.MergedFiles += len(r.merged)
	done.WrittenFiles += len(r.outputs)
	done.MergedManifests += len(chosen)

	return nil
}

func lengthOf(manifests []ice.ManifestFile) (bytes int64) {
	for _, manifest := range manifests {
		bytes += manifest.Length()
	}

	return bytes
}

// copyEntries keeps each entry's sequence numbers, by which deletes apply to it.
func (r *rewrite) copyEntries(ctx context.Context, manifests []ice.ManifestFile, writer *ice.ManifestWriter) error {
	for _, manifest := range manifests {
		r.replaced[manifest.FilePath()] = true

		err := r.table.eachLiveEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
			if !r.merged[entry.DataFile().FilePath()] {
				return writer.Existing(entry)
			}

			r.removed.add(entry.DataFile())

			return writer.Delete(entry)
		})
		if err != nil {
			return err
		}
	}

	return nil
}
