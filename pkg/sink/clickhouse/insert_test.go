package clickhouse

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
	"github.com/sinkd/sinkd/test/harness"
)

// Each value is one that ClickHouse's own JSONEachRow reads exactly, which makes that the oracle.
var typeCases = [][]string{
	{"Bool", "true", "false"},
	{"Int8", "-128", "127"},
	{"UInt16", "65535", "1"},
	{"Int64", "-9223372036854775808", "9223372036854775807"},
	{"UInt64", "18446744073709551615", "1"},
	{"Int128", "-170141183460469231731687303715884105728", "5"},
	{"UInt256", "115792089237316195423570985008687907853269984665640564039457584007913129639935", "7"},
	{"Float32", "1.5", "-0.25"},
	{"Float64", "1024.125", "-3"},
	{"Decimal(9, 2)", "-1234567.89", "0.01"},
	{"Decimal(38, 10)", "1234567890123456789012345678.0123456789", "-1"},
	{"Decimal(76, 3)", "-5.125", "1"},
	{"String", `"é\n\"\\"`, `"` + strings.Repeat("long ", 60) + `"`},
	{"FixedString(3)", `"ab"`, `"xyz"`},
	{"UUID", `"00112233-4455-6677-8899-aabbccddeeff"`, `"ffeeddcc-bbaa-9988-7766-554433221100"`},
	{"Date", `"2149-06-06"`, `"1970-01-02"`},
	{"Date32", `"1955-05-05"`, `"2299-12-31"`},
	{"DateTime('UTC')", `"2106-02-07 06:28:15"`, `"2024-07-01 12:00:00"`},
	{"DateTime64(6, 'UTC')", `"1901-01-01 00:00:00.000001"`, `"9999-12-31 23:59:59.999999"`},
	{"DateTime64(3, 'Europe/Berlin')", `"2024-07-01 12:00:00.123"`, `"2024-01-01 00:00:00"`},
	{`Enum8('a,b' = -3, 'c)\'' = 2)`, `"c)'"`, `"a,b"`},
	{"Enum16('x' = 1000, 'y' = 2000)", `"y"`, `"x"`},
	{"IPv4", `"192.0.2.1"`, `"10.0.0.255"`},
	{"IPv6", `"2001:db8::1"`, `"::ffff:192.0.2.1"`},
	{"JSON", `{"a":{"b":1},"c":"x"}`, `{}`},
	{"JSON(a UInt8)", `{"a":1,"z":[1,2]}`, `{"a":2}`},
	{"Nullable(JSON)", `{"a":1}`, `null`},
	{"Nullable(UUID)", `null`, `"00112233-4455-6677-8899-aabbccddeeff"`},
	{"Nullable(Enum8('a' = 5))", `"a"`, `null`},
	{"LowCardinality(String)", `"a"`, `""`},
	{"LowCardinality(Nullable(String))", `""`, `null`},
	{"LowCardinality(FixedString(2))", `"de"`, `"fr"`},
	{"LowCardinality(Nullable(UInt32))", `0`, `77`},
	{"LowCardinality(UUID)", `"00112233-4455-6677-8899-aabbccddeeff"`, `null`},
	{"Array(LowCardinality(Nullable(String)))", `["a",null,"a"]`, `[]`},
	{"Array(LowCardinality(String))", `[]`, `[]`},
	{"Array(Array(Nullable(Int32)))", `[[1,null],[],[3]]`, `[[]]`},
	{"Array(JSON)", `[{"a":1},{}]`, `[]`},
	{"Map(LowCardinality(String), Array(UUID))", `{"k":["00112233-4455-6677-8899-aabbccddeeff"],"l":[]}`, `{}`},
	{"Map(UInt8, Map(String, Nullable(Decimal(18, 4))))", `{"1":{"a":1.5,"b":null}}`, `{"2":{}}`},
	{"Tuple(Int8, String)", `[1,"a"]`, `[2,"b"]`},
	{"Tuple(`a b` LowCardinality(String), j JSON, e Enum8('x' = 0, 'y' = 4), t Tuple(n Nullable(Int8), l Array(String)))", `{"a b":"x","e":"y","j":{"q":1},"t":{"l":["s"]}}`, `{"t":{"n":1}}`},
	{"Tuple()", `[]`, `[]`},
	{"Nested(a Int8, b LowCardinality(String))", `[{"a":1,"b":"x"},{"a":2}]`, `[]`},
	{"SimpleAggregateFunction(sum, UInt64)", `5`, `6`},
}

func typeCasesOfServer(t *testing.T) [][]string {
	harness.Must(t, errShared)
	return slices.DeleteFunc(slices.Clone(typeCases), func(c []string) bool { return serverLacks(commas(c)) })
}

func TestEveryTypeRoundTrips(t *testing.T) {
	cases := typeCasesOfServer(t)

	var columns, first, second []string
	for i, c := range cases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c[0]))
		first, second = append(first, fmt.Sprintf(`"c%d":%s`, i, c[1])), append(second, fmt.Sprintf(`"c%d":%s`, i, c[2]))
	}

	onBothProtocols(t, func(f *fixture) {
		for _, name := range []string{"t", "oracle"} {
			f.db.Exec("CREATE TABLE " + name + " (id UInt8, gap UInt8 DEFAULT id + 1, " + commas(columns) + ")" + plain +
				" COMMENT '' SETTINGS flatten_nested = 0, allow_suspicious_low_cardinality_types = 1")
		}

		// Leaving gap out of some rows takes the same columns through input().
		for id, gap := range []string{`"gap":9,`, ""} {
			full := lines(
				fmt.Sprintf(`{"id":%d,%s%s}`, 10*id, gap, commas(first)),
				fmt.Sprintf(`{"id":%d,"gap":9}`, 10*id+1),
				fmt.Sprintf(`{"id":%d,"gap":9,%s}`, 10*id+2, commas(second)),
			)

			bare := lines(fmt.Sprintf(`{"id":%d,"gap":9}`, 10*id+3))
			f.must(f.publish(fmt.Sprint(id), full, bare, full))
			f.db.Exec("INSERT INTO oracle FORMAT JSONEachRow " + strings.Repeat(strings.Join(full.lines, "\n"), 2) + bare.lines[0])
		}

		got, want := f.db.Query("SELECT * FROM t ORDER BY id"), f.db.Query("SELECT * FROM oracle ORDER BY id")
		if len(got) != 14 || len(want) != 14 {
			f.Fatalf("got %d rows, and the oracle %d", len(got), len(want))
		}

		for row := range want {
			for i := range want[row] {
				if got[row][i] != want[row][i] {
					f.Errorf("row %d, %s: got %s, want %s", row, cases[max(i-2, 0)][0], got[row][i], want[row][i])
				}
			}
		}
	})
}

func TestLargeBlocksWithEveryCompression(t *testing.T) {
	const n = 70_000
	big := strings.Repeat("0123456789", 30_000)
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32, s String, few LowCardinality(String), many LowCardinality(String), a Array(Nullable(UInt32))," +
			" wide UInt64, kind String)" + plain)
		layout := f.describe()

		records := numbered(0, n, `{"id":%d,"wide":%[1]d,"kind":"KIND","s":"s%[1]d","many":"m%[1]d","a":[%[1]d,null]}`)

		for i, line := range records.lines {
			records.lines[i] = strings.Replace(line, "KIND", fmt.Sprint("one of the kinds: ", i*i/7%300), 1)
		}

		rows := build(f, layout.Columns, records)

		last := build(f, layout.Columns, lines(fmt.Sprintf(`{"id":%d,"s":%q,"few":"x"}`, n, big)))
		for _, method := range []string{"none", "lz4", "zstd"} {
			unit := f.open(Options{DSN: f.dsn + "?compress=" + method}).Table("", "t").Begin(sink.UnitID{ID: method}, layout)
			for _, part := range []batch.Rows{{Batch: rows.Batch, To: 300}, {Batch: rows.Batch, From: 300, To: n}, last} {
				f.must(unit.Append(f.Context(), part))
			}

			f.must(unit.Publish(f.Context(), sink.Attempt{}))
			unit.Close()
			f.expectIDs(n + 1)
			f.expect("SELECT countIf(s = 's' || toString(id) AND many = 'm' || toString(id) AND a = [id, NULL] AND few = ''),"+
				" countIf(s = repeat('0123456789', 30000) AND few = 'x'), uniq(_part) FROM t", fmt.Sprint(n, "|1|1"))
			f.expect("SELECT countIf(wide = id AND kind = 'one of the kinds: ' || toString(intDiv(wide * wide, 7) % 300)) FROM t", fmt.Sprint(n))
			f.db.Exec("TRUNCATE t")
		}
	})
}

// Over HTTP the count of columns follows the statement, where it could pass for white space or a semicolon.
func TestAnyNumberOfColumns(t *testing.T) {
	f := newFixture(t, shared, "http")
	var columns, members []string
	for i := range 130 {
		columns, members = append(columns, fmt.Sprintf("c%d UInt8", i)), append(members, fmt.Sprintf(`"c%d":1`, i))
	}

	f.db.Exec("CREATE TABLE t (" + commas(columns) + ") ENGINE = Memory")

	for _, n := range []int{0, 9, 10, 13, 32, 39, 59, 130} {
		f.must(f.publish("u", lines("{"+commas(members[:n])+"}")))
		f.expect("SELECT arraySum([*]) FROM t", fmt.Sprint(n))
		f.db.Exec("TRUNCATE t")
	}
}

func TestAbsentMeansDefault(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec(`CREATE TABLE t (id UInt32, tier LowCardinality(String) DEFAULT 'fr\'ee', n Nullable(Int32) DEFAULT -7, ok Bool DEFAULT true,
			price Decimal(9, 2) DEFAULT 1.5, e Enum8('a' = 1, 'b' = 2) DEFAULT 'b', none Nullable(String))` + plain)
		f.must(f.publish("constants", lines(`{"id":1,"tier":"pro","n":1,"ok":false,"price":2,"e":"a","none":"x"}`, `{"id":2}`, `{"id":3,"tier":null,"n":null}`), lines(`{"id":4}`)))
		f.must(f.publish("nothing", lines(`{}`)))
		f.expect("SELECT * FROM t ORDER BY id", `0|fr'ee|-7|true|1.5|b|\N`, `1|pro|1|false|2|a|x`, `2|fr'ee|-7|true|1.5|b|\N`, `3|fr'ee|\N|true|1.5|b|\N`, `4|fr'ee|-7|true|1.5|b|\N`)

		docType := "JSON"
		if serverLacks(docType) {
			docType = "String"
		}

		f.db.Exec("DROP TABLE t", `CREATE TABLE t (id UInt32, name String EPHEMERAL 'anon', type UInt32 ALIAS id * 2, m UInt32 MATERIALIZED id + 100,
			a UInt32 DEFAULT type + m, b Nullable(UInt32) DEFAULT a + 1, greeting LowCardinality(String) DEFAULT 'hi ' || name,
			ratio UInt32 DEFAULT intDiv(10, id), luck UInt64 DEFAULT rand64(), echo UInt64 DEFAULT luck, at DateTime DEFAULT '2024-01-01 09:00:00',
			tags Array(String) DEFAULT ['x'], doc `+docType+` DEFAULT '{"k":1}')`+plain)

		unit := lines(`{"id":0,"name":"bo","a":5,"b":null,"greeting":"yo","ratio":3,"echo":1,"at":5,"tags":[],"doc":{"z":2}}`, `{"id":1,"name":"al","a":7}`, `{"id":2}`)
		for range 2 {
			f.must(f.publish("expressions", unit))
		}

		f.expect("SELECT id, m, a, b, greeting, ratio, echo = luck, toUInt32(at), tags, doc FROM t ORDER BY id",
			`0|100|5|\N|yo|3|0|5|[]|{"z":2}`, `1|101|7|8|hi al|10|1|1704067200|['x']|{"k":1}`, `2|102|106|107|hi anon|5|1|1704067200|['x']|{"k":1}`)
	})
}

func TestFlattenedNested(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt8, n Nested(a Int8, b String, c Nullable(Int8)))" + plain)
		unit := f.unit("u", lines(`{"id":0,"n.a":[1,2],"n.b":["x","y"]}`, `{"id":1,"n.a":[3]}`, `{"id":2}`, `{"id":3,"n.a":[1],"n.b":[]}`))
		f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "differ in length", 3)
		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.expect("SELECT * FROM t ORDER BY id", "0|[1,2]|['x','y']|[NULL,NULL]", "1|[3]|['']|[NULL]", "2|[]|[]|[]")
	})
}

func TestUnsupportedColumns(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (p AggregateFunction(sum, Int8), id UInt8)" + plain)
	f.must(f.publish("unfilled", lines(`{"id":0,"p":null}`)))
	f.expectIDs(1)
}

func TestAwkwardNames(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		const name, quoted = "it's a `t`, \\ ?{x:y}", "`it's a \\`t\\`, \\\\ ?{x:y}`"

		other := shared.Database(f.T)
		other.Exec("CREATE TABLE " + quoted + " (wrong UInt8) ENGINE = Memory")
		f.db.Exec("CREATE TABLE " + quoted + " (`a'b\\\\,\\`c` Enum8('a,b' = 1, 'c)' = 2) COMMENT 'back\\\\slash \\' \\n', `select` String DEFAULT toString(`a'b\\\\,\\`c`), " +
			positions + ", CONSTRAINT `no, 'x'` CHECK `select` != 'x')" + plain)
		f.table = f.open(Options{}).Table("", name)
		run := records{topic: "o'clock\\", lines: []string{"{\"a'b\\\\,`c\":\"c)\"}", `{"select":"y"}`, `{"select":"x"}`}}
		unit := f.unit("to'ken\\", run)
		f.expectRefused(unit.Publish(f.Context(), sink.Attempt{}), "no, 'x'", 2)

		for range 2 {
			f.must(unit.Publish(f.Context(), sink.Attempt{InDoubt: true}))
		}

		f.expect("SELECT * EXCEPT _timestamp FROM "+quoted+" ORDER BY _offset", `c)|c)|o'clock\|0|0`, `a,b|y|o'clock\|0|1`)
	})
}

const staleTable = "CREATE TABLE t (id UInt8, n Int64, d Decimal(18, 4), at DateTime64(6), s Nullable(String), x UInt8 DEFAULT id + 1%s)" + plain

var staleCases = []struct {
	name, change string
	// atLastMoment is set if the insert itself fails, when the change comes after the look at the table.
	atLastMoment bool
}{
	{"narrowed", "ALTER TABLE t MODIFY COLUMN n Int32", true},
	{"scale", "ALTER TABLE t MODIFY COLUMN d Decimal(18, 2)", true},
	{"time", "ALTER TABLE t MODIFY COLUMN at DateTime64(3)", true},
	{"required", "ALTER TABLE t MODIFY COLUMN s String DEFAULT ''", true},
	{"enum", "ALTER TABLE t DROP COLUMN e; ALTER TABLE t ADD COLUMN e Enum8('b' = 1, 'a' = 2)", true},
	{"renamed", "ALTER TABLE t RENAME COLUMN n TO m", true},
	{"dropped", "ALTER TABLE t DROP COLUMN n", true},
	{"gone", "RENAME TABLE t TO old; CREATE TABLE t (id UInt8) ENGINE = Memory", true},
	{"default", "ALTER TABLE t MODIFY COLUMN x DEFAULT 5", false},
	{"recreated", "RENAME TABLE t TO old; CREATE TABLE t AS old", false},
}

func TestStaleInsertIsNeverCast(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		for _, c := range staleCases {
			extra, member := "", ""
			if c.name == "enum" {
				extra, member = ", e Enum8('a' = 1, 'b' = 2)", `,"e":"a"`
			}

			f.db.Exec("DROP TABLE IF EXISTS old", "DROP TABLE IF EXISTS t", fmt.Sprintf(staleTable, extra))
			row := `{"id":1,"n":4294967301,"d":1.2399,"at":"2024-01-01 00:00:00.123456","s":null` + member
			units := []sink.Unit{f.unit("direct", lines(row+"}")), f.unit("input", lines(row+"}", row+`,"x":1}`))}
			before := f.table.(*table).snapshot()
			f.db.Exec(strings.Split(c.change, ";")...)

			for _, u := range units {
				errs := []error{u.Publish(f.Context(), sink.Attempt{})}
				if c.atLastMoment {
					errs = append(errs, f.sendUnchecked(u.(*insertion), before))
				}

				for _, err := range errs {
					if !errors.Is(err, sink.ErrStale) {
						f.Errorf("%s, %s: got %v", c.name, u.(*insertion).id, err)
					}
				}
			}

			f.expect("SELECT id FROM t")
		}

		unit := f.unit("u", lines(`{"id":0}`))
		f.db.Exec("ALTER TABLE t ADD COLUMN added UInt8 DEFAULT 4 FIRST")
		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.expect("SELECT added, id FROM t", "4|0")
		unit = f.unit("v", lines(`{"id":1}`))
		f.db.Exec("DROP TABLE t")
		f.expectStale(unit.Publish(f.Context(), sink.Attempt{}))
	})
}

// sendUnchecked inserts as if the table had changed just after Publish looked at it.
func (f *fixture) sendUnchecked(u *insertion, seen *snapshot) error {
	s := u.table.sink
	return s.withSession(f.Context(), func(session *wire.Session) error {
		p := publication{insertion: u, reading: reading{session, s.lastServer.Load()}, now: seen}
		return p.send(f.Context(), u.rows, u.id)
	})
}

func TestBlockIsInOrderOfPosition(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt8) ENGINE = Memory")
	run := func(topic string, partition int32, id int) records {
		return records{topic: topic, partition: partition, lines: ids(id, id+1).lines}
	}

	f.must(f.publish("u", run("b", 0, 4), run("a", 1, 2), run("a", 0, 0), run("a", 1, 3), run("a", 0, 1)))
	f.expect("SELECT groupArray(id) FROM t", "[0,1,2,3,4]")
}

func TestPlansAreBuiltOncePerShape(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt8, a String DEFAULT 'x', b String)" + plain)
	planFor := func(r records) *plan {
		columns := f.describe().Columns
		p, err := f.table.(*table).snapshot().plan(columns, []batch.Rows{build(f, columns, r)}, true)
		f.must(err)

		return p
	}

	first := planFor(ids(0, 5))
	f.expectPhrases(first.sql, "(`id`) FORMAT Native")

	if planFor(lines(`{"id":9,"b":null}`)) != first {
		t.Error("the same columns gave another plan")
	}

	f.expectPhrases(planFor(lines(`{"id":1,"a":"y"}`, `{"id":2}`)).sql, "(`id`, `a`) FORMAT Native")
	f.db.Exec("ALTER TABLE t MODIFY COLUMN id UInt16")

	if again := planFor(ids(0, 5)); again.columns[0].Declared != "UInt16" {
		t.Errorf("a changed column kept its plan: %+v", again.columns)
	}
}
