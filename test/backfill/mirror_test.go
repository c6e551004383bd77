package backfill

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// changes produces Debezium's events, each written as "operation id value", at rising source positions from the given one.
func (r *rig) changes(position int, events ...string) {
	for i, event := range events {
		parts := append(strings.Fields(event), "", "")
		id, before, after := parts[1], "null", "null"

		// The time of an event sets its version, whichever pipeline reads it.
		record := &kgo.Record{Topic: "t", Key: []byte(`{"id":` + id + `}`), Timestamp: time.Unix(int64(1_700_000_000+position+i), 0)}
		switch parts[0] {
		case "t":
			record.Key = nil
		case "d":
			before = string(record.Key)
		default:
			after = fmt.Sprintf(`{"id":%s,"value":%q}`, id, parts[2])
		}

		record.Value = fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1700000000000,"lsn":%d},"op":%q}`,
			before, after, position+i, parts[0])
		r.broker().ProduceRecords(record)
	}
}

func (r *rig) archiveChanges() {
	r.pipeline("archive", "envelope: debezium", fmt.Sprintf("parquet: {url: %q, rotate: {max_rows: 2}}", r.from))
}

// mirrorRest mirrors the changes that the archive has not read, as if Kafka had forgotten the others.
func (r *rig) mirrorRest() {
	r.pipeline("mirror", "envelope: debezium", "start_from: {group: sinkd-archive}", fmt.Sprintf("clickhouse: {dsn: %q}", r.db.DSN))
}

const live = "SELECT id, value FROM t FINAL ORDER BY id"

func TestOlderChangesNeverOverwriteLiveRows(t *testing.T) {
	r := newRig(t)
	r.changes(1, "c 9 truncated", "t", "c 1 old", "c 2 old", "c 3 old", "c 4 old", "c 5 old", "u 3 archived", "d 4", "d 5")
	r.archiveChanges()
	r.changes(100, "u 1 live", "d 2", "c 5 again")
	r.mirrorRest()
	r.expect(live, "1|live", "5|again")
	columns := r.db.Value("SELECT groupArray(name) FROM system.columns WHERE database = currentDatabase() AND table = 't'")

	r.killAt(afterInsert, 1)
	r.ends(r.start(), 0)
	r.expect(live, "1|live", "3|archived", "5|again")
	r.db.Exec("OPTIMIZE TABLE t FINAL")
	r.expect(live, "1|live", "3|archived", "5|again")
	r.expect("SELECT groupArray(name) FROM system.columns WHERE database = currentDatabase() AND table = 't'", columns)

	r.changes(200, "u 3 later")
	r.mirrorRest()
	r.expect(live, "1|live", "3|later", "5|again")

	r.load(10, 0, "--table", "history")
	r.expect("SELECT arrayStringConcat(groupArray(_op)) FROM (FROM history SELECT _op ORDER BY _version)", "ctcccccudd")
	r.expect("SELECT _version FROM history WHERE value = 'archived'", fmt.Sprint((1_700_000_008_000-1288834974657)<<22))
}

func TestRowsThatALiveTruncateRemovedStayRemoved(t *testing.T) {
	r := newRig(t)
	r.changes(1, "c 1 old", "c 2 old")
	r.archiveChanges()
	r.changes(100, "c 3 old", "t", "c 4 live")
	r.mirrorRest()
	r.load(2, 0)
	r.expect(live, "4|live")
}

func TestAMirrorOfTheUsersMakingKeepsVersionsOrIsRefused(t *testing.T) {
	r := newRig(t)
	r.changes(1, "c 1 old", "c 2 old", "u 1 new", "d 2", "c 3 old", "u 3 __debezium_unavailable_value")
	r.archiveChanges()
	r.db.Exec("CREATE TABLE t (id Int64, value String, v UInt64, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) ORDER BY id"+deduplicates,
		"CREATE TABLE unversioned (id Int64, value String) ENGINE = ReplacingMergeTree ORDER BY id")
	r.ends(r.start(), 1, "the change leaves it unchanged")
	r.expect(live, "1|new")
	r.ends(r.start("--table", "unversioned"), 1, "ReplacingMergeTree(_version, is_deleted)")
	r.expect("SELECT id FROM unversioned")
}
