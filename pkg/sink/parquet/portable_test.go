package parquet

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/test/harness"
)

// portableFolder has every type in one file, and in a second what each allowed change leads to.
// It returns each column's values as text, in the order of the column n.
func portableFolder(t *testing.T) (url string, want map[string][]string) {
	columns, records := everyType()
	columns, _, _ = strings.Cut(columns, ", "+positionColumns)

	f := newFixture(t, t.TempDir(), Options{Portable: true}, "n Int64, s Tuple(a Int8), "+columns)
	f.deliver("a", `{"n":0,"s":{"a":1},`+records[0][1:], `{"n":1,`+records[1][1:])
	f.apply(change(t, ddl.Widen, "s Tuple(a Int32)", "s Tuple(a Int32, b String)"), change(t, ddl.Add, "added UInt64", "added UInt64"))
	f.deliver("b", `{"n":2,"s":{"a":2,"b":"x"},"added":18446744073709551615}`)

	want = map[string][]string{"s": {`{"a":1}`, "null", `{"a":2,"b":"x"}`}, "added": {"null", "null", "18446744073709551615"}}
	for _, c := range typeCases {
		want[c.column()] = []string{c.want[0], c.want[1], "null"}
		if c.want == [2]string{} {
			want[c.column()] = []string{unquoted(c.values[0]), unquoted(c.values[1]), "null"}
		}
	}

	want["c_FixedString_3_"][1] = "6a"
	want["c_DateTime64_7_"] = []string{"1900-01-01 00:00:00", "2026-01-31 01:02:03.456789", "null"}
	want["c_DateTime64_9_"] = []string{"1969-12-31 23:59:59.999999", "2262-01-31 01:02:03.456789", "null"}

	return f.url, want
}

func TestThreeReadersGetEveryPortableTypeBack(t *testing.T) {
	t.Parallel()
	url, want := portableFolder(t)

	read, db := python[[]reading](t, "as_text", url)[0], harness.ClickHouse(t)

	for name, values := range want {
		for reader, columns := range read {
			wantColumn(t, reader+", "+name, columns[name], values...)
		}

		expression := "toString(" + name + ")"
		switch {
		case name == "s" || name == "added" || name == "far_date": // ClickHouse's limits, which other tests show
			continue
		case name == "binary" || name == "c_FixedString_3_":
			expression = "lower(hex(" + name + "))"
		case strings.HasPrefix(name, "nested"):
			expression = "toJSONString(" + name + ")"
		}

		got := clickHouseColumn(db, "SELECT "+expression+" FROM file('"+url+"/part-a-*.parquet') ORDER BY n")
		wantColumn(t, "ClickHouse, "+name, got, values[:2]...)
	}
}

func TestSparkGetsEveryPortableTypeBack(t *testing.T) {
	const script = `
import json, sys
from pyspark.sql import functions as F
rows = spark.read.option("mergeSchema", True).parquet(sys.argv[1]).orderBy("n")
def text(name, kind):
    if kind == "binary":
        return F.lower(F.hex(name))
    if kind == "double":  # Java does not spell the smallest one as briefly as Python does
        return F.col(name)
    return F.to_json(name) if "<" in kind else F.col(name).cast("string")
texts = rows.select([text(name, kind).alias(name) for name, kind in rows.dtypes]).collect()
print(json.dumps({name: [None if row[name] is None else str(row[name]) for row in texts] for name in rows.columns}))
`

	harness.NeedSpark(t)
	url, want := portableFolder(t)

	var columns map[string][]*string
	must(t, json.Unmarshal([]byte(harness.RunSpark(t, script, url)), &columns))

	for name, values := range want {
		wantColumn(t, name, columns[name], values...)
	}
}

func TestAPortableColumnNeverChangesType(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{Portable: true}, "")

	for from, to := range map[string]string{
		"Int32": "Int64", "Int64": "Decimal(38,18)", "Float32": "Float64", "Decimal(9,2)": "Decimal(18,2)",
		"Array(Int32)": "Array(Int64)", "Tuple(a Int32)": "Tuple(a Int64, b String)",
	} {
		if f.Allows(change(t, ddl.Widen, "v "+from, "v "+to)) == nil {
			t.Errorf("%s may become %s", from, to)
		}
	}
}

func TestAFolderKeepsItsForm(t *testing.T) {
	t.Parallel()
	for portable, want := range map[bool]string{true: "a Int64, b String", false: "a UInt32, b UUID"} {
		url := t.TempDir()
		newFixture(t, url, Options{Portable: portable}, "a UInt32")

		f := newFixture(t, url, Options{Portable: !portable}, "b UUID")
		equal(t, f.describe(), want)
		equal(t, f.description.Portable, portable)
	}
}

func TestWarningsNameWhatOtherEnginesRefuse(t *testing.T) {
	t.Parallel()
	columns := parseColumns(t, "id UUID, at Array(DateTime64(9)), d Decimal(76,37), level Int8, Level Int8, ok UInt64, _partition UInt32")

	var named []string
	for _, warning := range new(dialect).portabilityWarnings(columns) {
		name, _, _ := strings.Cut(warning, ":")
		named = append(named, name)
	}

	equal(t, named, []string{"column id", "column at", "column d", "column Level", "column _partition"})
}

func TestTheDeepestAllowedListIsRead(t *testing.T) {
	t.Parallel()
	const depth = 48

	f := newFixture(t, t.TempDir(), Options{}, "v "+strings.Repeat("Array(", depth)+"Int8"+strings.Repeat(")", depth))
	value := strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth)
	f.deliver("a", `{"v":`+value+`}`)

	// DuckDB is left out, as its time doubles with each level.
	const script = "import sys, pyarrow.parquet as pq; print(pq.read_table(sys.argv[1])['v'][0].as_py(), end='')"

	equal(t, harness.RunPython(t, script, f.url), value)
}
