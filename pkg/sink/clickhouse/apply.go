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

func stale(format string, args ...any) error {
	return fmt.Errorf("%w: %s", sink.ErrStale, fmt.Sprintf(format, args...))
}

func (t *table) runDDL(ctx context.Context, session *wire.Session, statement string) error {
	server, err := t.sink.server(ctx, session)
	if err != nil {
		return err
	}

	return session.Run(ctx, wire.Request{SQL: statement, Settings: server.settings(typeSettings, ddlSettings)})
}

func (t *table) create(ctx context.Context, session *wire.Session, columns []schema.Field) error {
	now, err := t.read(ctx, session)
	if err != nil {
		return err
	}

	if now == nil {
		statement := t.createTable(columns)
		if err = t.runDDL(ctx, session, statement); hasCode(err, codeUnknownDatabase) {
			if err = t.runDDL(ctx, session, t.createDatabase()); err == nil {
				err = t.runDDL(ctx, session, statement)
			}
		}

		if err != nil {
			return refusedDDL(fmt.Errorf("create %s: %w", t.name(), err),
				"correct the table's options, or create it yourself along these lines: "+strings.Join(strings.Fields(statement), " "))
		}

		if now, err = t.read(ctx, session); err != nil {
			return err
		}
	}

	if now == nil {
		return stale("%s is gone again", t.name())
	}

	for _, f := range columns {
		if _, ok := now.field(f.Name); !ok {
			return stale("%s has been created without the column %s", now.name, f.Name)
		}
	}

	return nil
}

// refusedDDL blocks on an error that trying again will not mend.
func refusedDDL(err error, remedy string) error {
	if !isRefusal(err) {
		return err
	}

	return &sink.BlockedError{Reason: "schema_change", Err: err, Remedy: remedy}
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

	byHand := strings.Join(t.Statements(sink.Description{Exists: true}, step), "; ")

	if step[0].Kind == ddl.Widen {
		if step[0].Kind, err = now.widening(ctx, session, step[0]); err != nil {
			return err
		}
	}

	switch change := step[0]; {
	case change.Kind == ddl.Retype:
		return &sink.BlockedError{
			Reason: "schema_change", Remedy: "if the stored values allow it, run " + byHand,
			Err: fmt.Errorf("column %s of %s is %s, and making it %s could lose values", change.From.Name, now.name, change.From.Type, change.To.Type),
		}
	case now.engine == "Distributed" && t.sink.options.Cluster == "":
		return &sink.BlockedError{
			Reason: "schema_change", Remedy: "set clickhouse.cluster, or run " + byHand,
			Err: fmt.Errorf("%s is Distributed, so its shards must change too (%s)", now.name, change),
		}
	case now.engine == "Distributed":
		err = t.alterShards(ctx, session, now, known, step)
	default:
		err = t.alterOne(ctx, session, now.layout, step)
	}

	if !isRefusal(err) {
		return err
	}

	after, readErr := t.read(ctx, session)
	if readErr != nil {
		return readErr
	}

	if after == nil || after.layout != now.layout || after.into != nil && now.into != nil && after.into.layout != now.into.layout {
		return stale("somebody else altered %s first", now.name)
	}

	return refusedDDL(err, "change the table by hand to the effect of "+byHand)
}

// widening returns Retype for a change that some stored value would not survive. A finer DateTime64 has a
// shorter range, and the server would accept the ALTER and then fail every read of that value.
func (l *layout) widening(ctx context.Context, session *wire.Session, change ddl.Change) (ddl.Kind, error) {
	to := storable(change.To.Type, false)
	if fineDigits(to) <= fineDigits(change.From.Type) {
		return ddl.Widen, nil
	}

	name := schema.QuoteName(change.From.Name)
	rows, err := session.Query(ctx, fmt.Sprintf("SELECT 'lost' FROM %s WHERE toString(%s) != toString(%s) LIMIT 1",
		l.name.sql(), cast(cast(name, to.String()), change.From.Type.String()), name), nil)
	if len(rows) > 0 || hasCode(err, valueCodes...) {
		return ddl.Retype, nil
	}

	return ddl.Widen, err
}

// fineDigits sums the scales of the times within a type that are too fine to reach the year 9999.
func fineDigits(t schema.Type) (n int) {
	if t.Kind == schema.DateTime64 && t.Scale > 7 {
		n = t.Scale
	}

	for _, f := range t.Fields {
		n += fineDigits(f.Type)
	}

	return n
}

// alterShards changes the shards' tables and then the Distributed one, which follows them where they are ahead.
func (t *table) alterShards(ctx context.Context, session *wire.Session, now *snapshot, known []schema.Field, step []ddl.Change) (err error) {
	local, forShards, conflict := now.alterOrder()[0], step, error(nil)
	if now.into != nil {
		forShards, conflict = local.outstanding(known, step)
		step = slices.Clone(step)
		for i, change := range step {
			if f, ok := local.field(change.To.Name); ok && (change.Kind == ddl.Add || change.Kind == ddl.Widen && conflict != nil) {
				step[i].To.Type = f.Type
			} else if conflict != nil {
				return conflict
			}
		}
	}

	if len(forShards) > 0 {
		err = t.alterOne(ctx, session, local, forShards)
	}

	if err == nil {
		err = t.alterOne(ctx, session, now.layout, step)
	}

	return errors.Join(err, conflict)
}

func (t *table) alterOne(ctx context.Context, session *wire.Session, l *layout, step []ddl.Change) error {
	var guard []string
	if slices.ContainsFunc(step, func(change ddl.Change) bool { return change.Kind != ddl.Add }) && l.mergeTree() {
		guard = revisionGuard(l.revision)
	}

	if err := t.runDDL(ctx, session, alterTable(l, t.sink.options.Cluster, guard, step)); err != nil {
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
			done, overtaken = hasFrom && sameType(from.Type, storable(change.To.Type, false)), !hasFrom || !sameType(from.Type, change.From.Type)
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
