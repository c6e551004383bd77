package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
	"github.com/sinkd/sinkd/pkg/template"
)

const (
	windowSetting            = "non_replicated_deduplication_window"
	replicatedWindowSetting  = "replicated_deduplication_window"
	replicatedSecondsSetting = "replicated_deduplication_window_seconds"
)

// entry is a table's row in system.tables, and its server's traits. While it stays the same, so does the layout.
type entry struct {
	uuid, create, engine, engineFull, comment, partitionKey, sortingKey, asSelect string
	databaseEngine                                                                string

	traits
}

// layout is one definition of a table. Apart from its last two fields, it never changes.
type layout struct {
	entry
	name    tableName
	columns *schema.Schema
	// declared and remarks match the columns: the server's spelling of each type, and the user's comment.
	declared, remarks []string
	index             map[string]int

	checks []constraint
	// revision counts the guarded changes that the table has had.
	revision int
	hasTTL   bool
	// window is how many blocks' tokens the table remembers, and memory for how long, if that is limited.
	window int
	memory time.Duration
	// Set for a Distributed table.
	cluster, shardingKey string
	// target is where a Distributed table or a materialized view puts its rows.
	target tableName

	plans *template.Memo[*plan]
	// shardsChecked is set once every shard of a Distributed table is known to hold its types.
	shardsChecked atomic.Bool
}

// constraint is a condition that each row must meet, and the reason that a row which does not is refused with.
type constraint struct{ reason, expression string }

// readEntry returns nil if there is no such table, and otherwise also the views that it feeds.
func readEntry(ctx context.Context, session *wire.Session, name tableName) (*entry, []tableName, error) {
	rows, err := session.Query(ctx, "SELECT toString(uuid), create_table_query, engine, engine_full, comment, partition_key, sorting_key,"+
		" as_select, toString(dependencies_database), toString(dependencies_table),"+
		" ifNull((SELECT any(engine) FROM system.databases WHERE name = "+schema.QuoteText(name.database)+"), '')"+
		" FROM system.tables WHERE "+name.filter("name"), nil)
	if err != nil || len(rows) == 0 {
		return nil, nil, err
	}

	row := rows[0]
	var views []tableName

	databases, names := tokenize(row[8]), tokenize(row[9])
	for i := range min(len(databases), len(names)) {
		if names[i].kind == quotedText {
			views = append(views, tableName{databases[i].value, names[i].value})
		}
	}

	slices.SortFunc(views, func(a, b tableName) int { return strings.Compare(a.String(), b.String()) })

	return &entry{
		uuid: row[0], create: row[1], engine: row[2], engineFull: row[3], comment: row[4],
		partitionKey: row[5], sortingKey: row[6], asSelect: row[7], databaseEngine: row[10],
	}, views, nil
}

var defaultKinds = map[string]schema.DefaultKind{
	"DEFAULT": schema.Default, "MATERIALIZED": schema.Materialized, "ALIAS": schema.Alias, "EPHEMERAL": schema.Ephemeral,
}

const inAnyKey = "is_in_partition_key OR is_in_sorting_key OR is_in_primary_key OR is_in_sampling_key"

// columnFacts is what a layout needs of system.columns.
var columnFacts = []string{
	"name", "type", "default_kind", "default_expression", "comment",
	"toString(" + inAnyKey + ")",
}

func readLayout(ctx context.Context, session *wire.Session, name tableName, e entry) (*layout, error) {
	query := "SELECT " + commas(columnFacts) + " FROM system.columns WHERE " + name.filter("table") + " ORDER BY position"

	rows, err := session.Query(ctx, query, nil)
	if err != nil {
		return nil, err
	}

	if len(rows) == 0 {
		return nil, fmt.Errorf("%w: no column of %s can be seen", sink.ErrStale, name)
	}

	l := newLayout(name, e, rows)
	if l.engine == "Distributed" {
		err = l.markShardKeys(ctx, session)
	}

	return l, err
}

// markShardKeys marks the key columns of a Distributed table, for which the server reports none.
// They are those that it is sharded by, and those in a key of the table behind it.
func (l *layout) markShardKeys(ctx context.Context, session *wire.Session) error {
	rows, err := session.Query(ctx, "SELECT name FROM system.columns WHERE "+l.target.filter("table")+" AND ("+inAnyKey+")", nil)
	if err != nil {
		return err
	}

	keys := append(slices.Concat(rows...), l.storedIn(l.shardingKey)...)

	fields := slices.Clone(l.columns.Fields())
	for i := range fields {
		fields[i].Key = slices.Contains(keys, fields[i].Name)
	}

	l.columns = schema.New(l.name.String(), fields)

	return nil
}

// newLayout takes a row of columnFacts for each column.
func newLayout(name tableName, e entry, rows [][]string) *layout {
	l := &layout{entry: e, name: name, index: make(map[string]int, len(rows)), plans: template.NewMemo[*plan](maxPlans)}

	fields := make([]schema.Field, len(rows))
	for i, row := range rows {
		t, err := schema.ParseType(row[1])
		if err != nil {
			t = schema.Type{Kind: schema.Unsupported, Spelling: row[1]}
		}

		setRange(&t, e.fullRange())
		remark, note := splitComment(row[4])
		fields[i] = schema.Field{
			Name: row[0], Type: t, DefaultKind: defaultKinds[row[2]], Default: row[3],
			Role: note.Role, Aliases: note.Aliases, Origin: note.Origin, Key: row[5] == "1",
		}

		l.declared, l.remarks, l.index[row[0]] = append(l.declared, row[1]), append(l.remarks, remark), i
	}

	schema.AssignRoles(fields)
	l.columns = schema.New(name.String(), fields)
	l.readConstraints()
	l.readEngine()

	return l
}

func setRange(t *schema.Type, full bool) {
	t.FullRange = full && t.Kind == schema.DateTime64
	for i := range t.Fields {
		setRange(&t.Fields[i].Type, full)
	}
}

func (l *layout) readConstraints() {
	tokens := tokenize(l.create)
	for _, item := range listAt(tokens[columnsAt(tokens):]) {
		if len(item) < 4 || !item[0].is("CONSTRAINT") {
			continue
		}

		if number, ours := strings.CutPrefix(item[1].value, revisionPrefix); ours {
			revision, _ := strconv.Atoi(number)
			l.revision = max(l.revision, revision)
		} else if item[2].is("CHECK") {
			expression := textOf(l.create, item[3:])
			reason := fmt.Sprintf("the row breaks constraint %s of %s: %s", item[1].value, l.name, expression)
			l.checks = append(l.checks, constraint{reason, expression})
		}
	}
}

// viewTarget returns the table that a materialized view names after TO, or else its inner one.
func (l *layout) viewTarget() tableName {
	tokens := tokenize(l.create)
	if target, named := qualifiedName(after(tokens[:columnsAt(tokens)], "TO")); named {
		return target
	}

	if isNilUUID(l.uuid) {
		return tableName{l.name.database, ".inner." + l.name.name}
	}

	return tableName{l.name.database, ".inner_id." + l.uuid}
}

// isNilUUID is true of the tables in an Ordinary database.
func isNilUUID(uuid string) bool { return strings.Trim(uuid, "0-") == "" }

func (l *layout) readEngine() {
	tokens := tokenize(l.engineFull)
	l.hasTTL = after(tokens, "TTL") != nil

	setting := func(name string, otherwise int) int {
		if rest := after(after(tokens, "SETTINGS"), name); len(rest) > 1 {
			otherwise, _ = strconv.Atoi(rest[1].value)
		}

		return otherwise
	}

	switch {
	case l.replicated():
		l.window = setting(replicatedWindowSetting, l.replicatedWindow)
		l.memory = time.Duration(setting(replicatedSecondsSetting, l.replicatedSeconds)) * time.Second
	case l.mergeTree():
		l.window = setting(windowSetting, l.localWindow)
	case l.engine == "MaterializedView":
		l.target = l.viewTarget()
	case l.engine == "Distributed":
		args := l.engineArguments()
		if len(args) >= 3 {
			l.cluster, l.target = args[0][0].value, tableName{args[1][0].value, args[2][0].value}
		}

		if len(args) >= 4 {
			l.shardingKey = textOf(l.engineFull, args[3])
		}
	}
}

func (l *layout) engineArguments() [][]token { return listAt(after(tokenize(l.engineFull), l.engine)) }

func (l *layout) hasTarget() bool { return l.target != tableName{} }

func (l *layout) mergeTree() bool { return strings.HasSuffix(l.engine, "MergeTree") }

func (l *layout) replicated() bool { return l.family() != l.engine }

func (l *layout) shared() bool { return strings.HasPrefix(l.engine, "Shared") }

// keeperPath is where a table's replicas meet, or nothing. The macros that differ between servers are left in it.
func (l *layout) keeperPath() string {
	arguments := l.engineArguments()
	if !l.replicated() || len(arguments) == 0 || arguments[0][0].kind != quotedText {
		return ""
	}

	return strings.NewReplacer("{uuid}", l.uuid, "{database}", l.name.database, "{table}", l.name.name).Replace(arguments[0][0].value)
}

// family is the engine's name without what says how it is replicated.
func (l *layout) family() string {
	return strings.TrimPrefix(strings.TrimPrefix(l.engine, "Replicated"), "Shared")
}

func (l *layout) field(name string) (schema.Field, bool) {
	if i, ok := l.index[name]; ok {
		return l.columns.Fields()[i], true
	}

	return schema.Field{}, false
}

// dependencies returns the columns that an expression needs, at any remove.
func (l *layout) dependencies(expressions ...string) (found []schema.Field) {
	seen := map[string]bool{}
	for i := 0; i < len(expressions); i++ {
		for name := range namesIn(expressions[i]) {
			if f, ok := l.field(name); ok && !seen[name] {
				seen[name] = true
				found, expressions = append(found, f), append(expressions, f.Default)
			}
		}
	}

	return found
}

// namesByRole returns the quoted names of the columns that have the roles, leaving out any that is missing.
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
