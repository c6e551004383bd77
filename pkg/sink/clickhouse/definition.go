package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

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
	engine := engineOf(options, where.replicates())
	settings := t.windowSettings(where, engine)

	var elements []string
	for _, f := range columns {
		elements = append(elements, columnDefinition(f))
	}

	clauses := []string{"ENGINE = " + engine.engineFull}

	if engine.mergeTree() {
		order := sortingKey(options, columns)

		position := namesByRole(columns, schema.RoleTopic, schema.RolePartition, schema.RoleOffset)

		// Key columns cannot be renamed, as these must be when a record's field takes one of their names.
		// Only an engine that would merge all rows into one needs them as its key.
		if order == nil && engine.family() != "MergeTree" {
			order = position
		}

		sortedByPosition := slices.Equal(order, position)
		elements = append(elements, indexDefinitions(engine, columns, sortedByPosition)...)

		if order != nil && !sortedByPosition || options.PartitionBy != "" {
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

// indexDefinitions let sinkd's own reads skip old parts.
func indexDefinitions(engine *layout, columns []schema.Field, sortedByPosition bool) (indexes []string) {
	// Rows in doubt are looked for by their offsets.
	offset := namesByRole(columns, schema.RoleOffset)
	if len(offset) > 0 && !sortedByPosition {
		indexes = append(indexes, "INDEX _sinkd_offset "+offset[0]+" TYPE minmax GRANULARITY 1")
	}

	// The insert of a key change finds its delete by their position at the source.
	source := namesByRole(columns, schema.RoleSourcePosition)
	if len(source) > 0 && engine.family() == replacingEngine {
		indexes = append(indexes, "INDEX _sinkd_source "+source[0]+" TYPE minmax GRANULARITY 1")
	}

	return indexes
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
