package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// right is a privilege on a table, and what it means to lack it.
type right struct {
	name  string
	level Level
}

var alterRights = map[ddl.Kind]string{
	ddl.Add: "ALTER ADD COLUMN", ddl.Widen: "ALTER MODIFY COLUMN", ddl.Retype: "ALTER MODIFY COLUMN",
	ddl.Rename: "ALTER RENAME COLUMN", ddl.Drop: "ALTER DROP COLUMN",
}

// rights fails for what the sampled records need, and warns of what later ones may.
func (t *trial) rights() []right {
	rights := []right{{"INSERT", Failed}}
	need := func(name string, level Level) {
		if !slices.ContainsFunc(rights, func(r right) bool { return r.name == name }) {
			rights = append(rights, right{name, level})
		}
	}

	if !t.report.Exists {
		need("CREATE TABLE", Failed)
	}

	for _, change := range t.alterations {
		need(alterRights[change.Kind], Failed)
	}

	need("SELECT", Warning)

	if t.layout.Evolves() {
		need(alterRights[ddl.Add], Warning)
		need(alterRights[ddl.Widen], Warning)
	}

	// These guard any change but an addition against another instance's.
	level := Warning
	if slices.ContainsFunc(t.alterations, func(c ddl.Change) bool { return c.Kind != ddl.Add }) {
		level = Failed
	}

	if level == Failed || t.layout.Evolves() {
		need("ALTER CONSTRAINT", level)
	}

	return rights
}

func (p *pipelineCheck) checkGrants(ctx context.Context, report *Table, t *trial) error {
	var user, database string
	if err := p.sql.QueryRowContext(ctx, "SELECT currentUser(), currentDatabase()").Scan(&user, &database); err != nil {
		return fmt.Errorf("ask ClickHouse for the user's grants: %w", err)
	}

	topic := report.Topics[0]
	database = schema.QuoteName(cmp.Or(p.router.Expand(p.cfg.ClickHouse.Database, topic), p.sql.Database, database))
	table := database + "." + schema.QuoteName(p.router.Table(topic))

	var readOnly string
	if err := p.sql.QueryRowContext(ctx, "SELECT toString(getSetting('readonly'))").Scan(&readOnly); err == nil && readOnly != "0" {
		return fmt.Errorf("ClickHouse's user %s is read-only; connect as a user with readonly = 0", user)
	}

	lacking := map[Level][]string{}
	for _, r := range t.rights() {
		granted, err := p.granted(ctx, r.name, table)
		if err == nil && !granted && report.Exists && (r.name == "INSERT" || r.name == "SELECT") {
			granted, err = p.granted(ctx, r.name+columnList(t.layout.Columns.Fields()), table)
		}

		if err != nil {
			report.Findings.add(Warning, "the grants could not be checked, which takes ClickHouse 24.12 or later: %v", err)
			return nil
		}

		if !granted {
			lacking[r.level] = append(lacking[r.level], r.name)
		}
	}

	grant := func(level Level, rights []string, on, when string) {
		list := strings.Join(rights, ", ")
		report.Findings.add(level, "user %s lacks %s%s; run GRANT %s ON %s TO %s", user, list, when, list, on, schema.QuoteName(user))
	}

	if len(lacking[Failed]) > 0 {
		grant(Failed, lacking[Failed], table, "")
	} else if !report.Exists && p.cannotCreate(ctx, database) {
		grant(Failed, []string{"CREATE DATABASE"}, database+".*", ", and the database does not exist")
	} else {
		report.Findings.add(OK, "ClickHouse answers, and user %s may write to %s", user, table)
	}

	if len(lacking[Warning]) > 0 {
		grant(Warning, lacking[Warning], table, ", which recovery or a later change of schema may need")
	}

	return nil
}

func (p *pipelineCheck) granted(ctx context.Context, right, on string) (granted bool, err error) {
	err = p.sql.QueryRowContext(ctx, "CHECK GRANT "+right+" ON "+on).Scan(&granted)
	return granted, err
}

// cannotCreate reports whether a database is surely missing, and cannot be created.
func (p *pipelineCheck) cannotCreate(ctx context.Context, database string) bool {
	var exists bool
	if err := p.sql.QueryRowContext(ctx, "EXISTS DATABASE "+database).Scan(&exists); err != nil || exists {
		return false
	}

	granted, err := p.granted(ctx, "CREATE DATABASE", database+".*")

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
