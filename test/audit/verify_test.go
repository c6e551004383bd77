package audit

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/command/verify"
	"github.com/sinkd/sinkd/test/harness"
)

const event = `{"id":%[1]d,"name":"n%[1]d","price":%[1]d.25,"tags":["a","%[1]d"],"user":{"id":%[1]d}}`

func TestVerifyNamesWhatDiffersInClickHouse(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 2).withDeadLetters()
	r.produce(0, numbered(event, 0, 50)...)
	r.produce(1, numbered(event, 50, 100)...)
	r.produce(1, "not JSON")
	r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Partition: 1, Key: []byte("tombstone")})
	r.deliver()
	r.produce(0, `{"id":100}`)
	report := r.verify("")
	same(t, []int64{report.Matched, report.DeadLetters, report.Skipped}, []int64{100, 1, 1})
	contains(t, strings.Join(report.Notes, "\n"), "1 offsets were not compared")

	r.mutate("DELETE WHERE id IN (0, 7, 8, 9)")
	r.db.Exec("INSERT INTO t SELECT * FROM t WHERE id = 20")
	r.mutate("UPDATE name = NULL WHERE id = 50")
	r.mutate("UPDATE price = price + 0.01, tags = ['a'] WHERE id = 60")
	all := []string{
		"missing: 0 offset 0", "missing: 0 offsets 7-9", "repeated: 0 offset 20: 2 rows",
		"different: 1 offset 0, in name", "different: 1 offset 10, in price, tags",
	}

	r.verify("", all...)
	r.useDSN(r.db.HTTPDSN)
	r.verify("--partition 0 --from-offset 8 --to-offset 20", "missing: 0 offsets 8-9")

	report = r.verify("--limit 1", all[0])
	if !report.Truncated || report.Missing != 4 || report.Different != 2 || report.Repeated != 1 {
		t.Errorf("the limit changed the counts: %+v", report)
	}

	contains(t, r.sinkd(3, "verify").Stdout(), "table t: DIFFERENT", "94 matched", "missing: "+r.topic+"/0 offsets 7-9")
	contains(t, r.sinkd(2, "verify", "--topic", "other").Logs(), "nothing was compared")
}

func TestVerifyNamesWhatDiffersInParquet(t *testing.T) {
	t.Parallel()

	// The forgery is the same topic on another broker, with one value changed.
	r, forged := newRig(t, harness.FakeKafka(t), 1).toParquet(""), newRig(t, harness.FakeKafka(t), 1).toParquet("")
	forged.topic, forged.keys["topics"] = r.topic, r.keys["topics"]
	forged.kafka.CreateTopic(r.topic, 1)

	var files, forgeries []string
	for round := range 3 {
		for _, value := range numbered(event, 5*round, 5*round+5) {
			at := time.Now()
			r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Timestamp: at, Value: []byte(value)})
			forged.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Timestamp: at, Value: []byte(strings.Replace(value, "n12", "n21", 1))})
		}

		r.deliver()
		forged.deliver()
		files, forgeries = append(files, r.files(files...)...), append(forgeries, forged.files(forgeries...)...)
	}

	same(t, r.verify("").Matched, 15)

	harness.Must(t, os.Remove(files[0]))
	harness.Must(t, os.Link(files[1], r.dir+"/copy.parquet"))
	harness.Must(t, os.Rename(forgeries[2], files[2]))
	r.verify("", "missing: 0 offsets 0-4", "repeated: 0 offsets 5-9: 2 rows", "different: 0 offset 12, in name")
	harness.Must(t, os.WriteFile(r.dir+"/cut.parquet", []byte("PAR1 and no more"), 0o600))
	contains(t, r.sinkd(1, "verify").Logs(), "cut.parquet", "damaged")
}

// everyType has a value for each column, and another as ClickHouse spells it.
var everyType = [][3]string{
	{"Int8", "-10", "-11"}, {"UInt32", "167772160", "0"}, {"Int64", "-1", "1"}, {"Int128", "-5", "5"}, {"UInt256", "7", "8"}, {"Bool", "true", "false"},
	{"Float32", "0.1", "0.2"}, {"Float64", "0.1", "0.10000000000000002"}, {"Decimal(9,2)", "-1.25", "1.25"}, {"Decimal(38,10)", "1.5", "1.5000000001"},
	{"String", `"a\n"`, "'a'"}, {"LowCardinality(Nullable(String))", `""`, "NULL"}, {"FixedString(3)", `"abc"`, "'abd'"},
	{"UUID", `"00112233-4455-6677-8899-aabbccddeeff"`, "generateUUIDv4()"}, {"IPv4", `"1.2.3.4"`, "'4.3.2.1'"}, {"IPv6", `"::1"`, "'::2'"},
	{"Enum8('a' = -1, 'b' = 2)", `"b"`, "'a'"}, {"Date", `"2024-02-29"`, "'2024-03-01'"}, {"Date32", `"1955-05-05"`, "'1955-05-06'"},
	{"DateTime", `"2024-01-02T03:04:05Z"`, "now()"}, {"DateTime64(6, 'Asia/Tokyo')", `"1969-01-02T03:04:05.678901Z"`, "now64()"},
	{"Nullable(Int32)", "null", "0"}, {"Array(Nullable(Int16))", "[1,null]", "[1,0]"}, {"Array(Array(LowCardinality(String)))", `[["a"],[]]`, "[[],['a']]"},
	{"Map(String, Array(UUID))", `{"k":["00112233-4455-6677-8899-aabbccddeeff"]}`, "map()"},
	{"Tuple(a Int32, b Nullable(String), c Enum8('x' = 3))", `{"a":1}`, "(1, '', 'x')"},
	{"JSON", `{"z":null,"b":{"c":1.50},"a":"2024-01-02T03:04:05Z"}`, `'{"b":{"c":2}}'`},
}

func TestVerifyComparesEveryType(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		var columns, members, changes, names []string
		for i, c := range everyType {
			name := fmt.Sprintf("c%02d", i)
			columns, members = append(columns, fmt.Sprintf("%s: %q", name, c[0])), append(members, fmt.Sprintf("%q:%s", name, c[1]))
			changes, names = append(changes, name+" = "+c[2]), append(names, name)
		}

		r.keys["schema"] = "{columns: {" + strings.Join(columns, ", ") + "}}"
		whole := "{" + strings.Join(members, ",") + "}"
		r.produce(0, whole, `{"c00":1}`, whole)
		r.deliver()
		same(t, r.verify("--strict").Matched, 3)

		if r.dir == "" {
			r.mutate("UPDATE " + strings.Join(changes, ", ") + " WHERE _offset = 2")
			r.verify("", "different: 0 offset 2, in "+strings.Join(names, ", "))
		}
	})
}

func TestVerifyFollowsSchemaChangesThatSinkdMade(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		if r.dir != "" {
			r.toParquet("partition_by: [country]")
		}

		for _, value := range []string{
			`{"n":1,"country":"NO","user":{"id":1},"later":null}`, `{"n":18446744073709551615,"later":"x"}`, `{"user":{"id":2,"name":"b"},"country":"a/b"}`,
		} {
			r.produce(0, value)
			r.deliver()
		}

		same(t, r.verify("--strict").Matched, 3)
	})
}

const positions = ", _topic String, _partition Int32, _offset Int64"

func TestVerifyAllowsForDefaultsAndChangesByHand(t *testing.T) {
	t.Parallel()
	for method, own := range map[verify.Method]string{verify.ByPosition: positions, verify.ByValue: ""} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, harness.FakeKafka(t), 1)
			r.db.Exec("CREATE TABLE t (id Int32, tier String DEFAULT 'free', seen DateTime64(9) DEFAULT now64(9), twice Int64 MATERIALIZED id * 2," +
				" ratio Float32, at DateTime('UTC'), n Int32" + own + ") ENGINE MergeTree ORDER BY id")
			const value = `{"id":%[1]d,"ratio":0.1,"at":"2024-01-02T03:04:05.678Z","n":null,"extra":"e%[1]d"}`

			r.produce(0, numbered(value, 0, 3)...)
			r.deliver()
			r.db.Exec("ALTER TABLE t ADD COLUMN extra String, MODIFY COLUMN ratio Float64, MODIFY COLUMN at DateTime64(3, 'UTC')," +
				" MODIFY COLUMN n Nullable(Int64), MODIFY COLUMN tier String DEFAULT 'basic' SETTINGS mutations_sync = 2")
			r.produce(0, numbered(value, 3, 6)...)
			r.deliver()
			report := r.verify("")
			same(t, report.Method, method)
			same(t, report.Matched, 6)
			contains(t, strings.Join(report.Notes, "\n"), "in column extra, the oldest 3 rows")
			r.verify("--strict", "different: 0 offsets 0-2, in tier, ratio, at, n, extra")

			// What is allowed in the oldest rows is a difference after a row that shows the change.
			r.mutate("UPDATE tier = 'free', ratio = toFloat32(0.1), at = toStartOfSecond(at), n = 0, extra = '' WHERE id = 4")
			r.verify("", "different: 0 offset 4, in tier, ratio, at, n, extra")
		})
	}
}

func TestVerifyWithoutPositionsComparesMultisets(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 2).withDeadLetters()
	r.db.Exec("CREATE TABLE t (id Int32, name String, CONSTRAINT c CHECK id != 13) ENGINE MergeTree ORDER BY tuple()")
	r.produce(0, numbered(`{"id":%[1]d,"name":"n%[1]d"}`, 0, 20)...)
	r.produce(1, `{"id":1,"name":"n1"}`, `{"id":1,"name":"n1"}`)
	r.deliver()
	report := r.verify("")
	same(t, []int64{report.Matched, report.DeadLetters, report.RowsWithoutRecord}, []int64{21, 1, 0})

	// Equal records outside the range account for their own rows.
	report = r.verify("--partition 1 --to-offset 1")
	same(t, []int64{report.Matched, report.RowsWithoutRecord}, []int64{1, 0})

	r.mutate("DELETE WHERE id = 3")
	r.db.Exec("INSERT INTO t SELECT * FROM t WHERE id = 5")
	r.mutate("UPDATE name = 'other' WHERE id = 7")
	same(t, r.verify("", "missing: 0 offset 3", "repeated: 0 offset 5: 2 rows", "missing: 0 offset 7").RowsWithoutRecord, 1)
}

func TestVerifyAllowsForMergedRows(t *testing.T) {
	t.Parallel()
	for method, own := range map[verify.Method]string{verify.ByPosition: positions, verify.ByValue: ""} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, harness.FakeKafka(t), 1)
			r.db.Exec("CREATE TABLE t (id Int32, v Int32" + own + ") ENGINE ReplacingMergeTree ORDER BY id")
			r.produce(0, `{"id":1,"v":1}`, `{"id":2,"v":1}`, `{"id":3,"v":1}`, `{"id":1,"v":2}`, `{"id":3,"v":2}`)
			r.deliver()
			r.db.Exec("OPTIMIZE TABLE t FINAL", "INSERT INTO t SELECT * FROM t WHERE id = 1")
			same(t, r.verify("").Superseded, 2)
			same(t, r.verify("--to-offset 1").Superseded, 1)

			r.mutate("DELETE WHERE id = 2")
			r.mutate("UPDATE v = 9 WHERE id = 3")
			r.verify("", "missing: 0 offset 1", map[verify.Method]string{verify.ByPosition: "different: 0 offset 4, in v", verify.ByValue: "missing: 0 offset 4"}[method])
		})
	}
}

func TestVerifyRefusesATableThatSumsRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id Int32, v Int32) ENGINE SummingMergeTree ORDER BY id")
	contains(t, r.sinkd(1, "verify").Logs(), "SummingMergeTree", "cannot be compared")
}

func TestVerifyKnowsWhereDeliveryAndRetentionStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.keys["start_from"] = "latest"
	produce := func(from, to int) {
		for i := from; i < to; i++ {
			r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Timestamp: time.Date(2024, 1, i+1, 0, 0, 0, 0, time.UTC), Value: fmt.Appendf(nil, event, i)})
		}
	}

	produce(0, 4)
	r.deliver()
	produce(4, 10)
	r.deliver()
	same(t, r.verify("").BeforeFirstRow, 4)
	r.verify("--strict", "missing: 0 offsets 0-3")
	same(t, r.verify("--strict --since 2024-01-06 --until 2024-01-09").Ranges, []verify.Range{{Topic: r.topic, From: 5, To: 8}})

	r.expire(0, 6)
	same(t, r.verify("--strict").Matched, 4)
	delete(r.keys, "start_from")
	r.db.Exec("DROP TABLE t")
	r.verify("", "missing: 0 offsets 6-9")
}

// The owner is frozen with its insert on the way, and that arrives after the table has forgotten the unit's token.
func TestVerifyFindsTheDuplicatesOfAFrozenOwner(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id Int32" + positions + ", _timestamp DateTime64(3)) ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 5")
	r.produce(0, numbered(`{"id":%d}`, 0, 3)...)
	held, thawed, arrived := make(chan struct{}), make(chan struct{}), make(chan struct{})

	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()

	r.useDSN(r.interceptInserts(func(forward func()) {
		close(held)
		<-thawed
		forward()
		close(arrived)
	}))

	frozen := r.start("run")
	<-held

	frozen.Signal(syscall.SIGSTOP)
	defer frozen.Kill()

	r.useDSN(r.db.DSN)
	r.keys["batch"] = "{max_rows: 1}"
	r.produce(0, numbered(`{"id":%d}`, 3, 23)...)
	r.deliver()
	same(t, r.verify("").Matched, 23)
	thaw()
	<-arrived
	r.verify("", "repeated: 0 offsets 0-2: 2 rows")
}

func TestVerifySortsOnDiskBeyondItsMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 3)
	r.top = "memory_limit: 16MiB"
	r.kafka.Load(r.topic, 3, func(yield func([]byte) bool) {
		for i := 0; i < 45_000 && yield(fmt.Appendf(nil, event, i)); i++ {
		}
	})

	r.deliver()
	r.mutate("DELETE WHERE id = 30001")
	r.verify("", "missing: 1 offset 10000")
	same(t, r.verify("--ignore-positions", "missing: 1 offset 10000").Matched, 44_999)
}

func TestVerifyBesideARunningPipeline(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 2, func(t *testing.T, r *rig) {
		r.produce(0, numbered(event, 0, 10)...)
		r.start("run")
		r.kafka.WaitCaughtUp(r.group, r.topic)
		r.keepProducing(func(i int) *kgo.Record {
			return &kgo.Record{Topic: r.topic, Partition: int32(i % 2), Value: fmt.Appendf(nil, `{"id":%d,"f%d":1}`, i, i/10)}
		})

		for _, flags := range []string{"", "--ignore-positions", "", "--ignore-positions"} {
			if report := r.verify(flags); report.Matched < 10 || report.RowsWithoutRecord > 0 {
				t.Errorf("verify %s: %+v", flags, report)
			}
		}
	})
}

// keepProducing sends records until the test ends.
func (r *rig) keepProducing(record func(i int) *kgo.Record) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)

		for i := 0; ; i++ {
			select {
			case <-r.t.Context().Done():
				return
			case <-time.After(20 * time.Millisecond):
				_ = r.kafka.Server.Produce(record(i))
			}
		}
	}()

	r.t.Cleanup(func() { <-stopped })
}

func TestVerifyAndReplayNameTheServerThatIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.produce(0, `{"id":1}`, "not JSON")
	r.deliver()
	down := harness.StartProxy(t, r.db.Server.TCPAddr)
	down.Refuse()
	r.useDSN(strings.Replace(r.db.DSN, r.db.Server.TCPAddr, down.Addr, 1))

	commands := [][]string{{"verify"}, {"dead-letter", "replay"}}
	for _, command := range commands {
		if log := r.sinkd(1, command...).Logs(); !strings.Contains(log, "check that ClickHouse is up") || strings.Contains(log, "kafka.brokers") {
			t.Errorf("%v: %s", command, log)
		}
	}

	r.kafka = &harness.Broker{Addr: down.Addr}

	for _, command := range commands {
		contains(t, r.sinkd(1, command...).Logs(), "kafka.brokers")
	}
}

func TestVerifyDoesNotCallATableEqualWhoseGroupHasNoOffsets(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.verify("")
	r.produce(0, `{"id":1}`)
	p := r.sinkd(1, "verify")
	contains(t, p.Logs(), "nothing was compared", r.group)
	same(t, p.Stdout(), "")
	r.deliver()
	same(t, r.verify("").Matched, 1)
}

func TestVerifyAndReplayExitWithTwoForABadConfiguration(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	refuse := func(said string) {
		t.Helper()
		contains(t, r.sinkd(2, "verify").Logs(), said)
		contains(t, r.sinkd(2, "dead-letter", "replay").Logs(), said)
	}

	r.useDSN(r.db.DSN + "?dial_timeout=soon")
	refuse("soon")
	r.useDSN(r.db.DSN)
	r.keys["format"], r.keys["schema"] = "avro", "{file: "+harness.WriteFile(t, "order.avsc", "no schema")+"}"
	refuse("order.avsc")
}
