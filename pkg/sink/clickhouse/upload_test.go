package clickhouse

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// uploaded returns a unit on which Upload has been called.
func (f *fixture) uploaded(id string, runs ...records) *insertion {
	f.Helper()

	unit, _ := f.unit(id, runs...).(*insertion)
	unit.Upload(f.Context())

	return unit
}

// awaitUpload returns once the server has begun the unit's insert, or a slow machine has let the upload expire.
func (f *fixture) awaitUpload(unit *insertion) {
	f.Helper()

	harness.Eventually(f, func() error {
		select {
		case <-unit.upload.done:
			return nil
		default:
		}

		// Over HTTP the server may wait for more of the body before it looks at the statement.
		if !unit.table.sink.client.ShowsHeader() || f.runningInserts() != "0" {
			return nil
		}

		return errors.New("no insert is running")
	})
}

func (f *fixture) runningInserts() string {
	return f.db.Value("SELECT count() FROM system.processes WHERE query LIKE 'INSERT INTO%' || currentDatabase() || '%'")
}

func TestAnUploadIsStoredOnlyInItsTurn(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt64)" + plain)
		f = f.with(Options{DSN: f.dsn + "?min_insert_block_size_rows=1&min_insert_block_size_bytes=1&compress=lz4"})

		second := f.uploaded("second", ids(10, 20))
		f.awaitUpload(second)
		f.expectIDs(0)

		f.must(f.publish("first", ids(0, 10)))
		f.expectIDs(10)

		fences := 0
		f.must(second.Publish(f.Context(), sink.Attempt{Fence: func() error { fences++; return nil }}))
		f.expect("SELECT min(id), max(id) FROM t GROUP BY _part ORDER BY _part", "0|9", "10|19")

		if fences != 1 {
			f.Errorf("the fence was called %d times", fences)
		}
	})
}

func TestAnUploadThatIsFencedOrClosedStoresNothing(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt64)" + plain)

		closed := f.uploaded("u", ids(0, 20))
		f.awaitUpload(closed)
		closed.Close()

		revoked := errors.New("revoked")

		err := f.uploaded("u", ids(0, 20)).Publish(f.Context(), sink.Attempt{Fence: func() error { return revoked }})
		if !errors.Is(err, revoked) {
			f.Fatalf("got %v", err)
		}

		f.must(f.publish("u", ids(0, 10)))
		f.expectIDs(10)
	})
}

func TestAnUploadIsStaleIfItsTableChangesWhileItWaits(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		for _, change := range []string{"RENAME COLUMN v TO w", "MODIFY COLUMN v UInt8", "MODIFY COLUMN n DEFAULT 2"} {
			f.db.Exec("CREATE OR REPLACE TABLE t (id UInt64, v UInt64, n UInt8 DEFAULT 1)" + plain)

			unit := f.with(Options{}).uploaded("u", lines(`{"id":0,"v":700}`))
			f.awaitUpload(unit)
			f.db.Exec("ALTER TABLE t " + change)

			f.must(unit.Stage(f.Context(), nil))
			f.expectStale(unit.Publish(f.Context(), sink.Attempt{}))
			f.expectIDs(0)
		}
	})
}

func TestAnUploadedUnitInDoubtIsLookedFor(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt64, " + positions + ")" + plain)
	f.must(f.publish("earlier", ids(0, 5)))

	f.must(f.uploaded("u", ids(0, 10)).Publish(f.Context(), sink.Attempt{InDoubt: true}))
	f.expectIDs(10)
}

func TestAnUploadsRefusalsAreReportedOnce(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt64, CONSTRAINT small CHECK id < 9)" + plain)
		unit := f.uploaded("u", ids(0, 10))

		refused, ok := errors.AsType[*sink.RefusedError](unit.Publish(f.Context(), sink.Attempt{}))
		if !ok || len(refused.Rows) != 1 || refused.Rows[0].Offset != 9 {
			f.Fatalf("got %v", refused)
		}

		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		f.expectIDs(9)
	})
}

func TestAnUploadInVainIsMadeGoodAndPausesUploads(t *testing.T) {
	for name, cut := range map[string]bool{"expired": false, "cut": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, shared, "tcp")
			f.db.Exec("CREATE TABLE t (id UInt64)" + plain)

			proxy := harness.StartProxy(t, f.address())
			f = f.with(Options{DSN: f.dsnAt(proxy.Addr)})
			unit, _ := f.unit("u", ids(0, 10)).(*insertion)

			if cut {
				proxy.Refuse()
			}

			unit.Upload(f.Context())
			<-unit.upload.done

			f.must(proxy.Heal())
			f.must(unit.Publish(f.Context(), sink.Attempt{}))
			f.expectIDs(10)

			if f.uploaded("next", ids(10, 20)).upload != nil {
				t.Error("the next unit was uploaded")
			}
		})
	}
}

func TestAnUploadThatIsCutAmongItsRowsIsAnOutage(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt64, text String)" + plain)

	proxy := harness.StartProxy(t, f.address())
	f = f.with(Options{DSN: f.dsnAt(proxy.Addr)})

	// The sockets' buffers cannot hold all of this, so the cut comes before the fence.
	unit, _ := f.unit("u", numbered(0, 16, `{"id":%d,"text":"`+strings.Repeat("x", 1<<20)+`"}`)).(*insertion)
	proxy.CutAfter(1 << 16)

	unit.Upload(f.Context())
	<-unit.upload.done

	f.expectOutage(unit.Publish(f.Context(), sink.Attempt{}))
	f.expectIDs(0)
}

func TestUploadsLeaveRoomForTheInsertsThatTheyAwait(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt64)" + plain)

	for connections, want := range map[int]int{1: 0, 2: 0, 3: 1, 8: 3} {
		s := f.open(Options{DSN: fmt.Sprint(f.dsn, "?max_open_conns=", connections)})

		got := 0
		for range connections {
			if _, ok := s.reserveUpload(); ok {
				got++
			}
		}

		if got != want || len(s.inserts) == cap(s.inserts) {
			t.Errorf("%d connections allow %d uploads, of %d inserts", connections, got, cap(s.inserts))
		}
	}
}

func TestOnlyAMergeTreeWithNoViewsTakesUploads(t *testing.T) {
	for want, statements := range map[string][]string{
		"plain": {"CREATE TABLE t (id UInt64)" + plain},
		"log":   {"CREATE TABLE t (id UInt64) ENGINE = Log"},
		"view":  {"CREATE TABLE t (id UInt64)" + plain, "CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT id FROM t"},
	} {
		f := newFixture(t, shared, "tcp")
		for _, statement := range statements {
			f.db.Exec(statement)
		}

		if uploads := f.uploaded("u", ids(0, 1)).upload != nil; uploads != (want == "plain") {
			t.Errorf("%s: uploaded: %t", want, uploads)
		}
	}
}
