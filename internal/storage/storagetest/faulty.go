// Package storagetest holds a store that fails on demand, and the suite that every store passes.
package storagetest

import (
	"context"
	"errors"
	"iter"
	"sync"
	"syscall"

	"github.com/sinkd/sinkd/internal/storage"
)

// The errors that Faulty injects. All are of the sort that may pass.
var (
	ErrInjected = errors.New("injected storage failure")
	errKilled   = errors.New("the process was killed")
	ErrOutage   = errors.New("the store is unreachable")
)

// Timing says whether the operation that a fault strikes takes effect.
type Timing uint8

const (
	// Before fails the operation without running it.
	Before Timing = iota
	// After runs the operation and loses the answer.
	After
)

// A Call is an operation about to run. Name is a rename's destination.
type Call struct {
	Op   storage.Op
	Name string
}

// Faulty wraps a store to make it fail. Each call on the store, and each Write, Commit and
// ReadAt, is one operation. It is safe for concurrent use.
type Faulty struct {
	storage.Store

	mu     sync.Mutex
	ops    int
	at     int // the operation to strike; 0 for none
	timing Timing
	fault  error
	down   error // fails every operation while set
	space  int64 // bytes that may still be written; negative for no limit
	hook   func(Call) error
}

// NewFaulty wraps s, with no fault set.
func NewFaulty(s storage.Store) *Faulty { return &Faulty{Store: s, space: -1} }

// FailAt fails the nth operation from now, counting from 1, once.
func (f *Faulty) FailAt(n int, timing Timing) {
	f.locked(func() { f.at, f.timing, f.fault = f.ops+n, timing, ErrInjected })
}

// KillAt acts as if the process died at the nth operation from now: it and all later ones
// fail, and Abort cleans nothing up.
func (f *Faulty) KillAt(n int, timing Timing) {
	f.locked(func() { f.at, f.timing, f.fault = f.ops+n, timing, errKilled })
}

// Outage fails every operation until Heal.
func (f *Faulty) Outage() { f.locked(func() { f.down = ErrOutage }) }

// FillDisk lets free more bytes be written; writes then fall short with ENOSPC until Heal.
func (f *Faulty) FillDisk(free int64) { f.locked(func() { f.space = free }) }

// Intercept has hook see each operation first, and fail it by returning an error. It may block.
func (f *Faulty) Intercept(hook func(Call) error) { f.locked(func() { f.hook = hook }) }

// Heal removes every fault.
func (f *Faulty) Heal() { f.locked(func() { f.at, f.down, f.space, f.hook = 0, nil, -1, nil }) }

// Ops returns how many operations were attempted, so that a test can strike each in turn.
func (f *Faulty) Ops() (n int) {
	f.locked(func() { n = f.ops })
	return n
}

// Down reports whether a kill has struck or an outage is on.
func (f *Faulty) Down() (down bool) {
	f.locked(func() { down = f.down != nil })
	return down
}

func (f *Faulty) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()

	do()
}

func (f *Faulty) run(op storage.Op, name string, do func() error) error {
	var before, after error
	var hook func(Call) error
	f.locked(func() {
		f.ops++

		before, hook = f.down, f.hook
		if before != nil || f.ops != f.at {
			return
		}

		if f.timing == Before {
			before = f.fault
		} else {
			after = f.fault
		}

		if errors.Is(f.fault, errKilled) {
			f.down = errKilled
		}
	})

	if before == nil && hook != nil {
		before = hook(Call{op, name})
	}

	cause := before
	if before == nil {
		err := do()
		if after == nil {
			return err
		}

		cause = after
	}

	return &storage.Error{Op: op, URL: storage.FileURL(f, name), Cause: cause}
}

// Create implements storage.Store.
func (f *Faulty) Create(ctx context.Context, name string) (storage.Writer, error) {
	w := &faultyWriter{store: f, name: name}
	err := f.run(storage.OpCreate, name, func() (err error) {
		ctx, w.cancel = context.WithCancel(ctx)
		if w.inner, err = f.Store.Create(ctx, name); err != nil {
			w.cancel()
		}

		return err
	})
	if err != nil {
		if w.inner != nil {
			w.Abort()
		}

		return nil, err
	}

	return w, nil
}

// Open implements storage.Store.
func (f *Faulty) Open(ctx context.Context, name string) (storage.Reader, error) {
	r := &faultyReader{store: f, name: name}
	err := f.run(storage.OpStat, name, func() (err error) {
		r.Reader, err = f.Store.Open(ctx, name)
		return err
	})
	if err != nil {
		if r.Reader != nil {
			_ = r.Close()
		}

		return nil, err
	}

	return r, nil
}

// Rename implements storage.Store.
func (f *Faulty) Rename(ctx context.Context, from, to string) error {
	return f.run(storage.OpRename, to, func() error { return f.Store.Rename(ctx, from, to) })
}

// Delete implements storage.Store.
func (f *Faulty) Delete(ctx context.Context, name string) error {
	return f.run(storage.OpDelete, name, func() error { return f.Store.Delete(ctx, name) })
}

// Stat implements storage.Store.
func (f *Faulty) Stat(ctx context.Context, name string) (e storage.Entry, err error) {
	err = f.run(storage.OpStat, name, func() (err error) {
		e, err = f.Store.Stat(ctx, name)
		return err
	})

	return e, err
}

// Mkdir implements storage.Store.
func (f *Faulty) Mkdir(ctx context.Context, dir string) error {
	return f.run(storage.OpMkdir, dir, func() error { return f.Store.Mkdir(ctx, dir) })
}

// List implements storage.Store.
func (f *Faulty) List(ctx context.Context, dir string, depth storage.Depth) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		if err := f.run(storage.OpList, dir, func() error { return nil }); err != nil {
			yield(storage.Entry{}, err)
			return
		}

		f.Store.List(ctx, dir, depth)(yield)
	}
}

type faultyWriter struct {
	store  *Faulty
	name   string
	inner  storage.Writer
	cancel context.CancelFunc
	err    error
}

func (w *faultyWriter) Write(p []byte) (n int, err error) {
	if w.err != nil {
		return 0, w.err
	}

	f := w.store
	w.err = f.run(storage.OpWrite, w.name, func() error {
		fits := int64(len(p))
		f.locked(func() {
			if f.space >= 0 {
				fits = min(fits, f.space)
				f.space -= fits
			}
		})

		if n, err = w.inner.Write(p[:fits]); err == nil && n < len(p) {
			return &storage.Error{Op: storage.OpWrite, URL: storage.FileURL(f, w.name), Cause: syscall.ENOSPC}
		}

		return err
	})

	return n, w.err
}

func (w *faultyWriter) Commit() error {
	defer w.Abort()

	if w.err != nil {
		return w.err
	}

	return w.store.run(storage.OpWrite, w.name, w.inner.Commit)
}

func (w *faultyWriter) Abort() {
	// A dead or cut-off process leaves its temporary file behind.
	if !w.store.Down() {
		w.inner.Abort()
	}

	w.cancel()
	w.err = storage.ErrFinished
}

type faultyReader struct {
	storage.Reader
	store *Faulty
	name  string
}

func (r *faultyReader) ReadAt(p []byte, off int64) (int, error) {
	var n int
	var readErr error

	err := r.store.run(storage.OpRead, r.name, func() error {
		n, readErr = r.Reader.ReadAt(p, off)
		return nil
	})
	if err != nil {
		return 0, err // with a full count, io.ReadFull would drop the error
	}

	return n, readErr
}
