package backfill

import (
	"context"
	"errors"
	"io"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
)

// A worker reads one file after another into its open unit, and delivers that whenever it is full.
type worker struct {
	*pass
	projections projection.Worker
	open        load
	maxBytes    int
}

func (p *pass) newWorker() *worker {
	return &worker{
		pass: p, projections: projection.Worker{OnIgnore: p.onIgnore},
		maxBytes: min(maxUnitBytes, p.options.MemoryLimit/4/p.options.Workers),
	}
}

func (w *worker) work(ctx context.Context, jobs <-chan job) error {
	defer func() { w.open.release() }()

	for j := range jobs {
		if w.stop.Err() != nil {
			break
		}

		if err := w.loadFile(ctx, j); w.fatal(j.entry.Path, err) {
			return err
		}
	}

	return w.flush(ctx)
}

// A file is open, and must be closed.
type file struct {
	projection.Source
	io.Closer
	id feature.File
}

func (w *worker) openFile(ctx context.Context, entry storage.Entry) (*file, error) {
	store := w.options.Store
	var reader storage.Reader
	if err := w.retry(ctx, func() (err error) {
		reader, err = store.Open(ctx, entry.Path)
		return err
	}); err != nil {
		return nil, fileError{err}
	}

	opened, err := pqread.Open(retryingReader{reader, w.waiter, ctx}, reader.Size(), w.options.MemoryLimit)
	if err != nil {
		_ = reader.Close()
		return nil, fileError{err}
	}

	return &file{
		Source: projection.Source{File: opened, Partitions: projection.PartitionsOf(store, entry.Path)}, Closer: reader,
		id: feature.File{
			URL: storage.FileURL(store, entry.Path), Rows: opened.Rows(),
			Size: reader.Size(), Modified: entry.ModTime.UnixNano(), Digest: opened.Digest(),
		},
	}, nil
}

func (w *worker) createFrom(ctx context.Context, entry storage.Entry) error {
	f, err := w.openFile(ctx, entry)
	if err != nil {
		return err
	}
	defer f.Close()

	return w.read(ctx, f, feature.Piece{File: f.id, To: min(1, f.id.Rows)}, func(_ *decode.Layout, _ feature.Piece, rows *batch.Batch) error {
		rows.Release()
		return nil
	})
}

var errReplaced = errors.New("rows were loaded from another file of this name; to load this one as well, give it a new name")

func (w *worker) loadFile(ctx context.Context, j job) error {
	f, err := w.openFile(ctx, j.entry)
	if err != nil {
		return err
	}
	defer f.Close()

	if len(j.loaded) > 0 && j.loaded[0].Digest != f.id.Digest {
		return fileError{errReplaced}
	}

	gaps := missing(f.id, j.loaded)
	if len(gaps) == 0 {
		w.tally.skip(j.entry.Size)
		return nil
	}

	for _, p := range j.loaded {
		w.tally.skipPiece(p)
	}

	weight := min(f.WorkingSize(), int64(w.options.MemoryLimit/2))
	if w.reading.Acquire(w.stop, weight) != nil {
		return nil
	}

	defer w.reading.Release(weight)

	add := func(layout *decode.Layout, p feature.Piece, rows *batch.Batch) error {
		return w.add(ctx, layout, p, rows)
	}

	for _, gap := range gaps {
		switch err := w.read(ctx, f, gap, add); {
		case errors.Is(err, errHalt):
			return nil
		case err != nil:
			// Damage can spoil values before it is noticed, and a mended file is then loaded whole.
			w.open.drop(f.id.URL)
			return err
		}
	}

	return nil
}

// errHalt ends the reading of a file for a reason that has been dealt with.
var errHalt = errors.New("no more rows are wanted")

// read passes on a piece's rows in batches, and changes the table as they need.
func (w *worker) read(ctx context.Context, f *file, p feature.Piece, take func(*decode.Layout, feature.Piece, *batch.Batch) error) error {
	const batchBytes = 1 << 20

	var layout *decode.Layout
	var reader *projection.Reader
	for p.From < p.To {
		if now := w.session.Layout(); now != layout {
			if reader != nil {
				reader.Close()
			}

			layout, reader = now, w.projections.NewReader(f.Source, now.Target(), p.From, p.To)
			defer reader.Close()
		}

		rows, err := reader.Read(max(1, w.options.UnitRows-w.open.rows), min(batchBytes, w.maxBytes))
		if changes, ok := errors.AsType[projection.ChangesError](err); ok {
			if err := w.retry(ctx, func() error { return w.alter(ctx, layout, changes) }); err != nil {
				return err
			}

			continue
		}

		if err != nil {
			return fileError{err}
		}

		rows.Topic = f.id.URL
		got := feature.Piece{File: p.File, From: p.From, To: p.From + int64(rows.Len())}
		p.From = got.To

		if err := take(layout, got, rows); err != nil {
			return err
		}
	}

	return nil
}

// add takes ownership of the rows.
func (w *worker) add(ctx context.Context, layout *decode.Layout, p feature.Piece, rows *batch.Batch) error {
	if !w.open.takes(layout, rows) {
		if err := w.flush(ctx); err != nil {
			rows.Release()
			return err
		}
	}

	w.open.add(layout, p, rows)

	if l := &w.open; l.rows >= w.options.UnitRows || l.bytes >= w.maxBytes || len(l.Pieces) >= maxUnitFiles {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}

	if w.stop.Err() != nil || w.tally.hasFailed(p.URL) {
		return errHalt
	}

	return nil
}

func (w *worker) flush(ctx context.Context) error {
	full := w.open
	w.open = load{}

	return w.deliver(ctx, &full)
}
