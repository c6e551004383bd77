package audit

import (
	"errors"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestTwoShardsGetEachRecordOnceThoughOneIsKilled(t *testing.T) {
	t.Parallel()
	second := harness.StartClickHouse(t, harness.ClickHouseOptions{})
	first := harness.StartClickHouse(t, harness.ClickHouseOptions{Clusters: map[string][]string{"two": {"", second.TCPAddr}}})
	r := newRig(t, harness.FakeKafka(t), 2).withDeadLetters()
	r.db, r.keys["delivery"] = first.Database(t), "exactly_once"
	local := "CREATE TABLE " + r.db.Name + ".local (id Int32, name String" + positions + ", _timestamp DateTime64(3))" +
		" ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100"
	harness.Must(t, errors.Join(second.Exec("", "CREATE DATABASE "+r.db.Name), second.Exec("", local)))
	r.db.Exec(local, "CREATE TABLE t AS local ENGINE = Distributed(two, currentDatabase(), local, rand())")

	// The shard that is killed is also the first address.
	r.useDSN(strings.Replace(r.db.DSN, first.TCPAddr, second.TCPAddr+","+first.TCPAddr, 1))
	second.Kill()
	r.produce(0, numbered(event, 0, 100)...)
	contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), "sharded by rand()", "exactly_once")
	r.expect("SELECT count() FROM local", "0")

	r.db.Exec("CREATE OR REPLACE TABLE t AS local ENGINE = Distributed(two, currentDatabase(), local, cityHash64(id))")
	r.produce(1, numbered(event, 100, 200)...)
	r.start("run").WaitLog(t, "waiting out a failure")
	r.produce(1, numbered(event, 200, 300)...)
	harness.Must(t, second.Start())
	r.kafka.WaitCaughtUp(r.group, r.topic)
	r.useDSN(r.db.DSN)
	same(t, r.verify("--strict").Matched, 300)
	r.expect("SELECT uniq(_shard_num), arraySort(groupArray(id)) = range(300) FROM t", "2|1")
	same(t, len(r.letters()), 0)
}
