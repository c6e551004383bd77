package backfill

import (
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A waiter sits out outages, until it is told to stop.
type waiter struct {
	stop context.Context
	log  *zap.Logger
}

// isTransient reports whether trying the same again could succeed.
func isTransient(err error) bool {
	_, blocked := errors.AsType[*sink.BlockedError](err)
	_, refused := errors.AsType[*sink.RefusedError](err)
	_, isFinal := errors.AsType[finalError](err)

	return !blocked && !refused && !isFinal && !errors.Is(err, sink.ErrStale) &&
		!storage.IsNotFound(err) && !storage.IsDenied(err) && !errors.Is(err, storage.ErrBadName)
}

// A finalError is one that has been waited on already, or that waiting would not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func final(err error) error {
	if err == nil {
		return nil
	}

	return finalError{err}
}

func (w waiter) retry(ctx context.Context, try func() error) error {
	const maxDelay = 10 * time.Second
	for delay := 100 * time.Millisecond; ; delay = min(2*delay, maxDelay) {
		err := try()
		if err == nil || !isTransient(err) {
			return err
		}

		if ctx.Err() != nil {
			return ctx.Err()
		}

		w.log.Warn("waiting out a failure", zap.Error(err))

		if err := sleep(w.stop, delay); err != nil {
			return err
		}
	}
}

// sleep leaves out the context's cause, which may be another worker's failure.
func sleep(ctx context.Context, delay time.Duration) error {
	_ = wait.Sleep(ctx, delay)
	return ctx.Err()
}

// A retryingReader repeats reads, so that an outage of the store is not taken for a bad file.
type retryingReader struct {
	storage.Reader
	waiter
	ctx context.Context
}

func (r retryingReader) ReadAt(into []byte, offset int64) (n int, err error) {
	failed := r.retry(r.ctx, func() error {
		if n, err = r.Reader.ReadAt(into, offset); errors.Is(err, io.EOF) {
			return nil
		}

		return err
	})
	if failed != nil {
		return n, failed
	}

	return n, err
}
