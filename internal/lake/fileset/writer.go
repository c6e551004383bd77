// Package fileset writes the rows of one unit as Parquet files, one for each partition value, in bounded memory.
package fileset

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/batch"
)

// Options are a table's limits.
type Options struct {
	// A set is full when one of its files has MaxRows, or about MaxBytes.
	MaxRows  int
	MaxBytes int64
	// MaxRowGroupBytes, unless it is 0, makes row groups smaller than usual, as they wait in memory.
	MaxRowGroupBytes int
	// OpenFiles counts the files that are open in the store, over all of the table's sets.
	OpenFiles *semaphore.Weighted
	// StreamBuffer is the memory that the store holds for an open file.
	StreamBuffer int
	Pool         *pqfile.Pool
}

// A Router gives rows that belong in one file the same number, counting from 0.
type Router interface {
	// Route returns the number of each row, valid until the next call.
	Route(rows batch.Rows) []int32
	// Memory returns the bytes that the router holds.
	Memory() int
}

// A Writer is what the sets of one table and one list of columns share, and pass on to one another.
// It is safe for concurrent use.
type Writer struct {
	options Options
	layout  *pqfile.Layout
	// encodedPerMiB is the bytes that a MiB of batches last came to.
	encodedPerMiB atomic.Int64
	spareFiles    chan *file
}

const (
	maxSpareFiles = 32
	// maxSpareFileMemory keeps what an idle table holds small.
	maxSpareFileMemory = 512 << 10
)

// NewWriter returns the writer of files with that layout.
func NewWriter(layout *pqfile.Layout, options Options) *Writer {
	w := &Writer{options: options, layout: layout, spareFiles: make(chan *file, maxSpareFiles)}
	w.encodedPerMiB.Store(1 << 20)

	return w
}

func (w *Writer) takeFile() *file {
	select {
	case f := <-w.spareFiles:
		return f
	default:
		f := &file{parquet: pqfile.NewFile(w.layout, w.options.Pool)}
		f.bytes = f.parquet.Size()

		return f
	}
}

// giveFile abandons whatever of the file is not committed.
func (w *Writer) giveFile(f *file) {
	if f.stream != nil {
		f.stream.Abort()
	}

	if f.counted {
		w.options.OpenFiles.Release(1)
	}

	f.parquet.Reset()
	clear(f.runs)

	*f = file{parquet: f.parquet, runs: f.runs[:0], bytes: f.parquet.Size()}
	if f.memory() > maxSpareFileMemory {
		return
	}

	select {
	case w.spareFiles <- f:
	default:
	}
}
