package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// deliver records a unit's intent, publishes it, and records that. Files that turn out
// to be bad are left out, under a new token unless the unit is in doubt.
func (w *worker) deliver(ctx context.Context, u *unit) error {
	defer u.release()

	for len(u.pieces) > 0 {
		if u.token == "" {
			// A token that followed from the rows alone would drop them in silence after a DELETE and a second load.
			u.token = "backfill-" + rand.Text()
		}

		if err := w.progress.record(ctx, u.intent, intended); err != nil {
			return err
		}

		err := w.publish(ctx, u)
		if err == nil {
			w.tally.load(u.pieces)
			return w.progress.record(ctx, u.intent, loaded)
		}

		bad := u.badFiles(err)
		if u.inDoubt && bad != nil {
			return fmt.Errorf("rows of %s and %d more files may be in the table already, and cannot be sent again: %s; mend that and run the backfill again",
				u.pieces[0].url, len(u.pieces)-1, err.Error())
		}

		if u.inDoubt || errors.Is(err, errSuperseded) || errors.Is(err, context.Canceled) {
			return err
		}

		if failed := w.progress.record(ctx, u.intent, withdrawn); failed != nil || bad == nil {
			return errors.Join(err, failed)
		}

		for url, reason := range bad {
			w.failFile(url, reason)
			u.drop(url)
		}

		u.token = ""
	}

	return nil
}

// An unreadableError is a file of a unit that could not be read a second time.
type unreadableError struct {
	url string
	err error
}

func (e *unreadableError) Error() string { return e.url + ": " + e.err.Error() }

// badFiles returns, by URL, the reasons of an error that is the fault of certain files.
func (u *unit) badFiles(err error) map[string]error {
	if unreadable, ok := errors.AsType[*unreadableError](err); ok {
		return map[string]error{unreadable.url: unreadable.err}
	}

	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		return u.refusedFiles(refused.Rows)
	}

	return nil
}

func (w *worker) publish(ctx context.Context, u *unit) error {
	for delay := time.Duration(0); ; delay = min(2*delay+time.Millisecond, time.Second) {
		if u.target == nil {
			// Checked first as well, so that a table that was dropped is not made again.
			if err := w.progress.checkTarget(ctx); err != nil {
				return err
			}

			if err := w.reread(ctx, u); err != nil {
				return err
			}
		}

		if err := w.progress.checkTarget(ctx); err != nil {
			return err
		}

		err := w.retry(ctx, func() error { return w.attempt(ctx, u) })
		if !errors.Is(err, sink.ErrStale) {
			return err
		}

		u.release()

		if err := sleep(ctx, delay); err != nil {
			return err
		}

		if err := w.retry(ctx, func() error { return w.table.describe(ctx) }); err != nil {
			return err
		}
	}
}

func (w *worker) attempt(ctx context.Context, u *unit) error {
	if err := w.progress.fence(ctx); err != nil {
		return finalError{err}
	}

	if len(u.batches) == 0 {
		return nil
	}

	sending := w.table.Begin(sink.UnitID{ID: u.token}, u.target.Description)
	defer sending.Close()

	for rows := range u.runs {
		if err := sending.Append(ctx, rows); err != nil {
			return err
		}
	}

	if err := sending.Stage(ctx, nil); err != nil {
		return err
	}

	err := sending.Publish(ctx, sink.Attempt{InDoubt: u.inDoubt})
	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		u.inDoubt = u.inDoubt || refused.Written
	} else if err != nil && !errors.Is(err, sink.ErrStale) {
		u.inDoubt = true
	}

	if errors.Is(err, sink.ErrTooLarge) {
		// This unit can no longer be split, so it waits for the server's memory.
		w.maxBytes = min(w.maxBytes, max(w.maxBytes/2, 1<<20))
	}

	return err
}

// reread reads a unit's pieces for the table as it is now.
func (w *worker) reread(ctx context.Context, u *unit) error {
	for i := 0; i < len(u.pieces); i++ {
		p := u.pieces[i]
		err := w.readPiece(ctx, p, func(target *bind.Target, _ piece, rows *batch.Batch) error {
			if u.target != nil && u.target != target {
				rows.Release()
				return errHalt
			}

			u.hold(target, rows)
			return nil
		})

		switch {
		case err == nil:
		case errors.Is(err, errHalt): // the table changed half way
			u.release()
			i = -1
		case ignoreFileError(err) != nil || errors.Is(err, context.Canceled):
			return err
		case u.inDoubt && (storage.IsNotFound(err) || errors.Is(err, errChanged)):
			// Sending the rest would use the token up, and the file may only be away, as on a disk that is not mounted.
			return fmt.Errorf("an interrupted insert needs rows %d to %d of %s: %s; put the file back, or give those rows up with %s",
				p.from, p.to-1, p.url, err.Error(), w.progress.removal(u.token, p.url))
		default:
			u.release()
			return &unreadableError{p.url, err}
		}
	}

	return nil
}

var errChanged = errors.New("the file has been replaced")

func (w *worker) readPiece(ctx context.Context, p piece, take func(*bind.Target, piece, *batch.Batch) error) error {
	name, _ := w.nameOf(p.url)
	f, err := w.open(ctx, storage.Entry{Path: name})
	if err != nil {
		return err
	}
	defer f.Close()

	if f.id.digest != p.digest {
		return fileError{errChanged}
	}

	return w.read(ctx, f, p, take)
}

// nameOf returns the name by which the store opens a file, if it has it.
func (w *worker) nameOf(url string) (name string, ok bool) {
	base := w.options.Store.URL()
	if url == base {
		return "", true
	}

	return strings.CutPrefix(url, strings.TrimSuffix(base, "/")+"/")
}

// settle finishes a unit that an earlier run intended, whichever files this run has chosen.
func (w *worker) settle(ctx context.Context, open intent) error {
	var urls, elsewhere []string
	for _, p := range open.pieces {
		urls = append(urls, p.url)
		if _, ok := w.nameOf(p.url); !ok {
			elsewhere = append(elsewhere, p.url)
		}
	}

	found, err := w.progress.loadedOf(ctx, urls)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(open.pieces, func(p piece) bool { return slices.ContainsFunc(found[p.url], p.overlaps) }):
		// Whoever loaded these rows did not see the intent, so its run saw theirs and published nothing.
		return w.progress.record(ctx, open, withdrawn)
	case len(elsewhere) == len(urls):
		w.log.Warn("a backfill from another place was interrupted; run it again too", zap.String("file", elsewhere[0]))
		return nil
	case len(elsewhere) > 0:
		return fmt.Errorf("an interrupted backfill was loading some of these files together with %s; first run it again with a --from that holds them all", elsewhere[0])
	}

	w.log.Info("finishing an insert that was interrupted", zap.Int("files", len(urls)))

	return w.deliver(ctx, &unit{intent: open, inDoubt: true})
}
