package sim

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// snapshots is a table as the Iceberg sink uses one. It leaves out the list of recent units, on which a pipeline must not depend.
type snapshots struct {
	current int
	// lastUnit has the last unit that each partition was in.
	lastUnit map[records.Partition]string
}

var errConflict = errors.New("another commit came first")

// loaded is what one load found.
type loaded struct {
	snapshot int
	hasUnit  bool
}

func (c *tableClient) load(ctx context.Context, id string) (loaded, error) {
	return ask(ctx, c.process, c.request("load", nil), func() (loaded, error) {
		now := &c.table.snapshots
		return loaded{now.current, slices.Contains(slices.Collect(maps.Values(now.lastUnit)), id)}, nil
	})
}

func (c *tableClient) findSnapshot(ctx context.Context, id string) error {
	found, err := c.load(ctx, id)
	if err != nil || found.hasUnit {
		return err
	}

	return sink.ErrRebuild
}

func (u *modelUnit) addSnapshot(ctx context.Context, attempt sink.Attempt) error {
	if u.off == noConfirm {
		attempt.Confirm = func() error { return nil }
	}

	for {
		base, err := u.load(ctx, u.id.ID)
		if err != nil || base.hasUnit {
			return err
		}

		if err := attempt.Confirm(); err != nil {
			return err
		}

		err = u.call(ctx, u.request("add snapshot", func(r *rand.Rand) error { return u.commitOn(base, r) }))
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}

func (u *modelUnit) commitOn(base loaded, r *rand.Rand) error {
	now := &u.table.snapshots
	if r.IntN(20) == 0 { // a compaction
		now.current++
	}

	if now.current != base.snapshot && u.off != noCondition {
		u.note("conflicting commit")
		return errConflict
	}

	if !u.healed && r.IntN(50) == 0 {
		u.note("file removed before its commit")
		return sink.ErrRebuild
	}

	now.current++

	for _, span := range u.spans {
		now.lastUnit[records.Partition{Topic: span.Topic, Index: span.Partition}] = u.id.ID
	}

	u.storeRows(u.table, u.rows)

	return nil
}
