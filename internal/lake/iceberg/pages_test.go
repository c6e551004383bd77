package iceberg

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// A page has 20,000 rows. Those of the first have seven distinct values, and the later ones too many for a dictionary.
const pagedRows, repeatedRows = 23_000, 20_000

// scatter times an id gives a code whose last digits seem random, which sinkd compresses without zstd's encoder.
const scatter = 2654435761

// pagedTable has one file whose columns after code are a dictionary's indexes throughout, and one in which plain values follow those.
// It returns a condition in SQL that all of its rows meet, given how an engine spells a date's days and a time's microseconds.
func pagedTable(t *testing.T, folder string) (f *fixture, rows int, condition func(days, micros string) string) {
	f = newFixture(t, settings(folder),
		"id Int64, code String, n Int32, big Int64, f Float32, d Float64, d9 Decimal(9,2), d18 Decimal(18,4), day Date32, at DateTime64(6)")

	records := make([]string, pagedRows)
	for id := range records {
		k := id
		if id < repeatedRows {
			k = id % 7
		}

		day, at := time.Unix(int64(k)*86400, 0).UTC().Format(time.DateOnly), time.UnixMicro(int64(k)).UTC().Format(time.RFC3339Nano)
		records[id] = fmt.Sprintf(`{"id":%d,"code":"%d","n":%d,"big":%[3]d,"f":%[3]d,"d":%[3]d,"d9":%[3]d,"d18":%[3]d,"day":%q,"at":%q}`,
			id, 1e15+id*scatter, -k, day, at)
	}

	f.deliver(records...)
	f.deliver(records[:2000]...)

	return f, pagedRows + 2000, func(days, micros string) string {
		return fmt.Sprintf("-n = (CASE WHEN id < %d THEN id %% 7 ELSE id END) AND big = n AND f = n AND d = n AND d9 = n AND d18 = n "+
			"AND %s = -n AND %s = -n AND CAST(code AS BIGINT) = 1000000000000000 + id * %d", repeatedRows, days, micros, scatter)
	}
}

func TestThreeReadersReadDictionariesOfNumbers(t *testing.T) {
	t.Parallel()
	db := harness.ClickHouse(t)
	f, rows, condition := pagedTable(t, db.Server.ReadableDir(t))

	matches := condition("toInt32(day)", "toUnixTimestamp64Micro(at)")
	query := fmt.Sprintf("SELECT countIf(%s) FROM icebergLocal('%s')", matches, f.now().Location())
	equal(t, db.Query(query), [][]string{{strconv.Itoa(rows)}})

	const script = `
import glob, sys, duckdb, pyarrow.parquet as pq
files = glob.glob(sys.argv[1] + "/*.parquet")
groups = [pq.read_metadata(name).row_group(0) for name in files]
assert all(group.column(i).has_dictionary_page for group in groups for i in range(2, group.num_columns))
tables = duckdb.read_parquet(files), duckdb.from_arrow(pq.read_table(files))
print(*[table.filter(sys.argv[2]).count("*").fetchall()[0][0] for table in tables], end="")
`

	counts := harness.RunPython(t, script, f.now().layout.dataDir(), condition("day - DATE '1970-01-01'", `epoch_us("at")`))
	equal(t, counts, fmt.Sprint(rows, rows))
}

func TestSparkReadsDictionariesOfNumbers(t *testing.T) {
	harness.NeedSpark(t)

	f, rows, condition := pagedTable(t, t.TempDir())
	counts := harness.RunSpark(t, sparkScript, "count_matching", f.now().Location(), condition("unix_date(day)", "unix_micros(at)"))
	equal(t, counts, fmt.Sprintf("[%d, %[1]d]", rows))
}
