package parquet

import (
	"context"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

const (
	// Batches are held until their rows make pages worth compressing: so much for each file, within limits.
	heldPerFile, minHeld, maxHeld = 128 << 10, 2 << 20, 32 << 20

	// Row groups wait in memory, so they shrink as more files share rowGroupBudget.
	rowGroupBudget, minRowGroupBytes, maxRowGroupBytes = 64 << 20, 2 << 20, 16 << 20
	maxRowGroupRows                                    = 1 << 20
)

// A fileSet is a unit: one file for each partition folder that its rows go to. Rows wait in their batches, then as
// compressed pages, and a file is opened in the store only when it has a whole row group.
type fileSet struct {
	folder *folder
	layout *columnSet
	id     sink.UnitID
	dir    string
	router *hive.Router // nil if the table has no partitions

	// store adds to cost. Open files outlive the call that opened them, so they have their own context.
	store       storage.Store
	cost        storage.Tally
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

	manifest *lake.Manifest // set by Stage
}

func (u *fileSet) MaxAge() time.Duration { return u.folder.sink.options.MaxAge }
func (u *fileSet) Full() bool            { return u.full }
func (u *fileSet) Size() int             { return int(u.size.Load()) }

// rowBytes returns a batch's bytes for each row, and what they will come to in a file.
func (u *fileSet) rowBytes(b *batch.Batch) (raw, encoded int64) {
	raw = int64(b.Size()/b.Len()) + 1
	return raw, raw*u.layout.encodedPerMiB.Load()>>20 + 1
}

func (u *fileSet) Room(rows batch.Rows) int {
	if u.full || rows.Len() == 0 {
		return 0
	}

	limits := &u.folder.sink.options
	_, encoded := u.rowBytes(rows.Batch)

	// A file that is not full takes one more row, however large.
	room := func(rows, bytes int64) int64 {
		return min(int64(limits.MaxRows)-rows, max((limits.MaxBytes-bytes)/encoded, 1))
	}

	least := room(u.maxRows, u.maxBytes)
	if least >= int64(rows.Len()) || u.router == nil {
		return int(min(least, int64(rows.Len())))
	}

	routes := u.router.Route(rows)
	for _, number := range routes {
		f := u.file(number)
		f.room = room(f.rows, f.bytes)
	}

	for n, number := range routes {
		u.files[number].room--
		if u.files[number].room < 0 {
			return n
		}
	}

	return len(routes)
}

func (u *fileSet) file(number int32) *file {
	for len(u.files) <= int(number) {
		f := u.takeFile()
		u.files = append(u.files, f)
		u.fileMemory += f.memory()
	}

	return u.files[number]
}

func (u *fileSet) Append(ctx context.Context, rows batch.Rows) error {
	if rows.Len() == 0 {
		return nil
	}

	if n := len(u.held); n == 0 || u.held[n-1] != rows.Batch {
		rows.Batch.Retain()
		u.held = append(u.held, rows.Batch)
		u.heldMemory += batchMemory(rows.Batch)
	}

	raw, encoded := u.rowBytes(rows.Batch)
	if u.router == nil {
		u.add(u.file(0), rows, raw, encoded)
	} else {
		routes := u.router.Route(rows)
		for from, to := 0, 0; from < len(routes); from = to {
			for to < len(routes) && routes[to] == routes[from] {
				to++
			}

			u.add(u.file(routes[from]), batch.Rows{Batch: rows.Batch, From: rows.From + from, To: rows.From + to}, raw, encoded)
		}
	}

	var err error
	limits := &u.folder.sink.options

	nearlyMaxBytes := limits.MaxBytes - limits.MaxBytes/16
	if u.heldMemory >= u.worthEncoding() {
		err = u.encodeHeld(ctx, 0)
		u.releaseHeld()
	} else if u.maxBytes >= nearlyMaxBytes {
		// Only encoding tells whether a file that seems full is.
		err = u.encodeHeld(ctx, nearlyMaxBytes)
	}

	u.full = u.full || u.maxRows >= int64(limits.MaxRows) || u.maxBytes >= nearlyMaxBytes
	u.updateSize()

	return classify(err)
}

// worthEncoding returns how much to hold first. With few rows to a file, encoding would take more memory than it frees.
func (u *fileSet) worthEncoding() int {
	return max(min(len(u.files)*heldPerFile, maxHeld), minHeld, 2*len(u.files)*u.layout.parquet.FileOverhead())
}

// batchMemory counts the headers too, which outweigh the values in a quiet topic's batches.
func batchMemory(b *batch.Batch) int {
	return b.Size() + b.Size()/8 + int(unsafe.Sizeof(*b)) + len(b.Columns)*int(unsafe.Sizeof(batch.Column{}))
}

func (u *fileSet) add(f *file, run batch.Rows, raw, encoded int64) {
	before := cap(f.runs)
	f.runs = append(f.runs, run)
	u.fileMemory += (cap(f.runs) - before) * runBytes
	f.rows += int64(run.Len())
	f.heldBytes += int64(run.Len()) * raw
	f.bytes += int64(run.Len()) * encoded
	u.maxRows, u.maxBytes = max(u.maxRows, f.rows), max(u.maxBytes, f.bytes)
}

func (u *fileSet) updateSize() {
	size := u.heldMemory + u.fileMemory
	if u.router != nil {
		size += u.router.Memory()
	}

	u.size.Store(int64(size))
}

// encodeHeld makes pages of the rows held for files of at least so many bytes, and writes the row groups that this fills.
func (u *fileSet) encodeHeld(ctx context.Context, minBytes int64) error {
	u.maxBytes, u.fileMemory = 0, 0
	for number, f := range u.files {
		if f.bytes >= minBytes {
			if err := u.encode(ctx, number, false); err != nil {
				return err
			}
		}

		u.maxBytes = max(u.maxBytes, f.bytes)
		u.fileMemory += f.memory()
		if f.stream != nil {
			u.fileMemory += u.folder.streamBuffer
		}
	}

	return nil
}

func (u *fileSet) releaseHeld() {
	for _, b := range u.held {
		b.Release()
	}

	clear(u.held)
	u.held, u.heldMemory = u.held[:0], 0
}

func (u *fileSet) Close() {
	for _, f := range u.files {
		if f != nil {
			u.giveFile(f)
		}
	}

	u.stopWriting()
	u.releaseHeld()

	if u.router != nil {
		u.router.Reset()
		offer(u.layout.spareRouters, u.router)
	}

	u.files, u.router = nil, nil
	u.size.Store(0)
	u.folder.doneFilling(u.id.ID)
}
