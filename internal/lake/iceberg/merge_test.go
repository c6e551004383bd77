package iceberg

import (
	"strings"
	"sync"
	"testing"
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
