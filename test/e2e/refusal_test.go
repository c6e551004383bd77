package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

func headersOf(record *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, header := range record.Headers {
		headers[header.Key] = string(header.Value)
	}

	return headers
}

// deadLetters returns the pipeline's dead letters by their original offset.
func (r *rig) deadLetters() map[string]*kgo.Record {
	r.t.Helper()

	letters := map[string]*kgo.Record{}
	for _, letter := range r.kafka.ReadTopic(r.topic + ".dead") {
		offset := headersOf(letter)["sinkd.offset"]
		if letters[offset] != nil {
			r.t.Errorf("two dead letters for offset %s", offset)
		}

		letters[offset] = letter
	}

	return letters
}

func TestBadRecordsBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt32, qty Int16, CONSTRAINT positive CHECK qty > 0) ORDER BY id" + deduplicating)
	bad := map[int][2]string{
		10:  {`{"id":10,"qty":"many"}`, `column qty: "many" is not a number`},
		200: {`{"id":200,"qty":-1}`, "positive"},
		300: {`{"id":300,"qty":`, "invalid JSON"},
		400: {`{"id":400,"qty":70000}`, "column qty: \"70000\" is out of range for Int16"},
		500: {`{"id":500,"pad":"` + strings.Repeat("x", 2000) + `"}`, "limits.max_record_bytes"},
		600: {`{"deep":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + "}", "limits.max_depth"},
		999: {`{"id":999,"qty":0}`, "positive"},
	}

	at := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	var records []*kgo.Record
	for id := range 1000 {
		value := fmt.Sprintf(`{"id":%d,"qty":%d}`, id, id+1)
		if b, ok := bad[id]; ok {
			value = b[0]
		}

		records = append(records, &kgo.Record{
			Topic: r.topic, Key: []byte("key"), Value: []byte(value), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "own", Value: []byte("kept")}},
		})
	}

	r.kafka.ProduceRecords(append(records, &kgo.Record{Topic: r.topic, Key: []byte("tombstone")})...)
	r.start(r.deadLetterKey(), "limits: {max_record_bytes: 1KiB}")
	r.waitCaughtUp()
	r.expect("SELECT count(), uniqExact(id), countIf(qty = id + 1) FROM t", "993|993|993")

	letters := r.deadLetters()
	for id, b := range bad {
		letter := letters[fmt.Sprint(id)]
		if letter == nil || string(letter.Value) != b[0] || string(letter.Key) != "key" || !letter.Timestamp.Equal(at) {
			t.Fatalf("the letter for %d is %+v", id, letter)
		}

		headers := headersOf(letter)
		expectContains(t, fmt.Sprint(headers), b[1], "own:kept", "sinkd.pipeline:p", "sinkd.topic:"+r.topic, "sinkd.partition:0")
	}

	if column := headersOf(letters["10"])["sinkd.column"]; column != "qty" || len(letters) != len(bad) {
		t.Errorf("%d letters; the first names the column %q", len(letters), column)
	}

	r.waitMetric(993, "sinkd_records_total", `"committed"`)
	r.waitMetric(7, "sinkd_records_total", `"dead_letter"`)
	r.waitMetric(1, "sinkd_records_total", `"skipped"`)
}

func TestARefusedRowWhoseRecordWasCompactedAwayIsNoDeadLetter(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.topic += "-compacted"
	r.kafka.CreateTopic(r.topic, 1, "cleanup.policy=compact")
	r.db.Exec("CREATE TABLE t (id Int8, CONSTRAINT positive CHECK id > 0) ORDER BY id" + deduplicating)

	var records []*kgo.Record
	for _, pair := range [][2]string{{"a", `{"id":-1}`}, {"b", `{"id":-2}`}, {"a", `{"id":3}`}, {"c", `{"id":4}`}} {
		records = append(records, &kgo.Record{Topic: r.topic, Key: []byte(pair[0]), Value: []byte(pair[1])})
	}

	// The last batch is never compacted.
	r.kafka.ProduceRecords(records[:3]...)
	r.kafka.ProduceRecords(records[3])

	r.dsn = r.db.Intercept(func(body string, run func()) (errorCode int) {
		if strings.HasPrefix(body, "INSERT") {
			r.kafka.Server.Fake.Compact()
		}

		run()

		return 0
	})

	p := r.start(r.deadLetterKey())
	r.waitMetric(2, "sinkd_records_total", `"committed"`)

	dead, skipped := r.metric("sinkd_records_total", `"dead_letter"`), r.metric("sinkd_records_total", `"skipped"`)
	if letters := r.deadLetters(); len(letters) != 1 || letters["1"] == nil || dead != 1 || skipped != 1 {
		t.Fatalf("%d letters, with %v records counted as dead and %v as skipped", len(letters), dead, skipped)
	}

	expectContains(t, p.Logs(), "no longer in Kafka", "positive")
	r.expect("SELECT id FROM t ORDER BY id", "3", "4")
}

func TestWithNoDeadLettersOnlyThePartitionStops(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ record, cause, fix string }{
		"value":      {`{"id":300}`, "column id", "MODIFY COLUMN id UInt16"},
		"constraint": {`{"id":200}`, "small", "DROP CONSTRAINT small"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, harness.FakeKafka(t), 2)
			r.db.Exec("CREATE TABLE t (id UInt8, CONSTRAINT small CHECK id != 200) ORDER BY tuple()" + deduplicating)
			r.produce(0, `{"id":1}`, c.record, `{"id":3}`)
			r.produce(1, `{"id":4}`, `{"id":5}`)
			expectContains(t, r.runOnce(1), r.topic+"/0 offset 1", c.cause, "dead_letter.topic")
			r.expect("SELECT id FROM t ORDER BY id", "1", "4", "5")

			r.start()
			r.waitMetric(1, "sinkd_blocked", "bad_record")
			r.db.Exec("ALTER TABLE t " + c.fix)
			r.waitCaughtUp()
			r.waitMetric(0, "sinkd_blocked")
			r.expect("SELECT id FROM t ORDER BY id", "1", "3", "4", "5", c.record[6:9])
		})
	}
}

func TestColumnOfAnotherTypeIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8, state AggregateFunction(sum, Int8)) ORDER BY id" + deduplicating)
	r.produce(0, `{"id":1}`, `{"id":2,"state":null}`)
	expectContains(t, r.runOnce(0), "state", "AggregateFunction")
	r.produce(0, `{"id":3,"state":[1,2]}`)
	expectContains(t, r.runOnce(1), "column state", "sinkd cannot write")
	r.runOnce(0, "schema: {exclude: [state]}")
	r.expect("SELECT id FROM t ORDER BY id", "1", "2", "3")
}

func TestExactlyOnceRefusesATableThatCannotDeduplicate(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id")
	r.produce(0, `{"id":1}`)
	expectContains(t, r.runOnce(1, "delivery: exactly_once"), "ALTER TABLE", "non_replicated_deduplication_window")
	r.expect("SELECT count() FROM t", "0")
}

func TestServerFailuresAreWaitedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id"+deduplicating+", parts_to_throw_insert = 1", "INSERT INTO t VALUES (0)",
		"CREATE TABLE sums (n UInt64) ENGINE = SummingMergeTree ORDER BY tuple()"+deduplicating+", parts_to_throw_insert = 1",
		"INSERT INTO sums VALUES (100)", "CREATE MATERIALIZED VIEW v TO sums AS SELECT sum(id) AS n FROM t")

	r.produce(0, `{"id":1}`, `{"id":4}`)
	r.start(r.deadLetterKey())

	// First the table has too many parts, and then the view's target, when the table is already written.
	for _, table := range []string{"t", "sums"} {
		before := r.metric("sinkd_retries_total", "publish")
		harness.Eventually(t, func() error {
			if retries := r.metric("sinkd_retries_total", "publish"); retries < before+2 {
				return fmt.Errorf("%v retries", retries)
			}

			return nil
		})

		r.db.Exec("ALTER TABLE " + table + " MODIFY SETTING parts_to_throw_insert = 3000")
	}

	r.waitCaughtUp()

	// A different batch with the same sum must not be taken for a repeat.
	r.produce(0, `{"id":2}`, `{"id":3}`)
	r.waitCaughtUp()
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "3", "4")
	r.expect("SELECT sum(n) FROM sums", "110")

	if letters := r.deadLetters(); len(letters) > 0 {
		t.Errorf("dead letters: %v", letters)
	}
}
