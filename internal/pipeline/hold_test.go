package pipeline

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

func TestAHoldBlocksOnlyWhileTheOtherPartitionsStandStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &courier{lane: &lane{}}
		held, other := records.Partition{Topic: "t"}, records.Partition{Topic: "t", Index: 1}

		try := func(horizon int64) error {
			time.Sleep(longestHold + time.Second)
			return c.holdEarly([]mirror.Wait{{Topic: "t", Offset: 7, Timestamp: 100}}, map[records.Partition]int64{held: caughtUp, other: horizon})
		}

		for horizon := range int64(3) {
			if err := try(horizon); !errors.Is(err, errRestart) || c.heldAt(held) != 7 {
				t.Fatalf("at horizon %d: %v, held at %d", horizon, err, c.heldAt(held))
			}
		}

		if _, blocked := errors.AsType[*sink.BlockedError](try(2)); !blocked {
			t.Error("a hold behind a partition that stands still did not block")
		}

		if err := try(100); err != nil {
			t.Errorf("with nothing earlier left: %v", err)
		}
	})
}
