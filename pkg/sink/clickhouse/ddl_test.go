package clickhouse

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
	"github.com/sinkd/sinkd/test/harness"
)

var update = flag.Bool("update", false, "rewrite the golden files of today's statements")

func golden(t *testing.T, name string, statements []string) {
	t.Helper()

	path, got := filepath.Join("testdata", name), strings.Join(statements, ";\n")+";\n"
	if *update {
		harness.Must(t, os.WriteFile(path, []byte(got), 0o644))
	}

	want, err := os.ReadFile(path)
	harness.Must(t, err)

	if got != string(want) {
		t.Errorf("%s:\n got %s\nwant %s", name, got, want)
	}
}

func positionChanges() []ddl.Change {
	changes := []ddl.Change{
		add("_topic", "LowCardinality(String)"), add("_partition", "Int32"), add("_offset", "Int64"), add("_timestamp", "DateTime64(3, 'UTC')"),
	}

	for i := range changes {
		changes[i].To.Role = schema.Role(changes[i].To.Name[1:])
	}

	return changes
}

// goldenChanges have a record's own _offset beside sinkd's.
func goldenChanges() []ddl.Change {
	changes := append([]ddl.Change{add("id", "Int64"), add("town", "Nullable(String)"), add("rank", "Int32"), add("_offset", "String")}, positionChanges()...)
	changes[1].To.Aliases = []string{"city"}
	changes[2].To.DefaultKind, changes[2].To.Default = schema.Default, "3"
	changes[6].To.Name = "__offset"

	return changes
}

func offlineTable(t *testing.T, options Options) *table {
	options.DSN = "clickhouse://127.0.0.1/shop"
	s, err := Open(options)
	harness.Must(t, err)

	return s.Table("", "t").(*table)
}

func TestCreateStatements(t *testing.T) {
	golden(t, "create.sql", offlineTable(t, Options{}).Statements(sink.Description{}, goldenChanges()))

	clustered := offlineTable(t, Options{Cluster: "main", Engine: "ReplacingMergeTree(rank)", OrderBy: []string{"id"}})
	statements := append([]string{clustered.createDatabase(clustered.knownTopology())}, clustered.Statements(sink.Description{}, goldenChanges())...)
	local := &layout{name: tableName{"shop", "t_local"}}
	clustered.last = &snapshot{layout: &layout{name: clustered.given, entry: entry{engine: "Distributed"}, target: local.name}}
	id := goldenChanges()[0].To
	golden(t, "cluster.sql", append(statements, clustered.Statements(sink.Description{Exists: true}, []ddl.Change{add("n", "Int8"), widen(id, "Int128")})...))
}

// The files under testdata/released are never rewritten.
func TestTablesOfEarlierReleasesOpen(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	statement, err := os.ReadFile("testdata/released/table_v1.sql")
	f.must(err)
	f.db.Exec(strings.Replace(string(statement), "`shop`.", "", 1))

	if d := f.describe(); !d.Managed || d.Caveat != "" {
		t.Errorf("%+v", d)
	}

	if f.column("__offset").Role != schema.RoleOffset || f.column("_offset").Role != "" || !f.column("_topic").Key || f.column("id").Key {
		t.Errorf("%+v", f.describe().Columns.Fields())
	}

	f.must(f.publish("u", lines(`{"id":1,"city":"Oslo","_offset":"mine"}`)))
	f.expect("SELECT id, town, rank, _offset, __offset FROM t", "1|Oslo|3|mine|0")
}

func TestCreateWithOptionsInAMissingDatabase(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("DROP DATABASE " + f.db.Name)
		f = f.with(Options{
			Engine: "ReplacingMergeTree", OrderBy: []string{"the key", "toDate(_timestamp)"}, PartitionBy: "toYear(_timestamp)",
			TTL: "toDateTime(_timestamp) + INTERVAL 50 YEAR", Settings: map[string]string{"index_granularity": "128", "storage_policy": "default"},
		})

		f.expectBlocked(f.apply(positionChanges()...), "schema_change", "CREATE TABLE")
		f.must(f.apply(append(positionChanges(), add("the key", "Nullable(Int64)"))...))
		f.expectPhrases(f.db.Value("SELECT engine_full FROM system.tables WHERE database = currentDatabase()"),
			"ReplacingMergeTree PARTITION BY toYear(_timestamp) ORDER BY (`the key`, toDate(_timestamp)) TTL", "index_granularity = 128", "storage_policy = 'default'")
		f.must(f.publish("u", lines(`{"the key":5}`)))
		f.expect("SELECT `the key` FROM t", "5")
	})
}

func TestStorableIsWhatDescribeReports(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.describe()

	types := []schema.Type{{Kind: schema.Nothing}, {Kind: schema.String, Content: schema.UTF8}, {Kind: schema.JSON, Content: schema.UTF8}, {Kind: schema.Enum, Size: 1}}
	if serverLacks("JSON") {
		types[2].Kind = schema.String
	}

	for _, name := range []string{
		"Nullable(Array(Nullable(Tuple(a Int8, `1.b` Tuple(c Array(Int8), d DateTime64(3))))))", "Nullable(Map(Nullable(String), Nothing))", "Nullable(Tuple())",
		"LowCardinality(Decimal(9, 2))", "LowCardinality(Array(String))", "LowCardinality(DateTime64(3))", "FixedString(1000)", "Array(Tuple(a Int8))", "Array(Nothing)",
	} {
		types = append(types, typeOf(name))
	}

	for _, c := range typeCasesOfServer(t) {
		types = append(types, typeOf(c[0]))
	}

	var changes []ddl.Change
	for i, typ := range types {
		changes = append(changes, ddl.Change{Kind: ddl.Add, To: schema.Field{Name: fmt.Sprint("c", i), Type: f.table.Storable(typ)}})
	}

	f.must(f.apply(changes[:5]...))
	f.must(f.apply(changes[5:]...))

	for i, got := range f.describe().Columns.Fields() {
		if want := changes[i].To; schema.New("", []schema.Field{got}).Fingerprint() != schema.New("", []schema.Field{want}).Fingerprint() {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}

	if got, want := f.column("c4").Type.String(), "Array(Tuple(`a` Nullable(Int8), `1.b` Tuple(`c` Array(Int8), `d` Nullable(DateTime64(3)))))"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAllows(t *testing.T) {
	table := offlineTable(t, Options{})
	unnamed := add("t", "Array(Tuple(a Int8, b Int8))")
	unnamed.To.Type.Fields[0].Type.Fields[1].Name = ""

	for _, change := range []ddl.Change{
		add("", "Int8"), add("a.b", "Array(Int8)"), add("_row_exists", "Int8"), add("_sinkd_v0", "Int8"), add("t", "Tuple(`null` Int8)"), unnamed,
	} {
		if table.Allows(change) == nil {
			t.Errorf("%s is allowed", change)
		}
	}

	for _, change := range []ddl.Change{add("a.b", "Int8"), add("a b`'", "Array(Int8)"), add("t", "Tuple(Int8, Int8)")} {
		if err := table.Allows(change); err != nil {
			t.Errorf("%s: %v", change, err)
		}
	}
}

func TestWideningKeepsOldValues(t *testing.T) {
	type widening struct{ from, to, value, want string }

	cases := []widening{
		{"Int32", "Nullable(Int32)", "-5", "-5"},
		{"UInt64", "Int128", "18446744073709551615", "18446744073709551615"},
		{"Int64", "Decimal(21, 2)", "-9223372036854775808", "-9223372036854775808"},
		{"Int32", "Float64", "2147483647", "2147483647"},
		{"Bool", "Int8", "true", "1"},
		{"Bool", "Decimal(3, 2)", "true", "1"},
		{"Decimal(9, 2)", "Decimal(12, 5)", "9999999.99", "9999999.99"},
		{"Decimal(5, 2)", "Decimal(7, 2)", "999.99", "999.99"},
		{"Decimal(5, 2)", "Decimal(7, 4)", "999.99", "999.99"},
		{"Float32", "Float64", "0.5", "0.5"},
		{"Date", "Date32", `"2149-06-06"`, "2149-06-06"},
		{"Date32", "DateTime64(3, 'UTC')", `"1955-05-05"`, "1955-05-05 00:00:00.000"},
		{"DateTime('UTC')", "DateTime64(3, 'UTC')", `"2106-01-01 01:02:03"`, "2106-01-01 01:02:03.000"},
		{"DateTime64(3, 'UTC')", "DateTime64(9, 'UTC')", `"1931-01-01 01:02:03.456"`, "1931-01-01 01:02:03.456000000"},
		{"LowCardinality(String)", "LowCardinality(Nullable(String))", `""`, ""},
		{"JSON", "Nullable(JSON)", `{"a":1}`, `{"a":1}`},
		{"Enum8('a' = 1, 'b' = 2)", "Enum8('a' = 1, 'b' = 2, 'c' = 3)", `"b"`, "b"},
		{"Enum8('a' = 1, 'b' = 127)", "Nullable(Enum16('a' = 1, 'b' = 127, 'c' = 128))", `"b"`, "b"},
		{"Tuple(a Int8)", "Tuple(a Int16, b Nullable(String))", `{"a":1}`, "(1,NULL)"},
		{"Tuple(a Int8, t Tuple(b String))", "Tuple(a Int8, t Tuple(b String, c Array(Int8), d Tuple(e Nullable(Int8))))", `{"a":1,"t":{"b":"x"}}`, "(1,('x',[],(NULL)))"},
		{"Array(Tuple(a Int8))", "Array(Tuple(a Nullable(Int8), b Nullable(Int8)))", `[{"a":1},{"a":2}]`, "[(1,NULL),(2,NULL)]"},
		{"Map(String, Array(Tuple(a Int8)))", "Map(String, Array(Tuple(a Int8, b Nullable(Int8))))", `{"k":[{"a":1}]}`, "{'k':[(1,NULL)]}"},
	}

	harness.Must(t, errShared)

	cases = slices.DeleteFunc(cases, func(c widening) bool { return serverLacks(c.to) })

	// Parts are laid out in one of two ways, by size.
	for _, wideFrom := range []string{"0", "10000000"} {
		f := newFixture(t, shared, "tcp").with(Options{Settings: map[string]string{"min_bytes_for_wide_part": wideFrom}})
		var changes []ddl.Change

		var members []string
		for i, c := range cases {
			changes, members = append(changes, add(fmt.Sprint("c", i), c.from)), append(members, fmt.Sprintf(`"c%d":%s`, i, c.value))
		}

		f.must(f.apply(changes...))
		f.must(f.publish("u", lines("{"+commas(members)+"}")))

		for i, c := range cases {
			changes[i] = widen(changes[i].To, c.to)
		}

		f.must(f.apply(changes...))

		for i, got := range f.db.Query("SELECT * FROM t")[0] {
			if c, is := cases[i], f.column(changes[i].To.Name).Type; got != c.want || !sameType(is, typeOf(c.to)) {
				t.Errorf("%s to %s: got %s in %s, want %s", c.from, c.to, got, is, c.want)
			}
		}
	}
}

func TestUnsafeChangesAreLeftToAnOperator(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id Int32, s String, until Array(DateTime64(3, 'UTC'))) ENGINE = MergeTree ORDER BY id")
	f.must(f.publish("u", lines(`{"id":1,"s":"x","until":["2299-01-01 00:00:00"]}`)))
	retype := widen(f.column("s"), "Int8")
	retype.Kind = ddl.Retype
	f.expectBlocked(f.apply(retype), "schema_change", "ALTER TABLE `"+f.db.Name+"`.`t` MODIFY COLUMN `s` Int8")
	f.expectBlocked(f.apply(widen(f.column("id"), "Int64")), "schema_change", "524", "MODIFY COLUMN `id` Int64")
	f.expectBlocked(f.apply(widen(f.column("until"), "Array(DateTime64(9, 'UTC'))")), "schema_change", "could lose values")
	f.expect("SELECT * FROM t", "1|x|['2299-01-01 00:00:00.000']")
}

func TestAddRenameAndDrop(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec("CREATE TABLE t (id Int32, city String DEFAULT 'none' COMMENT 'it\\'s [mine]\\n', old Int8)" + plain)
	f.must(f.publish("u", lines(`{"id":1,"city":"Oslo"}`)))
	before, city := f.describe(), f.column("city")
	town := city
	town.Name, town.Aliases = "town", []string{"city"}
	rank := add("rank", "Int32")
	rank.To.DefaultKind, rank.To.Default = schema.Default, "3"

	changes := []ddl.Change{{Kind: ddl.Rename, From: city, To: town}, widen(town, "Nullable(String)"), rank, {Kind: ddl.Drop, From: f.column("old")}}
	for range 2 {
		f.must(f.table.Apply(t.Context(), before, changes))
	}

	f.must(f.publish("v", lines(`{"id":2,"city":"Lima","rank":8}`, `{"id":3}`)))
	f.expect("SELECT * FROM t ORDER BY id", "1|Oslo|3", "2|Lima|8", "3|none|3")
	f.expect("SELECT comment FROM system.columns WHERE database = currentDatabase() AND name = 'town'", "it's [mine]\n"+` [sinkd:1 {"aliases":["city"]}]`)

	// An instance that has not seen the rename must not bring the old name back, nor rename it to another.
	f.expectStale(f.table.Apply(t.Context(), before, []ddl.Change{add("city", "String")}))
	town.Name = "place"
	f.expectStale(f.table.Apply(t.Context(), before, []ddl.Change{{Kind: ddl.Rename, From: city, To: town}}))

	if f.describe().Managed {
		t.Error("a user's table became sinkd's")
	}
}

// An ALTER that was checked against the table, and then overtaken, is stopped by the server.
func TestOvertakenAlterFails(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.must(f.apply(add("n", "Int8")))
	table := f.table.(*table)

	var seen []*layout
	for _, wider := range []string{"Int32", "Int64", "Int128"} {
		n := f.column("n")
		seen = append(seen, table.snapshot().layout)
		f.must(f.apply(widen(n, wider)))
	}

	for _, old := range seen {
		err := table.sink.withSession(t.Context(), func(session *wire.Session) error {
			r := reading{session, table.sink.lastServer.Load()}
			return table.runAlter(t.Context(), r, old, "", []ddl.Change{widen(old.columns.Fields()[0], "Int16")})
		})

		if now := f.column("n").Type.String(); err == nil || now != "Int128" {
			t.Errorf("at revision %d: error %v, and the column is %s", old.revision, err, now)
		}
	}
}

func TestRacingInstancesKeepEachOthersMembers(t *testing.T) {
	const instances, rounds = 4, 3

	f := newFixture(t, shared, "tcp")
	f.must(f.apply(add("t", "Tuple(a Int8)")))
	f.must(f.publish("u", lines(`{"t":{"a":7}}`)))

	var racers errgroup.Group
	for instance := range instances {
		table := f.with(Options{}).table
		racers.Go(func() error {
			for round := 0; round < rounds; {
				from, err := table.Describe(t.Context())
				if err != nil {
					return err
				}

				change := ddl.Change{Kind: ddl.Widen, From: from.Columns.Fields()[0], To: from.Columns.Fields()[0]}
				change.To.Type.Fields = append(slices.Clone(change.To.Type.Fields), add(fmt.Sprintf("m%d_%d", instance, round), "Nullable(Int8)").To)

				if err = table.Apply(t.Context(), from, []ddl.Change{change}); err == nil {
					round++
				} else if !errors.Is(err, sink.ErrStale) {
					return err
				}
			}

			return nil
		})
	}

	f.must(racers.Wait())
	f.expect("SELECT t FROM t", "(7"+strings.Repeat(",NULL", instances*rounds)+")")
}

func TestAlterThatTimesOutIsSafeToRepeat(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.must(f.apply(add("n", "Int8")))
	f.must(f.publish("u", lines(`{"n":5}`)))
	before, changes := f.describe(), []ddl.Change{widen(f.column("n"), "Int64")}
	f.db.Exec("SYSTEM STOP MERGES t")
	f.expectOutage(f.with(Options{DSN: f.dsn + "?read_timeout=1s"}).table.Apply(t.Context(), before, changes))
	f.db.Exec("SYSTEM START MERGES t")
	f.must(f.table.Apply(t.Context(), before, changes))
	f.expect("SELECT n, toTypeName(n) FROM t", "5|Int64")
}
