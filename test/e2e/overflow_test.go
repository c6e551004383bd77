package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// leaves has a record's values by dotted path, with numbers exact. Null, [] and {} count as absent, as they do in a column.
type leaves map[string]string

func parseJSON(t *testing.T, text string) (object map[string]any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()

	if err := decoder.Decode(&object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}

	return object
}

func (l leaves) add(path string, value any) leaves {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, member := range value {
			l.add(path+"."+key, member)
		}
	case []any:
		var elements []string
		for _, element := range value {
			elements = append(elements, fmt.Sprint(leaves{}.add("", element)))
		}

		if len(elements) > 0 {
			l[path] = fmt.Sprint(elements)
		}
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(value))
		l[path] = exact.RatString()
	case string:
		l[path] = fmt.Sprintf("%q", value)
	default:
		l[path] = fmt.Sprintf("%#v", value)
	}

	return l
}

func identical(a, b string) bool { return a == b }

var quotedInteger = regexp.MustCompile(`"(0|-?[1-9]\d*)"`)

// alikeInFiles allows for Parquet's lack of integers of over 64 bits, whose columns hold their digits as text.
func alikeInFiles(a, b string) bool {
	return quotedInteger.ReplaceAllString(a, "$1") == quotedInteger.ReplaceAllString(b, "$1")
}

// expectRebuilt takes rows as JSON, and joins each one's columns to its overflow.
func expectRebuilt(t *testing.T, records, rows []string, same func(a, b string) bool) {
	t.Helper()

	if len(rows) != len(records) {
		t.Fatalf("%d rows for %d records", len(rows), len(records))
	}

	inColumns := 0
	for _, text := range rows {
		row := parseJSON(t, text)
		rest, _ := row["_rest"].(string)

		// A record's own _offset has moved sinkd's aside.
		own := []string{"_rest", "_topic", "_partition", "_timestamp", "_offset"}
		if _, moved := row["__offset"]; moved {
			own[4] = "__offset"
		}

		if _, isPortable := row["_kafka_offset"]; isPortable {
			own = []string{"_rest", "_kafka_topic", "_kafka_partition", "_kafka_timestamp", "_kafka_offset"}
		}

		maps.DeleteFunc(row, func(name string, _ any) bool { return slices.Contains(own, name) })

		got := leaves{}.add("", row)
		inColumns += len(got) - 1

		if rest != "" {
			got.add("", parseJSON(t, rest))
		}

		var id int
		if _, err := fmt.Sscan(got[".id"], &id); err != nil {
			t.Fatalf("%s: %v", text, err)
		}

		if want := (leaves{}).add("", parseJSON(t, records[id])); !maps.EqualFunc(got, want, same) {
			t.Fatalf("%s became %s\n got %v\nwant %v", records[id], text, got, want)
		}
	}

	if inColumns < len(records)/2 {
		t.Errorf("only %d values are in columns", inColumns)
	}
}

func TestColumnsAndOverflowGiveBackEveryValue(t *testing.T) {
	for seed, sink := range []string{"clickhouse", "parquet", "portable"} {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			source := workload.NewArbitrary(uint64(seed))

			records := make([]string, 600)
			for id := range records {
				records[id] = source.Object(fmt.Sprintf(`"id":%d`, id))
			}

			r, folder := newRig(t, harness.FakeKafka(t), 1), t.TempDir()

			keys := []string{"schema: {overflow: _rest, max_columns: 120}"}
			switch sink {
			case "parquet":
				keys = append(keys, fmt.Sprintf("parquet: {url: %q}", folder))
			case "portable":
				keys = append(keys, fmt.Sprintf("parquet: {url: %q, types: portable}", folder))
			}

			// The table is made from a few records, and must then grow. With no dead-letter topic, a refusal would fail the run.
			for _, part := range [][]string{records[:40], records[40:]} {
				r.produce(0, part...)
				r.runOnce(0, keys...)
			}

			if sink != "clickhouse" {
				expectRebuilt(t, records, slices.Collect(strings.Lines(r.command(0, "files", "cat", folder))), alikeInFiles)
			} else {
				expectRebuilt(t, records, r.rowsAsJSON(), identical)
			}

			expectContains(t, r.command(0, "verify", "-c", r.config(keys...)), "600")
		})
	}
}

func (r *rig) rowsAsJSON() (rows []string) {
	for _, row := range r.db.Query("SELECT formatRow('JSONEachRow', *) FROM t SETTINGS output_format_json_quote_64bit_integers = 0") {
		rows = append(rows, row[0])
	}

	return rows
}

// command runs sinkd to its end, checks the exit status, and returns what it printed.
func (r *rig) command(status int, args ...string) string {
	r.t.Helper()

	p := harness.StartSinkd(r.t, args...)
	if got := p.Wait(); got != status {
		r.t.Fatalf("sinkd %s: exit status %d, want %d\n%.3000s\n%s", args[0], got, status, p.Stdout(), p.Logs())
	}

	return p.Stdout()
}

func TestOverflowIsCountedNamedAndVerified(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8, price Decimal(9,2), _partition UInt32, _offset UInt64) ORDER BY id" + deduplicating)
	r.produce(0, `{"id":1,"price":"-","town":"Oslo"}`, `{"id":2,"price":0.125,"town":"Lima"}`, `{"id":3,"price":"free"}`)

	const keys = `schema: {overflow: _rest, null_values: ["-"], on_excess_digits: round, exclude: [secret]}`

	p := r.start(keys)
	r.waitMetric(3, "sinkd_records_total", "committed")
	r.waitMetric(3, "sinkd_overflowed_values_total")
	r.waitMetric(1, "sinkd_adjusted_values_total", "null_values")
	r.waitMetric(1, "sinkd_adjusted_values_total", "on_excess_digits")
	expectContains(t, r.command(0, "status", r.listen), "of 3 in all: town (2), price (1)")
	p.Stop()

	r.expect("SELECT id, price, _rest FROM t ORDER BY id", `1|0|{"town":"Oslo"}`, `2|0.13|{"town":"Lima"}`, `3|0|{"price":"free"}`)
	expectContains(t, r.command(0, "check", "-c", r.config(keys)), "schema.exclude: secret matches no field")

	// A column for a field that used to overflow is no difference, but another value in the overflow is.
	r.db.Exec("ALTER TABLE t ADD COLUMN town String")
	expectContains(t, r.command(0, "verify", "-c", r.config(keys)), "in column town, the oldest 2 rows")
	r.db.Exec(`ALTER TABLE t UPDATE _rest = '{"price":"dear"}' WHERE id = 3 SETTINGS mutations_sync = 1`)
	expectContains(t, r.command(3, "verify", "-c", r.config(keys)), "offset 2, in _rest")
}

func TestAThousandNewFieldsTakeAFewAlters(t *testing.T) {
	t.Parallel()
	var records []string
	for i := range 3000 {
		records = append(records, fmt.Sprintf(`{"group_%d":{"u%d":1}}`, i%20, i))
	}

	r := newRig(t, harness.FakeKafka(t), 1)
	var alters atomic.Int32
	r.beforeStatements("ALTER", func(*http.Request) { alters.Add(1) })
	r.produce(0, records...)
	r.runOnce(0, "schema: {overflow: _rest}")

	r.expect("SELECT count(), countIf(_rest = '') FROM t", "3000|995")

	if n := alters.Load(); n == 0 || n > 5 {
		t.Errorf("%d ALTERs", n)
	}
}

func TestRowsThatExpandFarAreDeliveredInPieces(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt32, l Array(FixedString(250))) ORDER BY id" + deduplicating)

	var records []string
	for id := range 40 {
		records = append(records, fmt.Sprintf(`{"id":%d,"l":[""%s]}`, id, strings.Repeat(`,""`, 3999)))
	}

	r.produce(0, append(records, `{"id":40,"l":[""`+strings.Repeat(`,""`, 100_000)+`]}`)...)
	expectContains(t, r.runOnce(0, r.deadLetterKey()), "limits.max_row_bytes")
	r.expectIDsOnce(40)
}

func TestTheOverflowReachesIceberg(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 1)
	keys := []string{r.sink("rotate: {max_age: 50ms}"), "schema: {overflow: _rest, columns: {id: Int64, status: Nullable(Int32)}}"}

	r.produce(0, `{"id":1,"status":200}`, `{"id":2,"status":"OK"}`, `{"id":3,"status":[1,{"a":0.10}]}`)
	r.runOnce(0, keys...)
	r.withKeys(0, "verify", keys...)

	r.inFolder()
	r.expect("SELECT id, ifNull(status, 0), ifNull(_rest, '') FROM t ORDER BY id", "1|200|", `2|0|{"status":"OK"}`, `3|0|{"status":[1,{"a":0.10}]}`)
}
