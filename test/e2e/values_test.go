package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// everyType lists, for each column type, values that JSONEachRow also reads exactly.
var everyType = [][]string{
	{"Int8", "-128", "127", `"5"`, "true"}, {"UInt16", "65535", "0"}, {"Int32", "-2147483648"}, {"UInt64", "18446744073709551615", `"9007199254740993"`},
	{"Int128", "-170141183460469231731687303715884105728", "-1"}, {"UInt128", "340282366920938463463374607431768211455"},
	{"Int256", "-57896044618658097711785492504343953926634992332820282019728792003956564819968", `"12"`},
	{"UInt256", "115792089237316195423570985008687907853269984665640564039457584007913129639935"},
	{"Float32", "0.1", "3.4028234e38", "-0.0", "16777217"}, {"Float64", "0.1", "5e-324", "1.7976931348623157e308", `"2.5"`, `"nan"`, `"-inf"`},
	{"Decimal(9,2)", "9999999.99", "-0.01", "3"}, {"Decimal(18,4)", `"1244.38"`, "1e2"}, {"Decimal(38,10)", "-9999999999999999999999999999.9999999999"},
	{"Decimal(76,38)", "12345678901234567890123456789012345678.12345678901234567890123456789012345678"},
	{"Bool", "true", "false", "1"}, {"String", `""`, `"a\"b\\\n\u00e9\ud83d\ude00\u0000"`, "1.50", "true", `{"a":[1,2]}`},
	{"FixedString(4)", `"abcd"`, `"é"`}, {"UUID", `"3210bc50-e007-42ce-a80f-ac08907677c6"`},
	{"Date", `"1970-01-01"`, `"2149-06-06"`, `"2024-02-29"`}, {"Date32", `"1900-01-01"`, `"1955-05-05"`, `"2299-12-31"`},
	{"DateTime", `"2024-07-01 12:00:00"`, `"2024-07-01T12:00:00+09:00"`, "1719835200", `"2106-02-07 06:28:15"`},
	{"DateTime('Asia/Tokyo')", `"2024-07-01 12:00:00"`, `"2024-07-01T12:00:00Z"`},
	{"DateTime64(3)", `"1955-05-05 01:02:03.456"`, `"2024-07-01T12:00:00.123456Z"`, `"1719835200.5"`},
	{"DateTime64(9, 'Europe/Berlin')", `"2024-07-01 12:00:00.123456789"`},
	{"Enum8('a,b' = 1, 'c)' = 0)", `"a,b"`, `"c)"`, "1"}, {"Nullable(Enum16('x' = -1000))", `"x"`},
	{"IPv4", `"192.0.2.1"`}, {"IPv6", `"2001:db8::1"`, `"192.0.2.1"`},
	{"Nullable(Int32)", "1"}, {"LowCardinality(String)", `"a"`, `"b"`, `"a"`}, {"LowCardinality(Nullable(String))", `"a"`, `""`},
	{"Array(Nullable(DateTime64(3)))", `["2024-01-02 03:04:05.678",null]`, "[]"}, {"Array(Array(LowCardinality(String)))", `[["a"],[],["b","a"]]`},
	{"Array(Int8)", "[1,null]"}, {"Map(String, Array(Nullable(Decimal(9,2))))", `{"a":[1.5,null],"":[]}`, "{}"}, {"Map(UInt16, UUID)", `{"7":"3210bc50-e007-42ce-a80f-ac08907677c6"}`},
	{"Tuple(a Int8, b Tuple(c Nullable(String), d Map(String, Bool)))", `{"b":{"d":{"k":true},"c":"x"},"a":1}`, `{"a":2}`},
	{"Tuple(Int8, String)", `[1,"a"]`}, {"Array(Tuple(k Enum8('e' = 4), v IPv4))", `[{"k":"e","v":"192.0.2.9"},{"k":4}]`},
	{"Nested(a Int8, b Nullable(String))", `[{"a":1,"b":"x"},{"a":2}]`, `{"a":[3],"b":["y"]}`},
	{"JSON", `{"a":{"b":1},"c":["x"]}`, "{}"}, {"Array(JSON)", `[{"a":1}]`},
	{"String DEFAULT 'free'", `"pro"`, `""`}, {"Nullable(Int32) DEFAULT 25", "1"}, {"Int64 DEFAULT id * 2", "0"}, {"Nullable(Int64) DEFAULT id + 1", "7"},
}

func TestEveryTypeAgreesWithJSONEachRow(t *testing.T) {
	t.Parallel()
	columns := []string{"id UInt32", "twice UInt64 MATERIALIZED id * 2", "named String ALIAS toString(id)"}

	var records []string
	for i, typ := range everyType {
		columns = append(columns, fmt.Sprintf("c%d %s", i, typ[0]))

		// Each record fills one column, so every column is also absent from most.
		for _, value := range append(typ[1:len(typ):len(typ)], "null") {
			if value != "null" || !strings.HasPrefix(typ[0], "Nested") {
				records = append(records, fmt.Sprintf(`{"id":%d,"c%d":%s}`, len(records), i, value))
			}
		}
	}

	for _, protocol := range []string{"native", "http"} {
		t.Run(protocol, func(t *testing.T) {
			r := newRig(t, harness.FakeKafka(t), 1)
			if protocol == "http" {
				r.dsn = r.db.HTTPDSN
			}

			r.db.Exec("CREATE TABLE t ("+strings.Join(columns, ", ")+") ORDER BY id", "CREATE TABLE reference AS t",
				"INSERT INTO reference SETTINGS date_time_input_format = 'best_effort', precise_float_parsing = 1, input_format_import_nested_json = 1 FORMAT JSONEachRow\n"+
					// JSONEachRow takes a Nested column only as an object of lists.
					strings.NewReplacer(`[{"a":1,"b":"x"},{"a":2}]`, `{"a":[1,2],"b":["x",null]}`).Replace(strings.Join(records, "\n")))

			r.produce(0, records...)

			// The host's zone must not matter.
			cmd := harness.SinkdCommand(t, "run", "--until-caught-up", "-c", r.config())
			cmd.Env = append(cmd.Env, "TZ=Asia/Tokyo")

			if p := harness.Start(t, cmd); p.Wait() != 0 {
				t.Fatal(p.Logs())
			}

			got, want := r.db.Query("SELECT *, twice, named FROM t ORDER BY id"), r.db.Query("SELECT *, twice, named FROM reference ORDER BY id")
			if len(got) != len(records) || len(want) != len(records) {
				t.Fatalf("%d and %d rows for %d records", len(got), len(want), len(records))
			}

			for row := range want {
				for column := range want[row] {
					if got[row][column] != want[row][column] {
						t.Errorf("%s: column %d is %s, want %s", records[row], column, got[row][column], want[row][column])
					}
				}
			}
		})
	}
}

func TestAliasColumnCostsOneMetadataRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8, twice UInt16 ALIAS id * 2) ORDER BY id" + deduplicating)

	for id := range 100 {
		r.produce(0, fmt.Sprintf(`{"id":%d,"twice":0}`, id))
	}

	p := r.start("batch: {max_rows: 10}", "schema: {new_fields: add}")
	r.waitMetric(100, "sinkd_records_total", "committed")
	r.expect("SELECT sum(twice) FROM t", "9900")

	reads, plans := r.metric("sinkd_stage_seconds_count", "describe"), r.metric("sinkd_plan_builds_total")
	if warnings := strings.Count(p.Logs(), "a field is ignored"); reads != 1 || plans != 1 || warnings != 1 || r.metric("sinkd_ignored_fields_total") != 100 {
		t.Errorf("%v metadata reads, %v plans and %d warnings", reads, plans, warnings)
	}
}

func TestNamesAreNeverSQL(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.produce(0, `{"a b":1,"select":"x"}`, "{\"q`'\\\"\\\\\\n); DROP TABLE t --\":2,\"é\":{\"k`\":3}}")
	r.runOnce(0)
	r.expect("SELECT * EXCEPT (_topic, _partition, _offset, _timestamp) FROM t ORDER BY _offset",
		"1|x|"+harness.Null+"|(NULL)", harness.Null+"|"+harness.Null+"|2|(3)")
}

func TestADotInTheTablesNameIsKeptAndWarnedOf(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.produce(0, `{"id":1}`)
	expectContains(t, r.runOnce(0, fmt.Sprintf("clickhouse: {dsn: %q, table: shop.orders}", r.dsn)), "name a database in clickhouse.database")
	r.expect("SELECT id FROM `shop.orders`", "1")
}
