package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const (
	// A file below tinyFileBytes costs so little to read again that it is merged whenever others are.
	tinyFileBytes = 256 << 10
	// maxRoundTime bounds the age of a round's files at its commit.
	maxRoundTime = time.Hour

	// minBudget is the least that merging goes by, since it must be able to hold a page of every column.
	minBudget = 32 << 20
	// These are roughly what it takes to remember a small file, and one field's statistics in a merged one.
	smallFileBytes, statisticsBytes = 512, 256
)

// compacting lets one table in the process merge files at a time.
var compacting = semaphore.NewWeighted(1)

// memoryLimits divide three quarters of the budget among what merging holds.
type memoryLimits struct{ reading, rowGroup, lists int64 }

func (t *Table) memoryLimits() memoryLimits {
	budget := max(t.sink.budget.Limit(), minBudget)
	return memoryLimits{reading: budget / 2, rowGroup: budget / 8, lists: budget / 8}
}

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

// findSmallFiles takes only sinkd's own, whose every value it can read and write again exactly.
// It stops once its list has maxBytes. New manifests come first, so it leaves out the oldest files.
func (r *rewrite) findSmallFiles(ctx context.Context, below, maxBytes int64) (map[string]*smallFiles, error) {
	partitions, deleted := map[string]*smallFiles{}, lastDelete(r.base)

	for _, manifest := range r.base {
		if !r.rewritable(manifest) || r.listed >= maxBytes {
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
			r.listed += smallFileBytes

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

	limits := r.table.memoryLimits()

	partitions, err := r.findSmallFiles(ctx, target/2, limits.lists/2)
	if err != nil {
		return false, err
	}

	foundAll, writer := r.listed < limits.lists/2, r.newWriter(limits.rowGroup)

	for _, small := range partitions {
		for _, merge := range chooseMerges(small.files, target, thorough) {
			if len(r.outputs) > 0 && r.listed >= limits.lists || time.Since(started) > maxRoundTime {
				return false, nil
			}

			if err := r.merge(ctx, merge, small.partition, writer, limits.reading); err != nil {
				return false, err
			}
		}
	}

	return foundAll || len(r.outputs) == 0, nil
}

func (r *rewrite) newWriter(maxRowGroupBytes int64) *fileset.Writer {
	// With its role, a position column that an older file lacks would get a place in Kafka instead of null.
	columns := slices.Clone(r.layout.columns.Fields())
	for i := range columns {
		columns[i].Role = ""
	}

	// A merge is one file, whose inputs decide its size. It must never wait in memory for a unit's files to close.
	return fileset.NewWriter(pqfile.NewLayoutWithIDs(columns, r.layout.fields), fileset.Options{
		MaxRows: math.MaxInt, MaxBytes: math.MaxInt64, MaxRowGroupBytes: int(maxRowGroupBytes), OpenFiles: semaphore.NewWeighted(1),
		StreamBuffer: r.layout.streamBuffer(), Pool: r.table.sink.pool,
	})
}

func isNestedAndUnsupported(field ice.NestedField) bool {
	kind, _ := partsOf(field.Type)
	_, _, supported := readType(field.Type, field.ID, false)

	return kind != schema.Nothing && !supported
}

func (r *rewrite) merge(ctx context.Context, files []smallFile, values partition, writer *fileset.Writer, maxReadBytes int64) error {
	t, l := r.table, r.layout

	output, err := t.beginFiles(l, writer, nil)
	if err != nil {
		return err
	}
	defer output.Close()

	reader := l.newReader(l.columns, func(int) bool { return true }, int(maxReadBytes))

	var rows int64
	for _, file := range files {
		err := t.readDataFile(ctx, reader, file.location, func(b *batch.Batch) error {
			r.hold(int64(reader.Memory() + output.Size() + b.Size()))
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
	if err != nil {
		return err
	}

	r.outputs = append(r.outputs, file)
	r.listed += statisticsBytes * int64(len(file.ValueCounts()))

	return nil
}
