package parquet

import (
	"context"

	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/storage/listing"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// ScanRows implements feature.RowScanner. It reads what any other reader of the folder would:
// manifests play no part, as they only say what should be there.
func (t *folder) ScanRows(ctx context.Context, columns *schema.Schema, wanted func(int) bool, visit func(*batch.Batch) error) error {
	filter, err := listing.NewFilter(listing.Options{Globs: []string{"*.parquet"}})
	if err != nil {
		return err
	}

	reader := pqread.NewBatchReader(columns, wanted, pqread.MaxScanMemory)

	tables := map[string]bool{}

	for entry, err := range listing.Walk(ctx, t.store, filter) {
		if err != nil {
			return err
		}

		isRouted, err := t.isInOtherTable(ctx, entry.Path, tables)
		if err == nil && !isRouted {
			err = reader.Read(ctx, t.store, entry.Path, visit)
		}

		if err != nil {
			return err
		}
	}

	return nil
}
