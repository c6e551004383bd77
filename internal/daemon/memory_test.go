package daemon

import (
	"testing"

	"github.com/sinkd/sinkd/internal/config"
)

func TestRuntimeLimit(t *testing.T) {
	for _, c := range []struct{ buffers, cgroup, want config.Size }{
		{512, 0, 640}, {512, 4000, 640}, {100, 200, 180}, {4000, 1000, 900},
	} {
		if got := runtimeLimit(c.buffers*config.MiB, uint64(c.cgroup*config.MiB)); got != int64(c.want*config.MiB) {
			t.Errorf("%+v, in MiB: got %d bytes", c, got)
		}
	}
}
