package projection

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/template"
)

// A Worker is a pool of projections, and what building them has cost. It serves one goroutine.
type Worker struct {
	// OnIgnore hears of the fields whose values are left out, perhaps more than once each.
	OnIgnore func(path, why string)

	builds    int
	buildTime time.Duration

	pool template.Pool[*projection]
}

// ChangesError says that the table must change before the rows can be read.
type ChangesError []ddl.Change

func (c ChangesError) Error() string { return fmt.Sprint("the table needs ", []ddl.Change(c)) }

// A Reader turns a range of a file's rows into batches. It must be closed.
type Reader struct {
	worker    *Worker
	source    Source
	target    *bind.Target
	next, end int64

	// lease is nil before the first row and after the last.
	lease      *projection
	key        template.Key
	largestRow int
}

// NewReader returns a reader of the rows [from, to).
func (w *Worker) NewReader(source Source, target *bind.Target, from, to int64) *Reader {
	return &Reader{worker: w, source: source, target: target, next: from, end: min(to, source.Rows())}
}

func (r *Reader) begin() (err error) {
	w := r.worker
	r.key = r.target.Key(r.source.identity())

	lease, err := w.pool.Lease(r.key, func() (*projection, error) {
		start := time.Now()
		compiled, err := compile(r.source, r.target, w.OnIgnore)
		w.builds++
		w.buildTime += time.Since(start)

		return compiled, err
	})
	if err != nil {
		return err
	}

	r.lease = lease
	if len(lease.changes) > 0 {
		return ChangesError(lease.changes)
	}

	return lease.walker.Start(r.source.File, r.next)
}

// Read returns the next rows, up to either limit but at least one, and io.EOF after the last. A batch's
// Offsets are row numbers, and it is Shadowed unless its position columns say where in Kafka the rows were.
// After an error, which may be a ChangesError, the reader is closed and the rows of that call are not read.
func (r *Reader) Read(maxRows, maxBytes int) (rows *batch.Batch, err error) {
	if r.next >= r.end {
		return nil, io.EOF
	}

	if r.lease == nil {
		err = r.begin()
	}

	if err == nil {
		rows, err = r.fill(min(r.end, r.next+int64(maxRows)), maxBytes)
	}

	if err != nil {
		// What it has seen of this file must not bear on the next.
		r.lease = nil
	}

	if err != nil || r.next == r.end {
		r.Close()
	}

	return rows, err
}

func (r *Reader) fill(end int64, maxBytes int) (*batch.Batch, error) {
	p := r.lease
	p.Builder.Wake()
	defer p.Builder.Rest()

	for ; r.next < end && maxBytes > 0; r.next++ {
		size, err := r.source.walkRow(p.walker, p.folders, p)
		if err == nil && (p.Seen.HasNew || !p.target.Exists) {
			err = &batch.ValueError{Column: p.Seen.NewField, Reason: "no column can be made for this field; make one, or exclude the field"}
		}

		if err == nil && p.mirror != nil {
			err = p.noteChange()
		}

		if err == nil {
			err = p.Builder.EndRow(r.next, 0)
		}

		if err != nil {
			return nil, r.explain(err)
		}

		maxBytes -= size
		r.largestRow = max(r.largestRow, size)
	}

	if p.walker.NewNulls() && !p.mirrors() {
		if err := p.replan(); err != nil {
			return nil, err
		}

		if len(p.changes) > 0 {
			return nil, ChangesError(p.changes)
		}
	}

	rows, _ := p.Builder.Seal()
	rows.Shadowed = !p.positioned

	if p.mirror != nil {
		if err := p.mirror.seal(rows); err != nil {
			rows.Release()
			return nil, err
		}
	}

	return rows, nil
}

func (r *Reader) explain(err error) error {
	if refused, ok := errors.AsType[*batch.ValueError](err); ok {
		if changes := r.lease.plan.Mend(refused); len(changes) > 0 && changes[0].Kind == ddl.Widen {
			return ChangesError(changes)
		}
	}

	return fmt.Errorf("row %d: %w", r.next, err)
}

// Close returns the lease, if the reader holds one.
func (r *Reader) Close() {
	r.end = r.next
	if r.lease != nil {
		r.lease.walker.Stop()
		r.worker.pool.Return(r.key, r.lease, r.largestRow)
		r.lease = nil
	}
}
