package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

	mu      sync.Mutex
	last    *snapshot
	failure *viewFailure
}

var (
	_ mirror.Table           = (*table)(nil)
	_ mirror.VersionReader   = (*table)(nil)
	_ feature.Checker        = (*table)(nil)
	_ feature.Previewer      = (*table)(nil)
	_ feature.DigestScanner  = (*table)(nil)
	_ feature.ProgressKeeper = (*table)(nil)
)

// snapshot is a table and all that its rows flow on to.
type snapshot struct {
	*layout
	// shown is what SHOW CREATE said no later than the layout was read, if it was asked.
	shown string
	// address is where it was read, and split says how another of the DSN's addresses differs, if one does.
	address, split string

	viewNames []tableName
	// views lacks those that the user may not see.
	views []*snapshot
	// into is the layout's target, if that can be seen on this server.
	into   *snapshot
	caveat string
	taken  time.Time
}

// settled reports whether the views and targets can go unread: a new fault in
// them may be noticed half a minute late, but a mended one is noticed at once.
func (s *snapshot) settled() bool {
	return time.Since(s.taken) < 30*time.Second && (s.caveat == "" || len(s.viewNames) == 0 && s.target == (tableName{}))
}

// maxDepth bounds a chain of views and targets, which Distributed tables can make endless.
const maxDepth = 16

// storage returns the table that holds the rows, or nil if that cannot be seen.
func (s *snapshot) storage() *snapshot {
	for s != nil && s.target != (tableName{}) {
		s = s.into
	}

	return s
}

// differsFrom reports whether the table, or the one behind it, had another definition before. A missing table is nil.
func (s *snapshot) differsFrom(before *snapshot) bool {
	if s == nil || before == nil {
		return s != before
	}

	return s.entry != before.entry || s.into.differsFrom(before.into)
}

// feedsViews reports whether an insert also writes to the targets of views.
func (s *snapshot) feedsViews() bool {
	return s != nil && (len(s.viewNames) > 0 || s.into.feedsViews())
}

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

// identity tells a table from one that has taken its name. Where the definition says which
// rows a table stands for, it is the same on every server, however their tables were created.
func (s *snapshot) identity() string {
	if s.engine == "Distributed" {
		return s.engineFull
	}

	return cmp.Or(s.keeperPath(), s.uuid)
}

// reading is a session, and what is known of its server.
type reading struct {
	session *wire.Session
	server  *server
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

func (r reading) read(ctx context.Context, name tableName, before *snapshot, depth int) (*snapshot, error) {
	e, viewNames, err := readEntry(ctx, r.session, name)
	if err != nil || e == nil {
		return nil, err
	}

	e.traits = r.server.traits

	now := snapshot{viewNames: viewNames, taken: time.Now()}
	if before != nil && before.entry == *e {
		now.layout, now.shown = before.layout, before.shown
	} else if now.layout, err = readLayout(ctx, r.session, name, *e); err != nil {
		return nil, err
	} else if before != nil && before.uuid == now.uuid && before.columns.Fingerprint() == now.columns.Fingerprint() {
		// A caller may tell by the pointer that nothing has changed for its rows.
		now.columns = before.columns
	}

	// The same columns stay the same value, whatever else has changed.
	if before != nil && now.layout != before.layout && now.columns.Fingerprint() == before.columns.Fingerprint() {
		now.columns = before.columns
	}

	if depth < maxDepth {
		if err := r.readDownstream(ctx, &now, cmp.Or(before, &snapshot{}), depth+1); err != nil {
			return nil, err
		}
	}

	now.caveat = now.findCaveat()

	return &now, nil
}

func (r reading) readDownstream(ctx context.Context, now, before *snapshot, depth int) (err error) {
	for _, name := range now.viewNames {
		var view *snapshot
		if i := slices.IndexFunc(before.views, func(v *snapshot) bool { return v.name == name }); i >= 0 {
			view = before.views[i]
		}

		if view, err = r.read(ctx, name, view, depth); err != nil {
			return err
		}

		if view != nil && view.engine == "MaterializedView" {
			now.views = append(now.views, view)
		}
	}

	if now.target != (tableName{}) && now.target != now.name {
		now.into, err = r.read(ctx, now.target, before.into, depth)
	}

	return err
}

// readIfChanged is read for when only the table itself matters: SHOW CREATE costs the server a fraction of any SELECT.
func (t *table) readIfChanged(ctx context.Context, session *wire.Session) (*snapshot, error) {
	if last := t.snapshot(); last == nil || last.target != (tableName{}) {
		return t.read(ctx, session)
	}

	rows, err := session.Query(ctx, "SHOW CREATE TABLE "+t.name().sql(), wire.Settings{"show_table_uuid_in_table_create_query_if_not_nil": "1"})
	if err != nil && !isRefusal(err) && !hasCode(err, codeAccessDenied) {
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

func (t *table) Resume(context.Context, string) error          { return sink.ErrRebuild }
func (t *table) Staged(context.Context) ([]sink.UnitID, error) { return nil, nil }
func (t *table) Discard(context.Context, sink.UnitID) error    { return nil }
