package blobstore

import (
	"context"
	"errors"
	"io"
	"time"

	"gocloud.dev/blob"

	"github.com/sinkd/sinkd/internal/storage"
)

func (s *store) upload(ctx context.Context, key string) (Upload, error) {
	if s.provider.Upload != nil {
		return s.provider.Upload(ctx, key), nil
	}

	ctx, cancel := context.WithCancelCause(ctx)
	w, err := s.bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: ContentType, BufferSize: PartSize, MaxConcurrency: 1})
	if err != nil {
		cancel(nil)
		return nil, err
	}

	return &bucketUpload{w, ctx, cancel}, nil
}

// bucketUpload is gocloud's writer, which only its context can abort.
type bucketUpload struct {
	writer *blob.Writer
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// watch runs call, ending the upload if it hangs: Google's client retries for ever.
func (u *bucketUpload) watch(call func() error) error {
	timer := time.AfterFunc(RequestTimeout, func() { u.cancel(context.DeadlineExceeded) })
	defer timer.Stop()

	err := call()
	if err != nil && u.ctx.Err() != nil {
		return context.Cause(u.ctx)
	}

	return err
}

func (u *bucketUpload) Write(p []byte) (n int, err error) {
	err = u.watch(func() (err error) {
		n, err = u.writer.Write(p)
		return err
	})

	return n, err
}

func (u *bucketUpload) Close() error {
	defer u.cancel(nil)

	return u.watch(u.writer.Close)
}

func (u *bucketUpload) Abort() {
	u.cancel(nil)
	_ = u.writer.Close()
}

type writer struct {
	ctx    context.Context
	store  *store
	name   string
	upload Upload // nil once finished
	err    error
}

func (w *writer) Write(p []byte) (n int, err error) {
	if w.err == nil {
		if err = w.ctx.Err(); err == nil {
			n, err = w.upload.Write(p)
		}

		w.err = w.store.fail(storage.OpWrite, w.name, err)
	}

	return n, w.err
}

func (w *writer) Commit() error {
	defer w.Abort()

	if w.err != nil {
		return w.err
	}

	err := w.ctx.Err()
	if err == nil {
		err = w.upload.Close()
		w.upload = nil
	}

	return w.store.fail(storage.OpWrite, w.name, err)
}

func (w *writer) Abort() {
	if w.upload != nil {
		w.upload.Abort()
	}

	w.upload, w.err = nil, storage.ErrFinished
}

// A reader makes one ranged request for each ReadAt.
type reader struct {
	ctx   context.Context
	store *store
	name  string
	size  int64
}

func (r *reader) Size() int64  { return r.size }
func (r *reader) Close() error { return nil }

func (r *reader) ReadAt(p []byte, off int64) (int, error) {
	return storage.ReadWithin(r.size, p, off, func(p []byte, off int64) error {
		return r.store.fail(storage.OpRead, r.name, r.fill(p, off))
	})
}

func (r *reader) fill(p []byte, off int64) error {
	ctx, cancel := context.WithTimeout(r.ctx, RequestTimeout)
	defer cancel()

	body, err := r.store.bucket.NewRangeReader(ctx, r.store.key(r.name), off, int64(len(p)), nil)
	if err != nil {
		return err
	}

	defer func() { _ = body.Close() }()

	if _, err = io.ReadFull(body, p); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF // a cut link must not look like the end of the file
	}

	return err
}
