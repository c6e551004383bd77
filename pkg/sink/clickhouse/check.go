package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// right is a privilege on a table, and what it means to lack it.
type right struct {
	name  string
	level feature.Level
}

var alterRights = map[ddl.Kind]string{
	ddl.Add: "ALTER ADD COLUMN", ddl.Widen: "ALTER MODIFY COLUMN", ddl.Retype: "ALTER MODIFY COLUMN",
	ddl.Rename: "ALTER RENAME COLUMN", ddl.Drop: "ALTER DROP COLUMN",
}

// rights fails for what the sampled records need, and warns of what later ones may.
func rightsFor(plan feature.Plan) []right {
	rights := []right{{"INSERT", feature.Failed}}
	need := func(name string, level feature.Level) {
		if !slices.ContainsFunc(rights, func(r right) bool { return r.name == name }) {
			rights = append(rights, right{name, level})
		}
	}

	if !plan.Before.Exists {
		need("CREATE TABLE", feature.Failed)
	}

	for _, change := range plan.Alterations {
		need(alterRights[change.Kind], feature.Failed)
	}

	need("SELECT", feature.Warning)

	if plan.Evolves {
		need(alterRights[ddl.Add], feature.Warning)
		need(alterRights[ddl.Widen], feature.Warning)
	}

	// These guard any change but an addition against another instance's.
	level := feature.Warning
	if slices.ContainsFunc(plan.Alterations, func(c ddl.Change) bool { return c.Kind != ddl.Add }) {
		level = feature.Failed
	}

	if level == feature.Failed || plan.Evolves {
		need("ALTER CONSTRAINT", level)
	}

	return rights
}

// Check implements feature.Checker.
func (t *table) Check(ctx context.Context, plan feature.Plan) (found []feature.Finding, err error) {
	err = t.sink.withSession(ctx, func(session *wire.Session) error {
		rows, err := session.Query(ctx, "SELECT currentUser(), toString(getSetting('readonly'))", nil)
		if err != nil {
			return fmt.Errorf("ask ClickHouse for the user's grants: %w", err)
		}

		user, readOnly := rows[0][0], rows[0][1]
		if readOnly != "0" {
			return fmt.Errorf("ClickHouse's user %s is read-only; connect as a user with readonly = 0", user)
		}

		found = grantCheck{session: session, user: user, table: t.name()}.run(ctx, plan)

		return nil
	})

	return found, err
}

// grantCheck asks what one user may do to one table.
type grantCheck struct {
	session *wire.Session
	user    string
	table   tableName
}

func (g grantCheck) run(ctx context.Context, plan feature.Plan) (found []feature.Finding) {
	table, database := g.table.sql(), schema.QuoteName(g.table.database)

	lacking := map[feature.Level][]string{}
	for _, r := range rightsFor(plan) {
		granted, err := g.granted(ctx, r.name, table)
		if err == nil && !granted && plan.Before.Exists && (r.name == "INSERT" || r.name == "SELECT") {
			granted, err = g.granted(ctx, r.name+columnList(plan.After.Columns.Fields()), table)
		}

		if err != nil {
			return append(found, feature.Findingf(feature.Warning, "the grants could not be checked, which takes ClickHouse 24.12 or later: %v", err))
		}

		if !granted {
			lacking[r.level] = append(lacking[r.level], r.name)
		}
	}

	switch {
	case len(lacking[feature.Failed]) > 0:
		found = append(found, g.lack(feature.Failed, lacking[feature.Failed], table, ""))
	case !plan.Before.Exists && g.cannotCreate(ctx, database):
		found = append(found, g.lack(feature.Failed, []string{"CREATE DATABASE"}, database+".*", ", and the database does not exist"))
	default:
		found = append(found, feature.Findingf(feature.OK, "ClickHouse answers, and user %s may write to %s", g.user, table))
	}

	if later := lacking[feature.Warning]; len(later) > 0 {
		found = append(found, g.lack(feature.Warning, later, table, ", which recovery or a later change of schema may need"))
	}

	return found
}

func (g grantCheck) lack(level feature.Level, rights []string, on, when string) feature.Finding {
	return feature.Findingf(level, "user %s lacks %s%s; run GRANT %[2]s ON %[4]s TO %[5]s", g.user, commas(rights), when, on, schema.QuoteName(g.user))
}

func (g grantCheck) granted(ctx context.Context, right, on string) (bool, error) {
	return g.isTrue(ctx, "CHECK GRANT "+right+" ON "+on)
}

func (g grantCheck) isTrue(ctx context.Context, statement string) (bool, error) {
	rows, err := g.session.Query(ctx, statement, nil)
	return len(rows) == 1 && rows[0][0] == "1", err
}

// cannotCreate reports whether a database is surely missing, and cannot be created.
func (g grantCheck) cannotCreate(ctx context.Context, database string) bool {
	if exists, err := g.isTrue(ctx, "EXISTS DATABASE "+database); err != nil || exists {
		return false
	}

	granted, err := g.granted(ctx, "CREATE DATABASE", database+".*")

	return err == nil && !granted
}

func columnList(columns []schema.Field) string {
	var names []string
	for _, column := range columns {
		if !column.Computed() {
			names = append(names, schema.QuoteName(column.Name))
		}
	}

	return "(" + strings.Join(names, ", ") + ")"
}
