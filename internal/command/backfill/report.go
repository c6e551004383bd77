package backfill

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
)

// A Report is what a Backfill has done so far.
type Report struct {
	// Rows and FilesLoaded count what this command loaded.
	Rows        int64 `json:"rows"`
	FilesLoaded int64 `json:"files_loaded"`
	// FilesSkipped were loaded before, or are empty.
	FilesSkipped int64     `json:"files_skipped"`
	Failed       []Failure `json:"failed"`
}

// A Failure is a file that could not be loaded to its end.
type Failure struct {
	File  string `json:"file"`
	Error string `json:"error"`
}

type tally struct {
	mu     sync.Mutex
	counts Report
	failed map[string]string
	// The bytes of files that this command has loaded, and of those that it had no need to.
	loadedBytes, skippedBytes int64
}

func (t *tally) locked(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()

	do()
}

// beginListing allows for the listing skipping what this command has already loaded.
func (t *tally) beginListing() {
	t.locked(func() { t.counts.FilesSkipped, t.skippedBytes = -t.counts.FilesLoaded, -t.loadedBytes })
}

func (t *tally) skip(size int64) {
	t.locked(func() {
		t.counts.FilesSkipped++
		t.skippedBytes += size
	})
}

// bytesOf returns a piece's share of its file.
func bytesOf(p feature.Piece) int64 {
	return int64(float64(p.Size) * float64(p.To-p.From) / float64(p.Rows))
}

func (t *tally) skipPiece(p feature.Piece) { t.locked(func() { t.skippedBytes += bytesOf(p) }) }

func (t *tally) load(pieces []feature.Piece) {
	t.locked(func() {
		for _, p := range pieces {
			t.counts.Rows += p.To - p.From
			t.loadedBytes += bytesOf(p)

			if p.To == p.Rows {
				t.counts.FilesLoaded++
			}
		}
	})
}

// fail reports whether this is the file's first failure.
func (t *tally) fail(url, reason string) (first bool) {
	t.locked(func() {
		if t.failed == nil {
			t.failed = map[string]string{}
		}

		first = t.failed[url] == ""
		if first {
			t.failed[url] = reason
		}
	})

	return first
}

func (t *tally) hasFailed(url string) (failed bool) {
	t.locked(func() { failed = t.failed[url] != "" })
	return failed
}

// Report returns what has been done so far.
func (b *Backfill) Report() (r Report) {
	t := &b.tally
	t.locked(func() {
		r = t.counts
		r.FilesSkipped = max(r.FilesSkipped, 0)

		r.Failed = []Failure{}
		for _, url := range slices.Sorted(maps.Keys(t.failed)) {
			r.Failed = append(r.Failed, Failure{url, t.failed[url]})
		}
	})

	return r
}

// ShowProgress rewrites one line of a terminal until ctx ends. It lists the files a second time, for their total size.
func (b *Backfill) ShowProgress(ctx context.Context, terminal io.Writer) {
	var total atomic.Int64
	var counting sync.WaitGroup
	defer counting.Wait()

	counting.Go(func() {
		var sum int64
		for entry, err := range b.options.Files.Walk(ctx, b.options.Store) {
			sum += entry.Size
			if err != nil {
				return
			}
		}

		total.Store(sum)
	})

	for start := time.Now(); sleep(ctx, 500*time.Millisecond) == nil; {
		// The cursor goes back to the line's start, so that a log line takes its place.
		fmt.Fprint(terminal, display.ClearLine, b.tally.line(total.Load(), time.Since(start)), "\r")
	}

	fmt.Fprint(terminal, display.ClearLine)
}

// line spells the progress, given the bytes of all the files, or 0 while that is unknown.
func (t *tally) line(total int64, elapsed time.Duration) (text string) {
	t.locked(func() {
		text = fmt.Sprintf("%d rows, %d files, %.0f rows/s", t.counts.Rows, t.counts.FilesLoaded, float64(t.counts.Rows)/elapsed.Seconds())
		done := min(max(t.loadedBytes+t.skippedBytes, 0), total)
		if total > 0 && t.loadedBytes > 0 {
			left := time.Duration(float64(elapsed) * float64(total-done) / float64(t.loadedBytes))
			text += fmt.Sprintf(", %d%%, %s left", 100*done/total, left.Round(time.Second))
		}
	})

	return text
}
