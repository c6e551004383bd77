package readback

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/internal/storage/listing"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const (
	// fileMemory is the most that reading one file may hold.
	fileMemory = 512 << 20
	// A file's rows are digested in batches of about this size.
	batchRows, batchBytes = 1024, 4 << 20
	maxWalkers            = 64
)

// fileSource reads what any other reader of the folder would. Manifests play no part: they say what should be there.
type fileSource struct{ url string }

func newFileSource(cfg config.Pipeline, topic string) (fileSource, error) {
	router, err := cfg.Router()
	if err != nil {
		return fileSource{}, err
	}

	address := router.Expand(cfg.Parquet.URL, topic)
	location, err := storage.ParseURL(address)
	if dir := cfg.Parquet.HadoopConfDir; err == nil && location.Scheme == "hdfs" && dir != "" && !location.Params.Has("conf_dir") {
		location.Params.Set("conf_dir", dir)
		base, _, _ := strings.Cut(address, "?")
		address = base + (&url.URL{RawQuery: location.Params.Encode()}).String()
	}

	return fileSource{address}, err
}

func (fileSource) restate(context.Context, *Column, []string) (map[string]uint64, error) {
	return nil, nil
}

func (s fileSource) scan(ctx context.Context, t *Table, _ Scope, visit func([]Cell) error) error {
	store, err := drivers.Open(ctx, s.url)
	if err != nil {
		return err
	}
	defer store.Close()

	filter, err := listing.NewFilter(listing.Options{Globs: []string{"*.parquet"}})
	if err != nil {
		return err
	}

	reader := fileReader{
		table: t, visit: visit, walkers: map[string]*pqread.Walker{},
		builder: batch.NewBuilder(t.Columns, batch.Rules{Unknown: func(string) batch.Appender { return batch.Discard }}),
	}

	for entry, err := range listing.Walk(ctx, store, filter) {
		if err != nil {
			return err
		}

		if err := reader.read(ctx, store, entry.Path); err != nil {
			return fmt.Errorf("read %s: %w", storage.FileURL(store, entry.Path), err)
		}
	}

	return nil
}

// fileReader takes files of any earlier schema into the table's present columns.
type fileReader struct {
	batch.Refuser
	table   *Table
	builder *batch.Builder
	walkers map[string]*pqread.Walker
	visit   func([]Cell) error
}

// column returns the index of the compared column that a file's field belongs to, or -1.
func (r *fileReader) column(name string) int {
	i := schema.Find(r.table.Columns.Fields(), name)
	if !slices.ContainsFunc(r.table.Compared, func(c Column) bool { return c.Index == i }) {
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
			if err := r.flush(ctx); err != nil {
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

func (r *fileReader) flush(ctx context.Context) error {
	rows, _ := r.builder.Seal()
	defer rows.Release()

	cells, err := r.table.Cells(ctx, rows)
	for i := range cells {
		if cells[i].Mark == batch.Absent { // the file is older than the column
			cells[i].Mark = batch.Null
		}
	}

	for i, width := 0, len(r.table.Compared); i < rows.Len() && err == nil; i++ {
		err = r.visit(cells[i*width : (i+1)*width])
	}

	return errors.Join(err, ctx.Err())
}
