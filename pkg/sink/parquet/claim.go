package parquet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

const (
	// claimLife is how long a claim is respected, and so how long one that a crash left holds changes up.
	claimLife = 10 * time.Second
	// releaseTimeout keeps an outage from delaying a shutdown.
	releaseTimeout = 2 * time.Second
)

// withClaim runs change while no other instance changes the columns, or returns ErrStale. The stores
// have no common compare-and-swap, but of two that each write a claim and then list, one sees the other.
func (t *folder) withClaim(ctx context.Context, change func() error) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()

		_ = t.store.Delete(ctx, t.claim) // one that is left expires
	}()

	if err := storage.WriteFile(ctx, t.store, t.claim, nil); err != nil {
		return err
	}

	claims, err := t.list(ctx, lake.ClaimDir, storage.Shallow)
	if err != nil {
		return err
	}

	mine := slices.IndexFunc(claims, func(e storage.Entry) bool { return e.Path == t.claim })
	if mine < 0 {
		return fmt.Errorf("%s is gone: %w", storage.FileURL(t.store, t.claim), sink.ErrStale)
	}

	for i, other := range claims {
		// Both times are the store's, so the instances' clocks do not matter.
		age := claims[mine].ModTime.Sub(other.ModTime)

		switch {
		case i == mine:
		case age.Abs() < claimLife:
			return fmt.Errorf("another instance is changing the columns: %w", sink.ErrStale)
		case age < 0:
			// Either this claim is the expired one, or the store's clock was set back.
			_ = t.store.Delete(ctx, other.Path)
			return fmt.Errorf("%s is from the future: %w", storage.FileURL(t.store, other.Path), sink.ErrStale)
		default:
			_ = t.store.Delete(ctx, other.Path) // it is passed over again if this fails
		}
	}

	return change()
}
