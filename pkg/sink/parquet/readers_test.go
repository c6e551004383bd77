package parquet

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/test/harness"
)

//go:embed testdata/readers.py
var readersScript string

// A reading is each reader's columns, as text.
type reading map[string]map[string][]*string

func python[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(harness.RunPython(t, readersScript, args...)), &result))

	return result
}

var (
	timeSuffix = regexp.MustCompile(`(\.\d*?)0*(Z|)$`)
	number     = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
)

// canonical removes the differences in how readers spell one value.
func canonical(text *string) string {
	switch {
	case text == nil || *text == harness.Null:
		return "null"
	case number.MatchString(*text):
		exact, _ := new(big.Rat).SetString(*text)
		return exact.RatString()
	case len(*text) > 18 && (*text)[4] == '-' && (*text)[13] == ':':
		return strings.TrimRight(timeSuffix.ReplaceAllString(*text, "$1"), ".Z")
	}

	return *text
}

func wantColumn(t *testing.T, what string, got []*string, want ...string) {
	t.Helper()

	if len(got) != len(want) {
		t.Errorf("%s: %d values, want %d", what, len(got), len(want))
		return
	}

	for i := range got {
		if canonical(got[i]) != canonical(&want[i]) {
			t.Errorf("%s, row %d: got %s, want %s", what, i, canonical(got[i]), want[i])
		}
	}
}

func unquoted(value string) string {
	var text string
	if json.Unmarshal([]byte(value), &text) != nil || value == "null" {
		return value
	}

	return text
}

func clickHouseColumn(db *harness.Database, query string) (values []*string) {
	for _, row := range db.Query(query) {
		values = append(values, &row[0])
	}

	return values
}

type typeCase struct {
	name, typ string
	// values are JSON. want is what is read back, if that is not their text.
	values, want [2]string
	// clickHouse is the expression that gives that text there.
	clickHouse string
}

var nines = strings.Repeat("9", 76)

var typeCases = []typeCase{
	{typ: "Bool", values: [2]string{"true", "false"}},
	{typ: "Int8", values: [2]string{"-128", "127"}},
	{typ: "Int16", values: [2]string{"-32768", "32767"}},
	{typ: "Int32", values: [2]string{"-2147483648", "2147483647"}},
	{typ: "Int64", values: [2]string{"-9223372036854775808", "9223372036854775807"}},
	{typ: "Int128", values: [2]string{"-170141183460469231731687303715884105728", "170141183460469231731687303715884105727"}},
	{typ: "Int256", values: [2]string{"-57896044618658097711785492504343953926634992332820282019728792003956564819968", "0"}},
	{typ: "UInt8", values: [2]string{"255", "1"}},
	{typ: "UInt16", values: [2]string{"65535", "1"}},
	{typ: "UInt32", values: [2]string{"4294967295", "1"}},
	{typ: "UInt64", values: [2]string{"18446744073709551615", "1"}},
	{typ: "UInt128", values: [2]string{"340282366920938463463374607431768211455", "10000000000000000000"}},
	{typ: "UInt256", values: [2]string{"115792089237316195423570985008687907853269984665640564039457584007913129639935", "1"}},
	{typ: "Float32", values: [2]string{"-1.5", "0.1"}},
	{typ: "Float64", values: [2]string{"-1.7976931348623157e308", "5e-324"}},
	{typ: "Decimal(9,2)", values: [2]string{"-9999999.99", "0.01"}},
	{typ: "Decimal(18,4)", values: [2]string{"-99999999999999.9999", "1244.38"}},
	{typ: "Decimal(38,10)", values: [2]string{"-" + nines[:28] + "." + nines[:10], "0.0000000001"}},
	{name: "over38digits", typ: "Decimal(76,20)", values: [2]string{"-" + nines[:56] + "." + nines[:20], "1.5"}},
	{typ: "LowCardinality(String)", values: [2]string{`""`, `"漆器 \"q\"\n\u0000"`}},
	{name: "binary", typ: "String", values: [2]string{`"\u0000é"`, `""`}, want: [2]string{"00c3a9", ""}, clickHouse: "lower(hex(%s))"},
	{typ: "FixedString(3)", values: [2]string{`"éz"`, `"j"`}, want: [2]string{"c3a97a", "6a0000"}, clickHouse: "lower(hex(%s))"},
	{typ: "UUID", values: [2]string{`"3210bc50-e007-42ce-a80f-ac08907677c6"`, `"ffffffff-0000-0000-0000-000000000001"`}},
	{typ: "Date", values: [2]string{`"1970-01-01"`, `"2149-06-06"`}},
	{typ: "Date32", values: [2]string{`"1900-01-01"`, `"2299-12-31"`}},
	{name: "far_date", typ: "Date32", values: [2]string{`"0001-01-01"`, `"9999-12-31"`}},
	{typ: "DateTime", values: [2]string{`"1970-01-01 00:00:00"`, `"2106-02-07 06:28:15"`}},
	{typ: "DateTime64(0)", values: [2]string{`"1969-12-31 23:59:59"`, `"2299-12-31 23:59:59"`}},
	{typ: "DateTime64(2)", values: [2]string{`"1969-12-31 23:59:59.99"`, `"2026-01-31 01:02:03.45"`}},
	{typ: "DateTime64(3)", values: [2]string{`"0001-01-01 00:00:00.001"`, `"9999-12-31 23:59:59.999"`}},
	{typ: "DateTime64(4)", values: [2]string{`"1900-01-01 00:00:00.0001"`, `"2026-01-31 01:02:03.4567"`}},
	{
		typ: "DateTime64(6, 'Asia/Tokyo')", values: [2]string{`"2026-01-31 09:00:00.000001"`, `"2026-01-31T01:02:03.456789+01:00"`},
		want: [2]string{"2026-01-31 00:00:00.000001", "2026-01-31 00:02:03.456789"},
	},
	{typ: "DateTime64(7)", values: [2]string{`"1900-01-01 00:00:00.0000001"`, `"2026-01-31 01:02:03.4567891"`}},
	{typ: "DateTime64(9)", values: [2]string{`"1969-12-31 23:59:59.999999999"`, `"2262-01-31 01:02:03.456789123"`}},
	{typ: "Enum8('low' = -3, 'high' = 7)", values: [2]string{`"high"`, `"low"`}},
	{typ: "Enum16('a' = -300, 'b' = 300)", values: [2]string{`"a"`, `"b"`}},
	{typ: "IPv4", values: [2]string{`"192.0.2.1"`, `"255.0.0.0"`}},
	{typ: "IPv6", values: [2]string{`"2001:db8::1"`, `"::ffff:192.0.2.1"`}},
	{typ: "JSON", values: [2]string{`{"a":{"b":"x"}}`, `{}`}},
	{name: "nested_list", typ: "Array(Array(Int32))", values: [2]string{`[[1,null],[],[2]]`, `[]`}},
	{name: "nested_map", typ: "Map(String, Array(String))", values: [2]string{`{"a":["x",null],"b":[]}`, `{}`}},
	{name: "nested_struct", typ: "Tuple(z Int32, a Tuple(b String))", values: [2]string{`{"z":1,"a":{"b":"x"}}`, `{"z":2,"a":{"b":""}}`}},
	{name: "nested_unnamed", typ: "Tuple(Int32, String)", values: [2]string{`[1,"x"]`, `[2,""]`}, want: [2]string{`{"1":1,"2":"x"}`, `{"1":2,"2":""}`}},
}

func (c typeCase) column() string {
	if c.name != "" {
		return c.name
	}

	return "c_" + regexp.MustCompile(`\W+`).ReplaceAllString(c.typ, "_")
}

// everyType returns the columns of typeCases, and four records: two of values, one of nulls and an empty one.
func everyType() (columns string, records []string) {
	var declarations []string
	var members [4][]string
	for _, c := range typeCases {
		declarations = append(declarations, c.column()+" "+c.typ)
		for i, value := range []string{c.values[0], c.values[1], "null"} {
			members[i] = append(members[i], strconv.Quote(c.column())+":"+value)
		}
	}

	for _, m := range members {
		records = append(records, "{"+strings.Join(m, ",")+"}")
	}

	return strings.Join(declarations, ", ") + ", " + positionColumns, records
}

func TestThreeReadersGetEveryTypeBack(t *testing.T) {
	t.Parallel()
	columns, records := everyType()
	f := newFixture(t, t.TempDir(), Options{}, columns)
	f.deliver("a", records...)

	read, db := python[[]reading](t, "as_text", f.url)[0], harness.ClickHouse(t)
	for _, c := range typeCases {
		name, want := c.column(), []string{c.want[0], c.want[1], "null", "null"}
		if c.want == [2]string{} {
			want[0], want[1] = unquoted(c.values[0]), unquoted(c.values[1])
		}

		wantColumn(t, "pyarrow, "+name, read["pyarrow"][name], want...)

		if name == "over38digits" { // DuckDB has no such decimal
			wantColumn(t, "DuckDB, "+name, read["duckdb"][name], "-1e56", "1.5", "null", "null")
		} else {
			wantColumn(t, "DuckDB, "+name, read["duckdb"][name], want...)
		}

		expression, rows := "toString(%s)", 4
		if name == "far_date" { // beyond its Date32, so it must be asked for the days
			days := clickHouseColumn(db, "SELECT far_date FROM file('"+f.url+"/*.parquet', Parquet, 'far_date Nullable(Int32)')")
			wantColumn(t, "ClickHouse, "+name, days, "-719162", "2932896", "null", "null")

			continue
		} else if c.clickHouse != "" {
			expression = c.clickHouse
		} else if strings.HasPrefix(name, "nested") { // its lists and maps cannot be null
			expression, rows = "toJSONString(%s)", 2
		}

		query := fmt.Sprintf("SELECT "+expression+" FROM file('%s/*.parquet') ORDER BY _offset LIMIT %d", name, f.url, rows)
		wantColumn(t, "ClickHouse, "+name, clickHouseColumn(db, query), want[:rows]...)
	}

	for reader, columns := range read {
		wantColumn(t, reader, columns["_topic"], "events", "events", "events", "events")
		wantColumn(t, reader, columns["_partition"], "3", "3", "3", "3")
		wantColumn(t, reader, columns["_offset"], "0", "1", "2", "3")
		wantColumn(t, reader, columns["_timestamp"][1:3], "2026-01-31 23:59:59", "2026-02-01 00:00:00")
	}

	// All but Bool, JSON, UUID, which the script cannot order, and the four nested types; plus the position.
	equal(t, python[int](t, "statistics", f.url), len(typeCases)-7+4)

	for i, field := range f.files()[0].Schema().Fields() {
		equal(t, field.Name(), f.description.Columns.Fields()[i].Name)
	}
}

func TestAllowedChangesAreReadTogether(t *testing.T) {
	t.Parallel()
	cases := []struct{ from, old, to, new string }{
		{"Int32", "2147483647", "Int64", "9223372036854775807"},
		{"UInt32", "4294967295", "Int64", "-9223372036854775807"},
		{"Int64", "-9223372036854775807", "Int128", "18446744073709551615"},
		{"UInt64", "18446744073709551615", "Decimal(38,18)", "1.5"},
		{"Int128", "-1", "Int256", nines},
		{"Int32", "2147483647", "Float64", "1.25"},
		{"Float32", "1.25", "Float64", "0.1"},
		{"Decimal(9,2)", "1.25", "Decimal(30,4)", "12345678901234567890.1234"},
		{"Date", `"2026-01-01"`, "Date32", `"1901-01-01"`},
		{"DateTime", `"2026-01-01 01:02:03"`, "DateTime64(9)", `"2026-01-01 01:02:03.456789123"`},
		{"Enum8('a' = 1)", `"a"`, "Enum8('a' = 1, 'b' = 2)", `"b"`},
		{"Map(String, Int8)", `{"a":1}`, "Map(String, Int32)", `{"a":2147483647}`},
		{"Tuple(a Int8)", `{"a":1}`, "Tuple(a Int32, b String)", `{"a":2,"b":"x"}`},
	}

	args := []string{"as_text"}
	for _, c := range cases {
		f := newFixture(t, t.TempDir(), Options{}, "v "+c.from)
		f.deliver("a", `{"v":`+c.old+`}`)
		f.apply(ddl.Change{Kind: ddl.Widen, From: f.description.Columns.Fields()[0], To: parseColumns(t, "v "+c.to)[0]})
		f.add("added String")
		f.deliver("b", `{"v":`+c.new+`,"added":"x"}`)
		args = append(args, f.url)
	}

	db := harness.ClickHouse(t)
	for i, read := range python[[]reading](t, args...) {
		c := cases[i]
		for reader, columns := range read {
			wantColumn(t, reader+", "+c.from+" to "+c.to, columns["v"], unquoted(c.old), unquoted(c.new))
			wantColumn(t, reader+", added", columns["added"], "null", "x")
		}

		query, want := "SELECT toString(v) FROM file('%s/*.parquet')", unquoted(c.old)
		switch parseColumns(t, "v "+c.to)[0].Type.Kind {
		case schema.Map:
			query = "SELECT toJSONString(v) FROM file('%s/*.parquet')"
		case schema.Tuple: // ClickHouse does not unite structs unless it is told the newer type
			query, want = "SELECT toJSONString(v) FROM file('%s/*.parquet', Parquet, 'v "+c.to+"')", `{"a":1,"b":""}`
		default:
		}

		query = fmt.Sprintf(query, args[i+1]) + " ORDER BY _file SETTINGS schema_inference_mode = 'union'"
		wantColumn(t, "ClickHouse, "+c.from+" to "+c.to, clickHouseColumn(db, query), want, unquoted(c.new))
	}
}

func TestHostilePartitionValuesAreReadBack(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é/", 150)
	values := []string{"../x", "a/b", "..", "x.parquet", "a=b&c%2F +?*:\\\n\x00", "漆器", "null", "_sinkd", long, long + "x", ""}

	var records []string
	for i, value := range values {
		text, err := json.Marshal(value)
		must(t, err)
		records = append(records, fmt.Sprintf(`{"id":%d,"c":%s,"at":"2026-01-31T23:30:00-01:00"}`, i, text))
	}

	parent := t.TempDir()
	f := newFixture(t, parent+"/table", Options{PartitionBy: []string{"c", "dt=day(at)"}}, "id Int64, c String, at String")
	f.deliver("a", records...)

	everything := newFixture(t, parent, Options{}, "").files()
	equal(t, len(everything), len(values))

	for _, file := range everything {
		if !regexp.MustCompile(`^table/c=[^/]+/dt=2026-02-01/part-a-\d+\.parquet$`).MatchString(file.Path) || strings.Contains(file.Path, ".parquet/") {
			t.Errorf("a file is at %s", file.Path)
		}
	}

	for reader, columns := range python[[]reading](t, "partitioned", f.url)[0] {
		if strings.HasSuffix(reader, "off") {
			wantColumn(t, reader, columns["_c"], values...)
			continue
		}

		// These readers prefer the folder, which cannot hold the last three.
		wantColumn(t, reader, columns["c"][:len(values)-3], values[:len(values)-3]...)
		wantColumn(t, reader, columns["dt"][:1], "2026-02-01")
	}
}

func TestFoldersNamedAfterColumnsNeedNoReaderOptions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{PartitionBy: []string{"country", "shop", "topic"}},
		"id Int64, country String, shop Int64, topic String, "+positionColumns)
	f.deliver("a", `{"id":1,"country":"DE","shop":7,"topic":"x"}`, `{"id":2,"country":"Åland","shop":8,"topic":"y"}`)
	want := map[string][]string{
		"country": {"DE", "Åland"}, "_country": {"DE", "Åland"}, "shop": {"7", "8"}, "_shop": {"7", "8"},
		"topic": {"x", "y"}, "__topic": {"x", "y"}, "_topic": {"events", "events"},
	}

	read, db := python[reading](t, "by_default", f.url), harness.ClickHouse(t)
	for name, values := range want {
		for reader, columns := range read {
			wantColumn(t, reader+", "+name, columns[name], values...)
		}

		query := fmt.Sprintf("SELECT toString(%s) FROM (SELECT * FROM file('%s/**/*.parquet')) ORDER BY id", name, f.url)
		wantColumn(t, "ClickHouse, "+name, clickHouseColumn(db, query), values...)
	}
}
