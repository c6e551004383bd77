package pipeline

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/pkg/sink"
)

// neverFits is how long a unit may be too large before that stops counting as an outage.
const neverFits = time.Minute

// rowLimit keeps units small after the destination ran out of memory.
type rowLimit struct {
	// rows is 0 for no limit. The publisher writes it, and the filler reads it.
	rows atomic.Int64
	// tooLargeSince belongs to the publisher.
	tooLargeSince time.Time
}

// room returns how many more rows a unit may take.
func (l *rowLimit) room(has int) int {
	limit := l.rows.Load()
	if limit == 0 {
		return math.MaxInt
	}

	return max(int(limit)-has, 0)
}

func (l *rowLimit) halve(rows int) { l.rows.Store(int64(max(rows/2, 1))) }

// adapt learns from the outcome of a unit that cannot be split, and returns it. Having been too large for long, the unit blocks.
func (l *rowLimit) adapt(rows int, outcome error) error {
	switch {
	case outcome == nil:
		if limit := l.rows.Load(); limit > 0 && l.tooLargeSince.IsZero() && int64(rows) >= limit {
			l.rows.Store(limit + limit/100 + 1)
		}

		l.tooLargeSince = time.Time{}
	case !errors.Is(outcome, sink.ErrTooLarge):
	case l.tooLargeSince.IsZero():
		l.halve(rows)
		l.tooLargeSince = time.Now()
	case time.Since(l.tooLargeSince) > neverFits:
		return &sink.BlockedError{Reason: "too_large", Err: outcome, Remedy: fmt.Sprintf(
			"give the destination more memory until these %d rows are in, since they cannot be split; then lower batch.max_rows", rows)}
	}

	return outcome
}
