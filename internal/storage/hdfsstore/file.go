package hdfsstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/sinkd/sinkd/internal/storage"
)

const (
	// writeChunk bounds the library's buffer, which takes a copy of all that one Write is given.
	writeChunk   = 128 << 10
	abortTimeout = 10 * time.Second
)

type writer struct {
	ctx   context.Context
	store *store
	name  string
	temp  string
	link  *session // nil once finished
	file  *hdfs.FileWriter
	err   error
}

func (w *writer) Write(p []byte) (written int, err error) {
	if w.err != nil {
		return 0, w.err
	}

	w.err = w.store.fail(storage.OpWrite, w.name, w.link.run(w.ctx, func() error {
		for chunk := range slices.Chunk(p, writeChunk) {
			n, err := w.file.Write(chunk)
			written += n

			if err != nil {
				return err
			}
		}

		return nil
	}))

	return written, w.err
}

func (w *writer) Commit() error {
	defer w.Abort()

	if w.err != nil {
		return w.err
	}

	err := w.link.run(w.ctx, func() error {
		if err := w.complete(); err != nil {
			return err
		}

		return w.link.client.Rename(w.temp, w.store.path(w.name))
	})
	if err == nil {
		w.link.release()
		w.link = nil
	}

	return w.store.fail(storage.OpWrite, w.name, err)
}

// complete puts the file on the datanodes' disks, and waits until the namenode knows its length.
func (w *writer) complete() error {
	if err := w.file.Sync(); err != nil {
		return err
	}

	for pause := time.Millisecond; ; pause *= 2 {
		err := w.file.Close()
		if !errors.Is(err, hdfs.ErrReplicating) || pause > idleTimeout {
			return err
		}

		select {
		case <-time.After(pause):
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	}
}

func (w *writer) Abort() {
	w.err = storage.ErrFinished

	if w.link == nil {
		return
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTimeout)
	defer cancel()

	_ = w.link.run(ctx, func() error {
		_ = w.file.Abandon() // it closes the socket; with no block in flight it only complains
		return nil
	})

	w.link.release()
	w.link = nil
	_ = w.store.do(ctx, func(client *hdfs.Client) error { return client.Remove(w.temp) })
}

type reader struct {
	ctx   context.Context
	store *store
	name  string
	size  int64

	mu     sync.Mutex // the library's ReadAt moves a shared position
	link   *session   // nil after a failure, until the next read opens the file again
	file   *hdfs.FileReader
	next   int64 // where the last read ended
	closed bool
}

func (r *reader) Size() int64 { return r.size }

func (r *reader) open() (err error) {
	r.next = 0
	r.link, err = r.store.hold(r.ctx, func(link *session) (err error) {
		if r.file, err = link.client.Open(r.store.path(r.name)); err == nil && r.file.Stat().IsDir() {
			return syscall.EISDIR
		}

		return err
	})

	return err
}

func (r *reader) ReadAt(p []byte, off int64) (int, error) {
	return storage.ReadWithin(r.size, p, off, func(p []byte, off int64) error {
		return r.store.fail(storage.OpRead, r.name, r.fill(p, off))
	})
}

func (r *reader) fill(p []byte, off int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.closed {
		return fs.ErrClosed
	}

	if r.link == nil {
		if err := r.open(); err != nil {
			return err
		}
	}

	err := r.link.run(r.ctx, func() error {
		if off != r.next {
			// The library's seek takes an offset in the file for one in the open block, and can
			// then read the wrong block. Seeking to 0 closes that block first.
			if _, err := r.file.Seek(0, io.SeekStart); err != nil {
				return err
			}
		}

		_, err := r.file.ReadAt(p, off)
		return err
	})

	r.next = off + int64(len(p))

	if err != nil {
		r.drop()
	}

	return err
}

func (r *reader) drop() {
	if r.link != nil {
		_ = r.file.Close()
		r.link.release()
		r.link = nil
	}
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.drop()
	r.closed = true

	return nil
}
