package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func (r *rig) beforeInserts(visit func(*http.Request)) { r.beforeStatements("INSERT", visit) }

// beforeStatements has sinkd reach ClickHouse over HTTP, through a proxy that first shows each statement of a kind to a function.
func (r *rig) beforeStatements(keyword string, visit func(*http.Request)) {
	dsn, err := url.Parse(r.db.HTTPDSN)
	harness.Must(r.t, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: dsn.Host})
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}

		request.Body = io.NopCloser(bytes.NewReader(body))

		if bytes.HasPrefix(body, []byte(keyword)) {
			visit(request)
		}

		forward.ServeHTTP(w, request)
	}))

	r.t.Cleanup(proxy.Close)
	dsn.Host = proxy.Listener.Addr().String()
	r.dsn = dsn.String()
}

func (r *rig) expectIDsOnce(n int) {
	r.t.Helper()
	r.expect(fmt.Sprintf("SELECT count(), arraySort(groupArray(id)) = range(%d) FROM t", n), fmt.Sprint(n, "|1"))
}

func TestAKillAmongSlowInsertsLosesNothingThatWasReadAhead(t *testing.T) {
	t.Parallel()
	const n, batch = 200_000, "batch: {max_rows: 20000}"

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt32) ORDER BY id" + deduplicating)
	r.produceIDs(0, n)
	var inserts atomic.Int32
	committed, killed := make(chan struct{}), make(chan struct{})

	// The second unit's intent follows the first one's commit. Its insert arrives when its sender is dead.
	r.beforeInserts(func(*http.Request) {
		if inserts.Add(1) == 2 {
			close(committed)
			<-killed
		}
	})

	p := r.start(batch)
	select {
	case <-committed:
	case <-p.Done():
	}

	p.Kill()
	close(killed)

	if at := r.kafka.Committed(r.group, r.topic)[0].Offset; at == 0 || at > 20_000 {
		t.Errorf("offset %d is committed after one insert", at)
	}

	r.runOnce(0, batch)
	r.expectIDsOnce(n)
}

func TestAMemoryLimitIsWaitedOutAndMakesLaterUnitsSmaller(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec("CREATE TABLE t (id UInt32) ORDER BY id"+deduplicating, "SYSTEM STOP MERGES t")
	r.produceIDs(0, 3000)
	var inserts atomic.Int32
	r.beforeInserts(func(request *http.Request) {
		if inserts.Add(1) <= 4 {
			request.URL.RawQuery += "&max_memory_usage=1&max_untracked_memory=0"
		}
	})

	expectContains(t, r.runOnce(0, r.deadLetterKey(), "batch: {max_rows: 1000, max_wait: 1h}"), "241")
	r.expectIDsOnce(3000)

	// The unit that failed is whole, and the next is half as large.
	r.expect("SELECT count() FROM t GROUP BY _part ORDER BY min(id) LIMIT 2", "1000", "500")

	if letters := r.deadLetters(); len(letters) > 0 {
		t.Errorf("dead letters: %v", letters)
	}
}
