package fileset

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
)

const (
	// Batches are held until their rows make pages worth compressing: so much for each file, within limits.
	heldPerFile, minHeld, maxHeld = 128 << 10, 2 << 20, 32 << 20

	// Row groups wait in memory, so they shrink as more files share rowGroupBudget.
	rowGroupBudget, minRowGroupBytes, maxRowGroupBytes = 64 << 20, 2 << 20, 16 << 20
	maxRowGroupRows                                    = 1 << 20
)

// A Set has one file for each number that its router gives. Rows wait in their batches, then as
// compressed pages, and a file is opened in the store only when it has a whole row group.
// Size may be called from any goroutine.
type Set struct {
	writer *Writer
	router Router // nil if all rows go to one file
	store  storage.Store
	name   func(number int) string

	// Open files outlive the call that opened them, so they have their own context.
	writing     context.Context
	stopWriting context.CancelFunc

	files []*file // by the router's numbers
	held  []*batch.Batch
	// heldMemory is for the batches and the notes of whose rows they are, and fileMemory for the rest.
	heldMemory, fileMemory int
	size                   atomic.Int64
	// maxRows and maxBytes are those of the fullest files.
	maxRows, maxBytes int64
	full              bool
}

// Begin returns an empty set, whose files get the names that name gives their numbers. router may be nil.
func (w *Writer) Begin(store storage.Store, router Router, name func(number int) string) *Set {
	s := &Set{writer: w, router: router, store: store, name: name}
	s.writing, s.stopWriting = context.WithCancel(context.Background())

	return s
}

// Full reports whether a file has reached a limit.
func (s *Set) Full() bool { return s.full }

// Size returns the bytes of memory that the set holds.
func (s *Set) Size() int { return int(s.size.Load()) }

// rowBytes returns a batch's bytes for each row, and what they will come to in a file.
func (s *Set) rowBytes(b *batch.Batch) (raw, encoded int64) {
	raw = int64(b.Size()/b.Len()) + 1
	return raw, raw*s.writer.encodedPerMiB.Load()>>20 + 1
}

// Room returns how many of the leading rows fit within the limits.
func (s *Set) Room(rows batch.Rows) int {
	if s.full || rows.Len() == 0 {
		return 0
	}

	limits := &s.writer.options
	_, encoded := s.rowBytes(rows.Batch)

	// A file that is not full takes one more row, however large.
	room := func(rows, bytes int64) int64 {
		return min(int64(limits.MaxRows)-rows, max((limits.MaxBytes-bytes)/encoded, 1))
	}

	least := room(s.maxRows, s.maxBytes)
	if least >= int64(rows.Len()) || s.router == nil {
		return int(min(least, int64(rows.Len())))
	}

	routes := s.router.Route(rows)
	for _, number := range routes {
		f := s.file(number)
		f.room = room(f.rows, f.bytes)
	}

	for n, number := range routes {
		s.files[number].room--
		if s.files[number].room < 0 {
			return n
		}
	}

	return len(routes)
}

func (s *Set) file(number int32) *file {
	for len(s.files) <= int(number) {
		f := s.writer.takeFile()
		s.files = append(s.files, f)
		s.fileMemory += f.memory()
	}

	return s.files[number]
}

// Append adds all of rows, and retains their batch until it has encoded them.
func (s *Set) Append(ctx context.Context, rows batch.Rows) error {
	if rows.Len() == 0 {
		return nil
	}

	if n := len(s.held); n == 0 || s.held[n-1] != rows.Batch {
		rows.Batch.Retain()
		s.held = append(s.held, rows.Batch)
		s.heldMemory += batchMemory(rows.Batch)
	}

	raw, encoded := s.rowBytes(rows.Batch)
	if s.router == nil {
		s.add(s.file(0), rows, raw, encoded)
	} else {
		routes := s.router.Route(rows)
		for from, to := 0, 0; from < len(routes); from = to {
			for to < len(routes) && routes[to] == routes[from] {
				to++
			}

			s.add(s.file(routes[from]), batch.Rows{Batch: rows.Batch, From: rows.From + from, To: rows.From + to}, raw, encoded)
		}
	}

	var err error
	limits := &s.writer.options

	nearlyMaxBytes := limits.MaxBytes - limits.MaxBytes/16

	switch {
	case s.heldMemory >= s.worthEncoding():
		err = s.encodeHeld(ctx, 0)
		s.releaseHeld()
	case s.maxBytes >= nearlyMaxBytes:
		// Only encoding tells whether a file that seems full is.
		err = s.encodeHeld(ctx, nearlyMaxBytes)
	}

	s.full = s.full || s.maxRows >= int64(limits.MaxRows) || s.maxBytes >= nearlyMaxBytes
	s.updateSize()

	return err
}

// worthEncoding returns how much to hold first. With few rows to a file, encoding would take more memory than it frees.
func (s *Set) worthEncoding() int {
	return max(min(len(s.files)*heldPerFile, maxHeld), minHeld, 2*len(s.files)*s.writer.layout.FileOverhead())
}

// batchMemory counts the headers too, which outweigh the values in a quiet topic's batches.
func batchMemory(b *batch.Batch) int {
	return b.Size() + b.Size()/8 + int(unsafe.Sizeof(*b)) + len(b.Columns)*int(unsafe.Sizeof(batch.Column{}))
}

func (s *Set) add(f *file, run batch.Rows, raw, encoded int64) {
	before := cap(f.runs)
	f.runs = append(f.runs, run)
	s.fileMemory += (cap(f.runs) - before) * runBytes
	f.rows += int64(run.Len())
	f.heldBytes += int64(run.Len()) * raw
	f.bytes += int64(run.Len()) * encoded
	s.maxRows, s.maxBytes = max(s.maxRows, f.rows), max(s.maxBytes, f.bytes)
}

func (s *Set) updateSize() {
	size := s.heldMemory + s.fileMemory
	if s.router != nil {
		size += s.router.Memory()
	}

	s.size.Store(int64(size))
}

// encodeHeld makes pages of the rows held for files of at least so many bytes, and writes the row groups that this fills.
func (s *Set) encodeHeld(ctx context.Context, minBytes int64) error {
	s.maxBytes, s.fileMemory = 0, 0
	for number, f := range s.files {
		if f.bytes >= minBytes {
			if err := s.encode(ctx, number, false); err != nil {
				return err
			}
		}

		s.maxBytes = max(s.maxBytes, f.bytes)
		s.fileMemory += f.memory()
		if f.stream != nil {
			s.fileMemory += s.writer.options.StreamBuffer
		}
	}

	return nil
}

func (s *Set) releaseHeld() {
	for _, b := range s.held {
		b.Release()
	}

	clear(s.held)
	s.held, s.heldMemory = s.held[:0], 0
}

// Close frees the memory, and abandons the files that are not finished.
func (s *Set) Close() {
	for _, f := range s.files {
		if f != nil {
			s.writer.giveFile(f)
		}
	}

	s.stopWriting()
	s.releaseHeld()

	s.files, s.router = nil, nil
	s.size.Store(0)
}
