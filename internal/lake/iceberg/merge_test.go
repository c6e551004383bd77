package iceberg

import (
	"strings"
	"sync"
	"testing"

	"github.com/sinkd/sinkd/pkg/ddl"
)

type watchedBudget struct {
	limit int64

	mu         sync.Mutex
	held, peak int64
}

func (b *watchedBudget) Limit() int64 { return b.limit }

func (b *watchedBudget) Reserve(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()

	b.held += bytes
	b.peak = max(b.peak, b.held)
}

func TestCompactionIsChargedToTheBudgetAndStaysWithinIt(t *testing.T) {
	t.Parallel()
	const files, rowsPerFile, rowBytes = 4, 100, 100 << 10

	cfg := inFolder(t)
	cfg.Compression = "none"

	f, budget := newFixture(t, cfg, "id Int64, text String"), &watchedBudget{limit: minBudget}
	f.sink.budget = budget

	for n := range files {
		f.deliver(numbered(`{"id":%d,"text":"%[1]d`+strings.Repeat("x", rowBytes)+`"}`, n*rowsPerFile, (n+1)*rowsPerFile)...)
	}

	f.maintainNow()

	merged := f.dataFiles()
	equal(t, []int64{int64(len(merged)), merged[0].Count(), budget.held}, []int64{1, files * rowsPerFile, 0})

	if budget.peak < budget.limit/8 || budget.peak > budget.limit/4*3 {
		t.Errorf("merging %d bytes reserved %d of %d", merged[0].FileSizeBytes(), budget.peak, budget.limit)
	}
}

func TestCompactionLeavesLaterPositionColumnsNull(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64")
	f.deliver(ids(0, 1)...)

	f.add("_kafka_partition Int32, _kafka_offset Int64, _kafka_timestamp DateTime64(6)")
	f.deliver(ids(1, 2)...)
	f.maintainNow()

	equal(t, len(f.dataFiles()), 1)
	equal(t, f.values("id", "_kafka_partition", "_kafka_offset", "_kafka_timestamp"), []string{"0   ", "1 0 1 1970-01-01 00:00:00"})
}

func TestCompactionTakesFilesFromBeforeAPartitionColumnWasWidened(t *testing.T) {
	t.Parallel()
	cfg := inFolder(t)
	cfg.PartitionBy = []string{"n", "f", "d", "truncate(10, n)", "bucket(4, d)"}

	const record = `{"n":-7,"f":1.5,"d":-1.25}`

	f := newFixture(t, cfg, "n Int32, f Float32, d Decimal(9,2)")
	f.deliver(record)

	f.apply(
		f.change(ddl.Widen, "n Int32", "n Int64"), f.change(ddl.Widen, "f Float32", "f Float64"),
		f.change(ddl.Widen, "d Decimal(9,2)", "d Decimal(22,2)"),
	)

	f.deliver(record)
	written := f.dataFiles()[0].Partition()
	f.maintainNow()

	equal(t, len(f.dataFiles()), 1)
	equal(t, f.dataFiles()[0].Partition(), written)
	equal(t, f.values("n", "f", "d"), []string{"-7 1.5 -1.25", "-7 1.5 -1.25"})
}

func TestCompactionChangesNoValue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inFolder(t), "id Int64, f Float32, d Float64, day Date32, at DateTime64(6), text String, binary String, "+
		"list Array(Tuple(a Int32, b Array(String))), map Map(Int32, Array(Float64)), s Tuple(a Int32, inner Tuple(b Bool))")

	f.deliver(
		`{"id":0,"f":0.1,"d":-0.0,"day":"0001-01-01","at":"0001-01-01 00:00:00","text":"","binary":"","list":[],"map":{},"s":{}}`,
		`{"id":1,"f":"NaN","d":"-Infinity","day":"9999-12-31","at":"9999-12-31 23:59:59.999999","list":null,"map":null,"s":null}`)

	f.apply(f.change(ddl.Widen, "f Float32", "f Float64"))
	f.deliver(`{"id":2,"text":"null","list":[null,{},{"b":[]},{"b":[null,""]}],"map":{"-1":null,"2":[],"3":[5e-324]},"s":{"inner":{}}}`)

	before := pyiceberg(t, "read_folder", f.now().Location())
	f.maintainNow()

	equal(t, len(f.dataFiles()), 1)
	equal(t, pyiceberg(t, "read_folder", f.now().Location()), before)
}
