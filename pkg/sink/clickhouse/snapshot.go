package clickhouse

import (
	"cmp"
	"context"
	"slices"
	"time"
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
	return time.Since(s.taken) < 30*time.Second && (s.caveat == "" || len(s.viewNames) == 0 && !s.hasTarget())
}

// storage returns the table that holds the rows, or nil if that cannot be seen.
func (s *snapshot) storage() *snapshot {
	for s != nil && s.hasTarget() {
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

// identity tells a table from one that has taken its name. Where the definition says which
// rows a table stands for, it is the same on every server, however their tables were created.
func (s *snapshot) identity() string {
	if s.engine == "Distributed" {
		return s.engineFull
	}

	return cmp.Or(s.keeperPath(), s.uuid)
}

// viewTargets returns the table that each view, at any remove, stores its rows in.
func (s *snapshot) viewTargets() (targets []*snapshot) {
	if s == nil {
		return nil
	}

	for _, view := range s.views {
		if storage := view.storage(); storage != nil && storage.engine != "Null" {
			targets = append(targets, storage)
		}

		targets = append(targets, view.viewTargets()...)
	}

	return append(targets, s.into.viewTargets()...)
}

// maxDepth bounds a chain of views and targets, which Distributed tables can make endless.
const maxDepth = 16

// read returns nil if the table does not exist. It keeps what is unchanged of the snapshot before, which may be nil.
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
	}

	// The same columns stay the same value, so that a caller can tell by the pointer that nothing has changed for its rows.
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

	if now.hasTarget() && now.target != now.name {
		now.into, err = r.read(ctx, now.target, before.into, depth)
	}

	return err
}
