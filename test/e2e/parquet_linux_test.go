package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sinkd/sinkd/test/harness"
)

// A limit on the size of the process's files makes writes fall short and fail as on a full disk, and needs no privilege.
func TestParquetWaitsForRoomOnDisk(t *testing.T) {
	t.Parallel()
	r := newLakeRig(t, t.TempDir(), 1)
	p := r.start(r.sink("compression: none, rotate: {max_age: 100ms}"))
	var usual unix.Rlimit
	harness.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, nil, &usual))
	harness.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 64 << 10, Max: usual.Max}, nil))
	r.produceIDs(0, 10, 70<<10)
	r.waitForRetry()
	r.expectValues(nil, "id")

	harness.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &usual, nil))
	r.waitCaughtUp()
	r.expectEachOnce()
}

func peakResidentMiB(t *testing.T, p *harness.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	harness.Must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	harness.Must(t, err)

	return kib >> 10
}

func TestParquetKeepsAThousandPartitionsWithinTheMemoryLimit(t *testing.T) {
	const limitMiB, n = 128, 160_000

	harness.WithoutRaceDetector(t)
	r := newLakeRig(t, t.TempDir(), 4)
	r.top = fmt.Sprintf("memory_limit: %dMiB", limitMiB)
	text := func(id int) string { return strings.Repeat(fmt.Sprint(id, " and so on, "), 60) }
	load := func(from, to int) {
		r.kafka.Load(r.topic, 4, func(yield func([]byte) bool) {
			for id := from; id < to && yield(fmt.Appendf(nil, `{"id":%d,"key":%d,"text":%q}`, id, id*7%1000, text(id))); id++ {
			}
		})

		r.waitCaughtUp()
	}

	p := r.start(r.sink("partition_by: [key], compression: snappy, rotate: {max_age: 5s}"))
	r.waitUntil("it serves", func() bool { status, _ := r.get("/readyz"); return status == 200 })
	idle := peakResidentMiB(t, p)
	load(0, n)
	grown := peakResidentMiB(t, p) - idle

	r.db = harness.ClickHouse(t)
	files := "file('" + r.url + "/*/*.parquet', Parquet, 'id Int64, _key Int64, text String')"
	r.expect("SELECT count(), uniqExact(id), max(id) FROM "+files+
		" WHERE _key = id * 7 % 1000 AND text = repeat(toString(id) || ' and so on, ', 60) AND _path LIKE '%/key=' || toString(_key) || '/%'"+
		" SETTINGS use_hive_partitioning = 0", fmt.Sprintf("%d|%d|%d", n, n, n-1))

	created := r.metric("sinkd_storage_operations_total", `op="create"`, `kind="data"`)
	t.Logf("%d MiB idle, %d MiB more at the peak, %v files", idle, grown, created)

	if created > n/10 || grown > limitMiB {
		t.Fail()
	}
}
