package batch_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

func parse(t testing.TB, name string) schema.Type {
	t.Helper()

	parsed, err := schema.ParseType(name)
	if err != nil {
		t.Fatal(err)
	}

	return parsed
}

func store(t schema.Type, value string, rules batch.Rules) (*batch.Column, error) {
	return formattest.Store((&json.Bare{MaxDepth: 64}).NewWalker(), []byte(value), t, rules)
}

// conversion wants a value as SQL spells it or, after "!", part of the refusal.
type conversion struct{ typ, value, want string }

func check(t *testing.T, rules batch.Rules, conversions ...conversion) {
	t.Helper()
	for _, c := range conversions {
		typ := parse(t, c.typ)
		column, err := store(typ, c.value, rules)

		refused, _ := errors.AsType[*batch.ValueError](err)
		switch reason, wantRefusal := strings.CutPrefix(c.want, "!"); {
		case wantRefusal && (refused == nil || !strings.HasPrefix(refused.Column, "r") || !strings.Contains(err.Error(), reason)):
			t.Errorf("%s into %s gave %v, want a refusal that says %q", c.value, c.typ, err, reason)
		case wantRefusal:
		case err != nil:
			t.Errorf("%s into %s: %v", c.value, c.typ, err)
		case column.Len == 0 && c.want != "DEFAULT":
			t.Errorf("%s into %s gave the default, want %s", c.value, c.typ, c.want)
		case column.Len > 0 && logical.Spell(typ, column, 0) != c.want:
			t.Errorf("%s into %s gave %s, want %s", c.value, c.typ, logical.Spell(typ, column, 0), c.want)
		}
	}
}

func TestNumbersAreExactOrRefused(t *testing.T) {
	check(t, batch.Rules{}, []conversion{
		{"Int8", "-128", "-128"}, {"Int8", "128", "!out of range for Int8"}, {"UInt8", "-1", "!out of range"}, {"UInt8", "-0", "0"},
		{"Int32", "3.0", "3"}, {"Int32", "2e2", "200"}, {"Int32", "2.5", "!digits after the point"}, {"Int32", `" 42 "`, "42"},
		{"Int32", `"many"`, "!not a number"}, {"Int32", `""`, "!not a number"}, {"Int32", `"1,000"`, "!not a number"},
		{"Int32", "true", "1"}, {"Int32", "[1]", "!a list"}, {"Int32", "null", "DEFAULT"}, {"Nullable(Int32)", "null", "NULL"},
		{"Int32", "0e999999999999", "0"}, {"Int32", "1e999999999999", "!out of range"}, {"Int32", "1e-999999999999", "!digits after"},
		{"UInt64", "18446744073709551615", "18446744073709551615"}, {"UInt64", "18446744073709551616", "!out of range"},
		{"Int64", "-9223372036854775808", "-9223372036854775808"}, {"Int64", "9007199254740993", "9007199254740993"},
		{"Float64", "0.1", "0.1"}, {"Float64", "1e999", "!out of range"}, {"Float32", "1e39", "!out of range"}, {"Float64", `"0x1p4"`, "!not a number"},
		{"Bool", `"TRUE"`, "true"}, {"Bool", "0", "false"}, {"Bool", "2", "!does not fit"}, {"Bool", `"maybe"`, "!does not fit"},
	}...)
}

func TestClampStoresTheNearestValue(t *testing.T) {
	check(t, batch.Rules{Clamp: true}, []conversion{
		{"Int8", "1e30", "127"}, {"UInt8", "-5", "0"}, {"Int8", "1.5", "!digits after"}, {"Int8", `"x"`, "!not a number"},
		{"Date32", `"9999-12-31"`, "'2299-12-31'"}, {"Date32", `"0001-01-01"`, "'1900-01-01'"}, {"Decimal(3,1)", "100", "99.9"},
	}...)
}

func TestTextAndNestedValues(t *testing.T) {
	check(t, batch.Rules{}, []conversion{
		{"String", "1.50", "'1.50'"}, {"String", "-0.0", "'-0.0'"}, {"String", `{"a": [1e3]}`, `'{"a": [1e3]}'`}, {"String", "true", "'true'"},
		{"FixedString(2)", `"abc"`, "!3 bytes"}, {"UUID", `"3210BC50e00742cea80fac08907677c6"`, "'3210bc50-e007-42ce-a80f-ac08907677c6'"},
		{"UUID", `"3210bc50-e007-42ce-a80f-ac08907677cg"`, "!does not fit"}, {"IPv4", `"1.2.3.256"`, "!does not fit"}, {"IPv4", `"::1"`, "!does not fit"},
		{"Enum8('a'=1)", `"b"`, "!not a label"}, {"Enum8('a'=1)", "4294967297", "!does not fit"},
		{"JSON", `"[1]"`, "!not an object"}, {"JSON", `"{oops"`, "!not JSON"},
		{"Array(Nullable(Int8))", `[1,null]`, "[1,NULL]"}, {"Array(Int8)", `[1,300]`, "!out of range"}, {"Array(Int8)", "1", "!does not fit"},
		{"Tuple(a Int8, b Nullable(String))", `{"A":1}`, "(1,NULL)"}, {"Tuple(a Int8)", `{"a":1,"a":2}`, "!r.a: the record gives it two values"},
		{"Tuple(a Int8)", `{"b":1}`, "!no member"}, {"Tuple(Int8, String)", `[1,"x"]`, "(1,'x')"}, {"Tuple(Int8, String)", `[1]`, "!1 values"},
		{"Map(UInt8, Int8)", `{"x":1}`, "!not a number"}, {"Point", `{"lat":2,"lon":1}`, "(1,2)"}, {"Point", `{"x":1}`, "!needs x and y"},
		{"Array(AggregateFunction(sum, Int8))", "[]", "!sinkd cannot write"}, {"AggregateFunction(sum, Int8)", "null", "DEFAULT"},
	}...)
}

func instant(t *testing.T, typ, value string, rules batch.Rules) string {
	t.Helper()

	parsed := parse(t, typ)
	column, err := store(parsed, value, rules)
	if err != nil {
		return "!" + err.Error()
	}

	ticks := integerAt(column.Data, parsed.Kind != schema.Date && parsed.Kind != schema.DateTime).Int64()
	if parsed.Kind == schema.Date || parsed.Kind == schema.Date32 {
		return time.Unix(ticks*86400, 0).UTC().Format(time.DateOnly)
	}

	perSecond := pow10(parsed.Scale).Int64()

	return time.Unix(ticks/perSecond, ticks%perSecond*(1e9/perSecond)).UTC().Format("2006-01-02 15:04:05.999999999")
}

func TestTimes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}

	inBerlin, inSeconds := batch.Rules{Zone: berlin}, batch.Rules{EpochUnits: map[string]batch.Unit{"r": batch.Millis}}
	for _, c := range []struct {
		conversion
		rules batch.Rules
	}{
		{conversion: conversion{"DateTime64(3)", `"2024-07-01T12:00:00.123999Z"`, "2024-07-01 12:00:00.123"}},
		{conversion: conversion{"DateTime", `"2024-07-01 12:00:00+0530"`, "2024-07-01 06:30:00"}},
		{conversion: conversion{"DateTime", `"2024-07-01T12:00-03"`, "2024-07-01 15:00:00"}},
		{conversion: conversion{"DateTime", `"2024-07-01"`, "2024-07-01 00:00:00"}},
		{conversion: conversion{"DateTime('Asia/Tokyo')", `"2024-07-01 12:00:00"`, "2024-07-01 03:00:00"}},
		{conversion{"DateTime('Asia/Tokyo')", `"2024-07-01 12:00:00"`, "2024-07-01 10:00:00"}, inBerlin},
		{conversion{"DateTime", `"2025-03-30 02:30:00"`, "!skipped"}, inBerlin},
		{conversion{"DateTime", `"2025-10-26 02:30:00"`, "2025-10-26 00:30:00"}, inBerlin},
		{conversion{"Date", `"2024-07-01T23:30:00Z"`, "2024-07-02"}, inBerlin},
		{conversion{"Date", `"2024-07-01"`, "2024-07-01"}, inBerlin},
		{conversion: conversion{"DateTime64(3)", "1719835200", "2024-07-01 12:00:00"}},
		{conversion: conversion{"DateTime64(3)", "1719835200123", "2024-07-01 12:00:00.123"}},
		{conversion: conversion{"DateTime64(6)", `"1719835200123456"`, "2024-07-01 12:00:00.123456"}},
		{conversion: conversion{"DateTime64(9)", "1719835200123456789", "2024-07-01 12:00:00.123456789"}},
		{conversion: conversion{"DateTime64(6)", "1719835200.123456", "2024-07-01 12:00:00.123456"}},
		{conversion: conversion{"DateTime64(3)", "-1.5", "1969-12-31 23:59:58.5"}},
		{conversion: conversion{"DateTime64(1)", `"1969-12-31T23:59:59.99Z"`, "1969-12-31 23:59:59.9"}},
		{conversion{"DateTime64(3)", "1500", "1970-01-01 00:00:01.5"}, inSeconds},
		{conversion: conversion{"Date32", "-5355", "1955-05-05"}},
		{conversion: conversion{"Date", "1719835200", "2024-07-01"}},
		{conversion: conversion{"Date32", "2932896", "!9999-12-31T00:00:00Z is out of range"}},
		{conversion: conversion{"Date32", "-719162", "!holds 1900-01-01 to 2299-12-31"}},
		{conversion: conversion{"DateTime64(9)", `"0001-01-01"`, "!holds 1900-01-01 to 2262-04-11"}},
		{conversion: conversion{"DateTime", `"2024-07-01T12:00+02:00[Europe/Paris]"`, "2024-07-01 10:00:00"}},
		{conversion: conversion{"DateTime", `"2024-07-01T12:00:00Z[UTC]"`, "2024-07-01 12:00:00"}},
		{conversion: conversion{"DateTime", `"2024-07-01T12:00:00[Europe/Paris]"`, "2024-07-01 10:00:00"}},
		{conversion: conversion{"DateTime64(3)", `"2024-07-01 12:00:00.123 +0200 CEST m=+0.01"`, "2024-07-01 10:00:00.123"}},
		{conversion: conversion{"DateTime64(3)", `"20240701T120000.5+0100"`, "2024-07-01 11:00:00.5"}},
		{conversion{"DateTime", `"20240701T120000"`, "2024-07-01 10:00:00"}, inBerlin},
		{conversion: conversion{"DateTime", `"20241301T120000Z"`, `!"20241301T120000Z" is not a time`}},
		{conversion{"DateTime", `"Mon, 01 Jul 2024 12:00:00 GMT"`, "2024-07-01 12:00:00"}, inBerlin},
		{conversion: conversion{"DateTime", `"Mon, 1 Jul 2024 12:00:00 -0500"`, "2024-07-01 17:00:00"}},
		{conversion: conversion{"DateTime", `"Mon, 01 Jul 2024 12:00:00 CST"`, "!not a time"}},
		{conversion: conversion{"Date", "20240701", "!may be a date or an epoch number"}},
		{conversion: conversion{"DateTime", `"20240701120000"`, "!may be a date or an epoch number"}},
		{conversion: conversion{"DateTime", `"1969-12-31 23:59:59"`, "!out of range"}},
		{conversion: conversion{"DateTime64(9)", `"2290-01-01"`, "!out of range"}},
		{conversion: conversion{"DateTime64(3)", "1e30", "!out of range"}},
		{conversion: conversion{"Date", `"2023-02-29"`, "!not a time"}},
		{conversion: conversion{"Date", `"01/02/2024"`, "!not a time"}},
		{conversion: conversion{"DateTime", `"2024-07-01 24:00:01"`, "!not a time"}},
		{conversion: conversion{"DateTime", `"2024-07-01 12:00:00 CET"`, "!not a time"}},
		{conversion: conversion{"DateTime", `""`, "!not a time"}},
	} {
		got := instant(t, c.typ, c.value, c.rules)
		if reason, refusal := strings.CutPrefix(c.want, "!"); got != c.want && (!refusal || got[0] != '!' || !strings.Contains(got, reason)) {
			t.Errorf("%s into %s gave %s, want %s", c.value, c.typ, got, c.want)
		}
	}
}
