package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

type table struct {
	sink *Sink
	// given has no database if the server is to choose it.
	given tableName
	// topology is as it was when the table was last found missing.
	topology atomic.Pointer[topology]
	homes    homes
	queued   queuedDDL
	// uploadsPausedUntil is nil until an upload has been in vain.
	uploadsPausedUntil atomic.Pointer[time.Time]

	mu      sync.Mutex
	last    *snapshot
	failure *viewFailure
}

var (
	_ mirror.Table           = (*table)(nil)
	_ mirror.VersionReader   = (*table)(nil)
	_ feature.Checker        = (*table)(nil)
	_ feature.Previewer      = (*table)(nil)
	_ feature.Rehearser      = (*table)(nil)
	_ feature.ShardFinder    = (*table)(nil)
	_ feature.RowRemover     = (*table)(nil)
	_ feature.Neighbourhood  = (*table)(nil)
	_ feature.DigestScanner  = (*table)(nil)
	_ feature.ProgressKeeper = (*table)(nil)
)

func (t *table) name() tableName {
	if server := t.sink.lastServer.Load(); server != nil {
		return tableName{cmp.Or(t.given.database, server.database), t.given.name}
	}

	return t.given
}

func (t *table) snapshot() *snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()

	return t.last
}

func (t *table) Describe(ctx context.Context) (sink.Description, error) {
	var now *snapshot
	err := t.sink.withSession(ctx, func(session *wire.Session) (err error) {
		if last := t.snapshot(); last != nil && last.settled() {
			now, err = t.readIfChanged(ctx, session)
		} else {
			now, err = t.read(ctx, session)
		}

		if err == nil && now.storage() == nil {
			now, err = t.readElsewhere(ctx, session, now)
		}

		return err
	})
	if err != nil || now == nil {
		return sink.Description{Columns: schema.New(t.name().String(), nil)}, err
	}

	return sink.Description{
		Columns: now.columns, Exists: true, Revision: now.identity(),
		Managed: tableMark.MatchString(now.comment), Caveat: now.caveat, Replacing: now.replacing(),
	}, nil
}

// readElsewhere moves to an address that has what this one lacks: the table, or that behind a Distributed one.
// If there is no table anywhere, it learns where one would be created.
func (t *table) readElsewhere(ctx context.Context, session *wire.Session, here *snapshot) (*snapshot, error) {
	lacking := t.name()
	if here != nil {
		lacking = here.target
	}

	for _, p := range askPeers(ctx, session, lacking) {
		if p.home != "" {
			session.MoveTo(p.address)
			return t.read(ctx, session)
		}
	}

	if here != nil {
		return here, nil
	}

	_, err := t.readTopology(ctx, session)

	return nil, err
}

// read returns nil if the table does not exist. Each unchanged table or view costs one query.
func (t *table) read(ctx context.Context, session *wire.Session) (*snapshot, error) {
	return t.readShown(ctx, session, "")
}

func (t *table) readShown(ctx context.Context, session *wire.Session, shown string) (now *snapshot, err error) {
	r, err := t.sink.reading(ctx, session)
	if err != nil {
		return nil, err
	}

	if now, err = r.read(ctx, t.name(), t.snapshot(), 0); err != nil {
		return nil, fmt.Errorf("describe %s: %w", t.name(), err)
	}

	if now != nil {
		if now.split, err = t.homes.compare(ctx, session, now.layout); err != nil {
			return nil, err
		}

		now.shown, now.address = cmp.Or(shown, now.shown), session.Address()
		now.caveat = now.wholeCaveat()
	}

	t.mu.Lock()
	defer t.mu.Unlock()

	if now.differsFrom(t.last) {
		t.queued.forget()
	}

	t.last = now

	return now, nil
}

// showSettings make a table that has been replaced by its like read differently.
var showSettings = wire.Settings{"show_table_uuid_in_table_create_query_if_not_nil": "1"}

// readIfChanged is read for when only the table itself matters: SHOW CREATE costs the server a fraction of any SELECT.
func (t *table) readIfChanged(ctx context.Context, session *wire.Session) (*snapshot, error) {
	if last := t.snapshot(); last == nil || last.hasTarget() {
		return t.read(ctx, session)
	}

	rows, err := session.Query(ctx, "SHOW CREATE TABLE "+t.name().sql(), showSettings)
	if err != nil && !isRefusedOrDenied(err) {
		return nil, err
	}

	if len(rows) != 1 {
		return t.read(ctx, session)
	}

	if last := t.snapshot(); last != nil && last.shown == rows[0][0] && last.address == session.Address() {
		return last, nil
	}

	return t.readShown(ctx, session, rows[0][0])
}

// withTable runs a job on one server, with the table as it is there. The table must exist.
func (t *table) withTable(ctx context.Context, job func(r reading, now *snapshot) error) error {
	return t.sink.withSession(ctx, func(session *wire.Session) error {
		now, err := t.readIfChanged(ctx, session)
		if err != nil {
			return err
		}

		if now == nil {
			return stale("%s is gone", t.name())
		}

		r, err := t.sink.reading(ctx, session)
		if err != nil {
			return err
		}

		return job(r, now)
	})
}

func (t *table) Resume(context.Context, string) error          { return sink.ErrRebuild }
func (t *table) Staged(context.Context) ([]sink.UnitID, error) { return nil, nil }
func (t *table) Discard(context.Context, sink.UnitID) error    { return nil }
