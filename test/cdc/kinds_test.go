package cdc

import (
	"cmp"
	"fmt"
	"strings"
)

// kind is a type of the source, with values for it and the way to compare them.
type kind struct {
	sql    string
	values []string
	// source and mirror spell a value, written $, alike on both sides. Empty means as its plain text.
	source, mirror string
	// numeric is set where the spellings may differ in exponents and in a fraction's trailing zeros.
	numeric bool
}

func of(sql string, values ...string) kind { return kind{sql: sql, values: values} }

func number(sql string, values ...string) kind { return kind{sql: sql, values: values, numeric: true} }

func (k kind) spelled(source, mirror string) kind {
	k.source, k.mirror = source, mirror
	return k
}

// handling is a choice of Debezium's handling modes. Empty means the connector's default.
type handling struct{ time, decimal, binary, interval, hstore, unsigned string }

func (h handling) settings() map[string]string {
	settings := map[string]string{}
	for key, value := range map[string]string{
		"time.precision.mode": h.time, "decimal.handling.mode": h.decimal, "binary.handling.mode": h.binary,
		"interval.handling.mode": h.interval, "hstore.handling.mode": h.hstore, "bigint.unsigned.handling.mode": h.unsigned,
	} {
		if value != "" {
			settings[key] = value
		}
	}

	if h.unsigned == "long" {
		settings["column.propagate.source.type"] = ".*"
	}

	return settings
}

// micros gives the last three digits of a fraction, which one mode cannot carry.
func (h handling) micros(digits string) string {
	if h.time == "connect" {
		return ""
	}

	return digits
}

// decimals leaves out the values that one mode cannot carry.
func (h handling) decimals(sql string, short []string, long ...string) kind {
	if h.decimal == "double" {
		long = nil
	}

	return number(sql, append(short, long...)...)
}

func (h handling) bytesAsHex() string {
	return map[string]string{
		"": "lower(hex($))", "hex": "lower($)", "base64": "lower(hex(base64Decode($)))", "base64-url-safe": "lower(hex(base64URLDecode($)))",
	}[h.binary]
}

const awkwardText = `'it''s "ünï" 🙂, NULL'`

func postgresKinds(h handling) []kind {
	list := func(sql string, values ...string) kind {
		// A null list is stored as an empty one.
		return of(sql, values...).spelled("coalesce(array_to_string($, '|', 'null'), '')", "arrayStringConcat(arrayMap(v -> ifNull(toString(v), 'null'), $), '|')")
	}

	utc := "($ AT TIME ZONE 'UTC')::text"

	interval := number("interval", "'1 day 02:03:04.5'", "'-5 seconds'", "'0'").spelled("(extract(epoch FROM $) * 1000000)::text", "")
	if h.interval == "string" || h.time == "structured" {
		interval = of("interval", "'1 year 2 months 3 days 04:05:06.78'", "'-3 days -00:00:01.5'").
			spelled(`to_char($, '"P"FMYYYY"Y"FMMM"M"FMDD"DT"FMHH24"H"FMMI"M"') || trim_scale(extract(second FROM $)) || 'S'`, "")
	}

	hstore := "arrayStringConcat(arrayMap(k -> k || '=' || ifNull(%[1]s[k], 'null'), arraySort(mapKeys(%[1]s))), '|')"
	if h.hstore == "map" {
		hstore = fmt.Sprintf(hstore, "$")
	} else {
		hstore = fmt.Sprintf(hstore, "JSONExtract(ifNull($, '{}'), 'Map(String, Nullable(String))')")
	}

	return []kind{
		of("smallint", "-32768", "32767"), of("integer", "-2147483648", "2147483647"), of("bigint", "-9223372036854775808", "9223372036854775807"),
		of("oid", "0", "4294967295"), of("boolean", "true", "false"),
		number("real", "0.1", "-3.4e38", "'NaN'").spelled("lower($::text)", ""),
		number("double precision", "0.1", "1.7976931348623157e308", "5e-324", "'-Infinity'").spelled("replace(lower($::text), 'infinity', 'inf')", ""),
		h.decimals("numeric(30,4)", []string{"12.34", "-12.34", "0"}, "-99999999999999999999999999.9999"),
		h.decimals("numeric", []string{"1.5", "-1000"}, "123456789012345678901234567890123456789012345.000000001"),
		number("money", "12.34", "-0.01").spelled("$::numeric::text", ""),
		of("text", "''", awkwardText, `E'a\\b\n\tc'`), of("varchar(20)", "'007'", "' x '"), of("char(3)", "'abc'"), of("citext", "'MiXed'"),
		of("bytea", `'\x'`, `'\x00fffbfe61'`).spelled("encode($, 'hex')", h.bytesAsHex()),
		of("uuid", "'b68a35a7-17ad-35b3-af2a-ae46edb4545a'", "'00000000-0000-0000-0000-000000000000'"),
		of("json", `'{"a": {"b":1.0}}'`, "'null'"), of("jsonb", "'{}'", `'[1, "x"]'`), of("xml", "'<a>b</a>'"),
		of("mood", "'sad'", "'o,k'"), of("ltree", "'a.b.c'"), of("tsvector", "'cat:1 sat:2'"),
		of("inet", "'10.0.0.1/8'"), of("cidr", "'2001:db8::/32'"), of("macaddr", "'08:00:2b:01:02:03'"), of("int4range", "'[1,5)'", "'empty'"),
		of("date", "'1955-05-05'", "'1900-01-01'", "'2299-12-31'"),
		number("time(3)", "'00:00:00'", "'23:59:59.999'"), number("time", "'01:02:03.004"+h.micros("005")+"'", "'12:00:00'"),
		of("timetz", "'08:15:30.12+00'").spelled("replace($::text, '+00', 'Z')", ""),
		number("timestamp(3)", "'1969-12-31 23:59:59.999'", "'2024-07-01 12:00:00'"),
		number("timestamp", "'1969-12-31 23:59:59.999"+h.micros("999")+"'", "'2025-03-30 02:30:00'", "'1900-01-01'"),
		number("timestamptz", "'2024-07-01 21:00:00.000001+09'", "'1955-05-05 00:00:00+00'").spelled(utc, ""),
		interval,
		of("bit(1)", "B'1'", "B'0'").spelled("($ = B'1')::text", ""), of("bit(10)", "B'1000000001'", "B'0000000000'").spelled("$::int::text", ""),
		of("point", "'(1.5,-2)'").spelled("", "'(' || toString($.x) || ',' || toString($.y) || ')'"),
		of("hstore", "'a=>1, b=>NULL'", "''").spelled("coalesce((SELECT string_agg(key || '=' || coalesce(value, 'null'), '|' ORDER BY key) FROM each($)), '')", hstore),
		list("integer[]", "'{1,NULL,-3}'", "'{}'"), list("text[]", `'{"a,b","",NULL}'`), list("boolean[]", "'{}'"), list("double precision[]", "'{0.5,-2}'"),
		list("numeric(6,2)[]", "'{12.34,-0.01}'"), list("uuid[]", "'{3210bc50-e007-42ce-a80f-ac08907677c6}'"), list("date[]", "'{1955-05-05,NULL}'"),
	}
}

func mysqlKinds(h handling) []kind {
	bytes := func(sql string, values ...string) kind {
		return of(sql, values...).spelled("lower(hex($))", h.bytesAsHex())
	}

	// Only the default mode carries a time outside the day.
	times := []string{"'00:00:00'", "'23:59:59.999" + h.micros("999") + "'"}
	if h.time == "" {
		times = append(times, "'-838:59:58.5'", "'838:59:59'")
	}

	clock := number("time(6)", times...)
	if h.time == "structured" {
		clock = of("time(6)", "'23:59:59.999999'", "'838:01:02.000003'").
			spelled("concat('P0Y0M0DT', hour($), 'H', minute($), 'M', second($), time_format($, '.%f'), 'S')", "")
	}

	return []kind{
		of("tinyint", "-128", "127"), of("tinyint unsigned", "255"), of("smallint", "-32768"), of("smallint unsigned", "65535"),
		of("mediumint", "-8388608"), of("mediumint unsigned", "16777215"), of("int", "-2147483648"), of("int unsigned", "4294967295"),
		of("bigint", "-9223372036854775808", "9223372036854775807"), of("bigint unsigned", "18446744073709551615", "9223372036854775808", "0"),
		of("boolean", "true", "false").spelled("", "toString(toInt16($))"),
		number("float", "0.5", "-1024.25"), number("double", "0.1", "1.7976931348623157e308"),
		h.decimals("decimal(65,30)", []string{"12.34", "-12.34", "0"}, "-99999999999999999999999999999999999.999999999999999999999999999999"),
		of("char(3)", "'abc'"), of("varchar(30)", "''", "'007'", awkwardText), of("text", `'a\\b\n\tc'`), of("varchar(9) CHARACTER SET latin1", "'é'"),
		bytes("binary(3)", "x'610000'", "x'00fffb'"), bytes("varbinary(9)", "x''", "x'00fffbfe61'"), bytes("blob", "x'00ff'"),
		of("enum('sad','ok')", "'sad'", "'ok'"), of("set('a','b','c')", "''", "'a,c'"),
		// Debezium spaces JSON in a snapshot, and not in the stream.
		of("json", `'{"a":{"b":1}}'`, "'{}'", `'[1,"x"]'`).spelled("replace(CAST($ AS char), ' ', '')", "replaceAll($, ' ', '')"),
		of("bit(1)", "b'1'", "b'0'").spelled("$ + 0", "toString(toUInt8($))"), of("bit(10)", "b'1000000001'").spelled("$ + 0", ""),
		of("bit(64)", "18446744073709551615").spelled("$ + 0", ""),
		of("year", "1901", "2155"), of("date", "'1955-05-05'", "'1900-01-01'", "'2299-12-31'"),
		clock,
		number("datetime", "'2024-07-01 12:00:00'", "'1900-01-01'"),
		number("datetime(6)", "'1969-12-31 23:59:59.999"+h.micros("999")+"'", "'2025-03-30 02:30:00'"),
		number("timestamp(6)", "'2024-07-01 12:00:00.000001'", "'2038-01-19 03:14:07'"),
		of("point", "point(1.5, -2)").spelled("concat(ST_X($), ' ', ST_Y($))", "toString($.x) || ' ' || toString($.y)"),
		of("geometry", "ST_GeomFromText('LINESTRING(0 0,1 1)')").spelled("hex(ST_AsBinary($))", "hex($.wkb)"),
	}
}

func (k kind) inMirror(column string) string {
	return strings.ReplaceAll(cmp.Or(k.mirror, "toString($)"), "$", "`"+column+"`")
}
