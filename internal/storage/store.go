// Package storage keeps files under a base URL. It holds the Store contract, the store for
// local disks, and the wrappers that work on any store. Package drivers opens any URL.
package storage

import (
	"context"
	"io"
	"io/fs"
	"iter"
	"time"
)

// A Store holds files under one base URL, and is safe for concurrent use.
//
// Names are relative to the base and use slashes; "" is the base itself. A name that could
// leave the base is refused with ErrBadName. An error that is none of IsNotFound, IsDenied
// and ErrBadName may pass: the call can be repeated on the same Store.
type Store interface {
	// URL returns the base, without credentials or parameters.
	URL() string

	// Create starts a file, making any missing folders. ctx governs the Writer too.
	Create(ctx context.Context, name string) (Writer, error)

	// Open opens a file for reading. ctx governs the Reader too.
	Open(ctx context.Context, name string) (Reader, error)

	// Rename moves a file durably, making any missing folders and replacing any file at to,
	// where no reader sees a part of it. It can be repeated after a crash: with from gone and
	// to present it succeeds. With both missing the error is IsNotFound.
	Rename(ctx context.Context, from, to string) error

	// Delete removes a file or an empty folder. One that is already gone is no error.
	Delete(ctx context.Context, name string) error

	// Stat describes a file, or the base. Object stores have no other folders to describe.
	Stat(ctx context.Context, name string) (Entry, error)

	// Mkdir makes a folder and its parents. Object stores need none, and do nothing.
	Mkdir(ctx context.Context, dir string) error

	// List streams what dir holds, in no set order, and ends after yielding an error. A missing
	// folder is empty. Nothing is hidden: temporary files that a crash left appear too.
	List(ctx context.Context, dir string, depth Depth) iter.Seq2[Entry, error]

	// Close releases the store's connections.
	Close() error
}

// A Writer streams one file, which does not exist for readers until Commit. It is not safe
// for concurrent use, and buffers nothing on disk: write in large pieces.
type Writer interface {
	io.Writer

	// Commit makes the whole file durable and visible, replacing any of the same name. After
	// a failed Write it fails too. If it fails, the file is either absent or whole.
	Commit() error

	// Abort discards the file. After Commit it does nothing, so it can be deferred.
	Abort()
}

// A Reader reads one file. ReadAt is safe for concurrent use.
type Reader interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Depth says how far List looks.
type Depth uint8

const (
	// Shallow lists the files and folders directly in a folder.
	Shallow Depth = iota
	// Deep lists the files at every level, and no folders.
	Deep
)

// An Entry describes a file or a folder.
type Entry struct {
	Path    string // relative to the store's base
	Size    int64
	ModTime time.Time
	IsDir   bool

	// Owner is empty, and Group and Perm mean nothing, where the store has no owners.
	Owner, Group string
	Perm         fs.FileMode
}

// WriteFile stores data as one whole file.
func WriteFile(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()

	if _, err := w.Write(data); err != nil {
		return err
	}

	return w.Commit()
}

// ReadFile returns a whole file.
func ReadFile(ctx context.Context, s Store, name string) ([]byte, error) {
	r, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}

	defer func() { _ = r.Close() }()

	data := make([]byte, r.Size())
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, r.Size()), data); err != nil {
		return nil, err
	}

	return data, nil
}

// ReadWithin builds ReadAt for a file of a known size. fill is given only ranges that lie within the file, and no empty one.
func ReadWithin(size int64, p []byte, off int64, fill func(p []byte, off int64) error) (int, error) {
	if off < 0 {
		return 0, fs.ErrInvalid
	}

	n := int(max(0, min(int64(len(p)), size-off)))
	if n > 0 {
		if err := fill(p[:n], off); err != nil {
			return 0, err
		}
	}

	if n < len(p) {
		return n, io.EOF
	}

	return n, nil
}

// ListByLevel builds List for a store with real folders. level streams one folder, and returns
// nil once visit returns false. Only one page a level is ever held.
func ListByLevel(dir string, depth Depth, level func(dir string, visit func(Entry) bool) error) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		more := true
		var list func(dir string)
		list = func(dir string) {
			err := level(dir, func(e Entry) bool {
				if e.IsDir && depth == Deep {
					list(e.Path)
				} else {
					more = yield(e, nil)
				}

				return more
			})
			if err != nil && more {
				more = false
				yield(Entry{}, err)
			}
		}

		list(dir)
	}
}
