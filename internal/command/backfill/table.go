package backfill

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/pkg/sink"
)

// table is the destination, and its latest description. Workers need no barrier around a
// change: the sink refuses a unit that was built for other types, which is then read again.
type table struct {
	sink.Table
	mapping *bind.Mapping
	log     *zap.Logger

	changing sync.Mutex
	target   atomic.Pointer[bind.Target]
}

func (t *table) current() *bind.Target { return t.target.Load() }

func (t *table) describe(ctx context.Context) error {
	t.changing.Lock()
	defer t.changing.Unlock()

	return t.reread(ctx)
}

// reread keeps the target for as long as the sink gives out the same columns.
func (t *table) reread(ctx context.Context) error {
	now, err := t.Describe(ctx)
	if errors.Is(err, sink.ErrStale) {
		return fmt.Errorf("the table changed while it was described (%s)", err.Error())
	}

	if was := t.current(); err == nil && (was == nil || was.Columns != now.Columns) {
		t.target.Store(bind.NewTarget(now, t.Table, t.mapping))
	}

	return err
}

// change makes changes that were worked out from a target, unless somebody has changed the table since.
func (t *table) change(ctx context.Context, from *bind.Target, changes projection.ChangesError) error {
	t.changing.Lock()
	defer t.changing.Unlock()

	if t.current() != from {
		return nil
	}

	failed := t.Apply(ctx, from.Description, changes)
	if blocked, ok := errors.AsType[*sink.BlockedError](failed); ok && from.Exists && blocked.Reason == "schema_change" {
		return fileError{failed}
	}

	if failed != nil && !errors.Is(failed, sink.ErrStale) {
		return failed
	}

	if err := t.reread(ctx); err != nil {
		return err
	}

	if t.current().Columns.Fingerprint() == from.Columns.Fingerprint() {
		return fileError{finalError{fmt.Errorf("%w, which did not take effect; change the table by hand", changes)}}
	}

	if failed == nil {
		t.log.Info("changed the table", zap.Strings("statements", t.Statements(from.Description, changes)))
	}

	return nil
}
