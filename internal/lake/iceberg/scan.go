package iceberg

import (
	"context"
	"errors"
	"fmt"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

var errUnreadable = errors.New("delete files, or data files that are not Parquet, which sinkd cannot read; " +
	"have another engine rewrite them first, as Spark's rewrite_data_files does")

// newReader finds a file's fields by their ids, whatever they were called when it was written.
func (l *layout) newReader(columns *schema.Schema, wanted func(column int) bool, maxMemory int) *pqread.BatchReader {
	reader := pqread.NewBatchReader(columns, wanted, maxMemory)
	reader.NameOf = func(id int) (string, bool) {
		field, exists := l.schema.FindFieldByID(id)
		return field.Name, exists
	}

	return reader
}

func (t *Table) readDataFile(ctx context.Context, reader *pqread.BatchReader, location string, visit func(*batch.Batch) error) error {
	store, name, err := t.files.locate(location)
	if err != nil {
		return err
	}

	return reader.Read(ctx, store, name, visit)
}

// ScanRows implements feature.RowScanner. It reads the current snapshot.
func (t *Table) ScanRows(ctx context.Context, columns *schema.Schema, wanted func(int) bool, visit func(*batch.Batch) error) error {
	now, err := t.load(ctx)
	if err != nil {
		return err
	}

	l := t.layoutFor(columns)
	if l == nil {
		return sink.ErrStale
	}

	// The manifests are all read first, since they may expire long before the data files do.
	locations, err := t.readableFiles(ctx, now.CurrentSnapshot())
	if err != nil {
		return err
	}

	reader := l.newReader(columns, wanted, pqread.MaxScanMemory)
	for _, location := range locations {
		if err := t.readDataFile(ctx, reader, location, visit); err != nil {
			return err
		}
	}

	return nil
}

// readableFiles returns the locations of a snapshot's files, and fails if sinkd cannot read one of them.
func (t *Table) readableFiles(ctx context.Context, snapshot *table.Snapshot) (locations []string, err error) {
	manifests, err := t.readManifestList(ctx, snapshot)
	if err != nil {
		return nil, err
	}

	for _, manifest := range manifests {
		err := t.eachLiveEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
			file := entry.DataFile()
			if file.ContentType() != ice.EntryContentData || file.FileFormat() != ice.ParquetFile {
				return fmt.Errorf("%s has %w", t.name, errUnreadable)
			}

			locations = append(locations, file.FilePath())

			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	return locations, nil
}
