package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
)

const (
	// A round of maintenance is due after so many commits, or at the first commit after so long.
	commitsPerRound = 20
	roundInterval   = 30 * time.Minute
	// roundProperty has the sequence number and the Unix time at which the last round was claimed.
	roundProperty = "sinkd.maintained"
)

func (t *Table) maintenance() config.Maintenance {
	if asked := t.sink.cfg.Maintenance; asked != nil {
		return *asked
	}

	return config.DefaultMaintenance()
}

// mayMaintain leaves a table that somebody else created alone, unless the configuration asks otherwise.
func (t *Table) mayMaintain(now version) bool { return now.managed() || t.sink.cfg.Maintenance != nil }

// claimMaintenance adds to the properties of a commit if a round is due. Only one commit
// can follow a version, so whichever instance makes it is the one to do that round.
func (t *Table) claimMaintenance(now version, properties ice.Properties) bool {
	if t.sink.budget == nil || !t.mayMaintain(now) || !t.maintenance().Enabled || t.maintaining.Load() {
		return false
	}

	var sequence, seconds int64

	_, err := fmt.Sscan(now.Properties()[roundProperty], &sequence, &seconds)
	if err == nil && now.LastSequenceNumber()-sequence < commitsPerRound && time.Since(time.Unix(seconds, 0)) < roundInterval {
		return false
	}

	properties[roundProperty] = fmt.Sprint(now.LastSequenceNumber(), " ", time.Now().Unix())

	// Looking for abandoned files reads all of the table's metadata, so it is done once a day.
	today := strconv.FormatInt(time.Now().Unix()/int64(abandonedAfter/time.Second), 10)
	t.sweepDue.Store(now.Properties()[sweepProperty] != today)
	properties[sweepProperty] = today

	return true
}

func (t *Table) startMaintenance() {
	if t.maintaining.Swap(true) {
		return
	}

	ctx := t.sink.background
	t.sink.maintaining.Go(func() {
		defer t.maintaining.Store(false)

		done, err := t.maintain(ctx, false, t.sweepDue.Load())
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errOvertaken):
			t.log.Debug("maintenance gave way to another writer")
		case err != nil:
			t.log.Warn("maintenance failed, and is tried again later; delivery goes on", zap.Error(err))
		case done != feature.Maintained{}:
			t.log.Debug("maintained the table", zap.Stringer("result", done))
		}
	})
}

// Maintain implements feature.Maintainer.
func (t *Table) Maintain(ctx context.Context) (feature.Maintained, error) {
	now, err := t.load(ctx)
	switch {
	case errors.Is(err, errNoTable):
		return feature.Maintained{Skipped: "it does not exist yet"}, nil
	case err != nil:
		return feature.Maintained{}, classify(err)
	case !t.mayMaintain(now):
		return feature.Maintained{Skipped: "sinkd did not create it; add iceberg.maintenance to have it maintained"}, nil
	}

	for attempt := 1; ; attempt++ {
		done, err := t.maintain(ctx, true, true)
		if !errors.Is(err, errOvertaken) || attempt == 3 {
			return done, classify(err)
		}
	}
}

// maintain does one round. Unless it is thorough, it leaves files for which compaction would not yet pay.
func (t *Table) maintain(ctx context.Context, thorough, sweep bool) (done feature.Maintained, err error) {
	// A file that cannot be compacted must not let the metadata grow.
	compactErr := t.compact(ctx, thorough, &done)
	if compactErr != nil && !errors.Is(compactErr, errOvertaken) {
		compactErr = errors.Join(compactErr, t.mergeManifests(ctx, &done))
	}

	err = t.expire(ctx, &done)
	if err == nil && sweep {
		err = t.removeAbandoned(ctx, &done)
	}

	return done, errors.Join(compactErr, err)
}
