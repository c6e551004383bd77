package iceberg

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/config"
)

func TestAnotherWritersTableIsMaintainedOnlyIfAsked(t *testing.T) {
	t.Parallel()

	const commits = commitsPerRound + 2

	cfg := inFolder(t)
	cfg.Maintenance = nil

	f := newFixture(t, cfg, "id Int64")
	f.update(table.NewRemovePropertiesUpdate([]string{managedProperty}))
	f.apply()
	equal(t, f.description.Managed, false)

	for n := range commits {
		f.deliver(ids(n, n+1)...)
		f.sink.maintaining.Wait()
	}

	before := f.onDisk()

	done, err := f.Maintain(t.Context())
	must(t, err)
	equal(t, strings.Contains(done.Skipped, "did not create"), true)
	equal(t, f.onDisk(), before)
	equal(t, len(f.dataFiles()), commits)
	equal(t, len(f.now().Snapshots()), commits)
	equal(t, f.now().Properties()[roundProperty], "")

	f.sink.cfg.Maintenance = new(config.DefaultMaintenance())
	f.maintainNow()
	equal(t, len(f.dataFiles()), 1)
	equal(t, f.values("id"), numbered("%d", 0, commits))
}
