package daemon

import (
	"testing"

	"github.com/sinkd/sinkd/internal/config"
)

func TestRuntimeLimit(t *testing.T) {
	for _, c := range []struct{ limit, cgroup, want config.Size }{
		{512, 0, 448}, {512, 4000, 448}, {16, 0, 112}, {50, 100, 90}, {4000, 1000, 900},
	} {
		if got := runtimeLimit(c.limit*config.MiB, uint64(c.cgroup*config.MiB)); got != int64(c.want*config.MiB) {
			t.Errorf("%+v, in MiB: got %d bytes", c, got)
		}
	}
}

func TestOnlyASmallHeapIsAllowedMoreGarbage(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 400, 10: 160, 40: 40, 100: 25} {
		if got := percentFor(liveMiB << 20); got != want {
			t.Errorf("%d MiB may have %d%% of garbage, not %d%%", liveMiB, got, want)
		}
	}
}
