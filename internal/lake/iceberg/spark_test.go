package iceberg

import (
	_ "embed"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

//go:embed testdata/spark.py
var sparkScript string

func TestSparkAndJavasReaderGetEveryTypeBack(t *testing.T) {
	harness.NeedSpark(t)

	changed, compacted := evolvedTable(t, t.TempDir()), evolvedTable(t, t.TempDir())
	compacted.maintainNow()

	readings := harness.RunSpark(t, sparkScript, "read_twice", changed.now().Location(), compacted.now().Location())
	sameJSON(t, readings, "["+strings.Repeat(allRows+",", 3)+allRows+"]")
}

func TestSparksFilteredScansEqualItsFullScans(t *testing.T) {
	harness.NeedSpark(t)

	locations := randomTables(t)

	compared, _ := strconv.Atoi(harness.RunSpark(t, sparkScript, append([]string{"compare_scans"}, locations...)...))
	if compared < 4*len(locations) {
		t.Errorf("only %d scans were compared", compared)
	}
}

func TestSparkWorksBesideSinkd(t *testing.T) {
	harness.NeedSpark(t)

	cfg := inREST(t)
	spark := func(function string) { harness.RunSpark(t, sparkScript, function, cfg.Catalog.Reveal(), cfg.Table) }

	f := newFixture(t, cfg, "id Int64")
	must(t, f.stage("early", ids(0, 2)...).Publish(t.Context(), sink.Attempt{}))
	f.deliver(ids(2, 3)...)

	orphaned := f.stage("a", ids(3, 6)...)
	spark("compact_expire_and_remove_orphans")

	equal(t, []int{len(f.dataFiles()), len(f.now().Snapshots())}, []int{1, 1})
	must(t, f.Resume(t.Context(), "early"))
	equal(t, errors.Is(orphaned.Publish(t.Context(), sink.Attempt{}), sink.ErrRebuild), true)
	must(t, f.stage("a", ids(3, 6)...).Publish(t.Context(), sink.Attempt{InDoubt: true}))
	f.deliver(ids(6, 7)...)

	// A compaction that began before a row was deleted must not bring it back, and a later one must leave its file alone.
	slow, err := f.beginRewrite(t.Context())
	must(t, err)

	_, err = slow.mergeFiles(t.Context(), true)
	must(t, err)

	spark("delete_id_4")
	equal(t, errors.Is(slow.finish(t.Context(), nil), errOvertaken), true)

	for n := 7; n < 10; n++ {
		f.deliver(ids(n, n+1)...)
	}

	f.maintainNow()
	sameJSON(t, engine(t, cfg, "read"), "["+strings.Join(append(ids(0, 4), ids(5, 10)...), ",")+"]")

	err = f.ScanRows(t.Context(), f.description.Columns, func(int) bool { return true }, func(*batch.Batch) error { return nil })
	equal(t, errors.Is(err, errUnreadable), true)
}
