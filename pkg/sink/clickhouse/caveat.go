package clickhouse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

const (
	// createdWindow is how many inserts' tokens a created table remembers at least, and createdMemory for how long.
	createdWindow = 1000
	createdMemory = time.Hour
	// minMemory covers an insert that is still under way when it is sent again.
	minMemory = time.Minute
)

// volatileCall matches the functions whose result differs between two inserts of one row.
var volatileCall = regexp.MustCompile(`(?i)\b(now(64|InBlock(64)?)?|today|yesterday|current_(timestamp|date)|UTC_?timestamp|` +
	`rand[a-z0-9]*|generate(UUID|ULID|SnowflakeID|SerialID)\w*|rowNumberIn\w+)\(`)

// wholeCaveat adds, to the caveat of the table that units go to, those of its server and of the DSN.
func (s *snapshot) wholeCaveat() string {
	caveats := []string{s.caveat, s.release.caveat()}
	if s.split != "" {
		caveats = append(caveats, s.split, oneHomeRemedy)
	}

	return strings.Join(slices.DeleteFunc(caveats, func(caveat string) bool { return caveat == "" }), "; ")
}

// findCaveat lists why a unit that is sent twice might be stored twice.
func (s *snapshot) findCaveat() string {
	var caveats []string
	add := func(format string, args ...any) { caveats = append(caveats, fmt.Sprintf(format, args...)) }
	switch {
	case s.engine == "Null", s.engine == "MaterializedView":
	case s.engine == "Distributed":
		if s.volatile(s.shardingKey) {
			add("%s is sharded by %s, so a retry sends rows to other shards; shard it by a hash of its columns", s.name, s.shardingKey)
		}
	case !s.mergeTree():
		add("%s has the engine %s, which cannot deduplicate inserts; use an engine of the MergeTree family", s.name, s.engine)
	case s.window == 0:
		setting := windowSetting
		if s.replicated() {
			setting = replicatedWindowSetting
		}

		add("%s does not deduplicate inserts; run ALTER TABLE %s MODIFY SETTING %s = %d", s.name, s.name.sql(), setting, createdWindow)
	case s.replicated() && s.memory < minMemory:
		add("%s forgets an insert after %s; run ALTER TABLE %s MODIFY SETTING %s = %.0f",
			s.name, s.memory, s.name.sql(), replicatedSecondsSetting, createdMemory.Seconds())
	}

	if s.databaseEngine == replicatedDatabase && s.mergeTree() && !s.replicated() {
		add("%s is not replicated though its database is, so each server has rows of its own; "+
			"copy them into a table with a Replicated engine", s.name)
	}

	if s.volatile(s.partitionKey) {
		add("%s is partitioned by %s, which depends on when a row is inserted, so a retry can land in another partition; "+
			"partition it by a value that records carry", s.name, s.partitionKey)
	}

	if s.into == nil && s.engine == "Distributed" {
		add("%s is not visible on this server, so whether it deduplicates is unknown; connect to one of the shards", s.target)
	}

	if s.into != nil && s.into.caveat != "" {
		add("%s", s.into.caveat)
	}

	for _, view := range s.views {
		if view.caveat != "" {
			add("through the view %s, %s", view.name, view.caveat)
		}
	}

	return strings.Join(caveats, "; ")
}

func (l *layout) volatile(expression string) bool {
	return volatileCall.MatchString(expression) ||
		slices.ContainsFunc(l.dependencies(expression), func(f schema.Field) bool { return volatileCall.MatchString(f.Default) })
}

// Guarantee implements feature.Checker.
func (t *table) Guarantee(now sink.Description) feature.Guarantee {
	options, columns, server := &t.sink.options, now.Columns.Fields(), t.sink.lastServer.Load()

	switch {
	case now.Caveat != "":
		return feature.Guarantee{Caveat: now.Caveat}
	case server != nil && server.release.caveat() != "":
		return feature.Guarantee{Caveat: server.release.caveat()}
	case !now.Exists && !engineOf(options, false).mergeTree():
		return feature.Guarantee{
			Caveat: "the engine " + options.Engine + " cannot deduplicate inserts; set clickhouse.engine to one of the MergeTree family",
		}
	case !now.Exists && (options.PartitionBy != "" || len(options.Settings) > 0):
		return feature.Guarantee{
			Condition: "unless clickhouse.partition_by or settings keep the table from deduplicating; check again once it exists",
		}
	case now.Exists && len(namesByRole(columns, schema.RolePartition, schema.RoleOffset)) < 2:
		return feature.Guarantee{
			Condition: "while the server remembers an insert's token; " +
				"add the columns _topic, _partition and _offset to outlast that, and a server crash",
		}
	default:
		return feature.Guarantee{}
	}
}
