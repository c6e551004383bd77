package pqread

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// MaxScanMemory is the most that a scan of a table may hold for one file, which any writer may have made.
const MaxScanMemory = 512 << 20

const (
	// A file's rows are read in batches of about this size.
	batchRows, batchBytes = 1024, 4 << 20
	maxWalkers            = 64
)

// A BatchReader takes files of any earlier schema into a table's present columns. It serves one goroutine.
type BatchReader struct {
	// NameOf, if set before the first Read, gives the present name of each field that has an id. It returns false for one that was dropped.
	NameOf func(id int) (string, bool)

	row       rowAppender
	maxMemory int
	walkers   map[string]*Walker
}

// NewBatchReader returns a reader that fills only the wanted columns, and fails rather than hold more than maxMemory for a file.
func NewBatchReader(columns *schema.Schema, wanted func(column int) bool, maxMemory int) *BatchReader {
	builder := batch.NewBuilder(columns, batch.Rules{Unknown: func(string) batch.Appender { return batch.Discard }})
	return &BatchReader{row: rowAppender{columns: columns, wanted: wanted, builder: builder}, maxMemory: maxMemory, walkers: map[string]*Walker{}}
}

// Memory returns the bytes of the reader's buffers, without the batch that it is lending.
func (r *BatchReader) Memory() int {
	held := smallFile
	for _, walker := range r.walkers {
		held += walker.memory.used
	}

	return held
}

type rowAppender struct {
	batch.Refuser
	columns *schema.Schema
	wanted  func(column int) bool
	builder *batch.Builder
}

// column returns the index of the wanted column that a file's field belongs to, or -1.
func (r *rowAppender) column(name string) int {
	i := schema.Find(r.columns.Fields(), name)
	if i < 0 || !r.wanted(i) || r.columns.Fields()[i].Type.Kind == schema.Unsupported {
		return -1
	}

	return i
}

// Member implements batch.Appender.
func (r *rowAppender) Member(name []byte) (batch.Appender, bool, error) {
	return r.builder.Column(r.column(string(name))), true, nil
}

func (r *BatchReader) walker(file *File) (*Walker, error) {
	signature := file.Signature()
	if walker := r.walkers[signature]; walker != nil {
		return walker, nil
	}

	walker, err := NewWalker(file)
	if err != nil {
		return nil, err
	}

	if r.NameOf != nil {
		rename(walker.fields, r.NameOf)
	}

	walker.Pick(func(i int) bool { return r.row.column(walker.fields[i].field.Name) >= 0 })

	if len(r.walkers) == maxWalkers {
		clear(r.walkers)
	}

	r.walkers[signature] = walker

	return walker, nil
}

// droppedName is no column's, as it is not UTF-8.
const droppedName = "\xffdropped"

func rename(nodes []*node, nameOf func(id int) (string, bool)) {
	for _, n := range nodes {
		if n.id != 0 {
			name, exists := nameOf(n.id)
			if !exists {
				name = droppedName
			}

			n.setName(name)
		}

		rename(n.parts, nameOf)
	}
}

// Read lends visit all of a file's rows.
func (r *BatchReader) Read(ctx context.Context, store storage.Store, name string, visit func(*batch.Batch) error) error {
	if err := r.read(ctx, store, name, visit); err != nil {
		return fmt.Errorf("read %s: %w", storage.FileURL(store, name), err)
	}

	return nil
}

func (r *BatchReader) read(ctx context.Context, store storage.Store, name string, visit func(*batch.Batch) error) error {
	in, err := store.Open(ctx, name)
	if err != nil {
		return err
	}
	defer in.Close()

	file, err := Open(in, in.Size(), r.maxMemory)
	if err != nil {
		return err
	}

	walker, err := r.walker(file)
	if err != nil {
		return err
	}
	defer walker.Stop()

	if err := walker.Start(file, 0); err != nil {
		return err
	}

	for more := true; more; {
		if more, err = r.fill(walker); err != nil {
			return err
		}

		rows, _ := r.row.builder.Seal()
		err = visit(rows)
		rows.Release()

		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}

	return nil
}

// fill reads one batch, and reports whether the file may have more.
func (r *BatchReader) fill(walker *Walker) (more bool, err error) {
	for held := 0; held < batchBytes && r.row.builder.Len() < batchRows; {
		size, err := walker.Next(&r.row)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}

		if err := r.row.builder.EndRow(0, 0); err != nil {
			return false, err
		}

		held += size
	}

	return true, nil
}
