package backfill

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// Each file is named after the state that its unit was left in. The intended one had been stored.
func TestProgressOfFormat1IsContinued(t *testing.T) {
	r := newRig(t)
	harness.Must(t, os.CopyFS(r.from, os.DirFS("testdata/v1")))
	r.db.Exec("CREATE TABLE t (id Int64, text String) ENGINE = MergeTree ORDER BY id" + deduplicates)
	golden, err := os.ReadFile("testdata/v1/progress.sql")
	harness.Must(t, err)
	target := r.db.Value("SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = 't'")
	r.db.Exec(strings.Split(strings.NewReplacer("TARGET", target, "FOLDER", r.from).Replace(string(golden)), ";\n")...)
	r.db.Exec("INSERT INTO t VALUES "+valuesOf(2, 3),
		"INSERT INTO t SETTINGS async_insert = 0, insert_deduplication_token = 'backfill-MUN3RGATCL77IPZWMG3POCXTHA' VALUES "+valuesOf(6, 7))
	r.load(6, 1)
	r.expectNumbers(0, 8)

	fresh := harness.ClickHouse(t)
	r.load(8, 0, "--dsn", fresh.DSN)
	const show = "SHOW CREATE TABLE _sinkd_backfill"

	r.expect(show, strings.Replace(fresh.Value(show), fresh.Name, r.db.Name, 1))

	r.db.Exec("ALTER TABLE _sinkd_backfill MODIFY COMMENT 'Progress of sinkd backfill, format 2'")
	r.ends(r.start(), 1, "a newer sinkd")
}

func valuesOf(a, b int64) string {
	return fmt.Sprintf("(%d, '%s'), (%d, '%s')", a, textOf(a), b, textOf(b))
}
