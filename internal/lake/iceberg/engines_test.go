package iceberg

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

//go:embed testdata/engine.py
var engineScript string

func pyiceberg(t *testing.T, args ...string) string {
	t.Helper()
	return harness.RunPyIceberg(t, []string{"AWS_REGION=" + harness.S3Region}, engineScript, args...)
}

// engine has pyiceberg call a function on the table of a REST catalog.
func engine(t *testing.T, cfg config.Iceberg, function string, args ...string) string {
	t.Helper()
	return pyiceberg(t, append([]string{function, cfg.Catalog.Reveal(), cfg.Table}, args...)...)
}

// sameJSON compares numbers as they are spelled, and members in any order.
func sameJSON(t *testing.T, got, want string) {
	t.Helper()

	var values [2]any
	for i, text := range []string{got, want} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		must(t, decoder.Decode(&values[i]))
	}

	equal(t, values[0], values[1])
}

const (
	everyType = "id Int64, flag Bool, n Int32, big UInt64, f Float32, d Float64, d9 Decimal(9,2), d18 Decimal(18,4), d38 Decimal(38,10), " +
		"text String, binary String, day Date32, at DateTime64(6), list Array(Array(Int32)), map Map(String, Int64), s Tuple(a Int32)"

	// These are as they are read, after the changes.
	firstRow = `{"id":0,"flag":true,"count":-2147483648,"big":"18446744073709551615","f":-1.5,"d":0.1,"d9":"-9999999.99",` +
		`"d18":"99999999999999.9999","d38":"-9999999999999999999999999999.9999999999","text":"漆器 \"q\"","binary":"00c3a9",` +
		`"day":"1900-01-01","at":"1969-12-31 23:59:59.999999","list":[[1,null],[]],"map":{"a":1},"s":{"a":1}}`
	lastRow = `{"id":2,"count":9223372036854775807,"f":0.1,"d9":"12345678901234567890.12","s":{"a":2,"b":"x"},"added":"y"}`
	allRows = `[` + firstRow + `,{"id":1},` + lastRow + `]`
)

// evolvedTable has files from before and after each kind of change.
func evolvedTable(t *testing.T, folder string) *fixture {
	f := newFixture(t, settings(folder), everyType)
	f.deliver(strings.NewReplacer(`"count"`, `"n"`, `"00c3a9"`, `"\u0000é"`).Replace(firstRow), `{"id":1}`)

	f.apply(
		f.change(ddl.Widen, "n Int32", "n Int64"), f.change(ddl.Rename, "n Int64", "count Int64"), f.change(ddl.Widen, "f Float32", "f Float64"),
		f.change(ddl.Widen, "d9 Decimal(9,2)", "d9 Decimal(22,2)"), f.change(ddl.Widen, "s Tuple(a Int32)", "s Tuple(a Int64, b String)"),
	)

	f.add("added String")
	f.deliver(lastRow)

	return f
}

func TestPyIcebergAndClickHouseGetEveryTypeBack(t *testing.T) {
	t.Parallel()
	db := harness.ClickHouse(t)
	f := evolvedTable(t, db.Server.ReadableDir(t))

	location := f.now().Location()

	for _, files := range []int{2, 1} {
		equal(t, len(f.dataFiles()), files)
		sameJSON(t, pyiceberg(t, "read_folder", location), allRows)

		rows := db.Query("SELECT toString(tuple(flag, count, big, f, d, d9, d18, d38, text, hex(binary), day, toTimeZone(at, 'UTC'), " +
			"list, map, s, added)) FROM icebergLocal('" + location + "') WHERE id != 1 ORDER BY id")
		equal(t, rows, [][]string{
			{`(true,-2147483648,18446744073709551615,-1.5,0.1,-9999999.99,99999999999999.9999,-9999999999999999999999999999.9999999999,` +
				`'漆器 "q"','00C3A9','1900-01-01','1969-12-31 23:59:59.999999',[[1,NULL],[]],{'a':1},(1,NULL),NULL)`},
			{`(NULL,9223372036854775807,NULL,0.1,NULL,12345678901234567890.12,NULL,NULL,NULL,NULL,NULL,NULL,[],{},(2,'x'),'y')`},
		})

		f.maintainNow()
	}

	const script = "import sys, duckdb; print(duckdb.sql('SELECT count, big::text FROM read_parquet(?) ORDER BY id', " +
		"params=[sys.argv[1]]).fetchall(), end='')"

	equal(t, harness.RunPython(t, script, f.dataFiles()[0].FilePath()),
		"[(-2147483648, '18446744073709551615'), (None, None), (9223372036854775807, None)]")
}

// randomValues return JSON, with the edges of each type and values that are often close together.
var randomValues = map[string]func(r *rand.Rand) string{
	"Int32": func(r *rand.Rand) string { return pick(r, "2147483647", "-2147483600", strconv.Itoa(r.IntN(41)-20)) },
	"Int64": func(r *rand.Rand) string {
		return pick(r, "9223372036854775807", strconv.FormatInt(r.Int64()-r.Int64(), 10), "-1")
	},
	"Float64": func(r *rand.Rand) string { return pick(r, `"NaN"`, "-0.0", "0", fmt.Sprint(r.NormFloat64())) },
	"Bool":    func(r *rand.Rand) string { return pick(r, "true", "false") },
	"Decimal(9,2)": func(r *rand.Rand) string {
		return pick(r, "1.28", "-1.28", "-1.29", "9999999.99", fmt.Sprintf("%.2f", r.NormFloat64()*400))
	},
	"Decimal(18,0)": func(r *rand.Rand) string { return pick(r, "0", "-32769", strconv.FormatInt(r.Int64N(1e18)-5e17, 10)) },
	"Decimal(30,2)": func(r *rand.Rand) string {
		return pick(r, "", "-") + pick(r, "0.01", "1.28", fmt.Sprint(r.Uint64(), "123.45"))
	},
	"String": func(r *rand.Rand) string {
		return strconv.Quote(strings.Repeat(pick(r, "a", "é", "漆", "😀"), []int{0, 1, 3, 17, 300}[r.IntN(5)]) + pick(r, "", "z"))
	},
	"Date32": func(r *rand.Rand) string { return randomTime(r).Format(`"2006-01-02"`) },
	"DateTime64(6)": func(r *rand.Rand) string {
		return randomTime(r).Format(`"2006-01-02 15:04:05.999999"`)
	},
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

func randomTime(r *rand.Rand) time.Time {
	reach := []int64{2, 1e10, 1e14, 4e15}[r.IntN(4)]
	return time.UnixMicro(r.Int64N(2*reach) - reach).UTC()
}

// randomTables returns the locations of tables with the columns id and v, one for each type of v and each way to partition by it.
func randomTables(t *testing.T) (locations []string) {
	const exact, calendar = "id|v|bucket(5, v)|truncate(3, v)", "id|v|bucket(5, v)|year(v)|month(v)|day(v)"

	for typ, keys := range map[string]string{
		"Int32": exact, "Int64": exact, "Decimal(9,2)": exact, "Decimal(18,0)": exact, "Decimal(30,2)": exact, "String": exact,
		"Float64": "id", "Bool": "id|v", "Date32": calendar, "DateTime64(6)": calendar + "|hour(v)",
	} {
		for seed, key := range strings.Split(keys, "|") {
			cfg := inFolder(t)
			cfg.PartitionBy = []string{key}

			f, r := newFixture(t, cfg, "id Int64, v "+typ), rand.New(rand.NewPCG(uint64(seed), uint64(len(typ))))

			for commit := range 3 {
				records := []string{`{"id":0}`}
				for range 4 {
					records = append(records, fmt.Sprintf(`{"id":%d,"v":%s}`, r.IntN(3), randomValues[typ](r)))
				}

				f.deliver(records...)

				if commit == 1 { // so that some files and entries have been through compaction
					f.maintainNow()
				}
			}

			locations = append(locations, f.now().Location())
		}
	}

	return locations
}

func TestFilteredScansMissNoRow(t *testing.T) {
	t.Parallel()

	skipped, _ := strconv.Atoi(pyiceberg(t, append([]string{"check_pruning"}, randomTables(t)...)...))
	if skipped < 500 {
		t.Errorf("the filters skipped only %d files", skipped)
	}
}

func TestAnotherEnginesTableIsFollowed(t *testing.T) {
	t.Parallel()
	const key = "3210bc50-e007-42ce-a80f-ac08907677c6"

	cfg := inREST(t)
	cfg.Maintenance = nil
	engine(t, cfg, "create")

	f := newFixture(t, cfg, "")
	equal(t, f.description.Managed, false)

	u := f.stage("a", `{"name":"no id"}`, `{"id":1,"key":"`+key+`","code":"ab","at":"2026-01-31 01:02:03","tags":["x"],"name":"one"}`,
		`{"id":2,"tags":[null]}`, `{"id":3}`)

	refused, _ := errors.AsType[*sink.RefusedError](u.Publish(t.Context(), sink.Attempt{}))
	equal(t, []int64{refused.Rows[0].Offset, refused.Rows[1].Offset}, []int64{0, 2})

	// The files were written before the rename, and are added after it.
	engine(t, cfg, "rename", "name", "title")
	must(t, u.Publish(t.Context(), sink.Attempt{}))

	sameJSON(t, engine(t, cfg, "read"),
		`[{"id":1,"key":"`+key+`","code":"6162","at":"2026-01-31 01:02:03.000000","tags":["x"],"title":"one"},{"id":3}]`)
	equal(t, engine(t, cfg, "find_key", key), "1")
	equal(t, f.values("id", "key", "title"), []string{"1 " + key + " one", "3  "})

	f.apply()
	equal(t, f.description.Columns.Fields()[6].Aliases, []string{"name"})

	late := f.stage("b", `{"id":4,"title":"lost"}`)
	engine(t, cfg, "drop", "title")
	equal(t, errors.Is(late.Publish(t.Context(), sink.Attempt{}), sink.ErrStale), true)

	done, err := f.Maintain(t.Context())
	must(t, err)
	equal(t, strings.Contains(done.Skipped, "did not create"), true)
}

func TestAUnitIsKnownAfterAnotherEnginesRewriteAndExpiry(t *testing.T) {
	t.Parallel()
	cfg := inREST(t)
	f := newFixture(t, cfg, "id Int64")
	must(t, f.stage("a", ids(0, 2)...).Publish(t.Context(), sink.Attempt{}))

	waiting := f.stage("b", ids(2, 3)...)
	engine(t, cfg, "rewrite_and_expire")

	must(t, f.Resume(t.Context(), "a"))
	must(t, waiting.Publish(t.Context(), sink.Attempt{}))

	f.deliver(ids(3, 4)...)
	f.maintainNow()
	sameJSON(t, engine(t, cfg, "read"), "["+strings.Join(ids(0, 4), ",")+"]")
}
