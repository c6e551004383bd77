//go:build unix

package parquet

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// nowhere drops the files of units, which leaves the sink's own cost.
type nowhere struct{ storage.Store }

func (n nowhere) Create(ctx context.Context, name string) (storage.Writer, error) {
	if strings.Contains(name, "/staged/") {
		return dropped{}, nil
	}

	return n.Store.Create(ctx, name)
}

func (nowhere) Rename(context.Context, string, string) error { return nil }
func (nowhere) Delete(context.Context, string) error         { return nil }

type dropped struct{}

var droppedBytes atomic.Int64

func (dropped) Write(p []byte) (int, error) {
	droppedBytes.Add(int64(len(p)))
	return len(p), nil
}

func (dropped) Commit() error { return nil }
func (dropped) Abort()        {}

func meteredNowhere(t testing.TB, options Options, columns string) *fixture {
	var err error
	options.Metrics, err = metrics.NewPipeline(prometheus.NewRegistry(), "bench")
	must(t, err)

	return tableOf(t, openSink(t, options, func(s storage.Store) storage.Store { return nowhere{s} }), t.TempDir(), "orders", columns)
}

const nineColumns = "id UInt64, customer_id UInt32, sku String, title String, status String, country String, qty Int32, " +
	"price Decimal(18,4), discount Float64"

// orders returns batches of 2,000 orders, with as many of their leading fields as the table has.
func (f *fixture) orders(n int) (batches []batch.Rows) {
	fields := sample.OrderFields[:min(len(sample.OrderFields), len(f.description.Columns.Fields()))]
	for ids := 0; ids < n; ids += 2000 {
		records := make([]string, 2000)
		for i := range records {
			order := sample.NewOrder(1, uint64(ids+i))
			records[i] = string(order.AppendFields(nil, fields))
		}

		batches = append(batches, f.rows(records...))
	}

	return batches
}

// write delivers the batches, so many to a unit.
func (f *fixture) write(batches []batch.Rows, perUnit int) {
	ctx, spans := f.t.Context(), []sink.Span{{Topic: "events", Partition: 3, To: 2000}}
	for group := range slices.Chunk(batches, perUnit) {
		u := f.Begin(unitID("0123456789abcdef0123456789"), f.description)
		for _, rows := range group {
			rows.To = u.Room(rows)
			must(f.t, u.Append(ctx, rows))
		}

		must(f.t, u.Stage(ctx, spans))
		must(f.t, u.Publish(ctx, sink.Attempt{}))
		u.Close()
	}
}

func allocatedBy(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)

	return after.TotalAlloc - before.TotalAlloc
}

func cpuOf(t testing.TB, do func()) time.Duration {
	var before, after syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	do()
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &after))

	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

// The figure covers a whole unit of one file: its manifest, its moves and its metrics too.
// Snappy is left to the benchmark: its tables are in a sync.Pool, which the race detector empties at random.
func TestSteadyStateAllocatesUnder8KBAFile(t *testing.T) {
	for _, compression := range []string{"zstd", "gzip", "none"} {
		f := meteredNowhere(t, Options{Compression: compression}, nineColumns)
		batches := slices.Repeat(f.orders(2000), 10)
		f.write(batches[:2], 1)
		perFile := allocatedBy(func() { f.write(batches, 1) }) / uint64(len(batches))
		t.Logf("%s: %d bytes a file", compression, perFile)

		if perFile > 8000 {
			t.Fail()
		}
	}
}

// BenchmarkSmallFiles sets 200,000 rows in files of 2,000 against the same in one file. The target for cpu-ratio is 1.5.
func BenchmarkSmallFiles(b *testing.B) {
	for _, compression := range []string{"snappy", "zstd"} {
		b.Run(compression, func(b *testing.B) {
			const rows = 200_000

			f := meteredNowhere(b, Options{Compression: compression}, nineColumns)
			batches := f.orders(rows)
			f.write(batches, len(batches))

			var small, one time.Duration
			for b.Loop() {
				small += cpuOf(b, func() { f.write(batches, 1) })
				one += cpuOf(b, func() { f.write(batches, len(batches)) })
			}

			b.ReportMetric(float64(small)/float64(one), "cpu-ratio")
			b.ReportMetric(float64(small)/float64(b.N*rows), "small-ns/row")
			b.ReportMetric(float64(one)/float64(b.N*rows), "one-ns/row")
			b.ReportMetric(float64(allocatedBy(func() { f.write(batches, 1) }))/float64(len(batches)), "B/file")
		})
	}
}

func BenchmarkOrders(b *testing.B) {
	for _, c := range []struct {
		name    string
		options Options
	}{
		{"snappy", Options{Compression: "snappy"}},
		{"zstd", Options{}},
		{"snappy_by_country_and_day", Options{Compression: "snappy", PartitionBy: []string{"country", "dt=day(created_at)"}}},
		{"snappy_by_1000_values", Options{Compression: "snappy", PartitionBy: []string{"discount"}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			const rows = 200_000

			f := meteredNowhere(b, c.options, sample.OrderColumns+", "+positionColumns)
			batches := f.orders(rows)

			droppedBytes.Store(0)

			var cpu time.Duration
			for b.Loop() {
				cpu += cpuOf(b, func() { f.write(batches, len(batches)) })
			}

			b.ReportMetric(float64(cpu)/float64(b.N*rows), "cpu-ns/row")
			b.ReportMetric(float64(droppedBytes.Load())/float64(b.N*rows), "file-B/row")
		})
	}
}

// Size is what the pipeline's memory budget goes by, so it must be close to what the heap holds.
func TestSizeIsHonestWithAThousandPartitions(t *testing.T) {
	f := meteredNowhere(t, Options{Compression: "snappy", PartitionBy: []string{"key"}}, "key Int32, text String, "+positionColumns)
	heap := func() int {
		runtime.GC()
		runtime.GC() // the second empties the pools of released batches
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)

		return int(stats.HeapAlloc)
	}

	records := make([]string, 2000)

	before, u, raw := heap(), f.fill("a"), 0
	for round := 1; round <= 60; round++ {
		for i := range records {
			records[i] = `{"key":` + strconv.Itoa(i*7%1000) + `,"text":"` + strings.Repeat(strconv.Itoa(round*i)+" and so on ", 40) + `"}`
		}

		rows := f.rows(records...)
		raw += rows.Size()
		must(t, u.Append(t.Context(), rows))
		rows.Batch.Release()

		if round%20 != 0 {
			continue
		}

		const slack = 3 << 20 // the records, and an encoder

		if held := heap() - before; held > u.Size()+u.Size()/8+slack || held < u.Size()*2/3 || u.Size() > 48<<20 {
			t.Fatalf("after %d bytes of batches the heap holds %d, and Size says %d", raw, held, u.Size())
		}
	}

	f.publish(u)
	equal(t, u.Size(), 0)
}

func TestAPartitionForEachRowCostsLittleMemory(t *testing.T) {
	const rows = 20_000

	f := meteredNowhere(t, Options{PartitionBy: []string{"id"}}, keyedColumns)
	u := f.fill("a", bulky(0, rows, 1, 2000)...)
	if perRow := u.Size() / rows; perRow > 3000 {
		t.Fatalf("a row of 2,000 bytes takes %d", perRow)
	}
}
