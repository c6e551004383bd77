package parquet

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/test/harness"
)

func newSeries(t *testing.T, registry *prometheus.Registry, pipeline string) *metrics.Pipeline {
	series, err := metrics.NewPipeline(registry, pipeline)
	must(t, err)

	return series
}

// counters returns a table's sinkd_storage_WHAT_total by "op kind".
func counters(t *testing.T, registry *prometheus.Registry, what, pipeline, table string) map[string]float64 {
	t.Helper()

	families, err := registry.Gather()
	must(t, err)

	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}

			if family.GetName() == "sinkd_storage_"+what+"_total" && labels["pipeline"] == pipeline && labels["table"] == table {
				values[labels["op"]+" "+labels["kind"]] = metric.GetCounter().GetValue()
			}
		}
	}

	return values
}

func (f *fixture) bytesOf(ids ...string) (bytes float64) {
	for _, id := range ids {
		for _, file := range f.manifest(id).Files {
			bytes += float64(file.Bytes)
		}
	}

	return bytes
}

func TestNothingIsZeroAfterARealWrite(t *testing.T) {
	forEachStore(t, func(t *testing.T, url string) {
		registry := prometheus.NewRegistry()
		f := newFixture(t, url, Options{Metrics: newSeries(t, registry, "p")}, keyedColumns)
		f.deliver("a", keyed(0, 10, 1)...)

		for _, series := range []string{"create data", "write data", "rename data", "create meta", "write meta", "rename meta", "list meta", "read meta", "stat meta"} {
			if counters(t, registry, "operations", "p", "events")[series] == 0 || counters(t, registry, "seconds", "p", "events")[series] == 0 {
				t.Errorf("%s is zero", series)
			}
		}

		bytes := counters(t, registry, "bytes", "p", "events")
		equal(t, bytes["write data"], float64(f.files()[0].Size()))
		equal(t, bytes["write meta"] > 0 && bytes["read meta"] > 0, true)
	})
}

func TestNestedTablesShareNoCounts(t *testing.T) {
	forEachStore(t, func(t *testing.T, url string) {
		registry := prometheus.NewRegistry()
		s := openSink(t, Options{Metrics: newSeries(t, registry, "p")}, nil)
		path, params, _ := strings.Cut(url, "?")
		outer := tableOf(t, s, url, "outer", keyedColumns)
		inner := tableOf(t, s, strings.TrimSuffix(path+"/inner?"+params, "?"), "inner", keyedColumns)

		before := counters(t, registry, "operations", "p", "outer")
		inner.deliver("a", keyed(0, 50, 1)...)
		equal(t, counters(t, registry, "operations", "p", "outer"), before)
		outer.deliver("a", keyed(0, 5, 1)...)

		var group sync.WaitGroup
		group.Go(func() { inner.deliver("b", keyed(0, 70, 1)...); inner.deliver("c", keyed(0, 9, 1)...) })
		group.Go(func() { outer.deliver("b", keyed(0, 300, 1)...) })
		group.Wait()
		equal(t, counters(t, registry, "operations", "p", "outer")["create data"], 2)
		equal(t, counters(t, registry, "operations", "p", "inner")["create data"], 3)
		equal(t, counters(t, registry, "bytes", "p", "outer")["write data"], outer.bytesOf("a", "b"))
		equal(t, counters(t, registry, "bytes", "p", "inner")["write data"], inner.bytesOf("a", "b", "c"))
	})
}

func TestPipelinesAtOneURLReportOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	registry, url := prometheus.NewRegistry(), t.TempDir()
	series := newSeries(t, registry, "one")
	one := newFixture(t, url, Options{Group: "one", Metrics: series}, keyedColumns)
	two := newFixture(t, url, Options{Group: "two", Metrics: newSeries(t, registry, "two")}, "")
	one.deliver("a", keyed(0, 10, 1)...)
	two.deliver("b", keyed(0, 500, 1)...)
	equal(t, counters(t, registry, "bytes", "one", "events")["write data"], one.bytesOf("a"))
	equal(t, counters(t, registry, "bytes", "two", "events")["write data"], two.bytesOf("b"))

	// A restarted pipeline inherits nothing.
	series.Close()
	equal(t, len(counters(t, registry, "bytes", "one", "events")), 0)
	one = newFixture(t, url, Options{Group: "one", Metrics: newSeries(t, registry, "one")}, "")
	one.deliver("c", keyed(0, 70, 1)...)
	equal(t, counters(t, registry, "bytes", "one", "events")["write data"], one.bytesOf("c"))
}

func TestEachManifestHoldsItsOwnCost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), byKey, keyedColumns)
	for files := 10; files > 0; files-- {
		id := fmt.Sprint("unit", files)
		next := f.fill("next", keyed(0, 5, 5)...) // a unit that is open meanwhile adds nothing
		f.deliver(id, keyed(0, 40, files)...)
		next.Close()

		costs := f.manifest(id).Storage
		for i := range costs {
			equal(t, costs[i].Seconds > 0, true)
			costs[i].Seconds = 0
		}

		equal(t, costs, []storage.Cost{
			{Op: "create", Kind: "data", Count: int64(files)},
			{Op: "write", Kind: "data", Count: 2 * int64(files), Bytes: int64(f.bytesOf(id))},
		})

		state := f.Table.(*folder)
		equal(t, len(state.filling)+len(f.staged()), 0)
	}
}

func TestARetriedUploadRaisesAttemptsButNotCommittedWork(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	f, faults := faultyFixture(t, t.TempDir(), Options{Metrics: newSeries(t, registry, "p")}, keyedColumns)
	faults.FillDisk(100)
	failed := f.fill("a", keyed(0, 100, 1)...)
	equal(t, failed.Stage(t.Context(), nil) != nil, true)
	failed.Close()
	faults.Heal()
	f.deliver("b", keyed(0, 100, 1)...)

	equal(t, counters(t, registry, "operations", "p", "events")["create data"], 2)
	equal(t, counters(t, registry, "bytes", "p", "events")["write data"], 100+f.bytesOf("b"))
	equal(t, f.manifest("b").Storage[0].Count, 1)
	equal(t, f.manifest("b").Rows, 100)
}

func TestAReconnectedClientKeepsReporting(t *testing.T) {
	t.Parallel()
	registry, server := prometheus.NewRegistry(), harness.HDFS(t)
	proxy, url := harness.StartProxy(t, server.Addr), hdfsURL(t)
	f := newFixture(t, strings.Replace(url, server.Addr, proxy.Addr, 1), Options{Metrics: newSeries(t, registry, "p")}, keyedColumns)
	f.store = newFixture(t, url, Options{}, "").store
	f.deliver("a", keyed(0, 10, 1)...)
	before := counters(t, registry, "operations", "p", "events")
	proxy.Cut()
	harness.Eventually(t, func() error {
		_, err := f.Describe(t.Context())
		return err
	})

	f.deliver("b", keyed(10, 20, 1)...)
	equal(t, counters(t, registry, "operations", "p", "events")["create data"], before["create data"]+1)
	equal(t, counters(t, registry, "bytes", "p", "events")["write data"], f.bytesOf("a", "b"))
}
