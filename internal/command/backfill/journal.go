package backfill

import (
	"context"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/sink"
)

// progressJournal keeps a load's intent in the table of progress. It implements deliver.Journal.
// Its requests have waited out any outage already, so their errors are final.
type progressJournal struct {
	*pass
	load *load
}

func (j progressJournal) Intend(ctx context.Context) error {
	if !j.load.intended {
		if err := j.progress.Record(ctx, j.load.Intent, feature.Intended); err != nil {
			return final(err)
		}

		j.load.intended = true
	}

	if err := j.progress.CheckTarget(ctx); err != nil {
		return final(err)
	}

	return final(j.progress.Fence(ctx))
}

// Fence adds nothing to the one in Intend: during the insert, it would need a second connection.
func (progressJournal) Fence(context.Context) error { return nil }

// SetAside ends the attempt, since the whole of a refused row's file must be left out.
func (progressJournal) SetAside(_ context.Context, refused *sink.RefusedError) error { return refused }

func (j progressJournal) Finish(ctx context.Context) error {
	j.tally.load(j.load.Pieces)
	return final(j.progress.Record(ctx, j.load.Intent, feature.Loaded))
}
