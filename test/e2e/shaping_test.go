package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// withKeys runs a command with the pipeline's configuration, checks the exit status, and returns all that it wrote.
func (r *rig) withKeys(status int, words string, keys ...string) string {
	r.t.Helper()

	p := harness.StartSinkd(r.t, append(strings.Fields(words), "-c", r.config(keys...))...)
	if got := p.Wait(); got != status {
		r.t.Fatalf("%s: exit status %d, want %d\n%s%s", words, got, status, p.Stdout(), p.Logs())
	}

	return p.Stdout() + p.Logs()
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	recipes := map[string]struct {
		records []string
		query   string
		want    []string
	}{
		"A table for each event type": {
			[]string{`{"type":"click","x":1}`, `{"type":"Page Viewed","x":"home"}`},
			"SELECT c.x, v.x FROM ev_click c, `ev_Page Viewed` v", []string{"1|home"},
		},
		"Dropping bots": {
			[]string{`{"id":1,"env":"prod"}`, `{"id":2,"env":"prod","user":{"is_bot":true}}`, `{"id":3,"env":"test"}`, `{"id":4,"env":"prod","user":{"is_bot":false}}`},
			"SELECT id FROM t ORDER BY id", []string{"1", "4"},
		},
		"Hashing an address": {
			[]string{`{"email":"SECRET@Example.com"}`},
			"SELECT email = hex(SHA256('secret@example.com')), domain FROM t", []string{"1|example.com"},
		},
		"Order lines": {
			[]string{`{"id":1,"items":[{"sku":"a","quantity":3,"price":0.10},{"sku":"b","quantity":1,"price":7}]}`, `{"id":2,"items":[]}`},
			"SELECT id, _index, ifNull(sku, '-'), ifNull(amount, -1) FROM t ORDER BY id, _index", []string{"1|0|a|0.3", "1|1|b|7", "2|0|-|-1"},
		},
		"An outbox payload": {
			[]string{`{"aggregate_type":"Orders","payload":"{\"total\":12,\"note\":\"n\"}"}`},
			"SELECT total, payload.note FROM orders", []string{"12|n"},
		},
		"nginx lines": {
			[]string{`192.0.2.1 - - [31/Jan/2026:12:00:00 +0100] "GET /a?b=1 HTTP/1.1" 200 5 "-" "curl"` + "\n" +
				`192.0.2.2 - ann [31/Jan/2026:12:00:01 +0000] "POST /c HTTP/2.0" 404 0 "-" "-"` + "\n"},
			"SELECT client, at, path, status FROM t ORDER BY _index",
			[]string{"192.0.2.1|2026-01-31 11:00:00|/a?b=1|200", "192.0.2.2|2026-01-31 12:00:01|/c|404"},
		},
	}

	page, err := os.ReadFile("../../docs/shaping.md")
	harness.Must(t, err)

	found := regexp.MustCompile("(?s)### ([^\n]+)\n[^#]*?```yaml\n(.*?)\n```").FindAllStringSubmatch(string(page), -1)
	if len(found) != len(recipes) {
		t.Fatalf("the page has %d recipes, and the test %d", len(found), len(recipes))
	}

	for _, match := range found {
		t.Run(match[1], func(t *testing.T) {
			t.Parallel()

			recipe, keys := recipes[match[1]], strings.ReplaceAll(match[2], "\n", "\n    ")
			r := newRig(t, harness.FakeKafka(t), 1)
			r.produce(0, recipe.records...)

			checked := r.withKeys(0, "check", keys)
			expectContains(t, checked, "would get", "a row of")

			if said := checked + r.runOnce(0, keys) + r.withKeys(0, "verify", keys); strings.Contains(said, "SECRET") {
				t.Errorf("a masked value is shown:\n%s", said)
			}

			r.expect(recipe.query, recipe.want...)
		})
	}
}

const positions = "_topic String, _partition UInt32, _offset UInt64, _timestamp DateTime64(3), _index UInt32"

func TestARecordIsWholeOrRefused(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec(
		"CREATE TABLE a (n Int8, "+positions+", CONSTRAINT lucky CHECK n != 13) ENGINE MergeTree ORDER BY n"+deduplicating,
		"CREATE TABLE b (n Int8, "+positions+") ENGINE MergeTree ORDER BY _offset"+deduplicating)

	// Each record has more rows than a batch may. The name t leads to the sink's own table.
	keys := []string{
		"split: true", `transform: {where: "n != 0"}`, `routes: [{where: "dest != ''", table_from: dest}]`, "schema: {exclude: [dest]}",
		"batch: {max_rows: 1, max_wait: 100ms}", r.deadLetterKey(),
	}

	r.produce(0,
		`[{"dest":"a","n":1},{"dest":"a","n":2},{"dest":"b","n":3},{"dest":"t","n":4},{"n":5}]`,
		`[{"dest":"a","n":6},{"dest":"b","n":300}]`,
		`[{"dest":"a","n":7},{"dest":"a","n":13}]`,
		`[{"dest":"a","n":13},{"dest":"b","n":8}]`,
		`[{"n":0},{"n":0}]`)

	p := r.start(keys...)
	r.waitCaughtUp()
	r.waitMetric(1, "sinkd_records_total", "filtered")
	r.waitMetric(1, "sinkd_records_total", "committed")
	r.waitMetric(3, "sinkd_records_total", "dead_letter")
	r.waitMetric(5, "sinkd_rows_total")
	r.waitMetric(2, "sinkd_rows_total", `table="a"`)
	r.waitMetric(1, "sinkd_rows_total", `table="b"`)

	status := harness.StartSinkd(t, "status", r.listen)
	status.Wait()
	expectContains(t, strings.Join(strings.Fields(status.Stdout()), " "), "p a routed - - - - 2 -", "p b routed - - - - 1 -")
	p.Stop()

	const all = "SELECT _table, groupArraySorted(9)(toInt64(n)) FROM (SELECT 'a' AS _table, toInt64(n) AS n FROM a " +
		"UNION ALL SELECT 'b', toInt64(n) FROM b UNION ALL SELECT 't', assumeNotNull(n) FROM t) GROUP BY 1 ORDER BY 1"

	r.expect(all, "a|[1,2]", "b|[3]", "t|[4,5]")
	expectContains(t, r.withKeys(0, "dead-letter list", keys...), "table a: ", "table b: ")
	r.withKeys(0, "verify", keys...)

	r.db.Exec("ALTER TABLE a DROP CONSTRAINT lucky", "ALTER TABLE b MODIFY COLUMN n Int16")

	for range 2 {
		r.withKeys(0, "dead-letter replay", keys...)
		r.expect(all, "a|[1,2,6,7,13,13]", "b|[3,8,300]", "t|[4,5]")
	}

	r.withKeys(0, "verify", keys...)

	r.db.Exec("DELETE FROM a WHERE n = 2", "INSERT INTO b SELECT * FROM b WHERE n = 3")
	expectContains(t, r.withKeys(3, "verify", keys...), "1 rows, where it gives 2", "2 rows, where it gives 1")
}

func TestNamesFromRecordsAreBounded(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	keys := []string{`routes: [{table_from: name, clickhouse: {order_by: [id]}, schema: {columns: {id: UInt8}}}]`, "max_tables: 2", r.deadLetterKey()}

	produce := func(names ...string) {
		for _, name := range names {
			r.produce(0, fmt.Sprintf(`{"id":1,"name":%s}`, name))
		}
	}

	produce(`"../x"`, "\"a`b\"", `"`+strings.Repeat("x", 300)+`"`, `""`, `null`, `7`, `"é.1"`, `"b"`, `"c"`, `"b"`)
	r.runOnce(0, keys...)

	// A new process has the same count.
	produce(`"d"`, `"b"`)
	r.runOnce(0, keys...)

	r.expect("SELECT name, total_rows, extract(sorting_key, '[a-z_]+') FROM system.tables WHERE database = currentDatabase() ORDER BY name", "b|3|id", "é.1|1|id")
	r.withKeys(0, "verify", keys...)

	if letters := r.kafka.ReadTopic(r.topic + ".dead"); len(letters) != 8 {
		t.Errorf("%d dead letters, want 8", len(letters))
	}
}
