package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const replacingEngine = "ReplacingMergeTree"

// mirrorSettings are for the queries that read a mirror's rows back.
var mirrorSettings = wire.Settings{
	"output_format_binary_write_json_as_string": "1",
	"final": "0",
	"do_not_merge_across_partitions_select_final": "0",
	"prefer_column_name_to_alias":                 "0",
}

// replacing returns nil unless the table that holds the rows is a ReplacingMergeTree.
func (s *snapshot) replacing() *sink.Replacing {
	storage := s.storage()
	if storage == nil || storage.family() != replacingEngine {
		return nil
	}

	r := &sink.Replacing{Sorted: storage.storedIn(storage.sortingKey), Placed: storage.storedIn(storage.partitionKey, s.shardingKey)}

	// The arguments that are not names say where the replicas meet.
	for _, argument := range storage.engineArguments() {
		if name := argument[0]; name.isName() && r.Version == "" {
			r.Version = name.value
		} else if name.isName() {
			r.Deleted = name.value
		}
	}

	r.Identity = wholeNames(tokenize("(" + storage.sortingKey + ")"))

	return r
}

// storedIn returns the columns, among those that records can fill, that expressions depend on.
func (l *layout) storedIn(expressions ...string) (names []string) {
	for _, f := range l.dependencies(expressions...) {
		if !f.Computed() {
			names = append(names, f.Name)
		}
	}

	return names
}

// withMirrorEngine returns the options for creating a table, with a mirror's engine if the columns are a mirror's.
func withMirrorEngine(options Options, columns []schema.Field) *Options {
	arguments := namesByRole(columns, schema.RoleVersion, schema.RoleDeleted)
	hasKey := slices.ContainsFunc(columns, func(f schema.Field) bool { return f.Key })

	isHistory := indexOfRole(columns, schema.RoleOperation) >= 0

	if len(arguments) < 2 || !hasKey || isHistory {
		return &options
	}

	options.Engine = cmp.Or(strings.TrimSpace(options.Engine), replacingEngine)
	if strings.HasSuffix(options.Engine, replacingEngine) {
		options.Engine += "(" + commas(arguments) + ")"
	}

	return &options
}

// Preview implements feature.Previewer.
func (t *table) Preview(created sink.Description) sink.Description {
	columns := created.Columns.Fields()
	options := withMirrorEngine(t.sink.options, columns)

	planned := engineOf(options, t.knownTopology().replicates())
	planned.columns, planned.index = created.Columns, map[string]int{}
	planned.sortingKey, planned.partitionKey = commas(sortingKey(options, columns)), options.PartitionBy

	for i, column := range columns {
		planned.index[column.Name] = i
	}

	created.Replacing = (&snapshot{layout: planned}).replacing()

	return created
}

// LastVersions implements mirror.VersionReader.
func (t *table) LastVersions(ctx context.Context, column, topic string) (map[int32]uint64, error) {
	versions := map[int32]uint64{}

	return versions, t.withTable(ctx, func(r reading, now *snapshot) error {
		fresh, err := r.catchUp(ctx, now)
		if err != nil {
			return err
		}

		query := fmt.Sprintf("SELECT toString(toInt32(%s)), toString(ifNull(max(%s), 0)) FROM %s WHERE %s GROUP BY 1",
			partitionSQL(now.columns.Fields(), topic), schema.QuoteName(column), now.name.sql(), fresh.condition)

		rows, err := r.session.Query(ctx, query, r.server.settings(lookupSettings, mirrorSettings, fresh.settings))
		for _, row := range rows {
			index, _ := strconv.ParseInt(row[0], 10, 32)
			versions[int32(index)], _ = strconv.ParseUint(row[1], 10, 64) // a wider number gives the highest
		}

		return err
	})
}

// partitionSQL gives a row's partition of a topic, or -1.
func partitionSQL(columns []schema.Field, topic string) string {
	partitions, topics := namesByRole(columns, schema.RolePartition), namesByRole(columns, schema.RoleTopic)
	if partitions == nil {
		return "-1"
	}

	partition := "ifNull(toInt32OrNull(toString(" + partitions[0] + ")), -1)"
	if topics == nil {
		// Rows from before the column was added read as partition 0.
		return fmt.Sprintf("if(%[1]s = 0, -1, %[1]s)", partition)
	}

	return fmt.Sprintf("if(ifNull(toString(%s), '') = %s, %s, -1)", topics[0], schema.QuoteText(topic), partition)
}

// whileFitting runs a job on one server, unless the table there no longer fits a description.
func (t *table) whileFitting(ctx context.Context, described sink.Description, job func(*publication) error) error {
	return t.withTable(ctx, func(r reading, now *snapshot) error {
		p := &publication{insertion: t.newInsertion("", described), reading: r, now: now}
		if err := p.fits(p.now); err != nil {
			return err
		}

		// Without it, neither a mirror's marks nor the state of its replicas can be known.
		if described.Replacing != nil && p.now.storage() == nil {
			return stale("the table behind %s is gone", p.now.name)
		}

		return job(p)
	})
}

func columnName(layout mirror.Layout, i int) string { return schema.QuoteName(layout.Field(i).Name) }

func isDeletedSQL(layout mirror.Layout) string {
	return fmt.Sprintf("%s = %d", columnName(layout, layout.Deleted), layout.DeletedMark())
}
