package storage

import (
	"context"
	"iter"
	"time"
)

// Meter returns a view of s that reports each operation to observe, from the goroutine that
// ran it. A rename belongs to its destination. Closing the view closes s.
func Meter(s Store, observe func(Event)) Store {
	return &metered{Store: s, observe: observe}
}

type metered struct {
	Store
	observe func(Event)
}

// An account is where one name's operations are booked; a file looks it up once.
type account struct {
	observe func(Event)
	kind    Kind
}

func (m *metered) account(name string) account {
	return account{m.observe, kindOf(name)}
}

func (a account) book(op Op, bytes int, start time.Time) {
	a.observe(Event{op, a.kind, int64(bytes), time.Since(start)})
}

func (m *metered) Create(ctx context.Context, name string) (Writer, error) {
	a := m.account(name)
	defer a.book(OpCreate, 0, time.Now())

	w, err := m.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}

	return &meteredWriter{inner: w, account: a}, nil
}

func (m *metered) Open(ctx context.Context, name string) (Reader, error) {
	a := m.account(name)
	defer a.book(OpStat, 0, time.Now())

	r, err := m.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}

	return &meteredReader{r, a}, nil
}

func (m *metered) Rename(ctx context.Context, from, to string) error {
	defer m.account(to).book(OpRename, 0, time.Now())

	return m.Store.Rename(ctx, from, to)
}

func (m *metered) Delete(ctx context.Context, name string) error {
	defer m.account(name).book(OpDelete, 0, time.Now())

	return m.Store.Delete(ctx, name)
}

func (m *metered) Stat(ctx context.Context, name string) (Entry, error) {
	defer m.account(name).book(OpStat, 0, time.Now())

	return m.Store.Stat(ctx, name)
}

func (m *metered) Mkdir(ctx context.Context, dir string) error {
	defer m.account(dir).book(OpMkdir, 0, time.Now())

	return m.Store.Mkdir(ctx, dir)
}

func (m *metered) List(ctx context.Context, dir string, depth Depth) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		start := time.Now()
		defer func() { m.account(dir).book(OpList, 0, start) }()

		for e, err := range m.Store.List(ctx, dir, depth) {
			paused := time.Now()
			more := yield(e, err)
			start = start.Add(time.Since(paused)) // the caller's time is not the store's

			if !more {
				return
			}
		}
	}
}

type meteredWriter struct {
	inner    Writer
	account  account
	finished bool
}

func (w *meteredWriter) Write(p []byte) (int, error) {
	start := time.Now()
	n, err := w.inner.Write(p)
	w.account.book(OpWrite, n, start)

	return n, err
}

func (w *meteredWriter) Commit() error {
	w.finished = true
	defer w.account.book(OpWrite, 0, time.Now())

	return w.inner.Commit()
}

func (w *meteredWriter) Abort() {
	if !w.finished {
		w.finished = true
		defer w.account.book(OpDelete, 0, time.Now())
	}

	w.inner.Abort()
}

type meteredReader struct {
	Reader
	account account
}

func (r *meteredReader) ReadAt(p []byte, off int64) (int, error) {
	start := time.Now()
	n, err := r.Reader.ReadAt(p, off)
	r.account.book(OpRead, n, start)

	return n, err
}
