package cdc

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
		var holds Holds
		held, other := records.Partition{Topic: "t"}, records.Partition{Topic: "t", Index: 1}

		try := func(horizon int64) (bool, error) {
			time.Sleep(maxHold + time.Second)
			return holds.Place([]mirror.Wait{{Topic: "t", Offset: 7, Timestamp: 100}}, Horizons{held: caughtUp, other: horizon})
		}

		for horizon := range int64(3) {
			if placed, err := try(horizon); !placed || err != nil || holds.Limit(held) != 7 {
				t.Fatalf("at horizon %d: %v, held at %d", horizon, err, holds.Limit(held))
			}
		}

		_, err := try(2)
		if _, blocked := errors.AsType[*sink.BlockedError](err); !blocked {
			t.Error("a hold behind a partition that stands still did not block")
		}

		if placed, err := try(100); placed || err != nil {
			t.Errorf("with nothing earlier left: %v, %v", placed, err)
		}
	})
}
