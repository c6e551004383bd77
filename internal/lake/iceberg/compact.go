package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const (
	// minFiles is how many small files a partition must have before a routine round merges them.
	minFiles = 5
	// A file below tinyFileBytes costs so little to read again that it is merged whenever others are.
	tinyFileBytes = 256 << 10
	// maxCandidates and maxRoundFiles bound the memory of a round, and maxRoundTime its age at the commit.
	maxCandidates = 100_000
	maxRoundFiles = 500
	maxRoundTime  = time.Hour
	// maxReadMemory is the most that reading one file may hold. sinkd's own files need a fraction of it.
	maxReadMemory = 128 << 20

	// Manifests below smallManifestBytes are merged, into ones of up to about maxManifestBytes.
	smallManifestBytes, maxManifestBytes = 1 << 20, 4 << 20
)

// A smallFile is a candidate for compaction.
type smallFile struct {
	location, manifest string
	rows, bytes        int64
}

// smallFiles are those of one partition.
type smallFiles struct {
	partition partition
	files     []smallFile
}

// A rewrite is a change that replaces manifests, and perhaps files, with others that hold the same rows.
type rewrite struct {
	*change
	// base has the manifests of the version that the rewrite began with.
	base []ice.ManifestFile
	// merged has the locations of the files that outputs replace.
	merged  map[string]bool
	outputs []ice.DataFile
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

// findSmallFiles takes only sinkd's own, whose every value it can read and write again exactly.
func (r *rewrite) findSmallFiles(ctx context.Context, below int64) (map[string]*smallFiles, error) {
	partitions, count, deleted := map[string]*smallFiles{}, 0, lastDelete(r.base)

	for _, manifest := range r.base {
		if !r.rewritable(manifest) || count >= maxCandidates {
			continue
		}

		err := r.table.eachLiveEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
			file := entry.DataFile()
			if file.FileSizeBytes() >= below || entry.SequenceNum() <= deleted || !r.layout.owns(file.FilePath()) {
				return nil
			}

			values := file.Partition()

			key := fmt.Sprintf("%#v", values) // with its keys in order
			if partitions[key] == nil {
				partitions[key] = &smallFiles{partition: values}
			}

			small := smallFile{location: file.FilePath(), manifest: manifest.FilePath(), rows: file.Count(), bytes: file.FileSizeBytes()}
			partitions[key].files = append(partitions[key].files, small)
			count++

			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	return partitions, nil
}

// chooseMerges returns sets of files, each of which is to become one file of at most target bytes.
func chooseMerges(files []smallFile, target int64, thorough bool) (merges [][]smallFile) {
	slices.SortStableFunc(files, func(a, b smallFile) int { return cmp.Compare(a.bytes, b.bytes) })

	if !thorough {
		// A file joins only others that together are as large, so a row is rewritten a logarithmic number of times.
		worthwhile, smaller := 0, int64(0)
		for i, file := range files {
			if file.bytes <= max(smaller, tinyFileBytes) {
				worthwhile = i + 1
			}

			smaller += file.bytes
		}

		if worthwhile < minFiles {
			return nil
		}

		files = files[:worthwhile]
	}

	merges = pack(files, target, func(f smallFile) int64 { return f.bytes })

	return slices.DeleteFunc(merges, func(merge []smallFile) bool { return len(merge) < 2 })
}

// pack cuts items into runs whose sizes add up to at most limit, or that have one item.
func pack[T any](items []T, limit int64, size func(T) int64) (runs [][]T) {
	for len(items) > 0 {
		n, total := 1, size(items[0])
		for n < len(items) && total+size(items[n]) <= limit {
			total += size(items[n])
			n++
		}

		runs, items = append(runs, items[:n]), items[n:]
	}

	return runs
}

// mergeFiles writes the outputs, and reports whether it left nothing for another round.
func (r *rewrite) mergeFiles(ctx context.Context, thorough bool) (finished bool, err error) {
	// Another engine may have added a part that sinkd cannot write to a column that has values.
	if slices.ContainsFunc(r.layout.schema.Fields(), isNestedAndUnsupported) {
		return true, nil
	}

	if err := compacting.Acquire(ctx, 1); err != nil {
		return false, err
	}

	defer compacting.Release(1)

	target, started := int64(r.table.maintenance().TargetBytes), time.Now()

	partitions, err := r.findSmallFiles(ctx, target/2)
	if err != nil {
		return false, err
	}

	for _, small := range partitions {
		for _, merge := range chooseMerges(small.files, target, thorough) {
			if len(r.outputs) >= maxRoundFiles || time.Since(started) > maxRoundTime {
				return false, nil
			}

			if err := r.merge(ctx, merge, small.partition); err != nil {
				return false, err
			}
		}
	}

	return true, nil
}

func isNestedAndUnsupported(field ice.NestedField) bool {
	kind, _ := partsOf(field.Type)
	_, _, supported := readType(field.Type, field.ID, false)

	return kind != schema.Nothing && !supported
}

func (r *rewrite) merge(ctx context.Context, files []smallFile, values partition) error {
	t, l := r.table, r.layout

	output, err := t.beginFiles(l, l.merges, nil)
	if err != nil {
		return err
	}
	defer output.Close()

	reader := l.newReader(l.columns, func(int) bool { return true }, maxReadMemory)

	var rows int64
	for _, file := range files {
		err := t.readDataFile(ctx, reader, file.location, func(b *batch.Batch) error {
			return output.Append(ctx, batch.Rows{Batch: b, To: b.Len()})
		})
		if err != nil {
			return err
		}

		rows += file.rows
		r.merged[file.location], r.replaced[file.manifest] = true, true
	}

	written, err := output.Finish(ctx)
	if err != nil {
		return err
	}

	if len(written) != 1 || written[0].Rows != rows {
		return fmt.Errorf("the files beside %s do not have the %d rows that their manifests say", files[0].location, rows)
	}

	file, err := l.dataFile(written[0], values)
	if err == nil {
		r.outputs = append(r.outputs, file)
	}

	return err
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
