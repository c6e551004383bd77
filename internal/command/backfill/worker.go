package backfill

import (
	"context"
	"errors"
	"io"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
)

// A worker reads one file after another into its open unit, and delivers that whenever it is full.
type worker struct {
	*pass
	projections projection.Worker
	unit        unit
	maxBytes    int
}

func (p *pass) newWorker() *worker {
	return &worker{
		pass: p, projections: projection.Worker{OnIgnore: p.onIgnore},
		maxBytes: min(unitBytes, p.options.MemoryLimit/4/p.options.Workers),
	}
}

func (w *worker) work(ctx context.Context, jobs <-chan job) error {
	defer func() { w.unit.release() }()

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
	id fileID
}

func (w *worker) open(ctx context.Context, entry storage.Entry) (*file, error) {
	store := w.options.Store
	var reader storage.Reader
	if err := w.retry(ctx, func() (err error) {
		reader, err = store.Open(ctx, entry.Path)
		return err
	}); err != nil {
		return nil, fileError{err}
	}

	opened, err := pqread.Open(patientReader{reader, w.waiter, ctx}, reader.Size(), w.options.MemoryLimit)
	if err != nil {
		_ = reader.Close()
		return nil, fileError{err}
	}

	return &file{
		Source: projection.Source{File: opened, Partitions: projection.PartitionsOf(store, entry.Path)}, Closer: reader,
		id: fileID{
			url: storage.FileURL(store, entry.Path), rows: opened.Rows(),
			size: reader.Size(), modified: entry.ModTime.UnixNano(), digest: opened.Digest(),
		},
	}, nil
}

func (w *worker) createFrom(ctx context.Context, entry storage.Entry) error {
	f, err := w.open(ctx, entry)
	if err != nil {
		return err
	}
	defer f.Close()

	return w.read(ctx, f, piece{f.id, 0, min(1, f.id.rows)}, func(_ *bind.Target, _ piece, rows *batch.Batch) error {
		rows.Release()
		return nil
	})
}

var errReplaced = errors.New("rows were loaded from another file of this name; to load this one as well, give it a new name")

func (w *worker) loadFile(ctx context.Context, j job) error {
	f, err := w.open(ctx, j.entry)
	if err != nil {
		return err
	}
	defer f.Close()

	if len(j.loaded) > 0 && j.loaded[0].digest != f.id.digest {
		return fileError{errReplaced}
	}

	gaps := missing(f.id, j.loaded)
	if len(gaps) == 0 {
		w.tally.skip(j.entry.Size)
		return nil
	}

	for _, p := range j.loaded {
		w.tally.pass(p)
	}

	weight := min(f.WorkingSize(), int64(w.options.MemoryLimit/2))
	if w.reading.Acquire(w.stop, weight) != nil {
		return nil
	}
	defer w.reading.Release(weight)

	for _, gap := range gaps {
		switch err := w.read(ctx, f, gap, func(target *bind.Target, p piece, rows *batch.Batch) error { return w.add(ctx, target, p, rows) }); {
		case errors.Is(err, errHalt):
			return nil
		case err != nil:
			// Damage can spoil values before it is noticed, and a mended file is then loaded whole.
			w.unit.drop(f.id.url)
			return err
		}
	}

	return nil
}

// errHalt ends the reading of a file for a reason that has been dealt with.
var errHalt = errors.New("no more rows are wanted")

// read passes on a piece's rows in batches, and changes the table as they need.
func (w *worker) read(ctx context.Context, f *file, p piece, take func(*bind.Target, piece, *batch.Batch) error) error {
	const batchBytes = 1 << 20

	var target *bind.Target
	var reader *projection.Reader
	for p.from < p.to {
		if now := w.table.current(); now != target {
			if reader != nil {
				reader.Close()
			}

			target, reader = now, w.projections.NewReader(f.Source, now, p.from, p.to)
			defer reader.Close()
		}

		rows, err := reader.Read(max(1, w.options.UnitRows-w.unit.rows), min(batchBytes, w.maxBytes))
		if changes, ok := errors.AsType[projection.ChangesError](err); ok {
			if err := w.retry(ctx, func() error { return w.table.change(ctx, target, changes) }); err != nil {
				return err
			}

			continue
		}

		if err != nil {
			return fileError{err}
		}

		rows.Topic = f.id.url
		got := piece{p.fileID, p.from, p.from + int64(rows.Len())}
		p.from = got.to

		if err := take(target, got, rows); err != nil {
			return err
		}
	}

	return nil
}

// add takes ownership of the rows.
func (w *worker) add(ctx context.Context, target *bind.Target, p piece, rows *batch.Batch) error {
	if !w.unit.takes(target, rows) {
		if err := w.flush(ctx); err != nil {
			rows.Release()
			return err
		}
	}

	w.unit.add(target, p, rows)

	if u := &w.unit; u.rows >= w.options.UnitRows || u.bytes >= w.maxBytes || len(u.pieces) >= unitFiles {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}

	if w.stop.Err() != nil || w.tally.hasFailed(p.url) {
		return errHalt
	}

	return nil
}

func (w *worker) flush(ctx context.Context) error {
	full := w.unit
	w.unit = unit{}

	return w.deliver(ctx, &full)
}
