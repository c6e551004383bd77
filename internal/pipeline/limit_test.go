package pipeline

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/pkg/sink"
)

func TestAUnitThatNeverFitsBlocksWithTheRemedy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit rowLimit

		failAfter := func(wait time.Duration) (*sink.BlockedError, bool) {
			time.Sleep(wait)
			return errors.AsType[*sink.BlockedError](limit.adapt(1000, sink.ErrTooLarge))
		}

		// The second round shows that a success starts the wait afresh.
		for range 2 {
			for _, wait := range []time.Duration{time.Hour, 10 * time.Second} {
				if err, blocked := failAfter(wait); blocked {
					t.Fatalf("a short lack of memory blocked: %v", err)
				}
			}

			err, blocked := failAfter(time.Minute)
			if !blocked || err.Reason != "too_large" || !strings.Contains(err.Remedy, "more memory until these 1000 rows are in") {
				t.Fatalf("got %v", err)
			}

			if err := limit.adapt(1000, nil); err != nil || limit.rows.Load() != 500 {
				t.Fatalf("later units have %d rows, %v", limit.rows.Load(), err)
			}
		}
	})
}
