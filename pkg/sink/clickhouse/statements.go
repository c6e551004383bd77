package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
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

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}

	return " ON CLUSTER " + schema.QuoteText(cluster)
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

func (t *table) createDatabase(where topology) string {
	return "CREATE DATABASE IF NOT EXISTS " + schema.QuoteName(t.name().database) + onCluster(where.ddlCluster())
}

// localSuffix ends the name of the table that a created Distributed table has on each shard.
const localSuffix = "_local"

// creation is the statement that creates one table.
type creation struct {
	name      tableName
	statement string
}

// creations puts a Distributed table after its shards' tables, whose columns it copies.
func (t *table) creations(where topology, columns []schema.Field) []creation {
	name := t.name()
	if !t.sink.options.Distributed || where.name == "" {
		return []creation{{name, t.createTable(where, name, columns)}}
	}

	local := tableName{name.database, name.name + localSuffix}
	distributed := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s%s AS %s\nENGINE = Distributed(%s, %s, %s, %s)\nCOMMENT %s",
		name.sql(), onCluster(where.ddlCluster()), local.sql(),
		schema.QuoteText(where.name), schema.QuoteText(local.database), schema.QuoteText(local.name),
		shardingKey(withMirrorEngine(t.sink.options, columns), columns), schema.QuoteText(tableComment))

	return []creation{{local, t.createTable(where, local, columns)}, {name, distributed}}
}

// shardingKey sends a row to the same shard every time, and rows that an engine merges to one shard.
func shardingKey(options *Options, columns []schema.Field) string {
	key := namesByRole(columns, schema.RoleOffset)

	if engineOf(options, false).family() != "MergeTree" {
		if identity := sortingKey(&Options{}, columns); identity != nil {
			key = identity
		} else if len(options.OrderBy) > 0 {
			key = sortingKey(options, columns)
		}
	}

	return "ifNull(cityHash64(" + cmp.Or(commas(key), schema.QuoteName(columns[0].Name)) + "), 0)"
}

// windowSettings keep a created table's tokens from depending on the server's defaults, and take those where they are larger.
// ClickHouse Cloud would ignore the setting of the engine that is named, as it puts a Shared one in its place.
func (t *table) windowSettings(where topology, engine *layout) map[string]string {
	defaults := cmp.Or(t.sink.lastServer.Load(), &server{})

	switch {
	case !engine.mergeTree() || engine.shared() || where.cloud:
		return map[string]string{}
	case engine.replicated():
		return map[string]string{
			replicatedWindowSetting:  strconv.Itoa(max(createdWindow, defaults.replicatedWindow)),
			replicatedSecondsSetting: strconv.Itoa(max(int(createdMemory.Seconds()), defaults.replicatedSeconds)),
		}
	default:
		return map[string]string{windowSetting: strconv.Itoa(createdWindow)}
	}
}

func (t *table) createTable(where topology, name tableName, columns []schema.Field) string {
	options := withMirrorEngine(t.sink.options, columns)
	var elements []string
	for _, f := range columns {
		elements = append(elements, columnDefinition(f))
	}

	engine := engineOf(options, where.replicates())
	settings := t.windowSettings(where, engine)

	clauses := []string{"ENGINE = " + engine.engineFull}
	if engine.mergeTree() {
		order, position := sortingKey(options, columns), namesByRole(columns, schema.RoleTopic, schema.RolePartition, schema.RoleOffset)

		// Key columns cannot be renamed, as these must be when a record's field takes one of their names.
		// Only an engine that would merge all rows into one needs them as its key.
		if order == nil && strings.TrimPrefix(strings.TrimPrefix(engine.engine, "Replicated"), "Shared") != "MergeTree" {
			order = position
		}

		offset := namesByRole(columns, schema.RoleOffset)
		if !slices.Equal(order, position) && len(offset) > 0 {
			// Lets the search for rows in doubt skip old parts.
			elements = append(elements, "INDEX _sinkd_offset "+offset[0]+" TYPE minmax GRANULARITY 1")
		}

		if source := namesByRole(columns, schema.RoleSourcePosition); len(source) > 0 && engine.family() == replacingEngine {
			// Lets the insert of a key change find its delete.
			elements = append(elements, "INDEX _sinkd_source "+source[0]+" TYPE minmax GRANULARITY 1")
		}

		if order != nil && !slices.Equal(order, position) || options.PartitionBy != "" {
			settings["allow_nullable_key"] = "1"
		}

		if options.PartitionBy != "" {
			clauses = append(clauses, "PARTITION BY "+options.PartitionBy)
		}

		clauses = append(clauses, "ORDER BY ("+cmp.Or(commas(order), "tuple()")+")")
	}

	if options.TTL != "" {
		clauses = append(clauses, "TTL "+options.TTL)
	}

	maps.Copy(settings, options.Settings)

	if len(settings) > 0 {
		clauses = append(clauses, "SETTINGS "+settingList(settings))
	}

	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s%s (\n  %s\n)\n%s\nCOMMENT %s", name.sql(), onCluster(where.ddlCluster()),
		strings.Join(elements, ",\n  "), strings.Join(clauses, "\n"), schema.QuoteText(tableComment))
}

// engineOf returns a layout that has only the engine of created tables.
func engineOf(options *Options, replicate bool) *layout {
	l := &layout{}
	l.engineFull = cmp.Or(strings.TrimSpace(options.Engine), "MergeTree")

	l.engine = tokenize(l.engineFull + " ?")[0].value
	if replicate && l.mergeTree() && !l.replicated() {
		l.engine, l.engineFull = "Replicated"+l.engine, "Replicated"+l.engineFull
	}

	return l
}

// sortingKey is the configured one, else the columns marked as keys, if any.
func sortingKey(options *Options, columns []schema.Field) (key []string) {
	for _, expression := range options.OrderBy {
		if slices.ContainsFunc(columns, func(f schema.Field) bool { return f.Name == expression }) {
			expression = schema.QuoteName(expression)
		}

		key = append(key, expression)
	}

	for _, f := range columns {
		if f.Key && len(options.OrderBy) == 0 {
			key = append(key, schema.QuoteName(f.Name))
		}
	}

	return key
}

func namesByRole(columns []schema.Field, roles ...schema.Role) (names []string) {
	for _, role := range roles {
		if i := indexOfRole(columns, role); i >= 0 {
			names = append(names, schema.QuoteName(columns[i].Name))
		}
	}

	return names
}

func indexOfRole(columns []schema.Field, role schema.Role) int {
	return slices.IndexFunc(columns, func(f schema.Field) bool { return f.Role == role })
}

var numberLiteral = regexp.MustCompile(`^-?\d+(\.\d*)?(e[-+]?\d+)?$`)

func settingList(settings map[string]string) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		value := settings[name]
		if _, quoted := textLiteral(value); !quoted && !numberLiteral.MatchString(value) && value != "true" && value != "false" {
			value = schema.QuoteText(value)
		}

		list = append(list, name+" = "+value)
	}

	return commas(list)
}

func textLiteral(expression string) (text string, ok bool) {
	if tokens := tokenize(expression); len(tokens) == 1 && tokens[0].kind == quotedText {
		return tokens[0].value, true
	}

	return "", false
}
