package cdc

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sinkd/sinkd/test/harness"
)

func TestUnchangedValuesAreFilledIn(t *testing.T) {
	fields := []string{
		"n int32", "body string?", "blob bytes", `tags array "items":{"type":"string","optional":true}`, `nums array "items":{"type":"int32"}`,
		`ids array "items":{"type":"string","name":"io.debezium.data.Uuid"}`, `attrs map "keys":{"type":"string"},"values":{"type":"string","optional":true}`,
	}

	body, id := strings.Repeat("large ", 4000), "3210bc50-e007-42ce-a80f-ac08907677c6"
	whole := change("c", 1, fmt.Sprintf(`{"id":1,"n":1,"body":%q,"blob":"AAE=","tags":["a",null],"nums":[95,95],"ids":[%q],"attrs":{"k":null}}`, body, id)).typed(fields...)

	unchanged := func(n int) event {
		return change("u", n, fmt.Sprintf(`{"id":1,"n":%d,"body":%[2]q,"blob":%q,"tags":[%[2]q],"nums":%[4]s,"ids":["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],"attrs":{%[2]q:%[2]q}}`,
			n, placeholder, base64.StdEncoding.EncodeToString([]byte(placeholder)), strings.ReplaceAll(fmt.Sprint([]byte(placeholder)), " ", ","))).typed(fields...)
	}

	for name, batch := range map[string]string{"in one unit": "batch: {max_wait: 1m}", "in a unit each": "batch: {max_rows: 1}"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, batch)
			if name == "in a unit each" {
				r.keys = append(r.keys, r.sink(r.db.HTTPDSN))
			}

			const query = "SELECT n, body, hex(blob), tags, nums, ids, attrs FROM t FINAL"

			want := "|" + body + "|0001|['a',NULL]|[95,95]|['" + id + "']|{'k':NULL}"
			r.send(whole, unchanged(2), unchanged(3))
			r.run(0)
			r.expect(query, "3"+want)
			r.send(unchanged(4))
			r.run(0)
			r.expect(query, "4"+want)
		})
	}
}

func TestAnUnchangedValueThatIsNowhereIsRefused(t *testing.T) {
	r := newRig(t, 2, "debezium: {unavailable_value: SAME}")
	r.send(change("c", 1, `{"id":1,"body":"`+placeholder+`"}`), change("u", 2, `{"id":2,"body":"SAME"}`).in(1))
	r.run(1, "REPLICA IDENTITY FULL")
	r.keys = append(r.keys, "dead_letter: {topic: dead}")
	r.run(0)
	r.expect("SELECT id, body FROM t FINAL", "1|"+placeholder)

	if letters := r.deadLetters(); len(letters) != 1 || letters[0]["sinkd.version"] == "" {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestUnchangedValuesWaitForOtherPartitions(t *testing.T) {
	r := newRig(t, 2, "batch: {max_rows: 1}", "dead_letter: {topic: dead}")
	same := func(id int) string { return fmt.Sprintf(`{"id":%d,"body":%q}`, id, placeholder) }
	at := func(n int) time.Time { return time.Now().Add(time.Duration(n-100) * time.Minute) }

	// Whichever partition is read first has rows that need the other's: key 1 becomes 2, 3 becomes 4, and 5 moves with added partitions.
	r.send(
		change("c", 1, `{"id":1,"body":"one"}`).when(at(1)), change("c", 2, `{"id":3,"body":"three"}`).in(1).when(at(2)),
		change("c", 3, `{"id":5,"body":"old"}`).in(1).when(at(3)),
		change("d", 4, `{"id":1,"body":""}`).with("__debezium.newkey").when(at(4)), change("c", 4, same(2)).in(1).when(at(4)),
		change("d", 5, `{"id":3,"body":""}`).with("__debezium.newkey").in(1).when(at(5)), change("c", 5, same(4)).when(at(5)),
		change("u", 6, `{"id":5,"body":"five"}`).in(1).when(at(6)), change("u", 7, same(5)).when(at(7)))

	r.run(0)
	r.expect("SELECT id, body FROM t FINAL ORDER BY id", "2|one", "4|three", "5|five")
}

func TestATruncateRemovesWhatCameBeforeItAtTheSource(t *testing.T) {
	r := newRig(t, 3)

	// It is the first record, and there is no table to remember it in.
	r.send(event{op: "t", at: 5})
	r.run(0)
	r.send(event{op: "t", at: 20}, change("c", 10, `{"id":1}`).in(1), change("c", 21, `{"id":2}`).in(2))
	r.run(0)
	r.expect("SELECT id FROM t FINAL", "2")

	// On a replica this would hold up ALTERs too.
	if r.db.Cluster == nil {
		r.db.Exec("SYSTEM STOP MERGES t")
	}

	first, second := r.start(), r.start()
	first.WaitLog(t, "partitions assigned")
	second.WaitLog(t, "partitions assigned")

	var events []event
	for at := 30; at < 400; at++ {
		if at%50 == 0 {
			events = append(events, event{op: "t", at: at}.in(int32(at%3)))
		} else {
			events = append(events, change("c", at, fmt.Sprintf(`{"id":%d}`, at%60)).in(int32(at%3)))
		}
	}

	r.send(events...)
	r.kafka.WaitCaughtUp(r.group, topic)
	const query = "SELECT count(), min(_source_position) FROM t FINAL"

	r.expect(query, "49|351")

	// A late arrival, and a repeat of an old truncate.
	r.send(change("c", 349, `{"id":1000}`), event{op: "t", at: 100}.in(1))
	r.kafka.WaitCaughtUp(r.group, topic)
	r.expect(query, "49|351")
}

func TestARenameHoldsWhicheverPartitionIsReadFirst(t *testing.T) {
	r := newRig(t, 2)
	row := func(id, at int, field, value string) event {
		return change("c", at, fmt.Sprintf(`{"id":%d,%q:%q}`, id, field, value)).typed(field + " string?").fromMySQL()
	}

	r.alter(1, "CREATE TABLE t (id int, city text)")
	r.send(row(1, 10, "city", "Rome"))
	p := r.start()
	r.await("SELECT city FROM t FINAL", "Rome")

	// The row comes before its statement.
	r.send(row(3, 30, "town", "Lima").in(1))
	time.Sleep(time.Second)
	r.alter(20, "alter table `db`.`t` /* x, */ rename column CITY to `town`")
	r.await("SELECT town FROM t FINAL ORDER BY id", "Rome", "Lima")
	r.send(row(2, 11, "city", "Oslo"))
	r.await("SELECT * EXCEPT '^(_|is_deleted)' FROM t FINAL ORDER BY id", "1|Rome", "2|Oslo", "3|Lima")

	// No row follows this one.
	r.alter(40, "ALTER TABLE t CHANGE town place text; DROP TABLE t")
	r.await("SELECT place FROM t FINAL ORDER BY id", "Rome", "Oslo", "Lima")

	if p.Stop() != 0 || strings.Contains(p.Logs(), "dropped or renamed") {
		t.Error(p.Logs())
	}

	r.expect("SELECT name FROM "+ownTables, "t")
}

func TestNamesThatChangeHandsKeepTheirValues(t *testing.T) {
	for _, drops := range []bool{false, true} {
		t.Run(fmt.Sprint("apply_drops=", drops), func(t *testing.T) {
			r := newRig(t, 2, fmt.Sprintf("debezium: {schema_topic: shop, apply_drops: %t}", drops))
			r.pattern = `shop\.db\..*`
			old := func(id, at int) event {
				return change("c", at, fmt.Sprintf(`{"id":%d,"a":"A","b":"B","x":"old","n":7}`, id)).typed("a string?", "b string?", "x string?", "n int32").fromMySQL()
			}

			r.send(old(1, 10))
			r.run(1, "debezium.schema_topic")
			r.alter(1, "CREATE TABLE t (id int)")
			r.run(0)
			r.alter(20, "ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a, DROP x, DROP INDEX a")
			r.alter(21, "ALTER TABLE t ADD COLUMN x text, MODIFY n varchar(9), CHANGE id code int")
			r.alter(20, "ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a, DROP x, DROP INDEX a")
			later := event{op: "c", at: 30, mysql: true, partition: 1, key: `{"code":3}`, after: `{"code":3,"a":"B","b":"A","x":"new","n":"007"}`}
			later = later.typed("a string?", "b string?", "x string?", "n string")
			later.fields = strings.Replace(later.fields, `"id"`, `"code"`, 1)
			r.send(later, old(2, 11))
			r.run(0, "column id keeps its name")
			r.expect("SELECT id, a, b, x, n FROM t FINAL ORDER BY id", `1|B|A|\N|7`, `2|B|A|\N|7`, "3|B|A|new|007")

			if err := r.compare("SELECT x_dropped FROM t FINAL ORDER BY id", "old", "old", harness.Null); (err != nil) != drops {
				t.Errorf("the dropped column: %v", err)
			}
		})
	}
}

func TestRowsChangedDuringALongAlterComeBeforeIt(t *testing.T) {
	r := newRig(t, 1)
	row := func(id, at int, field string, late time.Duration) event {
		return change("c", at, fmt.Sprintf(`{"id":%d,%q:"v%[1]d"}`, id, field)).typed(field + " string?").fromMySQL().madeAfter(late)
	}

	r.alterFor(time.Hour, 20, "ALTER TABLE t RENAME COLUMN city TO town, FORCE")

	// The last row follows a failover, after which positions start again.
	r.send(row(1, 10, "city", 0), row(2, 11, "city", 30*time.Minute), row(3, 21, "town", time.Hour), row(4, 5, "town", 2*time.Hour))
	r.run(0)
	r.expect("SELECT * EXCEPT '^(_|is_deleted)' FROM t FINAL ORDER BY id", "1|v1", "2|v2", "3|v3", "4|v4")
}

func TestColumnsKeepTheirNamesOnceTheStatementsHaveExpired(t *testing.T) {
	r := newRig(t, 1)
	r.alter(1, "CREATE TABLE t (id int)")
	r.send(change("c", 10, `{"id":1,"city":"Oslo","x":"old"}`).typed("city string?", "x string?").fromMySQL())
	r.run(0)
	r.alter(20, "ALTER TABLE t RENAME COLUMN city TO town, DROP x")
	r.alter(21, "ALTER TABLE t ADD x text")
	r.send(change("c", 30, `{"id":2,"town":"Lima","x":"new"}`).typed("town string?", "x string?").fromMySQL())
	r.run(0)
	harness.Must(t, r.kafka.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.AddOffset("shop", 0, 3, -1)
		_, err := admin.DeleteRecords(ctx, offsets)

		return err
	}))

	r.alter(40, "ALTER TABLE t RENAME COLUMN x TO y, RENAME COLUMN town TO place")
	r.send(change("c", 50, `{"id":3,"place":"Rome","y":"newer"}`).typed("place string?", "y string?").fromMySQL())
	r.run(0)
	r.expect("SELECT id, place, x_dropped, y FROM t FINAL ORDER BY id", `1|Oslo|old|\N`, `2|Lima|\N|new`, `3|Rome|\N|newer`)
}

func TestAnUnchangedValueIsTheLatestWhenAnOldPartitionLags(t *testing.T) {
	r := newRig(t, 2, "batch: {max_wait: 1m}")
	at := func(n int) time.Time { return time.Now().Add(time.Duration(n-100) * time.Minute) }
	r.send(change("u", 2, `{"id":1,"body":"second"}`).in(1).when(at(2)))
	r.run(0)
	r.send(change("c", 1, `{"id":1,"body":"first"}`).when(at(1)), change("u", 3, `{"id":1,"body":"`+placeholder+`"}`).in(1).when(at(3)))
	r.run(0)
	r.expect("SELECT body, _source_position FROM t FINAL", "second|3")
}

func TestAnUnchangedValueIsNotTakenFromAnEmptyDelete(t *testing.T) {
	r := newRig(t, 1, "batch: {max_rows: 1}", "dead_letter: {topic: dead}")
	same := func(id int) string { return fmt.Sprintf(`{"id":%d,"body":%q}`, id, placeholder) }

	// The inserts that came before the update and before the change of key are missing.
	r.send(change("c", 1, `{"id":1,"body":"one"}`), change("d", 2, `{"id":1}`), change("u", 4, same(1)),
		change("d", 5, `{"id":2}`).with("__debezium.newkey"), change("c", 5, same(3)))
	r.run(0)
	r.expect("SELECT count() FROM t FINAL", "0")

	var refused []string
	for _, letter := range r.deadLetters() {
		refused = append(refused, letter["sinkd.offset"])
	}

	slices.Sort(refused)

	if !slices.Equal(refused, []string{"2", "4"}) {
		t.Errorf("refused the offsets %v", refused)
	}
}

func TestARenameHoldsWhenTheNewNameIsReadFirst(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, 2)
	files := *r
	files.group, files.pattern, files.keys = "files", `shop\.db\.t`, []string{"debezium: {schema_topic: shop}", fmt.Sprintf("parquet: {url: %q}", dir)}
	r.alter(20, "ALTER TABLE t RENAME COLUMN note TO body")

	for _, e := range []event{
		change("c", 30, `{"id":2,"body":"Lima"}`).typed("body string?").in(1), change("c", 10, `{"id":1,"note":"Oslo"}`).typed("note string?"),
	} {
		r.send(e.fromMySQL())
		r.run(0)
		files.run(0)
	}

	r.expect("SELECT * EXCEPT '^(_|is_deleted)' FROM t FINAL ORDER BY id", "1|Oslo", "2|Lima")

	if got := slices.Sorted(slices.Values(readParquet(t, dir))); !slices.Equal(got, []string{"1|Oslo|c|0", "2|Lima|c|0"}) {
		t.Errorf("the files hold %q", got)
	}
}
