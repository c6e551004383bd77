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

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// deliver records a unit's intent, publishes it, and records that. Files that turn out
// to be bad are left out, under a new token unless the unit is in doubt.
func (w *worker) deliver(ctx context.Context, l *load) error {
	defer l.release()

	for len(l.Pieces) > 0 {
		if l.Token == "" {
			// A token that followed from the rows alone would drop them in silence after a DELETE and a second load.
			l.Token = "backfill-" + rand.Text()
		}

		err := w.publish(ctx, l)
		if err == nil {
			return nil
		}

		bad := l.badFiles(err)
		if l.inDoubt && bad != nil {
			return fmt.Errorf("rows of %s and %d more files may be in the table already, and cannot be sent again: %s; "+
				"mend that and run the backfill again",
				l.Pieces[0].URL, len(l.Pieces)-1, err.Error())
		}

		if l.inDoubt || errors.Is(err, feature.ErrSuperseded) || errors.Is(err, context.Canceled) {
			return err
		}

		if failed := w.progress.Record(ctx, l.Intent, feature.Withdrawn); failed != nil || bad == nil {
			return errors.Join(err, failed)
		}

		for url, reason := range bad {
			w.failFile(url, reason)
			l.drop(url)
		}

		l.Token, l.intended = "", false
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
func (l *load) badFiles(err error) map[string]error {
	if unreadable, ok := errors.AsType[*unreadableError](err); ok {
		return map[string]error{unreadable.url: unreadable.err}
	}

	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		return l.refusedFiles(refused.Rows)
	}

	return nil
}

func (w *worker) publish(ctx context.Context, l *load) error {
	for delay := time.Duration(0); ; delay = min(2*delay+time.Millisecond, time.Second) {
		if l.layout == nil {
			// Checked first as well, so that a table that was dropped is not made again.
			if err := w.progress.CheckTarget(ctx); err != nil {
				return err
			}

			if err := w.reread(ctx, l); err != nil {
				return err
			}
		}

		err := w.retry(ctx, func() error { return w.attempt(ctx, l) })
		if !errors.Is(err, sink.ErrStale) {
			return err
		}

		l.release()

		if err := sleep(ctx, delay); err != nil {
			return err
		}

		if err := w.describe(ctx); err != nil {
			return err
		}
	}
}

func (w *worker) attempt(ctx context.Context, l *load) error {
	unit := deliver.Unit{ID: l.Token, InDoubt: l.inDoubt}
	defer unit.Close()

	for rows := range l.runs {
		if err := unit.PartFor(w.session, l.layout, rows.Batch).Append(ctx, rows); err != nil {
			return err
		}
	}

	if err := unit.Stage(ctx, nil); err != nil {
		return err
	}

	err := unit.Publish(ctx, progressJournal{w.pass, l})
	l.inDoubt = unit.MayBeStored()

	if errors.Is(err, sink.ErrTooLarge) {
		// This unit can no longer be split, so it waits for the server's memory.
		w.maxBytes = min(w.maxBytes, max(w.maxBytes/2, 1<<20))
	}

	return err
}

// reread reads a unit's pieces for the table as it is now.
func (w *worker) reread(ctx context.Context, l *load) error {
	for i := 0; i < len(l.Pieces); i++ {
		p := l.Pieces[i]
		err := w.readPiece(ctx, p, func(layout *decode.Layout, _ feature.Piece, rows *batch.Batch) error {
			if l.layout != nil && l.layout != layout {
				rows.Release()
				return errHalt
			}

			l.hold(layout, rows)
			return nil
		})

		switch {
		case err == nil:
		case errors.Is(err, errHalt): // the table changed half way
			l.release()
			i = -1
		case !isFilesFault(err):
			return err
		case l.inDoubt && (storage.IsNotFound(err) || errors.Is(err, errChanged)):
			// Sending the rest would use the token up, and the file may only be away, as on a disk that is not mounted.
			return fmt.Errorf("an interrupted insert needs rows %d to %d of %s: %s; put the file back, or give those rows up with %s",
				p.From, p.To-1, p.URL, err.Error(), w.progress.Removal(l.Token, p.URL))
		default:
			l.release()
			return &unreadableError{p.URL, err}
		}
	}

	return nil
}

var errChanged = errors.New("the file has been replaced")

func (w *worker) readPiece(ctx context.Context, p feature.Piece, take func(*decode.Layout, feature.Piece, *batch.Batch) error) error {
	name, _ := w.nameOf(p.URL)
	f, err := w.openFile(ctx, storage.Entry{Path: name})
	if err != nil {
		return err
	}
	defer f.Close()

	if f.id.Digest != p.Digest {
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
func (w *worker) settle(ctx context.Context, open feature.Intent) error {
	var urls, elsewhere []string
	for _, p := range open.Pieces {
		urls = append(urls, p.URL)
		if _, ok := w.nameOf(p.URL); !ok {
			elsewhere = append(elsewhere, p.URL)
		}
	}

	found, err := w.progress.Loaded(ctx, urls)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(open.Pieces, func(p feature.Piece) bool { return slices.ContainsFunc(found[p.URL], p.Overlaps) }):
		// Whoever loaded these rows did not see the intent, so its run saw theirs and published nothing.
		return w.progress.Record(ctx, open, feature.Withdrawn)
	case len(elsewhere) == len(urls):
		w.log.Warn("a backfill from another place was interrupted; run it again too", zap.String("file", elsewhere[0]))
		return nil
	case len(elsewhere) > 0:
		return fmt.Errorf("an interrupted backfill was loading some of these files together with %s; "+
			"first run it again with a --from that holds them all", elsewhere[0])
	}

	w.log.Info("finishing an insert that was interrupted", zap.Int("files", len(urls)))

	return w.deliver(ctx, &load{Intent: open, inDoubt: true})
}
