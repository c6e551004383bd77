package cdc

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func (r *rig) commit(group string, offset int64, metadata string) {
	harness.Must(r.t, r.kafka.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: metadata})

		return admin.CommitAllOffsets(ctx, group, offsets)
	}))
}

func TestTheLastChangeWinsThroughReplaysAndRewinds(t *testing.T) {
	r := newRig(t, 1)

	// The clock runs backwards, and one timestamp is far ahead.
	now := time.Now()
	r.send(change("c", 1, `{"id":1,"n":1}`).when(now), change("d", 2, `{"id":1}`).when(now.Add(48*time.Hour)), event{key: `{"id":1}`},
		change("c", 3, `{"id":1,"n":3}`).when(now.Add(-time.Hour)), change("r", 3, `{"id":2,"n":0}`).when(time.UnixMilli(5)), change("d", 4, `{"id":2}`).when(now))
	r.run(0)
	first := uint64(now.UnixMilli()-1288834974657) << 22
	r.expect("SELECT id, n, _version FROM t FINAL", fmt.Sprint("1|3|", first+2))
	r.expect("SELECT engine_full LIKE '%ReplacingMergeTree(%_version, is_deleted) ORDER BY%id%' FROM "+ownTables, "1")
	r.send(change("d", 2, `{"id":1}`), change("c", 3, `{"id":1,"n":3}`))
	r.run(0)
	r.expect("SELECT id, n FROM t FINAL", "1|3")
	r.commit(r.group, 1, "")
	r.run(0)
	r.expect("SELECT id, n FROM t FINAL", "1|3")
}

func TestARebuiltUnitHasTheVersionsOfItsIntent(t *testing.T) {
	r := newRig(t, 1)

	// Against the intent's time these timestamps are in the future, and count as none.
	r.send(change("c", 1, `{"id":1}`), change("c", 2, `{"id":2}`), change("c", 3, `{"id":3}`).when(time.UnixMilli(1)))
	r.commit(r.group, 0, `{"sinkd":1,"clock":70,"open":{"id":"u","partitions":1,"from":0,"to":2,"rows":2,"clock":{"from":70,"to":72,"now":1300000000000}}}`)
	r.run(0)
	r.expect("SELECT id, _version FROM t FINAL ORDER BY id", "1|71", "2|72", "3|73")
}

func TestTheCDCWorkloadArrivesWithItsValues(t *testing.T) {
	r := newRigOfItsOwn(t, 4, "batch: {max_rows: 700}")
	w := workload.CDC(1)
	r.db.Exec(w.MirrorDDL("t"), w.DDL("reference"), workload.Orders(1).ReferenceInsert("reference", 0, 2000))
	harness.Must(t, r.kafka.Server.LoadKeyed(topic, 4, w.Keyed(0, 2000)))
	r.run(0)
	r.expect(workload.ChecksumQuery("(SELECT * EXCEPT '^(_|is_deleted)' FROM t FINAL)"), strings.Join(r.db.Query(workload.ChecksumQuery("reference"))[0], "|"))
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}")
	fields := []string{
		`wall int64 "name":"io.debezium.time.MicroTimestamp"`, `day int32 "name":"io.debezium.time.Date"`, `stock int32? "default":25`,
		`price bytes "name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`,
		`hits int64 "parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, `doc string? "name":"io.debezium.data.Json"`,
	}

	row := func(op string, id, day int, price, doc string) event {
		return change(op, id, fmt.Sprintf(`{"id":%d,"wall":1743301800000000,"day":%d,"stock":null,"price":%q,"hits":-1,"doc":%s}`, id, day, price, doc)).typed(fields...)
	}

	r.send(row("r", 1, -5355, "BNI=", "null"), row("c", 2, 0, "+y4=", `"{\"a\":{\"b\":1}}"`), row("r", 3, 2932896, "AA==", "null"),
		row("c", 4, -719162, "AA==", "null"), row("c", 5, -2147472692, "AA==", "null"), row("c", 6, 0, "AA==", `"{}"`))

	// The value that a delete carries does not matter.
	r.send(row("d", 6, 2932896, "AA==", "null"))
	r.run(0)
	r.expect("SELECT * EXCEPT '^(_|is_deleted)' FROM t FINAL ORDER BY id",
		`1|2025-03-30 02:30:00.000000|1955-05-05|\N|12.34|18446744073709551615|\N`,
		`2|2025-03-30 02:30:00.000000|1970-01-01|\N|-12.34|18446744073709551615|{"a":{"b":1}}`)

	last, _ := strconv.ParseUint(r.db.Value("SELECT _version FROM t WHERE id = 2"), 10, 64)

	letters := r.deadLetters()
	for _, letter := range letters {
		version, _ := strconv.ParseUint(letter["sinkd.version"], 10, 64)
		if version <= last || letter["sinkd.column"] != "day" {
			t.Errorf("after version %d came the dead letter %v", last, letter)
		}

		last = version
	}

	if len(letters) != 3 {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestColumnsFollowTheRowsSchema(t *testing.T) {
	r := newRig(t, 1)
	r.send(change("c", 1, `{"id":1,"note":"a"}`).typed("note string"), change("c", 2, `{"id":2,"note":null}`).typed("note string?"),
		change("c", 3, `{"id":3,"note":"c","rank":8}`).typed("note string", `rank int32 "default":3`))
	r.run(0)
	r.expect("SELECT id, note, rank FROM t FINAL ORDER BY id", "1|a|3", `2|\N|3`, "3|c|8")
}

func TestTheSourcesColumnsKeepTheirNames(t *testing.T) {
	r := newRig(t, 1)
	r.send(event{op: "c", at: 1, key: `{"b":1,"a":2}`, after: `{"a":2,"b":1,"is_deleted":1,"_offset":7}`},
		event{op: "c", at: 2, key: `{"b":3,"a":4}`, after: `{"a":4,"b":3,"is_deleted":0,"_offset":8,"_source_time":"x"}`})
	r.run(0)
	r.expect("SELECT a, is_deleted, _is_deleted, _offset, __offset, _source_time, __source_position FROM (SELECT *, _source_position AS __source_position FROM t FINAL) ORDER BY a",
		`2|1|0|7|0|\N|1`, "4|0|0|8|1|x|2")
	r.expect("SELECT sorting_key FROM "+ownTables, "b, a")

	r.send(event{op: "u", at: 3, key: `{"b":1,"a":2}`, after: `{"a":2,"b":1,"_version":9}`})
	r.run(1, "schema.renames")
	r.keys = []string{"schema: {renames: {_version: source_version}}"}
	r.run(0)
	r.expect("SELECT a, source_version FROM t FINAL ORDER BY a", "2|9", `4|\N`)
}

func TestRecordsWithNoKeyAreLogged(t *testing.T) {
	r := newRig(t, 1)
	r.send(event{op: "c", after: `{"x":1}`}, event{op: "c", after: `{"x":2}`}, event{op: "c", after: `{"x":2}`}, event{op: "d", before: `{"x":1}`})
	r.run(0, "no key")
	r.expect("SELECT x, _op, is_deleted FROM t ORDER BY _version", "1|c|0", "2|c|0", "2|c|0", "1|d|1")
}

func TestHistoryKeepsEveryChange(t *testing.T) {
	r := newRig(t, 1, "mode: history")
	r.send(change("c", 1, `{"id":1,"body":"a"}`), change("u", 2, `{"id":1,"body":"`+placeholder+`"}`), event{op: "d", at: 3, key: `{"id":1}`},
		event{key: `{"id":1}`}, event{op: "t", at: 4})
	r.run(0)
	want := []string{"1|a|c|[]|1", `1|\N|u|['body']|2`, `1|\N|d|[]|3`, `\N|\N|t|[]|4`}
	const columns = "SELECT id, body, _op, _unchanged, _source_position FROM "

	r.expect(columns+"t ORDER BY _version", want...)

	dir := t.TempDir()
	r.group, r.keys = "files", []string{fmt.Sprintf("parquet: {url: %q}", dir)}
	r.run(0)
	harness.Must(t, r.kafka.Server.CaughtUp(r.group, topic))

	if got := readParquet(t, dir); strings.Join(got, " ") != "1|a|c|0 1||u|1 1||d|0 0||t|0" {
		t.Errorf("the files hold %q", got)
	}
}

func TestTheFlattenedFormDeletesByTombstoneOrRewrite(t *testing.T) {
	r := newRig(t, 1)
	var records []*kgo.Record
	for _, pair := range [][2]string{
		{"9", ""}, {"1", `{"id":1,"op":"x","source":"web"}`}, {"2", `{"id":2,"op":"y","__deleted":"false"}`}, {"3", `{"id":3,"op":"z"}`}, {"1", ""},
		{"2", `{"id":2,"op":"","__deleted":"true"}`}, {"3", `{"id":3,"op":"` + placeholder + `","source":"app"}`},
	} {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(`{"id":` + pair[0] + `}`)})
		if pair[1] != "" {
			records[len(records)-1].Value = []byte(pair[1])
		}
	}

	r.kafka.ProduceRecords(records...)
	r.run(0)
	r.expect("SELECT * EXCEPT '^(_[a-z]|is_deleted)' FROM t FINAL", "3|z|app")
	r.send(event{key: `{"id":3}`})
	r.run(0)
	r.expect("SELECT count() FROM t FINAL", "0")
}

func TestLayoutsThatWouldGoWrongAreRefused(t *testing.T) {
	r := newRig(t, 1)
	r.send(change("c", 1, `{"id":5,"tenant":9}`), change("d", 2, `{"id":5}`))

	unordered := replacing + "ORDER BY tuple()"
	if r.db.Server.Version != harness.ClickHouse24 {
		unordered += " SETTINGS allow_suspicious_primary_key = 1"
	}

	for engine, reason := range map[string]string{
		replacing + "ORDER BY (tenant, id)":               "ordered by tenant, which is not in the source's key",
		replacing + "PARTITION BY tenant % 4 ORDER BY id": "partitioned or sharded by tenant",
		replacing + "ORDER BY intDiv(id, 2)":              "not ordered by any column",
		replacing + "ORDER BY tenant":                     "not ordered by id",
		"ReplacingMergeTree(_version) ORDER BY id":        "lacks a version column or a delete column",
		unordered:               "not ordered by any column",
		"MergeTree ORDER BY id": "not a ReplacingMergeTree",
	} {
		r.db.CreateTable("t", "id Int32, tenant Int32, _version UInt64, is_deleted UInt8", engine)
		r.run(1, reason)
		r.expect("SELECT count() FROM t", "0")
	}
}

func TestAltinitysTablesAreTakenOver(t *testing.T) {
	r := newRig(t, 1, "start_from: {group: connect-altinity}")
	create := func(rows string) {
		r.db.CreateTable("t", "id Int32, is_deleted Int32, _version UInt64, __is_deleted UInt8",
			"ReplacingMergeTree(_version, __is_deleted) PARTITION BY is_deleted ORDER BY id")
		r.db.Insert("t", "VALUES "+rows)
	}

	create("(1, 1, 18446744073709551615, 0)")
	r.send(change("c", 1, `{"id":7,"is_deleted":7}`).fromMySQL(), change("u", 2, `{"id":1,"is_deleted":5}`).fromMySQL(),
		change("d", 3, `{"id":2,"is_deleted":2}`).fromMySQL(), event{key: `{"id":2}`})
	r.commit("connect-altinity", 1, "")
	r.run(1, "max(_version) is 18446744073709551615")

	create("(1, 1, 9000000000000000000, 0), (2, 2, 9000000000000000001, 0), (3, 3, 5, 0)")
	r.run(0)
	r.expect("SELECT id, is_deleted FROM t FINAL ORDER BY id", "1|5", "3|3")
	r.send(event{op: "t", at: 4, mysql: true}, change("c", 5, `{"id":4,"is_deleted":4}`).fromMySQL())
	r.run(0)
	r.expect("SELECT id FROM t FINAL", "4")
}

func TestATableWithASignIsTakenOver(t *testing.T) {
	r := newRig(t, 1)
	r.db.CreateTable("t", "id Int32, _version UInt64, _sign Int8", "ReplacingMergeTree(_version) ORDER BY id")
	r.db.Insert("t", "VALUES (1, 5, 1)")
	r.send(change("d", 1, `{"id":1}`), change("c", 2, `{"id":2}`))
	r.run(0, "WHERE _sign = 1")
	r.expect("SELECT id, _sign FROM t FINAL ORDER BY id", "1|-1", "2|1")
}
