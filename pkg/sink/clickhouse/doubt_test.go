package clickhouse

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// useUp leaves a token remembered with no row stored, as a crash of the server can.
func (f *fixture) useUp(token string, id int) {
	f.db.Exec(fmt.Sprintf("INSERT INTO t (id, _offset) SETTINGS async_insert = 0, insert_deduplication_token = '%s' VALUES (%d, -1)", token, id),
		"ALTER TABLE t DELETE WHERE _offset = -1 SETTINGS mutations_sync = 1")
}

// expire pushes every token out of a window of two.
func (f *fixture) expire() {
	for range 3 {
		f.db.Exec("INSERT INTO t (id, _offset) SETTINGS async_insert = 0, insert_deduplication_token = '" + harness.UniqueName("other") + "' VALUES (0, -1)")
	}

	f.db.Exec("ALTER TABLE t DELETE WHERE _offset = -1 SETTINGS mutations_sync = 1")
}

const shortWindow = " ENGINE = MergeTree ORDER BY () SETTINGS non_replicated_deduplication_window = 2"

func TestUsedUpToken(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32, " + positions + ") ENGINE = MergeTree PARTITION BY id % 2 ORDER BY ()" + windowed)
		f.useUp("u", 1)
		f.useUp("u/1", 1)
		f.must(f.publish("u", ids(0, 10)))
		f.expect("SELECT count() FROM t", "5")

		var instances errgroup.Group
		for range 4 {
			unit := f.with(Options{}).unit("u", ids(0, 10))
			instances.Go(func() error { return unit.Publish(f.Context(), sink.Attempt{InDoubt: true}) })
		}

		f.must(instances.Wait())
		f.expectIDs(10)
	})
}

// A replica that lags looks like a used-up token. With no Keeper here, a plain table plays the replica.
func TestTokenChainIsBounded(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32, " + positions + ")" + plain)

	for link := range chainLength {
		f.useUp(chainToken("u", link), 0)
	}

	f.expectBlocked(f.publishInDoubt("u", ids(0, 3)), "rows_missing", "3 rows")
}

func TestExpiredToken(t *testing.T) {
	for name, columns := range map[string]string{
		"all":          positions,
		"nullable":     "_topic Nullable(String), _partition Nullable(UInt64), _offset Nullable(Int64), _timestamp Nullable(DateTime)",
		"no topic":     "_partition UInt16, _offset Int64, _timestamp Int64",
		"no timestamp": "_topic String, _partition UInt16, _offset Int64",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, shared, "tcp")
			f.db.Exec("CREATE TABLE t (id UInt32, " + columns + ")" + shortWindow)
			f.must(f.publish("u", ids(0, 10)))
			f.expire()
			f.must(f.publishInDoubt("u", ids(0, 10)))
			f.expectIDs(10)
		})
	}
}

func TestExpiredTokenWithAView(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.createSummingView("id")
	f.db.Exec("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 2")
	f.must(f.publish("u", ids(0, 10)))
	f.expire()
	f.must(f.publishInDoubt("u", ids(0, 10)))
	f.expectIDs(10)
	f.expect("SELECT sum(total) FROM totals", "45")
}

func TestDoubtWithNoWindow(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32, " + positions + ") ENGINE = MergeTree ORDER BY ()")
	f.must(f.publish("u", ids(0, 4)))
	f.must(f.publishInDoubt("u", ids(0, 10)))
	f.expectIDs(10)
}

func TestOtherRowsAtTheSameOffsetsAreNotMistaken(t *testing.T) {
	for name, c := range map[string]struct {
		columns string
		second  records
	}{
		"another topic":                {positions, records{topic: "other"}},
		"another partition":            {positions, records{partition: 1}},
		"recreated topic":              {positions, records{delay: 1}},
		"recreated, no timestamp":      {"_topic String, _partition Int32, _offset Int64", records{}},
		"another topic, no column":     {"_partition Int32, _offset Int64", records{topic: "other"}},
		"the same times, no column":    {"_partition Int32, _offset Int64, _timestamp DateTime", records{topic: "other"}},
		"another partition, no column": {"_offset Int64", records{partition: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, shared, "tcp")
			f.db.Exec("CREATE TABLE t (id UInt32, " + c.columns + ")" + plain)
			f.must(f.publish("first", ids(0, 5)))
			c.second.lines = ids(5, 10).lines

			for range 2 {
				f.must(f.publishInDoubt("second", c.second))
			}

			f.expectIDs(10)
		})
	}
}

func TestShadowedPositionsAreNotBelieved(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32, " + positions + ")" + plain)
	f.must(f.publish("first", ids(0, 2)))
	layout := f.describe()
	rows := build(t, layout.Columns, lines(ids(2, 4).lines...))
	rows.Batch.Shadowed = true

	unit := f.table.Begin(sink.UnitID{ID: "second"}, layout)
	defer unit.Close()

	f.must(unit.Append(t.Context(), rows))
	f.must(unit.Publish(t.Context(), sink.Attempt{InDoubt: true}))
	f.expectIDs(4)
}

func TestMergingEnginesNeverGetAPart(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	unit := lines(`{"id":1,"n":10}`, `{"id":1,"n":20}`, `{"id":2,"n":5}`)
	for engine, want := range map[string]string{"ReplacingMergeTree": "1|20", "SummingMergeTree(n)": "1|30"} {
		f.db.Exec("CREATE OR REPLACE TABLE t (id UInt32, n UInt32, " + positions + ") ENGINE = " + engine + " ORDER BY id" + windowed)

		if engine == "ReplacingMergeTree" {
			f.useUp("u", 9)
		}

		for range 2 {
			f.must(f.publishInDoubt("u", unit))
		}

		f.expect("SELECT id, n FROM t ORDER BY id", want, "2|5")
	}
}

func TestCutConnectionStoresNothing(t *testing.T) {
	const n = 100_000
	onBothProtocols(t, func(f *fixture) {
		// With no position columns, a token that the first half used up would lose the rest.
		f.db.Exec("CREATE TABLE t (id UInt64)" + plain)
		proxy := harness.StartProxy(f, f.address())
		f = f.with(Options{DSN: f.dsnAt(proxy.Addr)})
		unit := f.unit("u", ids(0, n))
		proxy.CutAfter(8 * n / 2)
		f.expectOutage(unit.Publish(f.Context(), sink.Attempt{}))
		f.expectIDs(0)
		f.must(unit.Publish(f.Context(), sink.Attempt{InDoubt: true}))
		f.expectIDs(n)
	})
}

func TestLostAcknowledgement(t *testing.T) {
	const n = 10_000
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt64)" + plain)
		proxy := harness.StartProxy(f, f.address())
		f = f.with(Options{DSN: f.dsnAt(proxy.Addr)})
		unit := f.unit("u", ids(0, n))
		var publishing errgroup.Group
		publishing.Go(func() error {
			return unit.Publish(f.Context(), sink.Attempt{Fence: func() error { proxy.DropReplies(); return nil }})
		})

		harness.Eventually(f, func() error {
			if f.db.Value("SELECT count() FROM t") == "0" {
				return errors.New("not stored yet")
			}

			return proxy.Heal()
		})

		proxy.Cut()
		f.expectOutage(publishing.Wait())
		f.must(f.publishInDoubt("u", ids(0, n)))
		f.expectIDs(n)
	})
}

// The server is given time, and settings that make it write each block as it comes.
func TestFencedInsertStoresNothing(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt64, n UInt8 DEFAULT id % 2, " + positions + ") ENGINE = MergeTree PARTITION BY id % 3 ORDER BY ()" + windowed)

		revoked := errors.New("revoked")
		for _, compress := range []string{"none", "lz4"} {
			eager := f.with(Options{DSN: f.dsn + "?min_insert_block_size_rows=1&min_insert_block_size_bytes=1&compress=" + compress})
			for _, last := range []string{`{"id":50000}`, `{"id":50000,"n":0}`} {
				err := eager.unit("u", ids(0, 50_000), lines(last)).Publish(f.Context(), sink.Attempt{Fence: func() error {
					time.Sleep(50 * time.Millisecond)
					return revoked
				}})
				if !errors.Is(err, revoked) {
					f.Fatalf("got %v", err)
				}
			}
		}

		harness.Eventually(f, func() error {
			if f.db.Value("SELECT count() FROM system.processes WHERE query LIKE 'INSERT%'") != "0" {
				return errors.New("the server is still inserting")
			}

			return nil
		})

		f.expectIDs(0)
		f.must(f.publish("u", ids(0, 10)))
		f.expectIDs(10)
	})
}

func TestLookupSkipsOldParts(t *testing.T) {
	f := newFixture(t, shared, "tcp").with(Options{OrderBy: []string{"id"}})
	f.must(f.apply(append(positionChanges(), add("id", "UInt32"))...))
	f.db.Exec("INSERT INTO t (id, _topic, _offset) SELECT rand(), 'events', number FROM numbers(100000)")
	f.must(f.publish("u", ids(100_000, 100_010)))
	u := f.unit("u", ids(100_000, 100_010)).(*insertion)
	p := publication{insertion: u, now: u.table.snapshot()}

	query := p.newLookup().query([]batch.Rows{u.rows[0]})
	if estimate := strings.Join(f.db.Query("EXPLAIN ESTIMATE " + query)[0][2:4], " parts, "); estimate != "1 parts, 10" {
		t.Errorf("the lookup reads %s rows", estimate)
	}
}
