package design

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format/json"
)

// designFor samples n records.
func designFor(target Target, n int, record func(i int) string) Plan {
	profile := new(Profile)
	for i := range n {
		profile.Add(&json.Bare{MaxDepth: 64}, []byte(record(i)))
	}

	return profile.Design(target)
}

func (p Plan) definition(path string) string {
	if i := slices.IndexFunc(p.Columns, func(c Column) bool { return c.Path == path }); i >= 0 {
		return p.Columns[i].Definition
	}

	return ""
}

// scatter is a number below 1,000 that says nothing of its neighbours.
func scatter(i int) int { return i * 617 % 1000 }

func cycle(values ...string) func(int) string {
	return func(i int) string { return values[i%len(values)] }
}

func numbered(format string, number func(int) int) func(int) string {
	return func(i int) string { return fmt.Sprintf(format, number(i)) }
}

func itself(i int) int { return i }

func TestTypes(t *testing.T) {
	for _, c := range []struct {
		name             string
		value            func(i int) string
		clickHouse, lake string
	}{
		{"qty", numbered("%d", scatter), "Nullable(Int64) CODEC(T64, ZSTD)", ""},
		{"id", numbered("1700000%03d", itself), "Nullable(Int64) CODEC(Delta, ZSTD)", ""},
		{"hash", cycle("1", "18446744073709551615"), "Nullable(Int128) CODEC(ZSTD)", "Nullable(Int128)"},
		{"price", cycle("10", "10.5"), "Nullable(Float64) CODEC(ZSTD)", "Nullable(Float64)"},
		{"rate", cycle("1.123456789012345678"), "Nullable(Decimal(38, 18)) CODEC(ZSTD)", "Nullable(Decimal(38, 18))"},
		{"delay", cycle("1", `"NA"`), "Nullable(Int64) CODEC(T64, ZSTD)", "Nullable(Int64)"},
		{"status", cycle("200", `"OK"`), "Nullable(String) CODEC(ZSTD)", "Nullable(String)"},
		{"country", cycle(`"DE"`, `"FR"`), "LowCardinality(Nullable(String)) CODEC(ZSTD)", ""},
		{"zip", numbered(`"0%04d"`, itself), "Nullable(String) CODEC(ZSTD)", ""},
		{"trace", numbered(`"123e4567-e89b-12d3-a456-%012d"`, itself), "Nullable(UUID) CODEC(ZSTD)", ""},
		{"born", cycle(`"1955-05-05"`, `"2001-02-03"`), "Nullable(Date32) CODEC(ZSTD)", "Nullable(Date32)"},
		{"sent_at", cycle("1769860800123", "null"), "Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD)", "Nullable(DateTime64(3, 'UTC'))"},
		{"seen", cycle(`"2026-01-31T12:00:00.123456789Z"`, "null"), "Nullable(DateTime64(9, 'UTC')) CODEC(ZSTD)", ""},
		{"tags", cycle(`["a"]`, `[]`), "Array(LowCardinality(Nullable(String))) CODEC(ZSTD)", ""},
		{"by_user", numbered(`{"u%d":1}`, itself), "Map(String, Nullable(Int64)) CODEC(ZSTD)", "Map(String, Nullable(Int64))"},
		{"labels", cycle(`{"app":"a"}`, `{"tier":"b"}`), "Map(String, Nullable(String)) CODEC(ZSTD)", "Map(String, Nullable(String))"},
		{"user", cycle(`{"name":"a","age":1}`), "", ""},
		{"extra", cycle("{}", "null"), "Map(String, Nullable(String)) CODEC(ZSTD)", "Map(String, Nullable(String))"},
		{"links", cycle("[]"), "Array(Nullable(String)) CODEC(ZSTD)", "Array(Nullable(String))"},
		{"nothing", cycle("null"), "", ""},
	} {
		for target, want := range map[Target]string{ClickHouse: c.clickHouse, Lake: c.lake} {
			plan := designFor(target, 200, func(i int) string { return fmt.Sprintf(`{%q:%s}`, c.name, c.value(i)) })
			if got := plan.definition(c.name); got != want {
				t.Errorf("%s for target %d is %q, want %q", c.name, target, got, want)
			}
		}
	}
}

func TestTheKeyIsTheEventsOwnTime(t *testing.T) {
	// RISING follows the records' order, and SCATTERED is spread over 30 years.
	for record, want := range map[string]Key{
		`{"signup_time":SCATTERED,"at":RISING}`:       {Column: "at", Path: "at"},
		`{"updated":RISING,"event_time":RISING}`:      {Column: "event_time", Path: "event_time"},
		`{"time":SCATTERED}`:                          {Column: "time", Path: "time", Period: Year},
		`{"meta":{"ts":RISING},"meta_ts":1}`:          {Column: "_meta_ts", Path: "meta.ts"},
		`{"user":{"created":SCATTERED}}`:              {Column: "_timestamp"},
		`{"id":RISING,"expires_at":RISING}`:           {Column: "_timestamp"},
		`{"items":[{"at":RISING}],"_timestamp":"no"}`: {Column: "__timestamp"},
	} {
		key := designFor(ClickHouse, 200, func(i int) string {
			return strings.NewReplacer("RISING", fmt.Sprint(1769860800+i), "SCATTERED", fmt.Sprint(800_000_000+scatter(i)*1e6)).Replace(record)
		}).Key

		if key.Column != want.Column || key.Path != want.Path || key.Period != want.Period {
			t.Errorf("%s: %+v, want %+v", record, key, want)
		}
	}
}

func TestATimeThatOneRecordLacksIsNoKey(t *testing.T) {
	plan := designFor(ClickHouse, 500, func(i int) string {
		if i == 250 {
			return `{"id":1}`
		}

		return fmt.Sprintf(`{"at":%d}`, 1769860800+i)
	})

	if plan.Key.Path != "" || !strings.HasPrefix(plan.definition("at"), "Nullable(DateTime64") {
		t.Errorf("%+v", plan)
	}
}

func TestDimensionsJoinTheKeyOnlyWhereTheyPay(t *testing.T) {
	flights := func(distance func(i int) int) func(int) string {
		return func(i int) string {
			return fmt.Sprintf(`{"at":%d,"dest":"d%d","origin":"o%d","distance":%d}`, 1769860800+i, i%11, i%3, distance(i))
		}
	}

	byRoute := flights(func(i int) int { return i % 33 })
	if got := designFor(ClickHouse, 2000, byRoute); !slices.Equal(got.Key.Dimensions, []string{"origin", "dest"}) ||
		got.definition("dest") != "LowCardinality(String) CODEC(ZSTD)" || got.definition("distance") != "Nullable(Int64) CODEC(ZSTD(6))" {
		t.Errorf("%+v", got)
	}

	for _, plan := range []Plan{designFor(ClickHouse, 2000, flights(scatter)), designFor(ClickHouse, 500, byRoute)} {
		if len(plan.Key.Dimensions) > 0 {
			t.Errorf("%+v", plan.Key)
		}
	}
}

func TestWideAndEndlessRecordsStayWithinBounds(t *testing.T) {
	var members []string
	for i := range 500 {
		members = append(members, fmt.Sprintf(`"m%d":1`, i))
	}

	wide := designFor(Lake, 10, cycle(`{"user":{"id":1,"name":"a"}}`, `{"dump":{`+strings.Join(members, ",")+`}}`))
	if wide.definition("dump") != "Nullable(String)" || wide.definition("user") != "" || wide.MaxColumns != 0 {
		t.Errorf("%+v", wide)
	}

	endless := designFor(ClickHouse, 200, numbered(`{"id":1,"k%d":1}`, itself))
	if endless.MaxColumns == 0 || endless.definition("id") == "" || endless.definition("k10") != "" {
		t.Errorf("%+v", endless)
	}
}
