package fileset

import (
	"context"
	"unsafe"

	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
)

const (
	// A page ends at so many rows, or so many bytes of batches over all columns.
	maxPageRows, maxPageBytes = 20_000, 4 << 20

	runBytes = int(unsafe.Sizeof(batch.Rows{}))
)

// A file is the rows of one unit that have one partition value.
type file struct {
	parquet *pqfile.File
	// runs are the rows that are still in their batches, and heldBytes their share of those.
	runs      []batch.Rows
	heldBytes int64
	// rows is exact, and bytes an estimate of the finished file.
	rows, bytes int64
	// room is scratch for Room.
	room int64

	stream storage.Writer // nil until the file is opened in the store
	// counted is set while the file holds one of the table's OpenFiles.
	counted bool
}

func (f *file) memory() int {
	return int(unsafe.Sizeof(*f)) + cap(f.runs)*runBytes + f.parquet.Memory()
}

// encode turns a file's held rows into pages. While staging, its worker has the right to open it.
func (s *Set) encode(ctx context.Context, number int, staging bool) error {
	f := s.files[number]
	before := f.parquet.Size()

	for runs := f.runs; len(runs) > 0; {
		runs = addPage(f.parquet, runs)
		if err := s.endRowGroupIfDue(ctx, number, staging); err != nil {
			return err
		}
	}

	f.bytes = f.parquet.Size()
	if f.heldBytes > 0 {
		s.writer.encodedPerMiB.Store(min(max(f.bytes-before, 0)<<20/f.heldBytes, 4<<20))
	}

	clear(f.runs)
	f.runs, f.heldBytes = f.runs[:0], 0

	return nil
}

// addPage encodes as many of the leading rows as belong in one page, and returns the rest.
func addPage(parquet *pqfile.File, runs []batch.Rows) []batch.Rows {
	rows, bytes := 0, 0
	for i := range runs {
		run := runs[i]
		rowBytes := run.Batch.Size()/run.Batch.Len() + 1

		// An empty page takes one row, however large.
		room := max(min(maxPageRows-rows, (maxPageBytes-bytes)/rowBytes), 1-rows, 0)
		if room < run.Len() {
			runs[i].To = run.From + room
			parquet.AddPage(runs[:i+1])
			runs[i].From, runs[i].To = run.From+room, run.To

			return runs[i:]
		}

		rows += run.Len()
		bytes += run.Len() * rowBytes
	}

	parquet.AddPage(runs)

	return nil
}

func (s *Set) endRowGroupIfDue(ctx context.Context, number int, staging bool) error {
	f, options := s.files[number], &s.writer.options
	rows, bytes := f.parquet.RowGroup()

	// Opening a file must free more memory than the store takes for it.
	due := min(max(rowGroupBudget/len(s.files), minRowGroupBytes+options.StreamBuffer), maxRowGroupBytes)
	if options.MaxRowGroupBytes > 0 {
		due = min(due, options.MaxRowGroupBytes)
	}

	if bytes < due && rows < maxRowGroupRows {
		return nil
	}

	if !staging && !f.counted {
		f.counted = options.OpenFiles.TryAcquire(1)
		if !f.counted {
			// The row group grows until the table may open a file, or ends the unit.
			s.full = s.full || bytes >= maxRowGroupBytes || rows >= maxRowGroupRows
			return nil
		}
	}

	defer context.AfterFunc(ctx, s.stopWriting)()

	if err := s.open(number); err != nil {
		return err
	}

	return f.parquet.EndRowGroup(f.stream)
}

func (s *Set) open(number int) (err error) {
	if f := s.files[number]; f.stream == nil {
		f.stream, err = s.store.Create(s.writing, s.name(number))
	}

	return err
}
