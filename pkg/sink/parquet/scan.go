package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/listing"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const (
	// fileMemory is the most that reading one file may hold.
	fileMemory = 512 << 20
	// A file's rows are read in batches of about this size.
	batchRows, batchBytes = 1024, 4 << 20
	maxWalkers            = 64
)

// ScanRows implements feature.RowScanner. It reads what any other reader of the folder would:
// manifests play no part, as they only say what should be there.
func (t *folder) ScanRows(ctx context.Context, columns *schema.Schema, wanted func(int) bool, visit func(*batch.Batch) error) error {
	filter, err := listing.NewFilter(listing.Options{Globs: []string{"*.parquet"}})
	if err != nil {
		return err
	}

	reader := fileReader{
		columns: columns, wanted: wanted, visit: visit, walkers: map[string]*pqread.Walker{},
		builder: batch.NewBuilder(columns, batch.Rules{Unknown: func(string) batch.Appender { return batch.Discard }}),
	}

	for entry, err := range listing.Walk(ctx, t.store, filter) {
		if err != nil {
			return err
		}

		if err := reader.read(ctx, t.store, entry.Path); err != nil {
			return fmt.Errorf("read %s: %w", storage.FileURL(t.store, entry.Path), err)
		}
	}

	return nil
}

// fileReader takes files of any earlier schema into the table's present columns.
type fileReader struct {
	batch.Refuser
	columns *schema.Schema
	wanted  func(column int) bool
	builder *batch.Builder
	walkers map[string]*pqread.Walker
	visit   func(*batch.Batch) error
}

// column returns the index of the wanted column that a file's field belongs to, or -1.
func (r *fileReader) column(name string) int {
	i := schema.Find(r.columns.Fields(), name)
	if i < 0 || !r.wanted(i) {
		return -1
	}

	return i
}

// Member implements batch.Appender.
func (r *fileReader) Member(name []byte) (batch.Appender, bool, error) {
	return r.builder.Column(r.column(string(name))), true, nil
}

func (r *fileReader) walker(file *pqread.File) (*pqread.Walker, error) {
	signature := file.Signature()
	if walker := r.walkers[signature]; walker != nil {
		return walker, nil
	}

	walker, err := pqread.NewWalker(file)
	if err != nil {
		return nil, err
	}

	fields := walker.Fields()
	walker.Pick(func(i int) bool { return r.column(fields[i].Name) >= 0 })

	if len(r.walkers) == maxWalkers {
		clear(r.walkers)
	}

	r.walkers[signature] = walker

	return walker, nil
}

func (r *fileReader) read(ctx context.Context, store storage.Store, path string) error {
	in, err := store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer in.Close()

	file, err := pqread.Open(in, in.Size(), fileMemory)
	if err != nil {
		return err
	}

	walker, err := r.walker(file)
	if err != nil {
		return err
	}
	defer walker.Stop()

	for err = walker.Start(file, 0); err == nil; {
		if err = r.fill(walker); err == nil || errors.Is(err, io.EOF) {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}

	if errors.Is(err, io.EOF) {
		return nil
	}

	return err
}

func (r *fileReader) fill(walker *pqread.Walker) error {
	for held := 0; held < batchBytes && r.builder.Len() < batchRows; {
		size, err := walker.Next(r)
		if err == nil {
			err = r.builder.EndRow(0, 0)
		}

		held += size

		if err != nil {
			return err
		}
	}

	return nil
}

func (r *fileReader) flush() error {
	rows, _ := r.builder.Seal()
	defer rows.Release()

	return r.visit(rows)
}
