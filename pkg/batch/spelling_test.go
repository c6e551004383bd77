package batch_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/pkg/batch"
)

// expectTimes takes, for each outcome, the JSON values that must have it. After "!" stands part of a refusal.
func expectTimes(t *testing.T, typ string, rules batch.Rules, outcomes map[string][]string) {
	t.Helper()
	for want, values := range outcomes {
		for _, value := range values {
			got := instant(t, typ, value, rules)

			reason, isRefusal := strings.CutPrefix(want, "!")
			if got != want && (!isRefusal || got[0] != '!' || !strings.Contains(got, reason)) {
				t.Errorf("%s into %s gave %s, want %s", value, typ, got, want)
			}
		}
	}
}

func TestSpellingsOfTimesAreReadRightlyOrRefused(t *testing.T) {
	expectTimes(t, "DateTime64(3)", batch.Rules{}, map[string][]string{
		"2026-01-31 12:00:00": {
			`"31/Jan/2026:15:00:00 +0300"`, `"Sat Jan 31 12:00:00 UTC 2026"`, `"Sat Jan 31 12:00:00 2026"`, `"Sat Jan 31 13:00:00 +0100 2026"`,
			`"Sat Jan 31 2026 13:00:00 GMT+0100 (Central European Standard Time)"`, `"31 Jan 2026 07:00:00 -0500"`, `"Jan 31, 2026 12:00:00 PM"`,
			`"January 31st, 2026 at 12:00 pm"`, `"Saturday, 31 January 2026 12:00"`, `"31-JAN-2026 12:00:00"`, `"1/31/2026 12:00:00 PM"`,
			`"31.01.2026 12:00"`, `"31/01/2026, 12:00:00"`, `"2026.01.31 12:00:00"`, `"2026-1-31 12:00"`, `"2026-01-31 7:00:00 EST"`,
			`"2026-01-31 13:00:00 CET"`, `"2026-01-31 13:00:00 Europe/Paris"`, `"2026-01-31 15:00:00 GMT+3"`, `"2026-01-31 17:30:00 UTC+5:30"`,
			`"20260131 12:00:00"`, `"20260131T1200Z"`, `"20260131_120000"`, `"2026-01-31_12:00:00"`, `"2026-W05-6T12:00Z"`,
			`"/Date(1769860800000+0100)/"`, `"2026年1月31日 12:00:00"`, `"2026-01-31 15:00:00 +0300 +03"`, `1769860800`, `"1769860800000"`, `1.7698608e9`,
		},
		"2026-01-31 00:05:00":   {`"Jan 31, 2026 12:05 AM"`, `"2026-01-31 0:05"`},
		"1976-01-23 00:00:00":   {`191203200000`},
		"1976-08-27 13:41:51.2": {`210001311200`},
		"1970-01-01 01:00:00":   {`"3600"`, `"3600.0"`},
		"1970-01-02 10:17:36":   {`"123456"`},
		"1970-01-01 00:00:01.5": {`"1.5"`},
		"2017-01-01 00:00:00":   {`"2016-12-31T23:59:60Z"`, `"2016-12-31 23:59:60"`, `"2017-01-01T05:29:60+05:30"`, `"31 Dec 2016 18:59:60 EST"`},
		"2026-07-31 17:00:00": {
			`"2026-07-31 12:00:00 EST"`, `"Fri, 31 Jul 2026 12:00:00 EST"`, `"2026-07-31T13:00:00EDT"`, `"Jul 31, 2026 1:00 PM EDT"`,
			`"2026-08-01 01:00 SGT"`, `"2026-08-01 02:30 ACST"`, `"2026-07-31 20:00:00 MSK"`,
		},
		"2026-02-01 00:00:00":    {`"2026-01-31T24:00:00Z"`},
		"2026-03-04 00:00:00":    {`"4 Mar 2026"`, `"March 4, 2026"`, `"2026-Mar-04"`, `"04Mar2026"`, `"4th of March 2026"`, `"Wed Mar  4 00:00:00 2026"`},
		"2026-01-30 16:00:00":    {`"2026-01-31+08:00"`},
		"2026-01-31 12:00:00.25": {`"2026-01-31 12:00:00,250"`, `"31 Jan 2026 12:00:00.25 GMT"`},
		"!schema.time_formats": {
			`"01/02/2026"`, `"1.2.2026"`, `"31/01/26"`, `"4 Mar 26"`, `"Jan 31 12:00:00"`, `"30 Feb 2026"`, `"13/13/2026"`, `"2026-01"`, `"12:00:00"`,
			`"Jan 31, 2026 13:00 PM"`, `"2026-01-31-1200"`, `"2026-13-01"`, `"31 Jan 2026 and later"`, `"2026-01-31 12:00:00 Mars/Olympus"`,
			`20260131`, `"20260131"`, `202601311200`, `20260131120000`, `20260131120000.5`, `20260131120000250`, `"2026"`, `"202601"`, `"31.01"`,
			`"260131"`, `"310199"`, `"2026.01"`, `"2026-01-31 12:00:60"`,
		},
		"!schema.timezone":    {`"2026-01-31 12:00:00 IST"`, `"Sat Jan 31 12:00:00 CST 2026"`, `"2026-07-31 12:00:00 CET"`},
		"!schema.null_values": {`""`, `"-"`, `"N/A"`, `"null"`, `"NaT"`},
	})

	expectTimes(t, "Date", batch.Rules{}, map[string][]string{
		"2026-01-31": {`"2026-01-31+08:00"`, `"2026-01-31-11:00"`, `"2026-01-31Z"`, `"31 Jan 2026"`, `"1/31/2026"`, `20484`},
	})

	chicago, err := time.LoadLocation("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}

	expectTimes(t, "DateTime", batch.Rules{Zone: chicago}, map[string][]string{
		"2026-01-31 18:00:00": {`"Sat Jan 31 12:00:00 CST 2026"`, `"Jan 31, 2026 12:00"`},
		"2026-11-01 07:30:00": {`"2026-11-01 01:30:00 CST"`},
	})
}

func TestAZoneInBracketsCounts(t *testing.T) {
	expectTimes(t, "DateTime", batch.Rules{}, map[string][]string{
		"2026-01-31 12:00:00": {`"2026-01-31 21:00:00 (Asia/Tokyo)"`, `"31 Jan 2026 13:00 (CET)"`, `"31 Jan 2026 12:00 (UTC)"`},
		"!schema.timezone":    {`"31 Jan 2026 12:00 (PST)"`},
	})
}

func TestTimeFormatsComeFirst(t *testing.T) {
	var rules batch.Rules
	for _, pattern := range []string{"%d/%m/%Y", "%Y%m%d", "%y%m%d %I.%M%p %z", "%Y-%d-%m", "%Y/%j %T.%f %Z", "%a %e %B %Y"} {
		format, err := batch.ParseTimeFormat(pattern)
		if err != nil {
			t.Fatal(pattern, err)
		}

		rules.TimeFormats = append(rules.TimeFormats, format)
	}

	expectTimes(t, "DateTime64(3)", rules, map[string][]string{
		"2026-02-01 00:00:00": {
			`"01/02/2026"`, `"1/2/2026"`, `20260201`, `"20260201"`, `"260201 01.00AM +01:00"`, `"2026-01-02"`,
			`"2026/032 00:00:00.0 UTC"`, `"Sun  1 February 2026"`, `"2026-02-01T00:00:00Z"`, `1769904000`,
		},
		"!not a time": {`"31/02/2026"`, `"2026/366 00:00:00.0 UTC"`, `"01/02/2026 x"`},
	})

	for pattern, reason := range map[string]string{"%Y-%m-%q": `"%q"`, "%Y-%m%": `"%"`, "%H:%M": "a year", "%F %I:%M": "%p", "2006-01-02": "a year"} {
		_, err := batch.ParseTimeFormat(pattern)
		formattest.WantError(t, err, reason)
	}
}

func TestSpellingsOfNumbersAreReadRightlyOrRefused(t *testing.T) {
	for want, texts := range map[string][]string{
		"1234567.50":          {"1,234,567.5", "1.234.567,50", "1 234 567,5", "1'234'567.50", "12,34,567.5", "1_234_567.5", "1234567,5", "+1234567.5", "1.2345675E6"},
		"1234567.00":          {"1,234,567", "1.234.567", "1\u00a0234\u00a0567", "0x12D687", "001234567", "1234567."},
		"-0.50":               {"−0.5", "-.5", "-0,500", "-5e-1"},
		"!not a number":       {"1,000", "12,345", "1,2,3", "1 2", "192.168.100.200", "$5", "5%", "(5)", "1/2", "5k", "1.2.3"},
		"900.00":              {"9E2", "9e2"},
		"!schema.null_values": {"", "-", "N/A", "null", "None", `\\N`, "NaN"},
	} {
		for _, text := range texts {
			check(t, batch.Rules{}, conversion{"Decimal(18,2)", `"` + text + `"`, want})
		}
	}

	check(t, batch.Rules{}, []conversion{
		{"UInt32", `"9E2"`, "!may be a code"}, {"UInt32", "9E2", "900"}, {"Float64", `"1,234.5"`, "1234.5"}, {"Float64", `"1_0"`, "!not a number"},
		{"Bool", `"Yes"`, "true"}, {"Bool", `"f"`, "false"}, {"Bool", `""`, "!schema.null_values"}, {"UUID", `""`, "!schema.null_values"},
		{"Decimal(10,2)", "0.30000000000000004", "!schema.on_excess_digits"}, {"Int8", "300", "!schema.on_out_of_range"},
	}...)
}

func TestSettingsChangeValuesAndCountEachUse(t *testing.T) {
	uses := map[batch.Adjustment]int{}
	rules := batch.Rules{
		Round: true, NullValues: []string{"", "-"}, ReplaceBadText: func(string) bool { return true },
		OnAdjust: func(how batch.Adjustment) { uses[how]++ },
	}

	check(t, rules, []conversion{
		{"Decimal(10,2)", "0.30000000000000004", "0.30"}, {"Decimal(10,2)", "-1.005", "-1.01"}, {"Int8", "2.5", "3"}, {"UInt8", "-0.4", "0"},
		{"Int8", "5e-2", "0"}, {"Decimal(3,1)", "99.95", "!out of range"}, {"Decimal(10,2)", "1.50", "1.50"},
		{"Nullable(Int8)", `"-"`, "NULL"}, {"Date", `""`, "DEFAULT"}, {"Array(Nullable(Float64))", `[1,"-"]`, "[1,NULL]"}, {"JSON", `""`, "DEFAULT"},
		{"String", `"-"`, "'-'"}, {"Enum8('-'=1)", `"-"`, `'\x01'`}, {"Map(Int8, Int8)", `{"-":1}`, "!not a number"},
		{"String", "\"a\xffb\"", "'a\ufffdb'"}, {"String", "[\"\xff\"]", "'[\"\ufffd\"]'"},
	}...)

	if uses[batch.Rounded] != 5 || uses[batch.Nulled] != 4 || uses[batch.Replaced] != 2 {
		t.Errorf("counted %v", uses)
	}

	check(t, batch.Rules{}, conversion{"JSON", "{\"a\":\"\xff\"}", "!schema.on_bad_text"})
}

func TestInexactValuesAreReported(t *testing.T) {
	for typ, values := range map[string][2][]string{
		"Float64":       {{"0.1", "0.30000000000000004", "1e300", "9007199254740992", "-0.0"}, {"9007199254740993", "0.1234567890123456789", "1e-999"}},
		"Float32":       {{"0.1", "16777216"}, {"16777217", "0.123456789"}},
		"Int32":         {{`"42"`, "3.0"}, {`"007"`, `"1,000,000"`}},
		"DateTime64(3)": {{`"2026-01-31T12:00:00.120000Z"`}, {`"2026-01-31T12:00:00.1234Z"`}},
		"JSON":          {{`{"a":[true,-9223372036854775808,1e3,"1.23456789012345678901\""]}`}, {`{"a":0.12345678901234567891}`}},
		"Date":          {{`"2026-01-31"`}, {`"2026-01-31 12:00"`}},
		"Array(Int8)":   {{"null", "[0]"}, {"[null]"}},
	} {
		for want, group := range values {
			for _, value := range group {
				reports := 0
				if _, err := store(parse(t, typ), value, batch.Rules{OnInexact: func() { reports++ }}); err != nil || reports != want {
					t.Errorf("%s into %s: %d reports, %v", value, typ, reports, err)
				}
			}
		}
	}
}

func TestARowIsChargedBeforeItsEntriesAreMade(t *testing.T) {
	rules := batch.Rules{MaxRowBytes: 1000}
	check(t, rules, []conversion{
		{"Array(Tuple(a FixedString(400)))", "[{},{},{}]", "!limits.max_row_bytes"},
		{"Map(String, FixedString(2000))", `{"a":null}`, "!limits.max_row_bytes"},
		{"Array(Array(Int256))", "[" + strings.Repeat("[1],", 40) + "[]]", "!limits.max_row_bytes"},
		{"Array(Int64)", "[1,2,3]", "[1,2,3]"},
	}...)
}

func TestAGuessedTypeReportsWhatItWouldSpellAnotherWay(t *testing.T) {
	const id = `123e4567-e89b-12d3-a456-42661417400a`

	for typ, values := range map[string][2][]string{
		"Float64":       {{`"1.1"`, `"-0.5"`, `"10"`, "1.10"}, {`"1.10"`, `"1."`, `".5"`, `" 1"`, `"-0"`, `"-01"`, `"Nan"`, `"infinity"`, "true"}},
		"Decimal(9,2)":  {{`"1.10"`, `"1.1"`}, {`"1.100"`}},
		"Int8":          {{`"42"`, `"0"`}, {`"1.0"`, "false"}},
		"Bool":          {{"true", `"false"`}, {"1", "0.0", `"n"`, `"True"`}},
		"UUID":          {{`"` + id + `"`}, {`"{` + id + `}"`, `"` + strings.ToUpper(id) + `"`, `"` + strings.ReplaceAll(id, "-", "") + `"`}},
		"DateTime64(3)": {{"1769860800", "1769860800123", "1769860800.5"}, {"2026", "0", "-1", "2.5", `"12345"`, "5000000000"}},
		"Date32":        {{`"2026-01-31"`}, {"20484"}},
	} {
		for group, spelled := range values {
			for _, value := range spelled {
				reported := false
				_, err := store(parse(t, typ), value, batch.Rules{GuessedTypes: true, OnInexact: func() { reported = true }})

				if err != nil || reported != (group == 1) {
					t.Errorf("%s into %s: reported is %t, %v", value, typ, reported, err)
				}
			}
		}
	}
}

func TestAVariantPrefersTheAlternativeThatChangesNothing(t *testing.T) {
	uses := 0
	rules := batch.Rules{Round: true, Clamp: true, OnAdjust: func(batch.Adjustment) { uses++ }}

	for _, c := range []struct{ typ, value, want string }{
		{"Variant(Int8, Float64)", "2.5", "Float64"},
		{"Variant(Int8, UInt16)", "300", "UInt16"},
		{"Variant(Float32, Float64)", "0.123456789", "Float64"},
		{"Variant(Float64, String)", "9007199254740993", "String"},
		{"Variant(DateTime, String)", "2026", "String"},
		{"Variant(Date, DateTime64(3))", `"2026-01-31T12:00:00.5Z"`, "DateTime64(3)"},
		{"Variant(Array(Int8), Array(UInt16))", "[1,300]", "Array(UInt16)"},
		{"Variant(Int8, Bool)", "300", "Int8"},
	} {
		typ := parse(t, c.typ)

		column, err := store(typ, c.value, rules)
		if err != nil {
			t.Fatal(c, err)
		}

		chosen := slices.IndexFunc(column.Children, func(alternative batch.Column) bool { return alternative.Mark(0) == batch.Present })
		if got := typ.Fields[chosen].Type.String(); got != c.want {
			t.Errorf("%s into %s went to %s", c.value, c.typ, got)
		}
	}

	if uses != 1 {
		t.Errorf("%d values were changed, and only the last had to be", uses)
	}
}

func TestDigitsBeyondAnyColumnAreReported(t *testing.T) {
	format, err := batch.ParseTimeFormat("%Y|%m|%d %T.%f")
	if err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct{ typ, spelling string }{
		{"Date32", "20000.#"},
		{"Time64(9)", "1.123456789#"},
		{"Time64(9)", `"12:00:00.123456789#"`},
		{"DateTime64(9)", `"2026-01-31T12:00:00.123456789#Z"`},
		{"DateTime64(9)", `"31 Jan 2026 12:00:00.123456789#"`},
		{"DateTime64(9)", `"20260131T120000.123456789#Z"`},
		{"DateTime64(9)", `"2026|01|31 12:00:00.123456789#"`},
	} {
		for _, digit := range []string{"0", "5"} {
			value, reported := strings.Replace(c.spelling, "#", digit, 1), false
			rules := batch.Rules{TimeFormats: []batch.TimeFormat{format}, OnInexact: func() { reported = true }}

			if _, err := store(parse(t, c.typ), value, rules); err != nil || reported != (digit != "0") {
				t.Errorf("%s into %s: reported is %t, %v", value, c.typ, reported, err)
			}
		}
	}

	check(t, batch.Rules{}, conversion{"Date32", "-0.5", "'1969-12-31'"})
}
