package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// declared wraps a payload in Kafka Connect's envelope. Each field is name:type, with ? if optional or =default.
func declared(fields, payload string) string {
	var list []string
	for field := range strings.FieldsSeq(fields) {
		name, typ, _ := strings.Cut(strings.TrimSuffix(field, "?"), ":")
		typ, value, hasDefault := strings.Cut(typ, "=")
		if hasDefault {
			value = `,"default":` + value
		}

		list = append(list, fmt.Sprintf(`{"field":%q,"type":%q,"optional":%t%s}`, name, typ, strings.HasSuffix(field, "?"), value))
	}

	return `{"schema":{"type":"struct","fields":[` + strings.Join(list, ",") + `]},"payload":` + payload + `}`
}

func (r *rig) expectType(column, want string) {
	r.t.Helper()
	r.expect("SELECT type FROM system.columns WHERE database = currentDatabase() AND table = 't' AND name = '"+column+"'", want)
}

// deliver produces to partition 0 and waits for a running instance to commit.
func (r *rig) deliver(values ...string) {
	r.produce(0, values...)
	r.waitCaughtUp()
}

func TestOldAndNewRecordsInterleave(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	const old, wider = "id:int32 note:string", "id:int64 note:string? rank:int32=3 stock:int32=25?"

	r.produce(0,
		declared(old, `{"id":1,"note":"a"}`), declared(wider, `{"id":4294967301,"note":null,"rank":8,"stock":null}`),
		declared(old, `{"id":3,"note":"c"}`), declared(wider, `{"id":4,"note":"d","rank":0,"stock":1}`))

	p := r.start()
	r.waitCaughtUp()
	r.expect("SELECT id, note, rank, stock FROM t ORDER BY _offset",
		"1|a|3|25", "4294967301|"+harness.Null+"|8|"+harness.Null, "3|c|3|25", "4|d|0|1")
	r.expectType("note", "Nullable(String)")
	r.waitMetric(2, "sinkd_schema_changes_total", `"widen"`)
	r.waitMetric(2, "sinkd_schema_changes_total", `"add"`)
	expectContains(t, p.Logs(), "widen id from Int32 to Int64", "add rank Int32")
}

func TestInferredColumnsGrow(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.start()
	r.deliver(`{"n":9007199254740993,"user":{"id":1},"items":[{"sku":"a"}]}`)
	r.deliver(`{"n":0.25,"user":{"name":"x","home":{"city":"Oslo"}},"items":[{"qty":2}],"_offset":"mine"}`)
	r.expect("SELECT n, user, items, _offset, __offset FROM t ORDER BY __offset",
		"9007199254740993|(1,NULL,(NULL))|[('a',NULL)]|"+harness.Null+"|0", "0.25|(NULL,'x',('Oslo'))|[(NULL,2)]|mine|1")
}

func TestAFractionAfterAHugeIntegerCostsOnlyItsRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.start(r.deadLetterKey())
	r.deliver(`{"o":{"n":18446744073709551615}}`)
	r.deliver(`{"o":{"n":0.5}}`, `{"o":{"n":2}}`)
	r.expect("SELECT o.n FROM t ORDER BY _offset", "18446744073709551615", "2")
	expectContains(t, fmt.Sprint(headersOf(r.deadLetters()["1"])), "more digits after the point")
}

func TestChangesByHandLoseAndCastNothing(t *testing.T) {
	t.Parallel()
	const null = harness.Null
	for name, c := range map[string]struct {
		policy, alter, record string
		rows                  []string
		refusal               string
	}{
		"added":               {"ignore", "ADD COLUMN w Nullable(Int8)", `{"id":2,"v":5,"w":6}`, []string{"1|1|" + null, "2|5|6"}, ""},
		"added under reject":  {"reject", "ADD COLUMN w Nullable(Int8)", `{"id":2,"v":5,"w":6}`, []string{"1|1|" + null, "2|5|6"}, ""},
		"widened":             {"ignore", "MODIFY COLUMN v Int64", `{"id":2,"v":4294967301}`, []string{"1|1", "2|4294967301"}, ""},
		"narrowed":            {"ignore", "MODIFY COLUMN v Int8", `{"id":2,"v":300}`, []string{"1|1"}, "out of range for Int8"},
		"narrowed, and fits":  {"ignore", "MODIFY COLUMN v UInt8", `{"id":2,"v":200}`, []string{"1|1", "2|200"}, ""},
		"retyped":             {"ignore", "MODIFY COLUMN v String", `{"id":2,"v":7}`, []string{"1|1", "2|7"}, ""},
		"renamed":             {"add", "RENAME COLUMN v TO w", `{"id":2,"v":5}`, []string{"1|1|" + null, "2|0|5"}, ""},
		"renamed at both":     {"add", "RENAME COLUMN v TO w", `{"id":2,"w":5}`, []string{"1|1", "2|5"}, ""},
		"dropped":             {"add", "DROP COLUMN v", `{"id":2,"v":5}`, []string{"1|" + null, "2|5"}, ""},
		"dropped, and reject": {"reject", "DROP COLUMN v", `{"id":2,"v":5}`, []string{"1"}, "column v: the table has no such column"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, harness.FakeKafka(t), 1)
			r.db.Exec("CREATE TABLE t (id UInt8, v Int32) ORDER BY id" + deduplicating)
			p := r.start(r.deadLetterKey(), "schema: {new_fields: "+c.policy+"}")
			r.deliver(`{"id":1,"v":1}`)
			r.db.Exec("ALTER TABLE t " + c.alter)
			r.deliver(c.record)
			r.expect("SELECT * FROM t ORDER BY id", c.rows...)

			letters := r.deadLetters()
			if c.refusal != "" {
				expectContains(t, fmt.Sprint(headersOf(letters["1"])), c.refusal)
			} else if len(letters) > 0 {
				t.Errorf("dead letters: %v", headersOf(letters["1"]))
			}

			if strings.HasPrefix(c.alter, "DROP") {
				expectContains(t, p.Logs(), "a column was dropped or renamed")
			}
		})
	}
}

func TestStaleTableIsReadAgainOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id" + deduplicating)
	r.start("schema: {new_fields: add}")
	r.deliver(`{"id":0}`)
	r.db.Exec("ALTER TABLE t ADD COLUMN v UInt8")

	var values []string
	for id := 1; id <= 100; id++ {
		values = append(values, fmt.Sprintf(`{"id":%d,"v":%d}`, id, id))
	}

	r.deliver(values...)
	r.expect("SELECT countIf(v = id) FROM t", "101")

	if reads, changes := r.metric("sinkd_stage_seconds_count", "describe"), r.metric("sinkd_schema_changes_total"); reads != 2 || changes != 0 {
		t.Errorf("%v reads of the table, one of them at the start, and %v changes", reads, changes)
	}
}

func TestRenameWorksWhicheverPartitionIsReadFirst(t *testing.T) {
	t.Parallel()
	for first := range int32(2) {
		r := newRig(t, harness.FakeKafka(t), 2)
		r.db.Exec("CREATE TABLE t (id UInt8, city String) ORDER BY id" + deduplicating)

		for _, partition := range []int32{first, 1 - first} {
			r.produce(partition, []string{`{"id":1,"city":"Oslo"}`, `{"id":2,"town":"Lima"}`}[partition])
			r.runOnce(0, "schema: {new_fields: add, renames: {city: town}}")
		}

		r.expect("SELECT *, town FROM t ORDER BY id", "1|Oslo|Oslo", "2|Lima|Lima")
	}
}

// twoTables runs a pipeline from the topics x.a and x.b into tables of those names.
func (r *rig) twoTables() *harness.Process {
	r.kafka.CreateTopic("x.a", 1)
	r.kafka.CreateTopic("x.b", 1)

	return r.start(`topic_pattern: 'x\.(.)'`, fmt.Sprintf("clickhouse: {dsn: %q, table: $1}", r.dsn), r.deadLetterKey(), "schema: {new_fields: add}")
}

func (r *rig) deliverTo(topic string, values ...string) {
	r.kafka.Produce(topic, 0, values...)
	r.kafka.WaitCaughtUp(r.group, topic)
}

func TestUnsafeChangeBlocksItsTableAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	p := r.twoTables()
	r.deliverTo("x.a", declared("v:int64", `{"v":1}`))
	r.kafka.Produce("x.a", 0, declared("v:string", `{"v":"one"}`))
	r.waitMetric(1, "sinkd_blocked", `table="a"`)
	r.deliverTo("x.b", `{"v":2}`)
	const statement = "MODIFY COLUMN `v` String"

	expectContains(t, p.Logs(), statement)
	r.db.Exec("ALTER TABLE a " + statement)
	r.kafka.WaitCaughtUp(r.group, "x.a")
	r.waitMetric(0, "sinkd_blocked")
	r.expect("SELECT v FROM a ORDER BY _offset", "1", "one")
}

func TestDeniedAlterBlocksUntilAnOperatorRunsIt(t *testing.T) {
	t.Parallel()
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{Users: []harness.ClickHouseUser{
		{Name: "writer", Password: "secret", Grants: []string{"GRANT SELECT, INSERT ON *.*"}},
	}})

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db = server.Database(t)
	r.dsn = "clickhouse://writer:secret@" + server.TCPAddr + "/" + r.db.Name
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id" + deduplicating)
	r.produce(0, `{"id":1}`, `{"id":2,"v":"kept"}`)
	keys := []string{r.deadLetterKey(), "schema: {new_fields: add}"}
	expectContains(t, r.runOnce(1, keys...), "GRANT", "ADD COLUMN IF NOT EXISTS `v` Nullable(String)")
	r.db.Exec("ALTER TABLE t ADD COLUMN v String")
	r.runOnce(0, keys...)
	r.expect("SELECT * FROM t ORDER BY id", "1|", "2|kept")
}

func TestAlterThatTimesOutHoldsUpNoOtherTable(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.dsn += "?read_timeout=2s"
	r.twoTables()
	r.deliverTo("x.a", declared("v:int32", `{"v":1}`))

	// With merges stopped, the mutation behind a widening never ends.
	r.db.Exec("SYSTEM STOP MERGES a")
	r.kafka.Produce("x.a", 0, declared("v:int64", `{"v":4294967301}`))
	harness.Eventually(t, func() error {
		if r.db.Value("SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done") == "0" {
			return errors.New("no ALTER is waiting")
		}

		return nil
	})

	r.deliverTo("x.b", `{"v":2}`)
	r.kafka.WaitCaughtUp(r.group, "x.a")
	r.expect("SELECT v FROM a ORDER BY _offset", "1", "4294967301")
	r.waitMetric(1, "sinkd_retries_total", "alter")
}

func TestTwoInstancesFollowManyChangesThroughKills(t *testing.T) {
	t.Parallel()
	const changes = 200

	r := newRig(t, harness.Kafka(t), 3)
	start := func(id string) *harness.Process {
		r.instanceID = id
		return r.start("batch: {max_wait: 20ms}")
	}

	instances := map[string]*harness.Process{"a": start("a"), "b": start("b")}

	random := rand.New(rand.NewPCG(2, 2))
	for i := range changes {
		// Every schema is new. Some also widen n or allow it to be null, which the next one takes back.
		n := []string{"n:int8", "n:int16", "n:int32?", "n:int64"}[random.IntN(1+min(i/40, 3))]
		for partition := range int32(3) {
			r.produce(partition, `{"id":-1,"n":1}`, declared(fmt.Sprintf("id:int64 %s f%d:int64?", n, i), fmt.Sprintf(`{"id":%d,"n":1,"f%d":%d}`, i, i, i)))
		}

		if i%20 == 10 {
			id := []string{"a", "b"}[i/20%2]
			r.waitCaughtUpTo(int64(2 * (i - 8)))
			time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
			instances[id].Kill()
			instances[id] = start(id)
		}
	}

	r.waitCaughtUp()
	var fields []string
	for i := range changes {
		fields = append(fields, fmt.Sprint("f", i))
	}

	r.expect("SELECT count(), uniqExact(_partition, _offset), countIf(n = 1), "+
		"countIf(arrayFilter(f -> f IS NOT NULL, ["+strings.Join(fields, ",")+"] AS all) = [id] AND all[id + 1] = id) FROM t", "1200|1200|1200|600")
	r.expectType("n", "Nullable(Int64)")
}

func (r *rig) waitCaughtUpTo(offset int64) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		for _, commit := range r.kafka.Committed(r.group, r.topic) {
			if commit.Offset >= offset {
				return nil
			}
		}

		return fmt.Errorf("no partition has reached offset %d", offset)
	})
}
