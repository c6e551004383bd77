package clickhouse

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// behind returns the fixture of a process whose requests pass through a function, which may answer them itself.
func (f *fixture) behind(intercept func(w http.ResponseWriter, request *http.Request, body string) (passOn string)) *fixture {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: f.address()})

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)

		if passOn := intercept(w, request, string(body)); passOn != "" {
			request.Body, request.ContentLength = io.NopCloser(bytes.NewBufferString(passOn)), int64(len(passOn))
			request.TransferEncoding = nil
			server.ServeHTTP(w, request)
		}
	}))

	f.Cleanup(proxy.Close)

	return f.with(Options{DSN: f.dsnAt(proxy.Listener.Addr().String())})
}

// posingAs returns the fixture of a process to which the server gives another version.
func (f *fixture) posingAs(version string) *fixture {
	return f.behind(func(_ http.ResponseWriter, _ *http.Request, body string) string {
		return strings.Replace(body, "version()", "'"+version+"'", 1)
	})
}

func TestAProxyThatDropsSettingsIsRefused(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec("CREATE TABLE t (id UInt32)" + plain)

	for _, dropped := range []string{"insert_deduplication_token", "distributed_foreground_insert"} {
		_, err := f.behind(func(_ http.ResponseWriter, request *http.Request, body string) string {
			parameters := request.URL.Query()
			parameters.Del(dropped)
			request.URL.RawQuery = parameters.Encode()

			return body
		}).table.Describe(t.Context())

		f.expectBlocked(err, "configuration", dropped, "proxy")
	}
}

func TestAProxysLimitOnSizeBlocks(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec("CREATE TABLE t (id UInt32)" + plain)

	limited := f.behind(func(w http.ResponseWriter, _ *http.Request, body string) string {
		if len(body) < 10_000 {
			return body
		}

		w.WriteHeader(http.StatusRequestEntityTooLarge)

		return ""
	})

	f.expectBlocked(limited.publish("a", ids(0, 5000)), "too_large", "413", "batch.max_bytes")
}

func TestOldServersAreWarnedOfOrRefused(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec("CREATE TABLE t (id UInt32)"+plain, "CREATE TABLE target (id UInt32)"+plain,
		"CREATE MATERIALIZED VIEW first TO target AS SELECT id FROM t")

	old := f.posingAs("24.3.5.1")
	f.expectPhrases(old.describe().Caveat, "24.3 is older than 24.8")
	f.must(old.publish("a", ids(0, 3)))

	f.db.Exec("CREATE MATERIALIZED VIEW second TO target AS SELECT id + 10 AS id FROM t")
	f.expectBlocked(f.posingAs("24.3.5.1").publish("b", ids(3, 6)), "server_version", "two views", "24.3")
	f.expectIDs(3)
}

func TestJSONOnAServerThatLacksItBlocks(t *testing.T) {
	f := newFixture(t, harness.StartClickHouse(t, harness.ClickHouseOptions{Version: harness.ClickHouse24}), "tcp")
	f.expectBlocked(f.apply(add("id", "Int32"), add("doc", "JSON")), "server_version", "24.10", "24.8")

	f.db.Exec("CREATE TABLE t (id UInt32, doc JSON)" + plain + " SETTINGS allow_experimental_json_type = 1")
	f.expectBlocked(f.publish("a", lines(`{"id":0,"doc":{"a":1}}`)), "server_version", "column doc", "24.10", "24.8")
	f.expectBlocked(f.apply(add("more", "Array(JSON)")), "server_version", "column more")

	f.must(f.publish("b", ids(0, 1)))
	f.expectIDs(1)
}

func TestAProfileThatSendsLogsDoesNoHarm(t *testing.T) {
	db := harness.ClusterDatabase(t, harness.Replicas)
	user := harness.UniqueName("talkative")
	db.Exec("CREATE USER "+user+" SETTINGS send_logs_level = 'trace'", "GRANT SELECT, INSERT ON *.* TO "+user,
		"CREATE TABLE t (id UInt32)"+plain)

	f := &fixture{T: t, db: db, dsn: "clickhouse://" + user + "@" + db.Server.TCPAddr + "/" + db.Name}
	f.must(f.with(Options{}).publish("a", ids(0, 10)))
	f.must(f.with(Options{DSN: f.dsn + "?compress=lz4"}).publish("b", ids(10, 20)))
	f.expectIDs(20)
}

func TestAShortWindowInSecondsIsACaveat(t *testing.T) {
	f := newClusterFixture(t, harness.ReplicatedDatabase)
	f.db.Exec("CREATE TABLE t (id Int32) ENGINE = ReplicatedMergeTree ORDER BY id SETTINGS " + replicatedSecondsSetting + " = 5")
	f.expectPhrases(f.via(0, "").describe().Caveat, replicatedSecondsSetting)
}

func TestACreatedTableKeepsTheServersLargerWindow(t *testing.T) {
	harness.OnlyInMatrix(t)

	const defaults = "<replicated_merge_tree><replicated_deduplication_window>77777</replicated_deduplication_window>" +
		"<replicated_deduplication_window_seconds>5</replicated_deduplication_window_seconds></replicated_merge_tree>"

	server := harness.StartClickHouse(t, harness.ClickHouseOptions{ConfigXML: defaults})
	f := newFixture(t, server, "tcp").with(Options{Engine: "ReplicatedMergeTree"})

	statement := f.table.Statements(f.describe(), positionChanges())[0]
	f.expectPhrases(statement, replicatedWindowSetting+" = 77777", replicatedSecondsSetting+" = 3600")
}

func TestARowThatOneViewRefusesReachesNoOther(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas).via(0, "")
	f.db.Exec("CREATE TABLE t (id UInt32) ENGINE = Null")

	for name, condition := range map[string]string{"a": "1", "b": "NOT throwIf(id = 2)", "c": "1"} {
		f.db.Exec("CREATE TABLE "+name+" (id UInt32)"+plain,
			"CREATE MATERIALIZED VIEW to_"+name+" TO "+name+" AS SELECT id FROM t WHERE "+condition)
	}

	unit := f.unit("u", ids(1, 4))
	f.expectRefused(unit.Publish(t.Context(), sink.Attempt{}), "throwIf", 2)
	f.must(unit.Publish(t.Context(), sink.Attempt{}))

	f.db.Exec("ALTER TABLE to_b MODIFY QUERY SELECT id FROM t")
	f.must(f.publishInDoubt("replay", ids(2, 3)))

	for _, target := range []string{"a", "b", "c"} {
		f.expect("SELECT arraySort(groupArray(id)) FROM "+target, "[1,2,3]")
	}
}

func TestASlowInsertSaysWhatItWaitsFor(t *testing.T) {
	f := newClusterFixture(t, harness.Replicas)
	f.create()
	f.on[1].Exec("SYSTEM STOP FETCHES t")

	var cause error
	ctx := wait.WithListener(t.Context(), func(err error) {
		cause = cmp.Or(cause, err)
		_ = f.on[1].Server.Exec(f.db.Name, "SYSTEM START FETCHES t") // if this fails, so does the insert
	})

	f.must(f.via(0, "?insert_quorum=2").unit("a", ids(0, 10)).Publish(ctx, sink.Attempt{}))
	f.expectWait(cause, "has not finished an insert", "insert_quorum = 2")
}
