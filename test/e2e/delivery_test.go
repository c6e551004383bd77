package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

const deduplicating = " SETTINGS non_replicated_deduplication_window = 1000"

// produceUntil keeps a topic busy with a workload, and returns a function that stops and says how many records there are.
func (r *rig) produceUntil(w workload.Workload, partitions int, perStep uint64) (stop func() uint64) {
	stopping, total := make(chan struct{}), make(chan uint64, 1)
	go func() {
		var n uint64
		defer func() { total <- n }()

		for ; ; n += perStep {
			select {
			case <-stopping:
				return
			case <-r.t.Context().Done():
				return
			case <-time.After(20 * time.Millisecond):
			}

			if err := r.kafka.Server.Load(r.topic, partitions, w.Records(n, n+perStep)); err != nil {
				r.t.Error(err)
				return
			}
		}
	}()

	return func() uint64 {
		close(stopping)
		return <-total
	}
}

// waitForACommit waits until the instance that was started last has delivered something.
func (r *rig) waitForACommit() {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if r.metric("sinkd_records_total", "committed") == 0 {
			return fmt.Errorf("%s has committed nothing", r.listen)
		}

		return nil
	})
}

func TestKillsAndRebalancesLeaveEachRecordOnce(t *testing.T) {
	t.Parallel()
	w := workload.Orders(7)
	r := newRig(t, harness.Kafka(t), 6)

	// With no position columns, only the token stands between a kill and a duplicate.
	r.db.Exec(w.DDL("t") + deduplicating)
	stop := r.produceUntil(w, 6, 60)
	random := rand.New(rand.NewPCG(1, 1))
	const batch = "batch: {max_rows: 20, max_wait: 10ms}"

	var second *harness.Process
	inDoubt := 0
	for kill := range 20 {
		if kill == 8 {
			r.instanceID = "second"
			second = r.start(batch)
		}

		// Static membership hands the partitions back at once; the last kills wait out the session.
		r.instanceID = "first"
		if kill >= 17 {
			r.instanceID = ""
		}

		first := r.start(batch)
		r.waitForACommit()
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		first.Kill()

		if strings.Contains(first.Logs(), "may have been published") {
			inDoubt++
		}

		if kill == 13 && second.Stop() != 0 {
			t.Errorf("the second instance failed:\n%s", second.Logs())
		}
	}

	n := stop()
	r.runOnce(0)
	r.expectWorkload(w, n)
	t.Logf("%d records; %d starts found a unit in doubt", n, inDoubt)

	if inDoubt == 0 {
		t.Error("no kill fell inside a unit, so nothing was shown")
	}
}

func TestGracefulHandOverNeedsNoDeduplication(t *testing.T) {
	t.Parallel()
	w := workload.Orders(8)
	r := newRig(t, harness.Kafka(t), 4)
	r.db.Exec(w.DDL("t"))
	stop := r.produceUntil(w, 4, 100)
	first := r.start()
	r.waitForACommit()

	for range 2 {
		second := r.start()
		r.waitForACommit()

		if status, body := r.get("/readyz"); status != 200 || second.Stop() != 0 {
			t.Errorf("/readyz gave %d %s\n%s", status, body, second.Logs())
		}
	}

	n := stop()
	r.waitCaughtUp()
	r.expectWorkload(w, n)
	expectContains(t, first.Logs(), "not exactly once", "non_replicated_deduplication_window")
}

func TestSIGTERMDeliversWhatWasRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id" + deduplicating)
	r.produce(0, `{"id":1}`, `{"id":2}`)
	p := r.start("batch: {max_wait: 1h}")
	r.waitMetric(1, "sinkd_stage_seconds_count", "decode")
	r.waitMetric(2, "sinkd_lag_records")
	r.expect("SELECT count() FROM t", "0")

	if status := p.Stop(); status != 0 {
		t.Fatalf("exit status %d", status)
	}

	r.expect("SELECT id FROM t ORDER BY id", "1", "2")

	if commit := r.kafka.Committed(r.group, r.topic)[0]; commit.Offset != 2 || strings.Contains(commit.Metadata, "open") {
		t.Errorf("committed %+v", commit)
	}
}

func TestShutdownKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt8) ORDER BY id" + deduplicating)
	proxy := r.throughProxy()
	r.top = "shutdown_timeout: 300ms"
	r.produce(0, `{"id":1}`)
	p := r.start("batch: {max_wait: 1h}")
	r.waitMetric(1, "sinkd_lag_records")
	r.waitMetric(1, "sinkd_stage_seconds_count", "decode")
	proxy.DropReplies()
	p.Signal(syscall.SIGTERM)

	if p.Wait() != 1 {
		t.Error("the exit status hides that a unit was left")
	}

	expectContains(t, p.Logs(), "shutdown_timeout")
	harness.Must(t, proxy.Heal())
	r.runOnce(0)
	r.expect("SELECT id FROM t", "1")
}

func TestOutageIsWaitedOutInBoundedMemory(t *testing.T) {
	t.Parallel()
	const n, limit = 60_000, 4 << 20

	w := workload.Orders(9)
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{})
	r := newRig(t, harness.FakeKafka(t), 2)
	r.db = server.Database(t)
	r.dsn, r.top = r.db.DSN, fmt.Sprint("memory_limit: ", limit)
	r.db.Exec(w.DDL("t") + deduplicating)
	r.kafka.Load(r.topic, 2, w.Records(0, 100))
	p := r.start(r.deadLetterKey())
	r.waitCaughtUp()
	server.Kill()
	r.kafka.Load(r.topic, 2, w.Records(100, n))
	var peak float64
	watch := func(done func() bool) {
		harness.Eventually(t, func() error {
			peak = max(peak, r.metric("sinkd_buffered_bytes"))

			if !done() {
				return fmt.Errorf("lag is %v", r.metric("sinkd_lag_records"))
			}

			return nil
		})
	}

	watch(func() bool {
		return r.metric("sinkd_retries_total") >= 5 && r.metric("sinkd_lag_records") == n-100 && r.metric("sinkd_lag_seconds") > 0
	})

	if status, _ := r.get("/healthz"); status != 200 || r.metric("sinkd_blocked") != 0 {
		t.Errorf("an outage made the process unhealthy (%d) or blocked:\n%s", status, p.Logs())
	}

	harness.Must(t, server.Start())
	watch(func() bool { return r.metric("sinkd_records_total", "committed") == n })
	r.expectWorkload(w, n)

	// The limit is checked before each fetch and each decoding, so it can be passed by those under way.
	if letters := r.kafka.ReadTopic(r.topic + ".dead"); len(letters) > 0 || peak > 1.5*limit {
		t.Errorf("%d dead letters, and %v bytes buffered", len(letters), peak)
	}

	r.waitMetric(0, "sinkd_buffered_bytes")
}

func TestCutConnectionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const n = 20_000

	w := workload.Orders(10)
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec(w.DDL("t") + deduplicating)
	r.kafka.Load(r.topic, 1, w.Records(0, n))
	proxy := r.throughProxy()
	proxy.CutAfter(1 << 20)
	r.start("batch: {max_wait: 1h, max_rows: " + strconv.Itoa(n) + "}")
	harness.Eventually(t, func() error {
		if r.metric("sinkd_retries_total", "publish") == 0 {
			return fmt.Errorf("%d bytes sent, and no failure", proxy.Sent())
		}

		return nil
	})

	harness.Must(t, proxy.Heal())
	r.waitCaughtUp()
	r.expectWorkload(w, n)
}

func (r *rig) admin(use func(context.Context, *kadm.Client) error) {
	r.t.Helper()
	harness.Must(r.t, r.kafka.Server.Admin(use))
}

func (r *rig) offsetOf(offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset(r.topic, 0, offset, -1)
	return offsets
}

func (r *rig) produceIDs(from, to int) {
	var values []string
	for id := from; id < to; id++ {
		values = append(values, fmt.Sprintf(`{"id":%d}`, id))
	}

	r.produce(0, values...)
}

func TestRemovedRecordsAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.produceIDs(0, 10)
	r.runOnce(0)
	r.produceIDs(10, 100)
	r.admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteRecords(ctx, r.offsetOf(50))
		return err
	})

	expectContains(t, r.runOnce(1, "on_missing_offsets: block"), "offsets 10-49")
	r.expect("SELECT count() FROM t", "10")
	expectContains(t, r.runOnce(0), "offsets 10-49")
	r.expect("SELECT groupArray(id) = arrayConcat(range(10), range(50, 100)) FROM (SELECT id FROM t ORDER BY id)", "1")
}

func TestRewindIsHonoured(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.produceIDs(0, 3)
	r.runOnce(0)
	r.admin(func(ctx context.Context, admin *kadm.Client) error {
		return admin.CommitAllOffsets(ctx, r.group, r.offsetOf(1))
	})

	r.runOnce(0)
	r.expect("SELECT id FROM t ORDER BY id", "0", "1", "1", "2", "2")
}

func TestStartFrom(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Kafka(t), 1)
	r.produceIDs(0, 2)
	r.runOnce(0)
	time.Sleep(5 * time.Millisecond)
	other, between := r.group, time.Now().UTC().Format(time.RFC3339Nano)
	r.produceIDs(2, 3)

	for _, from := range []string{"{group: " + other + "}", between} {
		r.group = harness.UniqueName("group")
		r.db.Exec("TRUNCATE TABLE t")
		r.runOnce(0, "start_from: "+from)
		r.expect("SELECT id FROM t", "2")
	}

	r.group = harness.UniqueName("group")
	expectContains(t, r.runOnce(1, "start_from: {group: mistyped}"), "mistyped has no offsets")
	r.runOnce(0, "start_from: latest")

	// What comes while sinkd is down is not skipped by a second "latest".
	r.produceIDs(3, 4)
	r.runOnce(0, "start_from: latest")
	r.expect("SELECT id FROM t ORDER BY id", "2", "3")
}

func TestPatternRoutesTopicsAndAMissingTableWaitsAlone(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	for _, name := range []string{"a", "b", "c"} {
		r.kafka.CreateTopic("shop."+name, 2)
		r.kafka.Produce("shop."+name, 1, `{"v":"`+name+`"}`)
	}

	r.kafka.CreateTopic("not.shop.a", 1)
	r.kafka.Produce("not.shop.a", 0, `{"v":"stray"}`)
	create := func(name string) { r.db.Exec("CREATE TABLE t_" + name + " (v String) ORDER BY v" + deduplicating) }
	create("a")
	create("c")
	p := r.start(`topic_pattern: 'shop\.(\w+)'`, fmt.Sprintf("clickhouse: {dsn: %q, table: t_$1, create_tables: false}", r.dsn))
	r.waitMetric(2, "sinkd_records_total", "committed")
	r.waitMetric(1, "sinkd_blocked", "t_b", "missing_table")
	expectContains(t, p.Logs(), "t_b: it does not exist", "create_tables")
	create("b")
	create("late")
	r.kafka.CreateTopic("shop.late", 1)
	r.kafka.Produce("shop.late", 0, `{"v":"late"}`)
	r.waitMetric(4, "sinkd_records_total", "committed")
	r.waitMetric(0, "sinkd_blocked")
	r.expect("SELECT _table, v FROM merge('^t_') ORDER BY v", "t_a|a", "t_b|b", "t_c|c", "t_late|late")
}

func TestSeveralTopicsShareATable(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	other := r.kafka.Topic(1)
	r.produce(0, `{"id":1}`)
	r.kafka.Produce(other, 0, `{"id":2}`)
	expectContains(t, r.runOnce(1, "topics: ["+r.topic+", "+other+", absent]"), "topic absent")
	r.expect("SELECT id, _topic, _partition, _offset FROM t ORDER BY id", "1|"+r.topic+"|0|0", "2|"+other+"|0|0")
}

func TestWrongConfigurationExitsWithItsLine(t *testing.T) {
	t.Parallel()
	path := harness.WriteFile(t, "sinkd.yaml", "kafka:\n  brokers: [127.0.0.1:1]\npipelines:\n  - name: p\n    topcis: [a]\n")

	p := harness.StartSinkd(t, "run", "-c", path)
	if status := p.Wait(); status != 2 {
		t.Errorf("exit status %d", status)
	}

	expectContains(t, p.Logs(), "sinkd.yaml, line 5", "topcis", `"topics"`)
}
