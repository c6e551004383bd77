package backfill

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/pkg/sink"
)

// tableLog leaves out the session's warnings, which speak of a pipeline's records and settings.
type tableLog struct{ *deliver.Log }

func (tableLog) WarnOnce(string, zap.Field, ...zap.Field) {}

func (p *pass) describe(ctx context.Context) error {
	return p.retry(ctx, func() error { return p.refresh(ctx) })
}

func (b *Backfill) refresh(ctx context.Context) error {
	err := b.session.Refresh(ctx)
	if errors.Is(err, sink.ErrStale) {
		// Without ErrStale in its chain, this is tried again.
		return fmt.Errorf("the table changed while it was described (%s)", err.Error())
	}

	return err
}

// alter makes the changes that a file needs. If the table cannot have them, only that file fails.
// Workers need no barrier around it: the sink refuses a unit that was built for other types, which is then read again.
func (b *Backfill) alter(ctx context.Context, from *decode.Layout, changes projection.ChangesError) error {
	err := b.session.Alter(ctx, from, changes)
	if blocked, ok := errors.AsType[*sink.BlockedError](err); ok && from.Exists && blocked.Reason == "schema_change" {
		return fileError{err}
	}

	if errors.Is(err, sink.ErrStale) {
		err = b.refresh(ctx)
	}

	if err != nil && !errors.Is(err, deliver.ErrNoEffect) {
		return err
	}

	if b.session.Layout() == from {
		return fileError{finalError{fmt.Errorf("%w, which did not take effect; change the table by hand", changes)}}
	}

	return nil
}
