package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/test/harness"
)

// A tripwire kills a process at the nth event that it is told of.
type tripwire struct {
	left    atomic.Int32
	process chan *harness.Process
}

func (w *tripwire) trips() bool {
	if w.left.Add(-1) != 0 {
		return false
	}

	(<-w.process).Kill()
	return true
}

// throughS3Proxy has sinkd reach S3 by way of a proxy, which forwards the requests that pass lets by.
func (r *lakeRig) throughS3Proxy(server *harness.S3Server, pass func(*http.Request) bool) {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr})
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if pass(request) {
			forward.ServeHTTP(w, request)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))

	r.t.Cleanup(proxy.Close)
	r.url = strings.NewReplacer(server.Endpoint, proxy.URL, url.QueryEscape(server.Endpoint), url.QueryEscape(proxy.URL)).Replace(r.url)
}

// After the kill more records arrive, so the units of the next run end elsewhere.
func TestParquetSurvivesAKillAtEachStep(t *testing.T) {
	server := harness.S3(t)
	harness.Setenv(t, server.Env())

	for _, step := range []struct {
		name string
		nth  int32
		// The kill comes before an S3 request, or else at a commit of the offset.
		method, suffix string
		offset         int64
		commitApplies  bool
	}{
		{name: "between staged files", nth: 2, method: http.MethodPut, suffix: ".staged"},
		{name: "before the manifest", nth: 1, method: http.MethodPut, suffix: "/manifest.json"},
		{name: "before the intent", nth: 1, offset: 0},
		{name: "after the intent", nth: 1, offset: 0, commitApplies: true},
		{name: "between moves", nth: 2, method: http.MethodPut, suffix: ".parquet"},
		{name: "within a move", nth: 1, method: http.MethodDelete, suffix: ".staged"},
		{name: "within the manifest's move", nth: 1, method: http.MethodDelete, suffix: "/manifest.json"},
		{name: "before the commit", nth: 1, offset: 50},
		{name: "after the commit", nth: 1, offset: 50, commitApplies: true},
	} {
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			r := newLakeRig(t, server.URL(server.Bucket(t)+"/events"), 2)
			wire := &tripwire{process: make(chan *harness.Process, 1)}
			wire.left.Store(step.nth)
			var stagedAny atomic.Bool
			r.throughS3Proxy(server, func(request *http.Request) bool {
				if strings.HasSuffix(request.URL.Path, ".staged") {
					stagedAny.Store(true)
				}

				return request.Method != step.method || !strings.HasSuffix(request.URL.Path, step.suffix) || !wire.trips()
			})

			fake := r.kafka.Server.Fake
			fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				offset := request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset
				if step.method == "" && stagedAny.Load() && offset == step.offset && wire.trips() && !step.commitApplies {
					return nil, errors.New("the request is lost"), true
				}

				return nil, nil, false
			})

			r.produceIDs(0, 50, 0)
			r.produceIDs(1, 50, 0)
			sink := r.sink("partition_by: [key]")
			first := harness.StartSinkd(t, "run", "--until-caught-up", "-c", r.config(sink))
			wire.process <- first

			if status := first.Wait(); status != -1 {
				t.Fatalf("exit status %d, want a kill", status)
			}

			r.files()

			r.produceIDs(0, 50, 0)
			r.runOnce(0, sink)
			r.expectEachOnce()
		})
	}
}

func TestParquetWaitsOutAnOutageOfS3(t *testing.T) {
	server := harness.S3(t)
	harness.Setenv(t, append(server.Env(), "AWS_MAX_ATTEMPTS=1"))
	r := newLakeRig(t, server.URL(server.Bucket(t)+"/events"), 1)

	// The outage begins with one file of a unit in place.
	var moves atomic.Int32
	var over atomic.Bool
	r.throughS3Proxy(server, func(request *http.Request) bool {
		if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, ".parquet") {
			return moves.Add(1) < 2 || over.Load()
		}

		return moves.Load() < 2 || over.Load()
	})

	r.produceIDs(0, 100, 0)
	r.start(r.sink("partition_by: [key], rotate: {max_age: 100ms}"))
	r.waitForRetry()
	r.produceIDs(0, 50, 0)

	if blocked := r.metric("sinkd_blocked") + r.metric("sinkd_records_total"); blocked != 0 {
		t.Error("an outage blocked the table, or records were counted during it")
	}

	over.Store(true)
	r.waitCaughtUp()
	r.expectEachOnce()
	r.waitMetric(150, "sinkd_records_total", `outcome="committed"`)
}

func TestParquetResumesAfterTheLinkToHDFSIsCutInMidFile(t *testing.T) {
	t.Parallel()
	server := harness.HDFS(t)
	r := newLakeRig(t, server.URL("/"+harness.UniqueName("lake"))+"?user="+harness.HDFSUser, 1)
	proxy := harness.StartProxy(t, server.Addr)
	r.url = strings.Replace(r.url, server.Addr, proxy.Addr, 1)
	r.start(r.sink("compression: none, rotate: {max_rows: 200, max_age: 1h}"))
	r.produceIDs(0, 199, 100<<10)
	r.waitUntil("a file is open", func() bool { return len(r.staged()) > 0 })
	proxy.Refuse()
	folder, _ := storage.Split(r.staged()[0])
	harness.Must(t, storage.WriteFile(t.Context(), r.store, storage.TempName(folder), nil))
	r.produceIDs(0, 1, 0)
	r.waitForRetry()
	r.expectValues(nil, "id")

	harness.Must(t, proxy.Heal())
	r.waitCaughtUp()
	r.expectEachOnce()
}
