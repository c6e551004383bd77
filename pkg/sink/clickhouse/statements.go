package clickhouse

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Statements leaves out the guards of Apply, which an operator does not need.
func (t *table) Statements(from sink.Description, changes []ddl.Change) (statements []string) {
	if len(changes) == 0 {
		return nil
	}

	if !from.Exists {
		for _, c := range t.creations(t.knownTopology(), ddl.Apply(nil, changes)) {
			statements = append(statements, c.statement)
		}

		return statements
	}

	now := cmp.Or(t.snapshot(), &snapshot{layout: &layout{name: t.name()}})
	for _, step := range steps(changes) {
		for _, l := range now.alterOrder() {
			statements = append(statements, alterStatements(l, t.ddlCluster(now), nil, step)...)
		}
	}

	return statements
}

// alterOrder puts a Distributed table after its shards' tables, so that it never accepts what they cannot hold.
func (s *snapshot) alterOrder() []*layout {
	switch {
	case s.engine != "Distributed":
		return []*layout{s.layout}
	case s.into == nil:
		return []*layout{{name: s.target, entry: entry{databaseEngine: s.databaseEngine}}, s.layout}
	default:
		return []*layout{s.into.layout, s.layout}
	}
}

// steps groups changes into ALTERs. The server refuses two changes to a column, and other widenings are checked one by one.
func steps(changes []ddl.Change) (grouped [][]ddl.Change) {
	for i, change := range changes {
		if i > 0 && onlyAdds(change) && onlyAdds(changes[i-1]) {
			grouped[len(grouped)-1] = append(grouped[len(grouped)-1], change)
		} else {
			grouped = append(grouped, []ddl.Change{change})
		}
	}

	return grouped
}

// onlyAdds reports whether a change is a new column, or new members of one.
func onlyAdds(change ddl.Change) bool {
	from, to := change.From.Type, change.To.Type

	if change.Kind != ddl.Widen {
		return change.Kind == ddl.Add
	}

	withMembers, _ := ddl.Join(from, to, ddl.Members)

	return sameType(storable(withMembers, false), storable(to, false)) && fineDigits(to) == fineDigits(from)
}

// alterStatements returns one ALTER, or two for a rename in a database that takes no comment beside other changes.
func alterStatements(l *layout, cluster string, commands []string, step []ddl.Change) (statements []string) {
	alter := "ALTER TABLE " + l.name.sql() + onCluster(cluster) + " "

	for _, change := range step {
		name := schema.QuoteName(change.From.Name)
		switch change.Kind {
		case ddl.Add:
			commands = append(commands, "ADD COLUMN IF NOT EXISTS "+columnDefinition(change.To))
		case ddl.Drop:
			commands = append(commands, "DROP COLUMN IF EXISTS "+name)
		case ddl.Rename:
			// The comment goes first, so that the column is never without its former name.
			comment := "COMMENT COLUMN " + name + " " + schema.QuoteText(l.renamedComment(change))
			if spreadsDDL(l.databaseEngine) {
				statements = append(statements, alter+comment)
			} else {
				commands = append(commands, comment)
			}

			commands = append(commands, "RENAME COLUMN "+name+" TO "+schema.QuoteName(change.To.Name))
		default:
			commands = append(commands, "MODIFY COLUMN "+name+" "+storable(change.To.Type, false).String())
		}
	}

	return append(statements, alter+commas(commands))
}

// renamedComment keeps the user's text, and any alias that another instance has given the column.
func (l *layout) renamedComment(change ddl.Change) string {
	to, remark := change.To, ""
	if now, ok := l.field(change.From.Name); ok {
		remark, to.Aliases = l.remarks[l.index[now.Name]], slices.Clone(to.Aliases)
		for _, alias := range now.Aliases {
			if alias != to.Name && !slices.Contains(to.Aliases, alias) {
				to.Aliases = append(to.Aliases, alias)
			}
		}
	}

	return joinComment(remark, to)
}

func columnDefinition(f schema.Field) string {
	definition := schema.QuoteName(f.Name) + " " + storable(f.Type, false).String()
	if f.Default != "" && !strings.EqualFold(f.Default, "NULL") {
		keyword := "DEFAULT"
		for name, kind := range defaultKinds {
			if kind == f.DefaultKind {
				keyword = name
			}
		}

		definition += " " + keyword + " " + f.Default
	}

	if comment := joinComment("", f); comment != "" {
		definition += " COMMENT " + schema.QuoteText(comment)
	}

	if f.Codec != "" {
		definition += " CODEC(" + f.Codec + ")"
	}

	return definition
}
