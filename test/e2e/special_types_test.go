package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// specialTypes has, for each type, an expression over the column c, and then pairs of a value and what that gives for it.
var specialTypes = [][]string{
	{
		"Variant(String, Int32, Float64, Bool, Array(Int8), Array(String), Tuple(a Int8), Map(String, UUID), LowCardinality(FixedString(2)))",
		"concat(toString(variantType(c)), ' ', toJSONString(c))",
		`"42"`, `String "42"`, `42`, `Int32 42`, `2.5`, `Float64 2.5`, `true`, `Bool true`, `[1,2]`, `Array(Int8) [1,2]`, `[1,"a"]`, `Array(String) ["1","a"]`,
		`{"a":1}`, `Tuple(a Int8) {"a":1}`, `{"a":1,"b":2}`, `String "{\"a\":1,\"b\":2}"`,
	},
	{"Array(Variant(Date, UInt8, LowCardinality(String)))", "toJSONString(c)", `[1,null,"x",300]`, `[1,null,"x","300"]`},
	{
		"Dynamic", "toString(tuple(dynamicType(c), c))",
		`1`, `('Int64',1)`, `"1955-05-05"`, `('String','1955-05-05')`, `true`, `('Bool',true)`, `0.1`, `('Float64',0.1)`, `null`, `('None',NULL)`,
		`18446744073709551615`, `('UInt64',18446744073709551615)`, `-18446744073709551615`, `('Int256',-18446744073709551615)`,
		`-0.12345678901234567890123`, `('Decimal(76, 23)',-0.12345678901234567890123)`,
		`[1,true,null,["a"]]`, `('Array(Dynamic)',[1,true,NULL,['a']])`, `{"a":{"b":[]}}`, `('Map(String, Dynamic)',{'a':{'b':[]}})`,
	},
	{"Map(String, Dynamic(max_types=2))", "toString(c)", `{"a":1,"b":null,"c":"x"}`, `{'a':1,'b':NULL,'c':'x'}`},
	{"Point", "toString(c)", `[13.4,52.5]`, `(13.4,52.5)`, `{"lat":52.5,"lon":13.4}`, `(13.4,52.5)`},
	{"Ring", "toString(c)", `[[0,0],[1,2]]`, `[(0,0),(1,2)]`},
	{"MultiLineString", "toString(c)", `[[[0,0],[1,2]],[]]`, `[[(0,0),(1,2)],[]]`},
	{"MultiPolygon", "toString(c)", `[[[[0,0],[1,2]]]]`, `[[[(0,0),(1,2)]]]`},
	{"Geometry", "wkt(c)", `[1,2]`, `POINT(1 2)`, `[[0,0],[1,2]]`, `LINESTRING(0 0,1 2)`},
	{"BFloat16", "toString(c)", `1.5`, `1.5`, `259`, `260`},
	{"Time", "toString(c)", `"12:30"`, `12:30:00`, `"-100:00:01"`, `-100:00:01`, `61`, `00:01:01`},
	{"Nullable(Time64(3))", "toString(c)", `"01:02:03.4567"`, `01:02:03.456`, `1.5`, `00:00:01.500`},
	{"IntervalDay", "toString(c)", `3`, `3`},
}

func TestEveryTypeOfPlainDataIsWritten(t *testing.T) {
	t.Parallel()
	columns := []string{"id UInt32", "state AggregateFunction(sum, Int8)"}

	r := newRig(t, harness.FakeKafka(t), 1)
	settings := r.db.Value(`SELECT arrayStringConcat(groupArray(name || ' = 1'), ', ') FROM system.settings WHERE NOT is_obsolete AND name IN (
		'allow_suspicious_variant_types', 'allow_suspicious_low_cardinality_types', 'enable_time_time64_type',
		'allow_experimental_variant_type', 'allow_experimental_dynamic_type')`)

	// Older servers lack some types. To them Geometry is another name for String.
	known := r.db.Value("SELECT groupArray(name) FROM system.data_type_families WHERE alias_to = ''")
	types := slices.DeleteFunc(slices.Clone(specialTypes), func(typ []string) bool {
		family, _, _ := strings.Cut(strings.TrimPrefix(typ[0], "Nullable("), "(")
		return !strings.Contains(known, "'"+family+"'")
	})
	t.Logf("the server has %d of %d types", len(types), len(specialTypes))

	var records []string
	for i, typ := range types {
		columns = append(columns, fmt.Sprintf("c%d %s", i, typ[0]))
		for pair := 2; pair < len(typ); pair += 2 {
			records = append(records, fmt.Sprintf(`{"id":%d,"c%d":%s}`, 100*i+pair, i, typ[pair]))
		}
	}

	r.db.Exec("CREATE TABLE t (" + strings.Join(columns, ", ") + ") ENGINE = MergeTree ORDER BY id" + deduplicating + " SETTINGS " + settings)
	r.produce(0, `{"id":9999,"state":1}`)
	r.produce(0, records...)
	expectContains(t, r.runOnce(0, r.deadLetterKey()), "AggregateFunction(sum, Int8), which sinkd cannot write")
	r.expect("SELECT count() FROM t", fmt.Sprint(len(records)))

	for i, typ := range types {
		var want []string
		for pair := 3; pair < len(typ); pair += 2 {
			want = append(want, typ[pair])
		}

		r.expect(fmt.Sprintf("SELECT %s FROM (SELECT id, c%d AS c FROM t WHERE intDiv(id, 100) = %[2]d) ORDER BY id", typ[1], i), want...)
	}
}

func TestAnAvroUnionKeepsItsBranchInAVariant(t *testing.T) {
	t.Parallel()
	r := newFormatRig(t)

	write := r.avroWriter(`{"name":"id","type":"int"},{"name":"v","type":["null","string","int"]}`)
	write(`{"id":1,"v":null}`)
	write(`{"id":2,"v":{"string":"7"}}`)
	write(`{"id":3,"v":{"int":7}}`)

	r.runOnce(0, "format: avro", `schema: {columns: {v: "Variant(String, Int32)"}}`)
	r.expect("SELECT variantType(v), toJSONString(v) FROM t ORDER BY id", "None|"+harness.Null, `String|"7"`, "Int32|7")
}

func TestConfiguredColumnsHaveTheirCodecsAndDefaults(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.produce(0, `{"n":1,"v":1,"at":[1,2],"process.args":["a"],"process.env":["b","c"],"props":"{\"email\":\"a@b\",\"k\":1}"}`, `{"n":2,"v":"x"}`)

	props := "JSON"
	if r.lacksJSON() {
		props = `"String DEFAULT '{}'"`
	}

	r.runOnce(0, `schema: {exclude: [props.email], columns: {n: "Int32 CODEC(Delta, ZSTD(3))", twice: "Int64 DEFAULT n * 2", `+
		`v: "Variant(String, Int64)", at: Point, props: `+props+`}}`)

	r.expect("SELECT n, twice, v, at, `process.args`, `process.env`, props FROM t ORDER BY n",
		`1|2|1|(1,2)|["a"]|["b","c"]|{"k":1}`, "2|4|x|(0,0)|"+harness.Null+"|"+harness.Null+"|{}")
	r.expect("SELECT compression_codec FROM system.columns WHERE database = currentDatabase() AND name = 'n'", "CODEC(Delta(4), ZSTD(3))")
}

func (r *rig) lacksJSON() bool { return strings.HasPrefix(r.db.Value("SELECT version()"), "24.8.") }

func TestTextInAJSONColumnIsNeverTakenForATime(t *testing.T) {
	t.Parallel()
	const object = `{"at":"2026-01-31T12:00:00+01:00","born":"1955-05-05"}`

	for _, overHTTP := range []bool{false, true} {
		r := newRig(t, harness.FakeKafka(t), 1)
		if r.lacksJSON() {
			t.Skip("the server has no JSON type")
		}

		if overHTTP {
			r.dsn = r.db.HTTPDSN
		}

		r.db.Exec("CREATE TABLE t (j JSON, l Array(JSON)) ORDER BY ()" + deduplicating)
		r.produce(0, `{"j":`+object+`,"l":[`+object+`]}`)
		r.runOnce(0)
		r.expect("SELECT toJSONString(j), toJSONString(l[1]) FROM t", object+"|"+object)
	}
}
