package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/pipeline"
)

// maxOutage is how long the demo waits out a failure. A real pipeline waits for as long as it lasts.
const maxOutage = 10 * time.Second

// watcher prints each event once, and each pipeline's rate every second.
type watcher struct {
	out            io.Writer
	began, printed time.Time
	seen           map[string]bool
	committed      map[string]int64 // when last printed
}

// watch returns nil once every pipeline has committed every record.
func watch(ctx context.Context, d *daemon.Daemon, out io.Writer) error {
	w := &watcher{out: out, began: time.Now(), printed: time.Now(), seen: map[string]bool{}, committed: map[string]int64{}}
	for {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}

		statuses := d.Status()

		done := true

		for _, status := range statuses {
			table := status.Tables[0]
			for _, stall := range slices.Concat(status.Stalls, table.Stalls) {
				if stall.Blocked || time.Since(stall.Since) > maxOutage {
					return fmt.Errorf("%s: %s", status.Name, stall.Cause)
				}
			}

			w.printEvents(status.Name, "schema change", table.RecentChanges)
			w.printEvents(status.Name, "dead letter", table.RecentDeadLetters)

			// The malformed order is the one record beyond orderCount.
			done = done && table.Committed+table.DeadLetters > orderCount
		}

		if done || time.Since(w.printed) >= time.Second {
			w.printRates(statuses)
		}

		if done {
			return nil
		}
	}
}

func (w *watcher) printLine(name, text string) {
	fmt.Fprintf(w.out, "%5.1fs  %-10s  %s\n", time.Since(w.began).Seconds(), name, display.Text(text))
}

func (w *watcher) printEvents(name, kind string, events []pipeline.Event) {
	for _, event := range events {
		key := name + event.Text
		if !w.seen[key] {
			w.seen[key] = true
			w.printLine(name, kind+": "+event.Text)
		}
	}
}

func (w *watcher) printRates(statuses []pipeline.Status) {
	for _, status := range statuses {
		committed := status.Tables[0].Committed
		rate := float64(committed-w.committed[status.Name]) / time.Since(w.printed).Seconds()
		if rate > 0 || committed < orderCount {
			w.printLine(status.Name, fmt.Sprintf("%7s rows  %7s rows/s", display.Count(committed), display.Count(int64(rate))))
		}

		w.committed[status.Name] = committed
	}

	w.printed = time.Now()
}
