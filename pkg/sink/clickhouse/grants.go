package clickhouse

import (
	"context"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// everywhere is the object of a privilege that belongs to no table.
var everywhere = tableName{"*", "*"}

// object spells what a GRANT is on.
func (n tableName) object() string {
	switch {
	case n == everywhere:
		return "*.*"
	case n.name == "*":
		return schema.QuoteName(n.database) + ".*"
	case n.database == "system":
		return n.String()
	default:
		return n.sql()
	}
}

// grants answers whether the session's user has a privilege, for some columns or, if none is named, for all.
type grants func(privilege string, on tableName, columns []string) (bool, error)

func (r reading) readGrants(ctx context.Context) (grants, error) {
	if r.server.release < checkGrantRelease {
		return r.readShownGrants(ctx)
	}

	return func(privilege string, on tableName, columns []string) (bool, error) {
		if len(columns) > 0 {
			privilege += "(" + nameList(columns) + ")"
		}

		rows, err := r.session.Query(ctx, "CHECK GRANT "+privilege+" ON "+on.object(), nil)

		return len(rows) == 1 && rows[0][0] == "1", err
	}, nil
}

// readShownGrants works out from SHOW GRANTS what a newer server answers to CHECK GRANT.
func (r reading) readShownGrants(ctx context.Context) (grants, error) {
	rows, err := r.session.Query(ctx, "SELECT toString(privilege), ifNull(toString(parent_group), '') FROM system.privileges", nil)
	if err != nil {
		return nil, err
	}

	groups := map[string]string{}
	for _, row := range rows {
		groups[row[0]] = row[1]
	}

	roles, err := r.session.Query(ctx, "SELECT role_name FROM system.enabled_roles", nil)
	if err != nil {
		return nil, err
	}

	statements := []string{"SHOW GRANTS"}
	for _, role := range roles {
		statements = append(statements, "SHOW GRANTS FOR "+schema.QuoteName(role[0]))
	}

	// A REVOKE counts only against the grants of the same user or role.
	holders := make([][]grantRule, len(statements))
	for i, statement := range statements {
		lines, err := r.session.Query(ctx, statement, nil)
		if err != nil {
			return nil, err
		}

		for _, line := range lines {
			holders[i] = append(holders[i], parseGrant(line[0])...)
		}
	}

	return func(privilege string, on tableName, columns []string) (bool, error) {
		return slices.ContainsFunc(holders, func(rules []grantRule) bool { return allowedBy(rules, groups, privilege, on, columns) }), nil
	}, nil
}

// grantRule is one privilege in a GRANT or a REVOKE. It has no columns if it is about all of them.
type grantRule struct {
	revoke    bool
	privilege string
	on        tableName
	columns   []string
}

// parseGrant returns nothing for a line that is not about privileges on tables, such as the grant of a role.
func parseGrant(line string) (rules []grantRule) {
	tokens := tokenize(line)

	object := after(tokens, "ON")
	if len(object) < 3 || !object[1].is(".") || strings.HasPrefix(line, "REVOKE GRANT OPTION") {
		return nil
	}

	blank := grantRule{revoke: tokens[0].is("REVOKE"), on: tableName{object[0].value, object[2].value}}
	rule := blank

	for _, t := range tokens[1 : len(tokens)-len(object)] {
		switch {
		case t.depth == 0 && (t.is(",") || t.is("ON")):
			rules, rule = append(rules, rule), blank
		case t.depth == 0 && t.isName():
			rule.privilege = strings.TrimSpace(rule.privilege + " " + t.value)
		case t.isName():
			rule.columns = append(rule.columns, t.value)
		}
	}

	return rules
}

// allowedBy applies rules in order. groups gives each privilege the wider one that includes it.
func allowedBy(rules []grantRule, groups map[string]string, privilege string, on tableName, columns []string) (allowed bool) {
	includes := func(wider, narrower string) bool {
		for narrower != "" && narrower != wider {
			narrower = groups[narrower]
		}

		return narrower != ""
	}

	// The right to create any table implies this one.
	createsTables := func(rule grantRule) bool { return !rule.revoke && includes(rule.privilege, "CREATE TABLE") }
	if privilege == "CREATE TEMPORARY TABLE" && slices.ContainsFunc(rules, createsTables) {
		return true
	}

	for _, rule := range rules {
		if rule.on.database != "*" && rule.on.database != on.database || rule.on.name != "*" && rule.on.name != on.name {
			continue
		}

		listed := func(column string) bool { return slices.Contains(rule.columns, column) }
		unlisted := func(column string) bool { return !listed(column) }

		switch {
		case !rule.revoke && includes(rule.privilege, privilege):
			allowed = allowed || rule.columns == nil || columns != nil && !slices.ContainsFunc(columns, unlisted)
		case rule.revoke && (includes(rule.privilege, privilege) || includes(privilege, rule.privilege)):
			allowed = allowed && rule.columns != nil && columns != nil && !slices.ContainsFunc(columns, listed)
		}
	}

	return allowed
}
