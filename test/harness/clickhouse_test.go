package harness_test

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func TestClickHouseReturnsValues(t *testing.T) {
	db := harness.ClickHouse(t)
	db.Exec("CREATE TABLE t (s String, n Nullable(Int8), a Array(String)) ENGINE MergeTree ORDER BY s",
		`INSERT INTO t FORMAT JSONEachRow {"s":"a\tb\n'\\","a":["x"]}`)
	equal(t, db.Query("SELECT * FROM t"), [][]string{{"a\tb\n'\\", harness.Null, "['x']"}})
	db.Exec("SYSTEM FLUSH LOGS")
	equal(t, db.Value("SELECT count() FROM system.query_log WHERE type = 'QueryFinish' AND query_kind = 'Insert' AND current_database = currentDatabase()"), "1")

	if err := db.Server.Exec(db.Name, "SELECT * FROM absent"); err == nil || !strings.Contains(err.Error(), "UNKNOWN_TABLE") {
		t.Fatalf("want the server's error, got %v", err)
	}
}

func TestClickHouseKeepsDataAndOptionsOverRestarts(t *testing.T) {
	other := harness.ClickHouse(t).Server
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{
		Timezone: "Asia/Tokyo",
		Users:    []harness.ClickHouseUser{{Name: "reader", Password: "p<w", Grants: []string{"GRANT SELECT ON *.*"}}},
		Clusters: map[string][]string{"pair": {"", other.TCPAddr}},
	})

	db := server.Database(t)
	db.Exec("CREATE TABLE t (n Int8) ENGINE MergeTree ORDER BY n", "INSERT INTO t VALUES (7)")

	for _, end := range []func(){server.Kill, server.Stop} {
		end()

		if server.Exec("", "SELECT 1") == nil {
			t.Fatal("the server still answers")
		}

		harness.Must(t, server.Start())
		equal(t, db.Value("SELECT n FROM t"), "7")
	}

	equal(t, db.Value("SELECT toDateTime(0)"), "1970-01-01 09:00:00")
	equal(t, db.Value("SELECT count() FROM cluster(pair, system.one)"), "2")

	for _, c := range []struct{ password, sql, want string }{
		{"p%3Cw", "SELECT n FROM t", "7\n"},
		{"p%3Cw", "INSERT INTO t VALUES (8)", "ACCESS_DENIED"},
		{"wrong", "SELECT n FROM t", "Authentication failed"},
	} {
		response, err := http.Post("http://reader:"+c.password+"@"+server.HTTPAddr+"/?database="+db.Name, "text/plain", strings.NewReader(c.sql))
		harness.Must(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		harness.Must(t, err)

		if !strings.Contains(string(body), c.want) {
			t.Errorf("%s: got %q, want %q", c.sql, body, c.want)
		}
	}
}
