package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// revisionPrefix starts the names of the constraints that count a table's guarded changes.
const revisionPrefix = "_sinkd_rev_"

func (t *table) Apply(ctx context.Context, from sink.Description, changes []ddl.Change) error {
	if len(changes) == 0 {
		return nil
	}

	err := t.sink.withSession(ctx, func(session *wire.Session) error {
		if !from.Exists {
			return t.create(ctx, session, ddl.Apply(nil, changes))
		}

		known := from.Columns.Fields()
		for _, step := range steps(changes) {
			if err := t.alter(ctx, session, known, step); err != nil {
				return err
			}

			known = ddl.Apply(known, step)
		}

		return nil
	})

	if denied, ok := errors.AsType[*sink.BlockedError](err); ok && denied.Reason == "permission" && from.Exists {
		denied.Remedy += ", or run " + strings.Join(t.Statements(from, changes), "; ")
	}

	return err
}

// alter makes one step, given the columns that it was worked out from.
func (t *table) alter(ctx context.Context, session *wire.Session, known []schema.Field, step []ddl.Change) error {
	now, err := t.read(ctx, session)
	if err != nil {
		return err
	}

	if now == nil {
		return stale("%s is gone", t.name())
	}

	if step, err = now.outstanding(known, step); err != nil || len(step) == 0 {
		return err
	}

	r, err := t.sink.reading(ctx, session)
	if err != nil {
		return err
	}

	for _, change := range step {
		if err := r.server.holds(change.To); err != nil {
			return err
		}
	}

	options := &t.sink.options
	byHand := strings.Join(t.Statements(sink.Description{Exists: true}, step), "; ")

	if step[0].Kind == ddl.Widen {
		if step[0].Kind, err = now.widening(ctx, session, step[0]); err != nil {
			return err
		}
	}

	change := step[0]

	switch {
	case change.Kind == ddl.Retype:
		return &sink.BlockedError{
			Reason: "schema_change", Remedy: "if the stored values allow it, run " + byHand,
			Err: fmt.Errorf("column %s of %s is %s, and making it %s could lose values",
				change.From.Name, now.name, change.From.Type, change.To.Type),
		}
	case now.engine == "Distributed" && t.ddlCluster(now) != "" && options.Cluster == "" && !options.Distributed:
		return &sink.BlockedError{
			Reason: "schema_change", Remedy: "set clickhouse.cluster, or run " + byHand,
			Err: fmt.Errorf("%s is Distributed, so its shards must change too (%s)", now.name, change),
		}
	case now.engine == "Distributed":
		err = t.alterShards(ctx, r, now, known, step)
	default:
		err = t.alterOne(ctx, r, now, known, step)
	}

	if !isRefusal(err) {
		return err
	}

	// A replica that is ahead of this one refuses a change that it has made already.
	if lagErr := r.hasAppliedAlters(ctx, now); lagErr != nil {
		return lagErr
	}

	after, readErr := t.read(ctx, session)
	if readErr != nil {
		return readErr
	}

	if after.differsFrom(now) {
		return stale("somebody else altered %s first", now.name)
	}

	return refusedDDL(err, "change the table by hand to the effect of "+byHand)
}

// alterOne changes the table that units go to, and no table behind it.
func (t *table) alterOne(ctx context.Context, r reading, now *snapshot, known []schema.Field, step []ddl.Change) error {
	return confirmQueued(ctx, t.runAlter(ctx, r, now.layout, t.ddlCluster(now), step), func() (bool, error) {
		after, err := t.read(ctx, r.session)
		if after == nil {
			return false, err
		}

		left, err := after.outstanding(known, step)

		return len(left) == 0 && err == nil, err
	})
}

func (t *table) runAlter(ctx context.Context, r reading, l *layout, cluster string, step []ddl.Change) (err error) {
	var guard []string
	if slices.ContainsFunc(step, func(change ddl.Change) bool { return change.Kind != ddl.Add }) && l.mergeTree() {
		guard = revisionGuard(l.revision)
	}

	// Servers run queued statements in order.
	for _, statement := range alterStatements(l, cluster, guard, step) {
		if err = t.submitDDL(ctx, r, statement, nil); err != nil && !isQueued(err) {
			break
		}
	}

	if err != nil {
		return fmt.Errorf("alter %s (%s): %w", l.name, step[0], err)
	}

	return nil
}

// revisionGuard makes an ALTER a compare-and-swap: its commands fail, and with
// them the whole statement, unless the table is still at the revision. Number 0
// stays for good, so that a second "first" change fails however late it comes.
// An ASSUME constraint costs inserts nothing.
func revisionGuard(revision int) []string {
	first := fmt.Sprintf("DROP CONSTRAINT %s%d", revisionPrefix, revision)
	if revision == 0 {
		first = "ADD CONSTRAINT " + revisionPrefix + "0 ASSUME 1"
	}

	return []string{first, fmt.Sprintf("ADD CONSTRAINT %s%d ASSUME 1", revisionPrefix, revision+1)}
}

// outstanding drops the changes that have been made, and fails if the table has since gone another way.
func (l *layout) outstanding(known []schema.Field, step []ddl.Change) (left []ddl.Change, err error) {
	isNew := func(name string) bool {
		return !slices.ContainsFunc(known, func(f schema.Field) bool { return f.Name == name })
	}

	for _, change := range step {
		from, hasFrom := l.field(change.From.Name)
		_, hasTo := l.field(change.To.Name)

		var done, overtaken bool
		switch change.Kind {
		case ddl.Add:
			done = hasTo
			overtaken = slices.ContainsFunc(l.columns.Fields(), func(f schema.Field) bool {
				return slices.Contains(f.Aliases, change.To.Name) && isNew(f.Name)
			})
		case ddl.Rename:
			done, overtaken = hasTo && !hasFrom, !hasFrom || hasTo && isNew(change.To.Name)
		case ddl.Drop:
			done, overtaken = !hasFrom, !sameType(from.Type, change.From.Type)
		default:
			done = hasFrom && sameType(from.Type, storable(change.To.Type, false))
			overtaken = !hasFrom || !sameType(from.Type, change.From.Type)
		}

		switch {
		case done:
		case overtaken || change.Kind != ddl.Add && from.Origin != change.From.Origin:
			return nil, stale("%s is no longer as it was when this was planned: %s", l.name, change)
		default:
			left = append(left, change)
		}
	}

	return left, nil
}

func sameType(a, b schema.Type) bool { return a.String() == b.String() }
