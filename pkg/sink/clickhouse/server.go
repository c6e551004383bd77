package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// insertSettings make an insert one synchronous, deduplicated block that is never cast.
var insertSettings = wire.Settings{
	"async_insert":              "0",
	"insert_deduplicate":        "1",
	"deduplicate_insert":        "enable",
	"deduplicate_insert_select": "force_enable",
	"deduplicate_blocks_in_dependent_materialized_views": "1",
	"materialized_views_ignore_errors":                   "0",
	"use_strict_insert_block_limits":                     "0",
	"max_partitions_per_insert_block":                    "0",
	"distributed_foreground_insert":                      "1",
	"skip_unavailable_shards":                            "0",
	"input_format_native_allow_types_conversion":         "0",
	"input_format_skip_unknown_fields":                   "0",
	"input_format_try_infer_dates":                       "0",
	"input_format_try_infer_datetimes":                   "0",
	"input_format_null_as_default":                       "0",
}

// typeSettings let a statement name any type that a table can have, and keep text in a JSON column from being taken for a time.
var typeSettings = wire.Settings{
	"allow_suspicious_low_cardinality_types": "1",
	"allow_suspicious_fixed_string_types":    "1",
	"allow_suspicious_variant_types":         "1",
	"allow_experimental_variant_type":        "1",
	"allow_experimental_dynamic_type":        "1",
	"enable_time_time64_type":                "1",
	"input_format_try_infer_dates":           "0",
	"input_format_try_infer_datetimes":       "0",
	"flatten_nested":                         "0",
}

// selectSettings keep a SELECT over one block in one piece and in order, and
// evaluate a default only for the rows that need it.
var selectSettings = wire.Settings{
	"max_threads":                       "1",
	"max_insert_threads":                "1",
	"short_circuit_function_evaluation": "force_enable",
	"prefer_column_name_to_alias":       "0",
	"limit":                             "0",
	"offset":                            "0",
}

// lookupSettings make a query see all that is stored now, whatever the user's profile says.
var lookupSettings = wire.Settings{
	"use_query_cache":               "0",
	"skip_unavailable_shards":       "0",
	"select_sequential_consistency": "1",
	"limit":                         "0",
	"offset":                        "0",
	"read_overflow_mode":            "throw",
	"result_overflow_mode":          "throw",
	"timeout_overflow_mode":         "throw",
	"force_primary_key":             "0",
	"force_index_by_date":           "0",
}

// ddlSettings make ON CLUSTER report a host's failure as an error, and nothing else.
var ddlSettings = wire.Settings{"distributed_ddl_output_mode": "none"}

// server is what is the same for all tables at one address.
type server struct {
	read     time.Time
	database string
	known    map[string]bool
	traits
}

// traits are what a table's behaviour depends on besides its definition.
type traits struct {
	// fullRange is set if DateTime64 holds the years 1 to 9999.
	fullRange bool
	// The deduplication settings of tables that have none of their own.
	localWindow, replicatedWindow, replicatedSeconds int
}

// serverLife bounds how long an upgrade goes unnoticed.
const serverLife = time.Minute

func (s *Sink) server(ctx context.Context, session *wire.Session) (*server, error) {
	s.mu.Lock()
	cached := s.servers[session.Address()]
	s.mu.Unlock()

	if cached != nil && time.Since(cached.read) < serverLife {
		return cached, nil
	}

	found, err := readServer(ctx, session)
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	s.servers[session.Address()] = found
	s.lastServer.Store(found)

	return found, nil
}

func readServer(ctx context.Context, session *wire.Session) (*server, error) {
	var names []string
	for _, group := range []wire.Settings{insertSettings, typeSettings, selectSettings, lookupSettings, ddlSettings, mirrorSettings} {
		names = slices.AppendSeq(names, maps.Keys(group))
	}

	rows, err := session.Query(ctx, "SELECT name, version(), currentDatabase() FROM system.settings WHERE name IN "+textList(names), nil)
	if err != nil {
		return nil, err
	}

	if len(rows) == 0 {
		return nil, fmt.Errorf("the server at %s does not answer as ClickHouse does", session.Address())
	}

	var major, minor int
	_, _ = fmt.Sscanf(rows[0][1], "%d.%d", &major, &minor) // an odd version counts as old
	found := &server{read: time.Now(), database: rows[0][2], known: map[string]bool{}}

	// The windows are the smallest defaults that servers have had, for a user who may not read the real ones.
	found.traits = traits{fullRange: major*100+minor >= 2607, replicatedWindow: 100, replicatedSeconds: 3600}

	for _, row := range rows {
		found.known[row[0]] = true
	}

	windows := map[string]*int{
		windowSetting: &found.localWindow, replicatedWindowSetting: &found.replicatedWindow, replicatedSecondsSetting: &found.replicatedSeconds,
	}

	rows, err = session.Query(ctx, "SELECT name, value FROM system.merge_tree_settings WHERE name IN "+textList(slices.Collect(maps.Keys(windows))), nil)
	for _, row := range rows {
		if window := windows[row[0]]; window != nil {
			*window, _ = strconv.Atoi(row[1])
		}
	}

	if hasCode(err, codeAccessDenied) {
		err = nil
	}

	return found, err
}

// settings returns those of the groups that the server knows.
func (s *server) settings(groups ...wire.Settings) wire.Settings {
	known := wire.Settings{}
	for _, group := range groups {
		for name, value := range group {
			if s.known[name] {
				known[name] = value
			}
		}
	}

	return known
}
