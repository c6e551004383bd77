package clickhouse

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
	"github.com/sinkd/sinkd/test/harness"
)

func TestAQueuedStatementIsSentEverMoreRarely(t *testing.T) {
	var queued queuedDDL
	var sentAt []int

	submit := func(second int, outcome error) error {
		return queued.submit("ALTER", time.Unix(int64(second), 0), func() error {
			sentAt = append(sentAt, second)
			return outcome
		})
	}

	timeout, refusal := &wire.ServerError{Code: codeTimeout}, &wire.ServerError{Code: 47}

	for second := 0; second < 1000; second += 5 {
		if err := submit(second, timeout); !errors.Is(err, timeout) {
			t.Fatalf("after %d seconds: %v", second, err)
		}
	}

	queued.forget()

	for _, second := range []int{1000, 1001} {
		if err := submit(second, refusal); !errors.Is(err, refusal) {
			t.Fatalf("after %d seconds: %v", second, err)
		}
	}

	if want := []int{0, 10, 30, 70, 150, 310, 610, 910, 1000, 1001}; !slices.Equal(sentAt, want) {
		t.Errorf("sent at %v, want %v", sentAt, want)
	}
}

func TestRetriesDoNotFillTheClustersQueue(t *testing.T) {
	harness.OnlyInMatrix(t)

	f := newClusterFixture(t, harness.Replicas)
	f.create()
	f.table = f.open(Options{Cluster: harness.ClusterName}).Table("", "t")

	// A mutation that cannot run holds up every later statement.
	for _, db := range f.on {
		db.Exec("CREATE TABLE slow (id UInt8)"+plain, "INSERT INTO slow VALUES (1)", "SYSTEM STOP MERGES slow")
	}

	f.db.Exec("ALTER TABLE slow ON CLUSTER main DELETE WHERE id = 1 SETTINGS mutations_sync = 1, distributed_ddl_task_timeout = 0")

	release := func() {
		for _, db := range f.on {
			db.Exec("SYSTEM START MERGES slow")
		}
	}
	defer release()

	const attempts = 4

	for range attempts {
		f.expectWait(f.apply(add("n", "Int8")), "system.distributed_ddl_queue")
	}

	entries, err := strconv.Atoi(f.db.Value("SELECT uniqExact(entry) FROM system.distributed_ddl_queue" +
		" WHERE query LIKE '%' || currentDatabase() || '%ADD COLUMN%'"))
	if err != nil || entries == 0 || entries >= attempts {
		t.Errorf("%d attempts left %d statements in the queue: %v", attempts, entries, err)
	}

	release()
	f.eventually(func() error { return f.apply(add("n", "Int8")) })
	f.expectEverywhere("SELECT count(n) FROM t", "0")
}
