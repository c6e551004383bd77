package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
)

// minRuntimeLimit leaves room, beside small buffers, for what the budget does not count: clients, plans and stacks.
const minRuntimeLimit = 112 * config.MiB

// garbagePercent is low because the heap is nearly all buffers, which hold no pointers and so cost a collection nothing.
const garbagePercent = 25

// minGarbage spares a small heap from frequent collections, each of which takes milliseconds over the libraries' own tables.
const minGarbage = uint64(16 * config.MiB)

var startPacing = sync.OnceFunc(paceCollector)

// paceCollector sets how much garbage the next collection waits for, and runs again after it.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))

	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}

func percentFor(liveBytes uint64) int {
	// The runtime takes a smaller heap for one of this size.
	const minHeap = uint64(4 * config.MiB)

	return max(garbagePercent, int(100*minGarbage/max(liveBytes, minHeap)))
}

// LimitMemory bounds the buffers, and the garbage beside them.
func LimitMemory(budget *memory.Budget, limit config.Size) {
	// The rest is for buffers that have been let go of, but not yet collected.
	budget.SetLimit(int64(limit / 3 * 2))
	LimitGarbage(limit)
}

// LimitGarbage tells the collector not to let garbage double the buffers.
func LimitGarbage(limit config.Size) {
	if os.Getenv("GOGC") == "" {
		startPacing()
	}

	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}

	cgroup, err := memlimit.FromCgroup()
	if err != nil {
		cgroup = 0
	}

	debug.SetMemoryLimit(runtimeLimit(limit, cgroup))
}

// runtimeLimit leaves an eighth of memory_limit and a tenth of the cgroup's limit, which is 0 for none, to memory that Go does not manage.
func runtimeLimit(configured config.Size, cgroup uint64) int64 {
	limit := uint64(max(configured/8*7, minRuntimeLimit))
	if cgroup > 0 {
		limit = min(limit, cgroup/10*9)
	}

	return int64(min(limit, 1<<63-1))
}
