package connect

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

var prefixes = strings.NewReplacer(`"K.`, `"org.apache.kafka.connect.data.`, `"T.`, `"io.debezium.time.`, `"D.`, `"io.debezium.data.`)

// oneField returns a message whose only field, v, has the members of a schema node.
func oneField(node, value string) []byte {
	return fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":"v",%s}]},"payload":{"v":%s}}`, prefixes.Replace(node), value)
}

func named(physical, name string) string { return fmt.Sprintf(`"type":%q,"name":%q`, physical, name) }

func structure32(name string, members ...string) string {
	for i, member := range members {
		member, physical, typed := strings.Cut(member, ":")
		if !typed {
			physical = "int32"
		}

		members[i] = fmt.Sprintf(`{"field":%q,"type":%q,"optional":true}`, member, physical)
	}

	return named("struct", name) + `,"fields":[` + strings.Join(members, ",") + "]"
}

var (
	money     = named("bytes", "K.Decimal") + `,"parameters":{"scale":"2","connect.decimal.precision":"10"}`
	variable  = structure32("D.VariableScaleDecimal", "scale", "value:bytes")
	structDay = structure32("T.StructuredDate", "year", "month", "day", "specialValue:string")
	structAt  = structure32("T.StructuredZonedTimestamp",
		"year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds", "zoneId:string", "specialValue:string", "precision")
)

const (
	unsignedSource = `"__debezium.source.column.type":"BIGINT UNSIGNED"`
	millis         = "DateTime64(3, 'UTC')"
	micros         = "DateTime64(6, 'UTC')"
	nanos          = "DateTime64(9, 'UTC')"
)

var typeCases = []struct{ node, value, typ, stored string }{
	{`"type":"int8"`, "-128", "Int8", "-128"},
	{`"type":"int16"`, "300", "Int16", "300"},
	{`"type":"int64"`, "-9223372036854775808", "Int64", "-9223372036854775808"},
	{`"type":"float"`, "0.1", "Float32", "0.1"},
	{`"type":"double"`, `"NaN"`, "Float64", "nan"},
	{`"type":"double"`, `"-Infinity"`, "Float64", "-inf"},
	{`"type":"boolean"`, "true", "Bool", "true"},
	{`"type":"bytes"`, `"AGE="`, "String", `'\x00a'`},
	{named("int32", "K.Date"), "-5355", "Date32", "'1955-05-05'"},
	{named("int32", "T.Date"), "19905", "Date32", "'2024-07-01'"},
	{named("int32", "K.Time"), "3723004", "String", "'01:02:03.004'"},
	{named("int64", "T.MicroTime"), "86400000000", "String", "'24:00:00.000000'"},
	{named("int64", "T.MicroTime"), "-3020399000000", "String", "'-838:59:59.000000'"},
	{named("int64", "T.NanoTime"), "1", "String", "'00:00:00.000000001'"},
	{named("int64", "K.Timestamp"), "1", millis, "'1970-01-01 00:00:00.001'"},
	{named("int64", "T.Timestamp"), "-1", millis, "'1969-12-31 23:59:59.999'"},
	{named("int64", "T.MicroTimestamp"), "1743301800000000", micros, "'2025-03-30 02:30:00.000000'"},
	{named("int64", "T.NanoTimestamp"), "1743301800000000001", nanos, "'2025-03-30 02:30:00.000000001'"},
	{named("string", "T.ZonedTimestamp"), `"2024-07-01T12:00:00.5+02:00"`, micros, "'2024-07-01 10:00:00.500000'"},
	{named("string", "T.ZonedTimestamp") + `,"parameters":{"__debezium.source.column.scale":"7"}`, `"2024-07-01T12:00:00.1234567Z"`, nanos, "'2024-07-01 12:00:00.123456700'"},
	{named("string", "T.ZonedTime"), `"10:15:30.12Z"`, "String", "'10:15:30.12Z'"},
	{named("string", "T.IsoDate"), `"2020-01-31Z"`, "Date32", "'2020-01-31'"},
	{named("string", "T.IsoTime"), `"10:15:30Z"`, "String", "'10:15:30'"},
	{named("string", "T.IsoTimestamp"), `"2020-01-31T01:02:03Z"`, micros, "'2020-01-31 01:02:03.000000'"},
	{named("int64", "T.MicroDuration"), "-5", "Int64", "-5"},
	{named("string", "T.Interval"), `"P1Y2M3DT4H5M6.78S"`, "String", "'P1Y2M3DT4H5M6.78S'"},
	{named("int32", "T.Year"), "2155", "Int32", "2155"},
	{structDay, `{"day":29,"month":2,"year":2024,"specialValue":null}`, "Date32", "'2024-02-29'"},
	{structAt, `{"year":2024,"month":7,"day":1,"hour":0,"minute":30,"second":1,"nanos":5000,"offsetSeconds":7200,"zoneId":"Europe/Oslo"}`, micros, "'2024-06-30 22:30:01.000005'"},
	{structAt, `{"year":2280,"month":1,"day":1,"nanos":1000}`, micros, "'2280-01-01 00:00:00.000001'"},
	{structure32("T.StructuredTime", "hour", "minute", "second", "nanos"), `{"hour":24,"minute":0,"second":0,"nanos":0}`, "String", "'24:00:00.000000000'"},
	{structure32("T.StructuredZonedTime", "hour", "nanos", "offsetSeconds"), `{"hour":9,"nanos":120000000,"offsetSeconds":-19800}`, "String", "'09:00:00.12-05:30'"},
	{structure32("T.StructuredDuration", "years", "months", "days", "hours", "minutes", "seconds", "nanos"), `{"years":1,"months":2,"days":3,"hours":-4,"minutes":-5,"seconds":0,"nanos":-780000000}`, "String", "'P1Y2M3DT-4H-5M-0.78S'"},
	{structure32("T.StructuredDate", "year", "era"), `{"year":1,"era":2}`, "Tuple(year Nullable(Int32), era Nullable(Int32))", "(1,2)"},
	{money, `"BNI="`, "Decimal(10, 2)", "12.34"},
	{money, `"+y4="`, "Decimal(10, 2)", "-12.34"},
	{money, `12.3`, "Decimal(10, 2)", "12.30"},
	{money, `1234`, "Decimal(10, 2)", "1234.00"},
	{named("bytes", "K.Decimal") + `,"parameters":{"scale":"-2"}`, `"BNI="`, "Decimal(40, 0)", "123400"},
	{variable, `{"scale":21,"value":"AQAAAAAAAAAA"}`, "String", "'0.018446744073709551616'"},
	{`"type":"int64","parameters":{` + unsignedSource + "}", "-1", "UInt64", "18446744073709551615"},
	{`"type":"int64","parameters":{` + unsignedSource + "}", "-9223372036854775808", "UInt64", "9223372036854775808"},
	{named("bytes", "K.Decimal") + `,"parameters":{"scale":"0",` + unsignedSource + "}", `"AP//////////"`, "UInt64", "18446744073709551615"},
	{named("bytes", "D.Bits") + `,"parameters":{"length":"10"}`, `"AQI="`, "UInt64", "513"},
	{named("bytes", "D.Bits") + `,"parameters":{"length":"64"}`, `""`, "UInt64", "0"},
	{named("bytes", "D.Bits") + `,"parameters":{"length":"65"}`, `"AQI="`, "String", `'\x01\x02'`},
	{named("string", "D.Json"), `"{\"a\": 1.0}"`, "String", `'{"a": 1.0}'`},
	{named("string", "D.Uuid"), `"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`, "UUID", "'b68a35a7-17ad-35b3-af2a-ae46edb4545a'"},
	{named("string", "D.Enum") + `,"parameters":{"allowed":"a,b"}`, `"b"`, "LowCardinality(String)", "'b'"},
	{named("string", "D.EnumSet"), `"a,b"`, "String", "'a,b'"},
	{structure32("D.geometry.Point", "x:double", "y:double", "wkb:bytes", "srid"), `{"x":1.5,"y":-2,"wkb":"AQE=","srid":null}`,
		"Tuple(x Nullable(Float64), y Nullable(Float64), wkb Nullable(String), srid Nullable(Int32))", `(1.5,-2,'\x01\x01',NULL)`},
	{named("array", "D.FloatVector") + `,"items":{"type":"float"}`, "[0.5,1]", "Array(Float32)", "[0.5,1]"},
	{`"type":"map","keys":{"type":"int16"},"values":{"type":"double"}`, "[[3,0.5],[-1,2]]", "Map(Int16, Float64)", "{3:0.5,-1:2}"},
	{`"type":"map","keys":{"type":"string"},"values":{"optional":true,` + money + "}", `{"a":"BNI=","b":null}`, "Map(String, Nullable(Decimal(10, 2)))", "{'a':12.34,'b':NULL}"},
	{`"type":"map","keys":{` + named("int32", "T.Date") + `},"values":{` + money + "}", `[[1,"BNI="]]`, "Array(Tuple(key Date32, value Decimal(10, 2)))", "[('1970-01-02',12.34)]"},
	{named("string", "K.Date"), `"misplaced"`, "String", "'misplaced'"},
}

func checkStored(t *testing.T, message []byte, columns, stored string) {
	t.Helper()

	shape, body := formattest.Open(t, New(64), message)
	formattest.WantStored(t, shape, body, columns, stored)
}

func TestEveryLogicalTypeIsExactAtAnyDepth(t *testing.T) {
	for _, c := range typeCases {
		checkStored(t, oneField(c.node, c.value), "v "+c.typ, "("+c.stored+")")
		deep := oneField(`"type":"array","items":{"type":"struct","fields":[{"field":"w",`+c.node+"}]}", `[{"w":`+c.value+`},{"w":`+c.value+"}]")
		checkStored(t, deep, "v Array(Tuple(w "+c.typ+"))", "([("+c.stored+"),("+c.stored+")])")

		if n := formattest.Allocations(t, New(64), deep); n != 0 {
			t.Errorf("%s allocates %v times a record", c.node, n)
		}
	}
}

func TestDefaultsAreLiteralsAndNullStaysNull(t *testing.T) {
	for node, want := range map[string]string{
		`"type":"int32","default":25`:                           "Nullable(Int32) DEFAULT 25",
		`"type":"string","default":"it's \\ \n"`:                `Nullable(String) DEFAULT 'it\'s \\ \x0A'`,
		money + `,"default":"+y4="`:                             "Nullable(Decimal(10, 2)) DEFAULT '-12.34'",
		named("int64", "T.MicroTimestamp") + `,"default":1`:     "Nullable(" + micros + ") DEFAULT '1970-01-01 00:00:00.000001'",
		named("int32", "T.Date") + `,"default":2932896`:         "Nullable(Date32)",
		named("string", "T.ZonedTimestamp") + `,"default":null`: "Nullable(" + micros + ")",
	} {
		checkStored(t, oneField(node+`,"optional":true`, "null"), "v "+want, "(NULL)")
	}

	checkStored(t, oneField(`"type":"array","items":{"type":"int8"},"default":[1],"optional":true`, "null"), "v Nullable(Array(Int8))", "([])")
}

func TestInfinitiesFollowTheRangePolicy(t *testing.T) {
	for _, c := range []struct{ node, value, clamped string }{
		{named("int32", "T.Date"), "-2147472692", "2299"},
		{named("int32", "T.Date"), "-2147472691", "1900"},
		{named("int32", "T.Date"), "2932896", "2299"},
		{named("int64", "T.Timestamp"), "9223372036825200000", "2299"},
		{named("int64", "T.MicroTimestamp"), "-9223372036832400000", "1900"},
		{named("int64", "T.NanoTimestamp"), "9223372036854775807", "2262"},
		{named("int64", "T.NanoTimestamp"), "9223372036825200000", "2262"},
		{named("int64", "T.NanoTimestamp"), "-9223372036854775808", "1900"},
		{named("string", "T.ZonedTimestamp"), `"infinity"`, "2299"},
		{named("string", "T.ZonedTimestamp"), `"-infinity"`, "1900"},
		{named("string", "T.IsoTimestamp"), `"+294247-01-10T04:00:25.2Z"`, "2299"},
		{named("string", "T.IsoDate"), `"-0044-03-15Z"`, "1900"},
		{structAt, `{"specialValue":"POSITIVE_INFINITY"}`, "2299"},
		{structAt, `{"year":9999,"month":12,"day":31}`, "2299"},
		{structDay, `{"specialValue":"NEGATIVE_INFINITY"}`, "1900"},
		{structDay, `{"year":0,"month":0,"day":0}`, "1900"},
	} {
		shape, body := formattest.Open(t, New(64), oneField(c.node, c.value))
		_, err := formattest.Values(shape, body, batch.Rules{})
		formattest.WantError(t, err, "out of range")

		if got, err := formattest.Values(shape, body, batch.Rules{Clamp: true}); !strings.HasPrefix(got, "('"+c.clamped) {
			t.Errorf("%s is clamped to %s, %v; want the year %s", c.value, got, err, c.clamped)
		}
	}
}

func TestTheUnchangedValuePlaceholderArrivesWhole(t *testing.T) {
	plain, encoded := `"`+logical.Placeholder+`"`, `"`+base64.StdEncoding.EncodeToString([]byte(logical.Placeholder))+`"`
	for _, c := range [][2]string{
		{named("string", "D.Json"), plain}, {`"type":"bytes"`, encoded}, {`"type":"bytes"`, plain}, {money, encoded},
		{named("bytes", "D.Bits") + `,"parameters":{"length":"64"}`, encoded}, {named("string", "T.ZonedTimestamp"), plain},
	} {
		shape, body := formattest.Open(t, New(64), oneField(c[0], c[1]))
		column, err := formattest.Store(shape.NewWalker(), body, formattest.Tuple(t, "v String"), batch.Rules{})
		if err != nil {
			t.Fatal(c, err)
		}

		formattest.Equal(t, string(column.Children[0].Bytes(0)), logical.Placeholder)
	}
}

func TestValuesThatContradictTheirSchemaAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{money, `"12.34"`, "base64"},
		{named("int64", "T.Timestamp"), "1.5", "64-bit integer"},
		{named("int64", "T.Timestamp"), "9223372036854775808", "64-bit integer"},
		{variable, `{"scale":1}`, "no bytes"},
		{structAt, `{"year":2024,"month":1,"day":1,"minute":60}`, "time of day"},
		{`"type":"map","keys":{"type":"int16"},"values":{"type":"double"}`, "[[3]]", "a key and a value"},
	} {
		shape, body := formattest.Open(t, New(64), oneField(c[0], c[1]))
		_, err := formattest.Values(shape, body, batch.Rules{})
		formattest.WantError(t, err, "column v", c[2])
	}
}
