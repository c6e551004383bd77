package cdc

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/test/harness"
)

func TestNoHostsZoneChangesATime(t *testing.T) {
	r := newRigOfItsOwn(t, 1)
	r.db = harness.StartClickHouse(t, harness.ClickHouseOptions{Timezone: "Asia/Tokyo"}).Database(t)

	// Berlin skipped the hour from 02:00 on that day.
	const skipped, hour = 1743301800000000, 3_600_000_000

	for id := range 3 {
		r.send(change("c", 1+id, fmt.Sprintf(`{"id":%d,"wall":1719835200000,"at":"2024-07-01T12:00:00Z","gap":%d}`, id, skipped+(id-1)*hour)).typed(
			`wall int64 "name":"io.debezium.time.Timestamp"`, `at string "name":"io.debezium.time.ZonedTimestamp"`, `gap int64 "name":"io.debezium.time.MicroTimestamp"`))
	}

	for i, zone := range []string{"Asia/Tokyo", "Europe/Berlin"} {
		r.group, r.table, r.zone = fmt.Sprint("g", i), fmt.Sprint("t", i), zone
		r.run(0)
		const same = "2024-07-01 12:00:00.000|1719835200|2025-03-30 "

		r.expect("SELECT wall, toUnixTimestamp(at), gap FROM "+r.table+" FINAL ORDER BY id", same+"01:30:00.000000", same+"02:30:00.000000", same+"03:30:00.000000")
	}
}

func TestFarAndInfiniteTimesFollowOnePolicy(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")

	// The last two are infinity and -infinity, as Debezium 3.7.1 sends them.
	values := []string{`-5355,"at":0`, `2932896,"at":0`, `-719162,"at":0`, `2146033979,"at":9223372036854775807`, `-2147472691,"at":-9223372036854775808`}
	for i, op := range []string{"r", "c"} {
		for n, value := range values {
			r.send(change(op, 1, fmt.Sprintf(`{"id":%d,"day":%s}`, 10*i+n, value)).
				typed(`day int32 "name":"io.debezium.time.Date"`, `at int64 "name":"io.debezium.time.MicroTimestamp"`))
		}
	}

	r.run(0)
	r.expect("SELECT id, day FROM t FINAL ORDER BY id", "0|1955-05-05", "10|1955-05-05")

	if letters := r.deadLetters(); len(letters) != 8 || slices.ContainsFunc(letters, func(l map[string]string) bool { return l["sinkd.column"] != "day" }) {
		t.Errorf("dead letters: %v", letters)
	}

	r.group, r.table, r.keys = "clamping", "clamped", []string{"schema: {on_out_of_range: clamp}"}
	r.run(0)
	clamped := []string{"1955-05-05|0", "2299-12-31|0", "1900-01-01|0", "2299-12-31|1", "1900-01-01|-1"}
	r.expect("SELECT day, if(at >= '2299-12-31', 1, if(at < '1900-01-02', -1, 0)) FROM clamped FINAL ORDER BY id", slices.Concat(clamped, clamped)...)
}

func TestADecimalWithNoSchemaIsNotGuessed(t *testing.T) {
	r := newRig(t, 1, `schema: {columns: {price: "Decimal(10, 2)"}}`)
	r.send(change("c", 1, `{"id":1,"price":"12.34"}`), change("c", 2, `{"id":2,"price":"BNI="}`))
	r.run(1, "column price")
	r.expect("SELECT id, price FROM t FINAL", "1|12.34")
}

func TestJSONTextFillsAJSONColumn(t *testing.T) {
	r := newRig(t, 1, `schema: {columns: {doc: "Nullable(JSON)"}}`)
	for id, doc := range []string{"null", `"{}"`, `"{\"a\":{\"b\":1}}"`} {
		r.send(change("c", 1, fmt.Sprintf(`{"id":%d,"doc":%s}`, id, doc)).typed(`doc string? "name":"io.debezium.data.Json"`))
	}

	if r.db.Server.Version == harness.ClickHouse24 {
		r.run(1, "takes ClickHouse 24.10 or later")
		return
	}

	r.run(0)
	r.send(change("u", 2, `{"id":2,"doc":"`+placeholder+`"}`).typed(`doc string? "name":"io.debezium.data.Json"`))
	r.run(0)
	r.expect("SELECT doc, doc.a.b, _source_position FROM t FINAL ORDER BY id", `\N|\N|1`, `{}|\N|1`, `{"a":{"b":1}}|1|2`)
}

func TestParquetKeepsNullsAndCountsTombstones(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, 1, fmt.Sprintf("parquet: {url: %q, rotate: {max_age: 100ms}}", dir))
	const stock = `stock int32? "default":25`

	r.send(change("c", 1, `{"id":1,"stock":null}`).typed(stock), change("d", 2, `{"id":1,"stock":7}`).typed(stock), event{key: `{"id":1}`})
	r.start()
	r.kafka.WaitCaughtUp(r.group, topic)

	for _, series := range []string{`sinkd_records_total\{outcome="committed".*\} 2`, `sinkd_records_total\{outcome="skipped".*\} 1`, `sinkd_lag_records\{.*\} 0`} {
		harness.Eventually(t, func() error { return r.hasMetric(series) })
	}

	type row struct {
		Stock *int32 `parquet:"stock,optional"`
		Op    string `parquet:"_op,optional"`
	}

	var rows []row
	files, _ := filepath.Glob(filepath.Join(dir, "*.parquet"))
	for _, file := range files {
		more, err := parquet.ReadFile[row](file)
		harness.Must(t, err)
		rows = append(rows, more...)
	}

	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.Op, b.Op) })

	if len(rows) != 2 || rows[0] != (row{nil, "c"}) || rows[1].Op != "d" || *rows[1].Stock != 7 {
		t.Errorf("the files hold %v", rows)
	}
}

func (r *rig) hasMetric(line string) error {
	reply, err := http.Get("http://" + r.listen + "/metrics")
	if err != nil {
		return err
	}
	defer reply.Body.Close()

	text, err := io.ReadAll(reply.Body)
	if err == nil && !regexp.MustCompile("(?m)^"+line+"$").Match(text) {
		err = fmt.Errorf("no metric is %s", line)
	}

	return err
}

func TestArraysThatHaveNoPlaceholderAreWarnedOf(t *testing.T) {
	r := newRig(t, 1)
	r.send(change("c", 1, `{"id":1,"weights":[0.5]}`).typed(`weights array? "items":{"type":"double"}`))
	r.run(0, "would empty column weights", "REPLICA IDENTITY FULL")
	r.expect("SELECT weights FROM t FINAL", "[0.5]")
}

func TestTypesChangeWithNoStatement(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	r.send(change("c", 1, `{"id":1,"code":7}`).typed("code int32"), change("c", 2, `{"id":2,"code":"007"}`).typed("code string"))
	r.run(0)
	r.expect("SELECT code FROM t FINAL ORDER BY id", "7", "007")

	// ClickHouse cannot widen a key.
	for _, id := range []int{3, 1 << 40} {
		e := change("c", 3, fmt.Sprintf(`{"id":%d,"code":"x"}`, id)).typed("code string")
		e.fields = strings.Replace(e.fields, "int32", "int64", 1)
		r.send(e)
	}

	r.run(1, "column id")
	r.expect("SELECT id FROM t FINAL ORDER BY id", "1", "2", "3")
}
