package backfill

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/test/harness"
)

// smallUnits makes a unit about a thousand numbered rows.
var smallUnits = []string{"--workers", "8", "--memory-limit", "32MiB"}

// A step is a moment in the delivery of a unit.
type step string

const (
	beforeIntent step = "before the intent"
	beforeInsert step = "before the insert"
	afterInsert  step = "after the insert"
	afterLoaded  step = "after it is recorded"
)

// startHeld starts a backfill through a proxy, and returns once its nth unit has reached a step. All units wait there until release.
func (r *rig) startHeld(at step, nth int32, flags ...string) (p *harness.Process, release func()) {
	r.t.Helper()

	var seen atomic.Int32
	reached, released := make(chan struct{}), make(chan struct{})
	pass := func(now step, request *http.Request) bool {
		if now != at {
			return true
		}

		switch n := seen.Add(1); {
		case n < nth:
			return true
		case n == nth:
			close(reached)
		}

		select {
		case <-released:
			return true
		case <-request.Context().Done():
			return false
		}
	}

	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.db.Server.HTTPAddr})
	forward.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))

		var before, after step
		switch isRecord := bytes.Contains(body, []byte("arrayJoin")); {
		case strings.HasPrefix(request.URL.Query().Get("insert_deduplication_token"), "backfill-"):
			before, after = beforeInsert, afterInsert
		case isRecord && bytes.Contains(body, []byte("'intended'")):
			before = beforeIntent
		case isRecord && bytes.Contains(body, []byte("'loaded'")):
			after = afterLoaded
		}

		if err != nil || !pass(before, request) {
			return
		}

		reply := httptest.NewRecorder()
		forward.ServeHTTP(reply, request)

		if pass(after, request) {
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Bytes())
		}
	}))

	r.t.Cleanup(proxy.Close)
	r.cut = proxy.CloseClientConnections

	p = r.start(slices.Concat(smallUnits, flags, []string{"--dsn", proxy.URL + "/" + r.db.Name})...)
	select {
	case <-reached:
	case <-p.Done():
		r.t.Fatalf("the backfill ended with no unit %d", nth)
	}

	return p, sync.OnceFunc(func() { close(released) })
}

func (r *rig) killAt(at step, nth int32, flags ...string) {
	r.t.Helper()
	p, _ := r.startHeld(at, nth, flags...)
	p.Kill()
}

// writeMixed writes the ids [0, 9000): in a file of several units and row groups, and in files that share units.
func (r *rig) writeMixed() {
	r.write("large.parquet", numbers(r.t, 0, 6000, parquet.MaxRowsPerRowGroup(1700)))
	for from := int64(6000); from < 9000; from += 150 {
		r.write(fmt.Sprint(from, ".parquet"), numbers(r.t, from, from+150))
	}
}

func TestKilledAtAnyStepItEndsWithEveryRowOnce(t *testing.T) {
	for _, at := range []step{beforeIntent, beforeInsert, afterInsert, afterLoaded} {
		t.Run(string(at), func(t *testing.T) {
			r := newRig(t)
			r.db.Exec("CREATE TABLE t (id Int64, text String) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id"+deduplicates,
				"CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id"+deduplicates+" AS SELECT id FROM t")
			r.writeMixed()
			r.killAt(at, 2)

			// This one dies while it finishes the first one's work. The last cuts its units elsewhere.
			r.killAt(at, 1)
			r.ends(r.start("--workers", "1"), 0)
			r.expectNumbers(0, 9000)
			r.expect("SELECT arraySort(groupArray(id)) = range(9000) FROM v", "1")
			r.load(0, 21)
		})
	}
}

func TestSinkdsOwnRowsInDoubtNeedNoToken(t *testing.T) {
	for _, at := range []step{beforeInsert, afterInsert} {
		t.Run(string(at), func(t *testing.T) {
			r := newRig(t)
			var records []string
			for id := range int64(3000) {
				records = append(records, fmt.Sprintf(`{"id":%d,"key":%d,"text":%q}`, id, id%2, textOf(id)))
			}

			r.archive("partition_by: [key]", records...)
			r.killAt(at, 1, "--workers", "1")
			r.db.Exec("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0")
			r.ends(r.start(), 0, "finishing an insert that was interrupted")
			r.expectNumbers(0, 3000)
		})
	}
}

func TestAUnitInDoubtWaitsForAFileThatIsAway(t *testing.T) {
	for _, comesBack := range []bool{true, false} {
		t.Run(fmt.Sprint("comes back=", comesBack), func(t *testing.T) {
			r := newRig(t)
			r.write("a.parquet", numbers(t, 0, 10))
			r.write("b.parquet", numbers(t, 10, 20))
			r.killAt(beforeInsert, 1, "--workers", "1")
			harness.Must(t, os.Remove(filepath.Join(r.from, "b.parquet")))
			_, remedy, _ := strings.Cut(r.ends(r.start(), 1, "b.parquet", "put the file back").Logs(), "give those rows up with ")

			want := int64(20)
			if comesBack {
				r.write("b.parquet", numbers(t, 10, 20))
			} else {
				r.db.Exec(remedy)
				want = 10
			}

			r.load(want, 0)
			r.expectNumbers(0, want)
		})
	}
}

func TestASignalStopsItAndTheNextRunGoesOn(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 20_000))
	p, release := r.startHeld(afterInsert, 1)
	p.Signal(syscall.SIGINT)
	release()
	rows := r.report(r.ends(p, 1, "run the same command to go on")).Rows
	r.expectNumbers(0, rows)
	r.load(20_000-rows, 0)
	r.expectNumbers(0, 20_000)
}

func TestTwoBackfillsAtOnceLoadEachRowOnce(t *testing.T) {
	for _, at := range []step{beforeIntent, beforeInsert} {
		t.Run(string(at), func(t *testing.T) {
			r := newRig(t)
			r.writeMixed()
			first, release := r.startHeld(at, 2)
			r.ends(r.start(), 0)
			release()
			r.ends(first, 0, "another backfill into this table has started")
			r.expectNumbers(0, 9000)
		})
	}
}

func TestALostAcknowledgementIsWaitedOut(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 3000))
	r.db.Exec("CREATE TABLE t (id Int64, text String) ENGINE = MergeTree ORDER BY id" + deduplicates)
	p, release := r.startHeld(afterInsert, 1)
	r.cut()
	p.WaitLog(t, "waiting out a failure")
	release()
	r.ends(p, 0)
	r.expectNumbers(0, 3000)
}

func TestATableThatIsAlteredMeanwhileGetsEveryRowOnce(t *testing.T) {
	r := newRig(t)
	r.writeMixed()
	r.db.Exec("CREATE TABLE t (id Int32, text String) ENGINE = MergeTree ORDER BY tuple()" + deduplicates)
	p, release := r.startHeld(beforeIntent, 2)
	r.db.Exec("ALTER TABLE t MODIFY COLUMN id Int64")
	release()
	r.ends(p, 0)
	r.expectNumbers(0, 9000)
}

func (r *rig) expectFailed(p *harness.Process, names ...string) {
	r.t.Helper()

	var got []string
	for _, failure := range r.report(r.ends(p, 1, names...)).Failed {
		got = append(got, strings.TrimPrefix(failure.File, r.from+"/"))
	}

	if !slices.Equal(got, names) {
		r.t.Errorf("%q failed, want %q", got, names)
	}
}

func TestADamagedFileIsNamedAndFailsTheRunAndTheRestIsKept(t *testing.T) {
	r := newRig(t)
	cut, spoiled := numbers(t, 10, 20), numbers(t, 20, 6000, parquet.MaxRowsPerRowGroup(500))
	r.write("a.parquet", numbers(t, 0, 10))
	r.write("cut.parquet", cut[:len(cut)/2])
	r.write("empty.parquet", nil)
	flipped := slices.Clone(spoiled)
	clear(flipped[len(flipped)*3/4:][:4000])
	r.write("spoiled.parquet", flipped)
	p := r.start(smallUnits...)
	r.expectFailed(p, "cut.parquet", "empty.parquet", "spoiled.parquet")

	kept := r.report(r.ends(p, 1, "the file is damaged", "what was loaded is kept")).Rows - 10
	if kept <= 0 {
		t.Error("no unit from before the damage was kept")
	}

	r.expectNumbers(0, 10, 20, 20+kept)

	r.write("cut.parquet", cut)
	r.write("empty.parquet", numbers(t, 0, 0))
	r.write("spoiled.parquet", spoiled)
	r.load(5990-kept, 2)
	r.expectNumbers(0, 6000)
}

func TestAFileThatTheTableRefusesStopsNoOther(t *testing.T) {
	r := newRig(t)
	r.db.Exec("CREATE TABLE t (id Int8, text String, CONSTRAINT lucky CHECK id != 13) ENGINE = MergeTree ORDER BY tuple()" + deduplicates)
	r.write("good.parquet", numbers(t, 0, 10))
	r.write("unlucky.parquet", numbers(t, 10, 20))
	r.write("wide.parquet", numbers(t, 20, 200))
	p := r.start("--workers", "1")
	r.expectFailed(p, "unlucky.parquet", "wide.parquet")
	r.ends(p, 1, "row 3: ", "row 108: ")
	r.expectNumbers(0, 10)

	r.db.Exec("ALTER TABLE t DROP CONSTRAINT lucky", "ALTER TABLE t MODIFY COLUMN id Int16")
	r.load(190, 1)
	r.expectNumbers(0, 200)
}

func TestAFileThatTookALoadedFilesNameIsRefused(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 10))
	r.load(10, 0)
	r.write("a.parquet", numbers(t, 0, 10))
	r.load(0, 1)
	r.write("a.parquet", numbers(t, 5, 30))
	r.ends(r.start(), 1, "a.parquet: rows were loaded from another file of this name")
	r.expectNumbers(0, 10)
}
