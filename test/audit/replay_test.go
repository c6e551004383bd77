package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/test/harness"
)

func (r *rig) replay(want replay.Summary) {
	r.t.Helper()

	var got replay.Summary
	harness.Must(r.t, json.Unmarshal([]byte(r.sinkd(int(min(want.Failed, 1)), "dead-letter", "replay", "--json").Stdout()), &got))
	same(r.t, got, want)
}

// refuseLong makes dead letters of records with over 20 bytes, until the result is called.
func (r *rig) refuseLong() (mend func()) {
	r.keys["limits"] = "{max_record_bytes: 20}"
	return func() { delete(r.keys, "limits") }
}

const long = `{"id":%[1]d,"note":"the long one %[1]d"}`

// repeatLetters sends each letter again, to the other partition, as a crash can.
func (r *rig) repeatLetters() {
	for _, l := range r.letters() {
		r.kafka.ProduceRecords(&kgo.Record{Topic: l.Topic, Partition: 1 - l.Partition, Key: l.Key, Value: l.Value, Headers: l.Headers, Timestamp: l.Timestamp})
	}
}

func TestListShowsEachRecordOnceAndEscaped(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.db.Exec("CREATE TABLE t (qty Int8) ENGINE MergeTree ORDER BY tuple()")
	same(t, r.sinkd(0, "dead-letter", "list").Stdout(), "")
	r.produce(0, `{"qty":"many"}`, `{"qty":1}`, `{"qty":"few"}`, `{"qty":300}`, `{"qty":-4000}`)
	r.kafka.ProduceRecords(&kgo.Record{
		Topic: r.topic, Key: []byte("k"), Value: []byte("\x1b[2J\n\xff\u202e"), Timestamp: time.UnixMilli(1700000000123),
		Headers: []kgo.RecordHeader{{Key: "sinkd.pipeline", Value: []byte("another")}, {Key: "raw", Value: []byte{0xff}}},
	})

	r.deliver()
	r.repeatLetters()
	r.kafka.Produce(r.topic+".dead", 0, "no letter")

	text := r.sinkd(0, "dead-letter", "list").Stdout()
	contains(t, text, "p  "+r.topic+"/0 offset 0  column qty: ", `{"qty":"many"}`, `\x1b[2J\n\xff\u202e`)

	if strings.Count(text, "\n") != 5 || strings.ContainsAny(text, "\x1b\u202e") {
		t.Errorf("want five lines of plain text, got %q", text)
	}

	contains(t, r.sinkd(0, "dead-letter", "list", "--json").Stdout(), `"offset":5,"timestamp":"2023-11-14T22:13:20.123Z"`, `"column":"qty"`,
		`"key":"k","value_base64":"G1sySgr/4oCu","headers":[{"name":"sinkd.pipeline","value":"another"},{"name":"raw","value_base64":"/w=="}]}`)
	var counts string
	for line := range strings.Lines(r.sinkd(0, "dead-letter", "list", "--by-reason").Stdout()) {
		counts += line[:2]
	}

	same(t, counts, "2 2 1 ")
	delete(r.keys, "dead_letter")
	contains(t, r.sinkd(2, "dead-letter", "list").Logs(), "dead_letter.topic")
}

func TestReplayDeliversEachLetterOnce(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 2, func(t *testing.T, r *rig) {
		r.withDeadLetters()
		mend := r.refuseLong()
		r.produce(0, `{"id":0}`, fmt.Sprintf(long, 1), `{"id":"not a number at all"}`)
		r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Partition: 1, Timestamp: time.UnixMilli(1700000000123), Value: fmt.Appendf(nil, long, 3)})
		r.start("run")
		r.kafka.WaitCaughtUp(r.group, r.topic)
		r.replay(replay.Summary{Failed: 3})

		mend()
		r.repeatLetters()
		r.replay(replay.Summary{Replayed: 2, Failed: 1})
		r.repeatLetters()
		r.replay(replay.Summary{AlreadyDelivered: 2, Failed: 1})
		contains(t, r.sinkd(1, "dead-letter", "replay").Stdout(), "1 still failing", r.topic+"/0 offset 2: column id")
		same(t, strings.Count(r.sinkd(0, "dead-letter", "list").Stdout(), "(replayed)"), 2)

		r.produce(1, `{"id":4}`)
		r.kafka.WaitCaughtUp(r.group, r.topic)
		r.expect("SELECT id, note, _partition, _offset FROM t ORDER BY id", `0|\N|0|0`, "1|the long one 1|0|1", "3|the long one 3|1|0", `4|\N|1|1`)
		r.expect("SELECT _topic, toUnixTimestamp64Milli(_timestamp) FROM t WHERE id = 3", r.topic+"|1700000000123")
		report := r.verify("--strict")
		same(t, []int64{report.Matched, report.DeadLetters}, []int64{4, 1})
	})
}

func TestReplayOnApacheKafkaWithRowsThatTheServerRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1).withDeadLetters("message.timestamp.type=LogAppendTime")
	r.db.Exec("CREATE TABLE t (id Int32, CONSTRAINT a CHECK id != 1, CONSTRAINT b CHECK id != 2) ENGINE MergeTree ORDER BY id")
	r.produce(0, numbered(`{"id":%d}`, 0, 4)...)
	r.deliver()
	r.db.Exec("ALTER TABLE t DROP CONSTRAINT a")
	r.replay(replay.Summary{Replayed: 1, Failed: 1})
	r.db.Exec("ALTER TABLE t DROP CONSTRAINT b")
	r.replay(replay.Summary{Replayed: 1, AlreadyDelivered: 1})
	r.replay(replay.Summary{AlreadyDelivered: 2})
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "2", "3")
	r.verify("")
	r.mutate("DELETE WHERE id = 2")
	r.verify("", "missing: 0 offset 2")
}

// A crash between a unit's letters and its intent has the pipeline read the records again.
func TestReplayLeavesWhatThePipelineDelivers(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		r.withDeadLetters()
		mend := r.refuseLong()
		r.produce(0, numbered(long, 0, 2)...)
		r.keys["group"] = r.group + "-crashed"
		r.deliver()
		r.keys["group"] = r.group
		mend()
		r.replay(replay.Summary{Waiting: 2})
		r.deliver()
		r.replay(replay.Summary{AlreadyDelivered: 2})
		r.expect("SELECT id FROM t ORDER BY id", "0", "1")
	})
}

func TestReplaySurvivesAKillAtEachStep(t *testing.T) {
	t.Parallel()

	// The first write to Kafka is the claim, and the second says that the unit is done.
	for name, at := range map[string]struct {
		writes int32
		after  bool
	}{"before the claim": {1, false}, "after the claim": {1, true}, "before done": {2, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forBothSinks(t, 1, func(t *testing.T, r *rig) {
				if r.dir == "" {
					// With no position columns, only the journal and the token can prevent a repeat.
					r.db.Exec("CREATE TABLE t (id Int32, note String) ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100")
				}

				mend := r.withDeadLetters().refuseLong()
				r.produce(0, numbered(long, 0, 3)...)
				r.deliver()
				mend()

				var writes atomic.Int32
				var dropping atomic.Bool
				reached, fake := make(chan struct{}), r.kafka.Server.Fake
				fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
					fake.KeepControl()
					written := writes.Load()
					if request.Key() == kmsg.Produce.Int16() && writes.Add(1) == at.writes && !at.after || written == at.writes && at.after {
						writes.Store(100)
						dropping.Store(true)
						close(reached)
					}

					return nil, errors.New("dropped"), dropping.Load()
				})

				p := r.start("dead-letter", "replay")
				select {
				case <-reached:
				case <-p.Done():
					t.Fatal("the replay ended before the step")
				}

				p.Kill()
				dropping.Store(false)

				r.replay(replay.Summary{Replayed: 3})
				r.replay(replay.Summary{AlreadyDelivered: 3})
				r.expect("SELECT id, note FROM t ORDER BY id", "0|the long one 0", "1|the long one 1", "2|the long one 2")

				if r.dir != "" {
					staged, err := filepath.Glob(r.dir + "/_sinkd/staged/*/*/*")
					harness.Must(t, err)
					same(t, staged, nil)
				}
			})
		})
	}
}

func TestReplaysAtOnceDeliverEachLetterOnce(t *testing.T) {
	t.Parallel()
	forBothSinks(t, 1, func(t *testing.T, r *rig) {
		const letters = 5500 // more than one unit takes

		mend := r.withDeadLetters().refuseLong()
		r.produce(0, numbered(long, 0, letters)...)
		r.deliver()
		mend()

		for _, p := range []*harness.Process{r.start("dead-letter", "replay"), r.start("dead-letter", "replay"), r.start("dead-letter", "replay")} {
			// One may find its staged files swept away by another, which is an error that loses nothing.
			if status := p.Wait(); status != 0 {
				t.Logf("exit status %d: %s", status, p.Logs())
			}
		}

		r.sinkd(0, "dead-letter", "replay")
		same(t, r.verify("--strict").Matched, letters)
	})
}

// Kafka ages a letter by its record's timestamp, so any retention would remove that of an old record at once.
func TestACreatedDeadLetterTopicKeepsTheLettersOfOldRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.keys["dead_letter"] = "{topic: " + r.topic + ".dead}"
	r.produce(0, "not JSON")
	r.deliver()
	described, err := kadm.NewClient(r.kafka.Client()).DescribeTopicConfigs(t.Context(), r.topic+".dead")
	harness.Must(t, err)

	settings := map[string]string{}
	for _, setting := range described[0].Configs {
		settings[setting.Key] = setting.MaybeValue()
	}

	same(t, []string{settings["retention.ms"], settings["retention.bytes"], settings["cleanup.policy"]}, []string{"-1", "-1", "delete"})
}

func TestADeadLetterTopicThatMayNotKeepItsLettersIsLeftToTheOperator(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.keys["dead_letter"] = "{topic: " + r.topic + ".dead}"
	r.produce(0, "not JSON")
	var refusing atomic.Bool
	refusing.Store(true)
	fake := r.kafka.Server.Fake
	fake.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: r.topic + ".dead", ErrorCode: kerr.PolicyViolation.Code}}

		return response, nil, refusing.Load()
	})

	contains(t, r.sinkd(1, "run", "--until-caught-up").Logs(), "retention.ms=-1", "create the topic")
	refusing.Store(false)
	r.withDeadLetters().deliver()
	same(t, string(r.letters()[0].Value), "not JSON")
}

func TestAnInterruptedReplayIsNotRepeatedAfterARunThatRefusesItsLetters(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id Int32, note String) ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100")
	mend := r.withDeadLetters().refuseLong()
	r.produce(0, numbered(long, 0, 2)...)
	r.deliver()
	mend()

	stored, killed := make(chan struct{}), make(chan struct{})
	r.useDSN(r.interceptInserts(func(forward func()) {
		forward()
		close(stored)
		<-killed
	}))

	p := r.start("dead-letter", "replay")
	select {
	case <-stored:
	case <-p.Done():
		t.Fatal("the replay ended before its insert")
	}

	p.Kill()
	close(killed)
	r.useDSN(r.db.DSN)

	mend = r.refuseLong()
	r.replay(replay.Summary{Failed: 2})
	mend()
	r.replay(replay.Summary{Replayed: 2})
	r.expect("SELECT id, note FROM t ORDER BY id", "0|the long one 0", "1|the long one 1")
}
