package e2e

import (
	"fmt"
	"os"
	"path/filepath"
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

// No unit ends by its age, so memory alone decides the number of files, however slow the machine is.
func TestParquetKeepsAThousandPartitionsWithinTheMemoryLimit(t *testing.T) {
	const (
		limitMiB, partitions = 128, 1000
		// These make two full units, of about 23,000 records each, and a part of a third.
		records, fullUnits = 54_000, 2
	)

	harness.WithoutRaceDetector(t)
	r := newLakeRig(t, t.TempDir(), 4)
	r.top = fmt.Sprintf("memory_limit: %dMiB", limitMiB)
	sink := r.sink("partition_by: [key], compression: snappy, rotate: {max_age: 1h}")

	p := r.start(sink)
	r.waitUntil("it serves", func() bool { status, _ := r.get("/readyz"); return status == 200 })
	idle := peakResidentMiB(t, p)

	r.kafka.Load(r.topic, 4, func(yield func([]byte) bool) {
		for id := range records {
			text := strings.Repeat(fmt.Sprint(id, " and so on, "), 60)
			if !yield(fmt.Appendf(nil, `{"id":%d,"key":%d,"text":%q}`, id, id*7%partitions, text)) {
				return
			}
		}
	})

	r.waitUntil("memory has ended the full units", func() bool {
		return r.metric("sinkd_storage_operations_total", `op="create"`, `kind="data"`) >= fullUnits*partitions
	})

	grown := peakResidentMiB(t, p) - idle
	t.Logf("%d MiB idle, and %d MiB more at the peak", idle, grown)

	if grown > limitMiB {
		t.Error("that is over the limit")
	}

	p.Signal(unix.SIGTERM)
	p.Wait()
	r.runOnce(0, sink)

	r.db = harness.ClickHouse(t)
	files := "file('" + r.url + "/*/*.parquet', Parquet, 'id Int64, _key Int64, text String')"
	r.expect("SELECT count(), uniqExact(id), max(id) FROM "+files+
		" WHERE _key = id * 7 % 1000 AND text = repeat(toString(id) || ' and so on, ', 60) AND _path LIKE '%/key=' || toString(_key) || '/%'"+
		" SETTINGS use_hive_partitioning = 0", fmt.Sprintf("%d|%d|%d", records, records, records-1))

	// The stop may have cut the last unit in two.
	paths, err := filepath.Glob(r.url + "/*/*.parquet")
	if err != nil || len(paths) > (fullUnits+2)*partitions {
		t.Errorf("%d files, so the units have become smaller (%v)", len(paths), err)
	}
}
