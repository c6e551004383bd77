package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const tokenSetting = "insert_deduplication_token"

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

	"allow_experimental_parallel_reading_from_replicas": "0",
}

// server is what is the same for all tables at one address.
type server struct {
	read     time.Time
	database string
	version  string
	// leftOut has the settings that the server lacks, and those that it has locked and sinkd can do without.
	leftOut map[string]bool
	// quorum is the value of insert_quorum, from the DSN or the user's profile.
	quorum string
	traits
}

// traits are what a table's behaviour depends on besides its definition.
type traits struct {
	release release
	cloud   bool
	// The deduplication settings of tables that have none of their own.
	localWindow, replicatedWindow, replicatedSeconds int
}

// fullRange reports whether DateTime64 holds the years 1 to 9999.
func (t traits) fullRange() bool { return t.release >= fullTimeRangeRelease }

func (s *server) hasQuorum() bool { return s.quorumOf(2) > 1 }

// quorumOf returns how many of a shard's replicas must hold an insert.
func (s *server) quorumOf(replicas int) int {
	if s.quorum == "auto" {
		return replicas/2 + 1
	}

	quorum, _ := strconv.Atoi(s.quorum)

	return quorum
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

func settingNames(groups ...wire.Settings) (names []string) {
	for _, group := range groups {
		names = slices.AppendSeq(names, maps.Keys(group))
	}

	return names
}

func readServer(ctx context.Context, session *wire.Session) (*server, error) {
	// Exactness depends on the first. The others are left out where the user's profile forbids them.
	needed := settingNames(insertSettings, selectSettings, lookupSettings, mirrorSettings)
	helpful := settingNames(typeSettings, ddlSettings, removalSettings, syncSettings, freshSettings, surveySettings)
	names := slices.Concat(needed, helpful, []string{tokenSetting, "insert_quorum", "cloud_mode"})

	rows, err := session.Query(ctx, "SELECT name, value, toString(readonly), version(), currentDatabase()"+
		" FROM system.settings WHERE name IN "+textList(names), nil)
	if err != nil {
		return nil, err
	}

	if len(rows) == 0 {
		return nil, fmt.Errorf("the server at %s does not answer as ClickHouse does", session.Address())
	}

	found := &server{read: time.Now(), version: rows[0][3], database: rows[0][4], leftOut: map[string]bool{}}
	found.release = parseRelease(found.version)

	for _, name := range names {
		found.leftOut[name] = true
	}

	pinned := wire.Settings{}
	for _, row := range rows {
		name, value, locked := row[0], row[1], row[2] == "1"
		found.leftOut[name] = locked && !slices.Contains(needed, name)

		switch {
		case name == "insert_quorum":
			found.quorum = value
		case name == "cloud_mode":
			found.cloud = value == "1"
		case locked:
		case name == tokenSetting:
			pinned[name] = "arrived"
		case insertSettings[name] != "":
			pinned[name] = insertSettings[name]
		}
	}

	if err := checkArrival(ctx, session, pinned); err != nil {
		return nil, err
	}

	return found, found.readWindows(ctx, session)
}

// checkArrival fails if settings do not reach the server as they are sent.
func checkArrival(ctx context.Context, session *wire.Session, sent wire.Settings) error {
	if len(sent) == 0 {
		return nil
	}

	query := "SELECT name, value FROM system.settings WHERE name IN " + textList(settingNames(sent)) + " ORDER BY name"

	rows, err := session.Query(ctx, query, sent)
	if hasCode(err, codeConstrainedSetting) {
		return nil // they arrive, and only an insert is to fail for the constraint
	}

	var lost []string
	for _, row := range rows {
		if row[1] != sent[row[0]] {
			lost = append(lost, row[0])
		}
	}

	if len(lost) == 0 {
		return err
	}

	return &sink.BlockedError{
		Reason: "configuration",
		Remedy: "connect to ClickHouse directly, or through a proxy that passes on every parameter, as chproxy does not",
		Err:    fmt.Errorf("the settings %s do not reach the server at %s, so rows could be lost or repeated", commas(lost), session.Address()),
	}
}

// readWindows assumes the smallest defaults that servers have had, for a user who may not read the real ones.
func (t *traits) readWindows(ctx context.Context, session *wire.Session) error {
	t.replicatedWindow, t.replicatedSeconds = 100, 3600
	windows := map[string]*int{
		windowSetting: &t.localWindow, replicatedWindowSetting: &t.replicatedWindow, replicatedSecondsSetting: &t.replicatedSeconds,
	}

	// For replicated tables, the second overrides the first.
	for _, source := range []struct {
		table string
		names []string
	}{
		{"merge_tree_settings", []string{windowSetting, replicatedWindowSetting, replicatedSecondsSetting}},
		{"replicated_merge_tree_settings", []string{replicatedWindowSetting, replicatedSecondsSetting}},
	} {
		rows, err := session.Query(ctx, "SELECT name, value FROM system."+source.table+" WHERE name IN "+textList(source.names), nil)
		if err != nil && !isRefusedOrDenied(err) {
			return err
		}

		for _, row := range rows {
			*windows[row[0]], _ = strconv.Atoi(row[1])
		}
	}

	return nil
}

// settings merges groups, the later over the earlier, less what the server would refuse.
func (s *server) settings(groups ...wire.Settings) wire.Settings {
	merged := wire.Settings{}
	for _, group := range groups {
		for name, value := range group {
			if !s.leftOut[name] {
				merged[name] = value
			}
		}
	}

	return merged
}
