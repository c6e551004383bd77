package backfill

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func TestFilesOfSeveralVersionsCreateAndEvolveTheTable(t *testing.T) {
	r := newRig(t)
	version := func(columns string, records ...string) {
		r.broker().Produce("t", 0, records...)
		folder := filepath.Join(r.from, harness.UniqueName("version"))
		r.pipeline("archive", "schema: {columns: {"+columns+"}}", fmt.Sprintf("parquet: {url: %q, partition_by: [dt=day(at)]}", folder))
	}

	version(`id: Int32, at: "DateTime64(3)", price: "Decimal(9,2)"`,
		`{"id":1,"at":"2026-01-01T10:00:00.001Z","price":1.25}`, `{"id":2,"at":"2026-01-02T10:00:00Z","price":null}`)
	r.load(2, 0)
	own := []string{"_offset UInt64", "_partition UInt32", "_timestamp DateTime64(3, 'UTC')", "_topic LowCardinality(String)"}
	r.expectColumns(append(own, "at Nullable(DateTime64(3))", "dt Nullable(String)", "id Nullable(Int32)", "price Nullable(Decimal(9, 2))")...)

	version(`id: Int64, at: "DateTime64(3)", price: "Decimal(18,4)"`, `{"id":5000000000,"at":"2026-01-02T11:00:00Z","price":0.0001,"note":"ü\n"}`)
	version(`id: Int64, at: "DateTime64(6)", price: "Decimal(18,4)"`, `{"id":4,"at":"2026-01-03T00:00:00.000001Z","tags":["a","b"]}`)
	r.load(2, 2)
	const query = "SELECT id, at, price, note, tags, _topic, _partition, _offset FROM %s ORDER BY _offset"

	want := []string{
		`1|2026-01-01 10:00:00.001000|1.25|\N|[]|t|0|0`, `2|2026-01-02 10:00:00.000000|\N|\N|[]|t|0|1`,
		"5000000000|2026-01-02 11:00:00.000000|0.0001|ü\n|[]|t|0|2", `4|2026-01-03 00:00:00.000001|\N|\N|['a','b']|t|0|3`,
	}

	r.expect(fmt.Sprintf(query, "t"), want...)
	r.load(0, 4)
	r.expect(fmt.Sprintf(query, "t"), want...)

	// Here the workers meet the versions at once, and in any order.
	r.load(4, 0, "--table", r.db.Name+".whole", "--workers", "4", "--dsn", r.db.HTTPDSN)
	r.expect(fmt.Sprintf(query, "whole"), want...)
}

func TestABackfilledTableEqualsClickHousesOwnReadingOfTheRecords(t *testing.T) {
	const n = 5000

	r, orders := newRig(t), workload.Shuffled(1)
	r.broker().Load("t", 2, orders.Records(0, n))
	r.pipeline("archive", fmt.Sprintf("parquet: {url: %q, rotate: {max_rows: 1000}}", r.from))
	r.db.Exec(orders.DDL("t"), orders.DDL("reference"), orders.ReferenceInsert("reference", 0, n))
	r.load(n, 0)
	r.expect(workload.ChecksumQuery("t"), strings.Join(r.db.Query(workload.ChecksumQuery("reference"))[0], "|"))
}

func TestBackfillAddsNoColumnOfItsOwn(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 3))

	// The database is created too.
	r.db.Exec("DROP DATABASE " + r.db.Name)
	r.load(3, 0)
	r.expectColumns("id Int64", "text String")
	r.expectNumbers(0, 3)
	r.expect("SELECT name FROM system.tables WHERE database = currentDatabase() ORDER BY name", "_sinkd_backfill", "t")
}

func TestAUsersTableChangesOnlyWhenAsked(t *testing.T) {
	r := newRig(t)
	r.db.Exec("CREATE TABLE t (id UInt8, origin String DEFAULT 'old') ENGINE = MergeTree ORDER BY id" + deduplicates)
	r.archive("partition_by: [n=note]", `{"id":1,"note":"a"}`)
	r.ends(r.start("--new-fields", "reject"), 1, "note")
	r.ends(r.load(1, 0), 0, "a field is left out", "note", "--new-fields")
	r.expectColumns("id UInt8", "origin String")

	r.archive("partition_by: [n=note]", `{"id":2,"note":"b","card":"4111"}`)
	r.load(1, 1, "--new-fields", "add", "--exclude", "card")
	r.expectColumns("id UInt8", "note Nullable(String)", "origin String")
	r.expect("SELECT id, note, origin FROM t ORDER BY id", `1|\N|old`, "2|b|old")
}

func TestTimesFollowTheZoneAndTheRangePolicy(t *testing.T) {
	r := newRig(t)
	type row struct {
		Local time.Time `parquet:"local,timestamp(millisecond:local)"`
		Until int64     `parquet:"until,timestamp(millisecond)"`
	}

	r.write("a.parquet", encode(t, []row{{time.Date(2026, 1, 1, 9, 0, 0, 0, time.UTC), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).UnixMilli()}}))
	r.ends(r.start("--column", "until=DateTime"), 1, "row 0: column until: 9999-12-31", "holds 1970-01-01 to 2106-02-07", "--on-out-of-range")
	r.load(1, 0, "--column", "until=DateTime", "--on-out-of-range", "clamp", "--timezone", "Asia/Tokyo")
	r.expect("SELECT local, until FROM t", "2026-01-01 00:00:00.000|2106-02-07 06:28:15")
}

func TestPrunedPartitionsAreNotRead(t *testing.T) {
	r := newRig(t)
	r.write("dt=2026-01-30/city=a%2Fb/0.parquet", numbers(t, 0, 1))
	r.write("dt=2026-01-31/city=__HIVE_DEFAULT_PARTITION__/0.parquet", numbers(t, 1, 2))
	r.write("dt=2026-02-01/city=Rome/0.parquet", numbers(t, 2, 3))
	r.write("dt=2026-03-01/city=Rome/0.parquet", []byte("this would fail the run"))
	r.write("dt=2026-01-30/_SUCCESS", nil)
	const query = "SELECT id, dt + 1, city FROM t ORDER BY id"

	want := []string{"0|2026-01-31|a/b", `1|2026-02-01|\N`, "2|2026-02-02|Rome"}
	r.load(2, 0, "--partition", "dt=2026-01-*", "--column", "dt=Date")
	r.expect(query, want[:2]...)

	// A folder, or one file, is the same files as under the whole archive.
	r.load(1, 0, "--from", r.from+"/dt=2026-02-01")
	r.load(0, 1, "--from", "file://"+r.from+"/dt=2026-02-01/city=Rome/0.parquet")
	r.load(0, 3, "--partition", "dt=2026-01-*", "--partition", "dt=2026-02-01")
	r.expect(query, want...)
	r.ends(r.load(0, 0, "--partition", "day=2026-01-30"), 0, "no file was chosen")
}

func TestATableThatCannotDeduplicateIsWarnedOfAndLoaded(t *testing.T) {
	for engine, said := range map[string]string{"MergeTree ORDER BY id": "MODIFY SETTING non_replicated_deduplication_window", "Log": "cannot deduplicate"} {
		t.Run(engine, func(t *testing.T) {
			r := newRig(t)
			r.db.Exec("CREATE TABLE t (id Int64, text String) ENGINE = " + engine)
			r.write("a.parquet", numbers(t, 0, 5))
			r.ends(r.load(5, 0), 0, "rows can be loaded twice", said)
			r.load(0, 1)
			r.expectNumbers(0, 5)
		})
	}
}

func TestRowsThatWereRemovedCanBeLoadedAgain(t *testing.T) {
	r := newRig(t)
	r.write("dt=1/a.parquet", numbers(t, 0, 5))
	r.write("dt=2/a.parquet", numbers(t, 5, 7))
	r.load(7, 0)

	for _, statement := range []string{"TRUNCATE TABLE t", "DROP TABLE t"} {
		r.db.Exec(statement)
		r.load(7, 0)
		r.expectNumbers(0, 7)
	}

	r.db.Exec("DELETE FROM t WHERE dt = '2'", "DELETE FROM _sinkd_backfill WHERE table = 't' AND file LIKE '%/dt=2/%'")
	r.load(2, 1)
	r.expectNumbers(0, 7)
}

func TestMoreFilesThanOneUnitHolds(t *testing.T) {
	const n = 2100

	r := newRig(t)

	// Such names make the statements about a unit longer than a server takes by default.
	folder := strings.Repeat("it's a \\ long name ", 12)
	for id := range int64(n) {
		r.write(fmt.Sprintf("%s/%d.parquet", folder, id), numbers(t, id, id+1))
	}

	r.load(n, 0, "--workers", "1")
	r.write("new.parquet", numbers(t, n, n+1))
	r.load(1, n)
	r.expectNumbers(0, n+1)
}

func TestEveryStoreIsListedPrintedAndLoaded(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (url string, env []string){
		"disk": func(t *testing.T) (string, []string) { return t.TempDir(), nil },
		"s3": func(t *testing.T) (string, []string) {
			server := harness.S3(t)
			return server.URL(server.Bucket(t) + "/lake"), server.Env()
		},
		"hdfs": func(t *testing.T) (string, []string) {
			server := harness.HDFS(t)
			return server.URL("/" + harness.UniqueName("lake")), server.Env()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.from, r.env = open(t)

			// The second file is too large to be fetched in one request.
			const keys, n = "partition_by: [k=key], compression: none", 1500

			records := []string{`{"id":0,"key":"a b","text":"` + textOf(0) + `"}`}
			for id := int64(1); id < n; id++ {
				records = append(records, fmt.Sprintf(`{"id":%d,"key":"c","text":%q}`, id, textOf(id)))
			}

			r.archive(keys, records...)

			listed := r.ends(r.sinkd("files", "ls", r.from, "--partition", "k=a b"), 0).Stdout()
			if strings.Count(listed, "\n") != 1 || !strings.Contains(listed, " k=a%20b/part-") {
				t.Errorf("listed %q", listed)
			}

			printed := r.ends(r.sinkd("files", "cat", r.from, "--partition", "k=a b"), 0).Stdout()
			if strings.Count(printed, "\n") != 1 || !strings.HasPrefix(printed, strings.TrimSuffix(records[0], "}")) {
				t.Errorf("printed %q", printed)
			}

			r.load(n, 0)
			r.archive(keys, fmt.Sprintf(`{"id":%d,"key":"c","text":%q}`, n, textOf(n)))
			r.load(1, 2)
			r.expectNumbers(0, n+1)
		})
	}
}

func TestBadUsageNamesItsCauseAndLoadsNothing(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 1))

	addr := r.db.Server.TCPAddr
	for _, c := range []struct {
		flag, value string
		status      int
		said        string
	}{
		{"--table", "db.", 2, "DATABASE.TABLE"},
		{"--workers", "0", 2, "at least 1"},
		{"--memory-limit", "1MiB", 2, "at least 16MiB"},
		{"--column", "id=Integer64", 1, "Integer64"},
		{"--timezone", "Mars/Olympus", 2, "Mars/Olympus"},
		{"--partition", "dt", 2, "key=value"},
		{"--dsn", "clickhouse://" + addr + "," + addr + "/" + r.db.Name, 2, "name one"},
		{"--dsn", r.db.DSN + "?alt_hosts=" + addr, 2, "name one"},
		{"--dsn", "http://default:wrong@" + r.db.Server.HTTPAddr + "/" + r.db.Name, 1, "password"},
		{"--from", filepath.Join(r.from, "missing"), 1, "missing"},
	} {
		r.ends(r.start(c.flag, c.value), c.status, c.said)
	}

	r.expect("SHOW TABLES")
}

func TestFilesCatPrintsRowsAndNamesADamagedFile(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, from: t.TempDir()}
	type row struct {
		ID    uint64           `parquet:"id"`
		Note  *string          `parquet:"note,optional"`
		Tags  []string         `parquet:"tags,list"`
		Sizes map[string]int32 `parquet:"sizes"`
	}

	r.write("dt=a%20b/0.parquet", encode(t, []row{{ID: 1<<64 - 1, Note: new("\"ü\"\n"), Tags: []string{"x"}, Sizes: map[string]int32{"k": -1}}, {}}))
	want := []string{`{"id":18446744073709551615,"note":"\"ü\"\n","tags":["x"],"sizes":{"k":-1},"dt":"a b"}` + "\n", `{"id":0,"note":null,"tags":[],"sizes":{},"dt":"a b"}` + "\n"}
	cat := func(rows, status int, flags ...string) *harness.Process {
		t.Helper()

		p := r.ends(r.sinkd(append([]string{"files", "cat", r.from}, flags...)...), status)
		if p.Stdout() != strings.Join(want[:rows], "") {
			t.Errorf("%q printed %s", flags, p.Stdout())
		}

		return p
	}

	cat(2, 0)
	cat(1, 0, "--limit", "1")
	cat(0, 0, "--limit", "0")
	r.write("dt=c/cut.parquet", numbers(t, 0, 9)[:99])
	r.ends(cat(2, 1), 1, "dt=c/cut.parquet: the file is damaged")
	cat(2, 0, "--partition", "dt=a*")

	harness.Must(t, os.Rename(r.from+"/dt=a%20b/0.parquet", r.from+"/dt=a%20b/000000_0"))
	r.ends(cat(0, 0, "--partition", "dt=a*"), 0, "no file was chosen")
	cat(2, 0, "--glob", "0*")
}
