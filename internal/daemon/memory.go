package daemon

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sinkd/sinkd/internal/config"
)

// allowance is for what memory_limit does not count: clients, plans, stacks, and garbage between collections.
const allowance = 128 * config.MiB

// garbagePercent is low because the heap is nearly all buffers, which hold no pointers and so cost a collection nothing.
const garbagePercent = 35

// limitMemory bounds the buffers, and tells the collector not to let garbage double them.
func (d *Daemon) limitMemory(buffers config.Size) {
	d.budget.SetLimit(int64(buffers))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(garbagePercent)
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	cgroup, err := memlimit.FromCgroup()
	if err != nil {
		cgroup = 0
	}
	debug.SetMemoryLimit(runtimeLimit(buffers, cgroup))
}

// runtimeLimit leaves a tenth of the cgroup's limit, which is 0 for none, to memory that Go does not manage.
func runtimeLimit(buffers config.Size, cgroup uint64) int64 {
	limit := uint64(buffers) + uint64(allowance)
	if cgroup > 0 {
		limit = min(limit, cgroup/10*9)
	}
	return int64(min(limit, 1<<63-1))
}
