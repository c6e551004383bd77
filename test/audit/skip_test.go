package audit

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

func (r *rig) skip(status, offset int, more ...string) *harness.Process {
	r.t.Helper()
	return r.sinkd(status, append([]string{"skip", "--topic", r.topic, "--partition", "0", "--offset", strconv.Itoa(offset)}, more...)...)
}

func TestSkipPassesABlockingRecordWithNoRestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.produce(0, `{"id":0}`, "not JSON", `{"id":2}`, `{"id":3}`)
	p := r.start("run")
	p.WaitLog(t, "sinkd skip")
	r.skip(0, 2) // it never blocks
	contains(t, r.skip(0, 1, "--reason", "a test record", "--json").Stdout(), `"offset":1`, `"reason":"a test record"`)
	r.kafka.WaitCaughtUp(r.group, r.topic)
	r.expect("SELECT id FROM t ORDER BY id", "0", "2", "3")
	r.waitMetric(`sinkd_records_total{outcome="skipped",pipeline="p",table="t"} 1`)
	contains(t, p.Logs(), "skipping a record", "a test record")
	report := r.verify("")
	same(t, []int64{report.Matched, report.Skipped}, []int64{3, 1})

	contains(t, r.skip(2, 0).Logs(), "has passed")
	contains(t, r.skip(2, 4).Logs(), "no record at offset 4")
	contains(t, r.sinkd(2, "skip", "--topic", r.topic, "--partition", "1", "--offset", "0").Logs(), "partitions 0-0")
	contains(t, r.sinkd(2, "skip", "--topic", "other", "--partition", "0", "--offset", "0").Logs(), "no pipeline")
}

func TestSkipHoldsWhenItsUnitIsRebuilt(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id Int32" + positions + ", CONSTRAINT c CHECK id != 3) ENGINE MergeTree ORDER BY id")
	r.produce(0, `{"id":0}`, "not JSON", `{"id":2}`, `{"id":3}`, `{"id":4}`)
	r.skip(0, 1)
	intended := make(chan struct{}, 100)
	r.useDSN(r.interceptInserts(func(func()) {
		intended <- struct{}{}
		panic(http.ErrAbortHandler)
	}))

	r.keys["batch"] = "{max_rows: 4, max_wait: 1m}"
	p := r.start("run")
	<-intended
	p.Kill()

	// The unit is in doubt, so the row that only the server refuses blocks it.
	r.useDSN(r.db.DSN)
	contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), r.topic+"/0 offset 3", "sinkd skip")
	r.skip(0, 3)
	r.deliver()
	r.expect("SELECT id FROM t ORDER BY id", "0", "2", "4")
	same(t, r.verify("").Skipped, 2)
}

func TestSkipPassesARecordTooLargeForTheDeadLetters(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1).withDeadLetters("max.message.bytes=2000")

	var large string
	for range 300 {
		large += rand.Text()
	}

	r.produce(0, `{"id":0}`, "bad 1", large, "bad 3", `{"id":4}`)
	r.db.Exec("CREATE TABLE t (id Int32" + positions + ") ENGINE MergeTree ORDER BY id")
	p := r.start("run")
	p.WaitLog(t, "raise the topic's max.message.bytes, or pass the record with sinkd skip")
	contains(t, p.Logs(), r.topic+"/0 offset 2")
	r.skip(0, 2)
	r.kafka.WaitCaughtUp(r.group, r.topic)
	r.expect("SELECT id FROM t ORDER BY id", "0", "4")
	same(t, len(r.letters()), 2)
	report := r.verify("")
	same(t, []int64{report.DeadLetters, report.Skipped}, []int64{2, 1})
}

func TestALetterTooLargeBlocksUntilItsTopicTakesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1).withDeadLetters()
	allow := func(topic string) {
		_, err := kadm.NewClient(r.kafka.Client()).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("8000000")}}, topic)
		harness.Must(t, err)
	}

	allow(r.topic)

	// It is twice what a topic takes by default, and does not compress.
	large := make([]byte, 2<<20)
	_, _ = rand.Read(large)
	r.produce(0, `{"id":0}`)
	producer := r.kafka.Client(kgo.ProducerBatchMaxBytes(4 << 20))
	harness.Eventually(t, func() error {
		return producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Value: large}).FirstErr()
	})

	r.produce(0, `{"id":2}`)
	contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), r.topic+"/0 offset 1", "raise the topic's max.message.bytes")

	r.start("run").WaitLog(t, "max.message.bytes")
	allow(r.topic + ".dead")
	r.kafka.WaitCaughtUp(r.group, r.topic)
	r.expect("SELECT id FROM t ORDER BY id", "0", "2")

	if letters := r.letters(); len(letters) != 1 || !bytes.Equal(letters[0].Value, large) {
		t.Errorf("%d letters, or one that is not the record", len(letters))
	}
}

func TestSkipDoesNotApplyToARecreatedTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.produce(0, "bad")
	r.skip(0, 0)
	_, err := kadm.NewClient(r.kafka.Client()).DeleteTopic(context.Background(), r.topic)
	harness.Must(t, err)
	r.kafka.CreateTopic(r.topic, 1)
	r.produce(0, "another")
	contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), fmt.Sprint(r.topic, "/0 offset 0"))
}
