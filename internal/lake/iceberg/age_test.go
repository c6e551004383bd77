//go:build unix

package iceberg

import (
	"cmp"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/config"
)

var commits = flag.Int("commits", 65, "how many commits the test of a table's age makes; from 2,000 on it also compares times")

var maxSnapshots = flag.Int("max-snapshots", 0, "has that test measure a longer history than the default, and set it no limits")

const longRun = 2000

// cpuTime, unlike the clock, does not depend on what else the machine does.
func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))

	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// A footprint is what a local table takes on disk.
type footprint struct{ dataFiles, metadataFiles, metadataBytes int }

func (f *fixture) footprint() (total footprint) {
	for _, path := range f.onDisk() {
		if filepath.Ext(path) == ".parquet" {
			total.dataFiles++
			continue
		}

		info, err := os.Stat(path)
		must(f.t, err)

		total.metadataFiles++
		total.metadataBytes += int(info.Size())
	}

	return total
}

func TestATableDoesNotGrowWithItsAge(t *testing.T) {
	cfg := inFolder(t)
	cfg.Maintenance = new(config.DefaultMaintenance())
	cfg.Maintenance.MaxSnapshots = cmp.Or(*maxSnapshots, cfg.Maintenance.MaxSnapshots)

	f := newFixture(t, cfg, sample.OrderColumns)

	var times []time.Duration
	var tableFiles, snapshots, metadataBytes int

	for n := range *commits {
		order := sample.NewOrder(1, uint64(n))

		before := cpuTime(t)
		f.deliver(string(order.AppendJSON(nil)))
		times = append(times, cpuTime(t)-before)

		f.sink.maintaining.Wait()

		// The table is largest just before a round of maintenance, so look at it after each commit of the last.
		if n >= *commits-commitsPerRound {
			now := f.now()
			tableFiles = max(tableFiles, now.CurrentSnapshot().Summary.Properties.GetInt("total-data-files", math.MaxInt))
			snapshots = max(snapshots, len(now.Snapshots()))
			metadataBytes = max(metadataBytes, f.footprint().metadataBytes)
		}
	}

	early, late := median(times[:commitsPerRound]), median(times[len(times)-commitsPerRound:])
	t.Logf("the table had at most %d data files, %d snapshots and %d bytes of metadata", tableFiles, snapshots, metadataBytes)
	t.Logf("a commit took %s of CPU at first, and %s at last", early, late)
	t.Logf("on disk: %+v", f.footprint())

	if *maxSnapshots > 0 {
		return
	}

	if tableFiles > 2*commitsPerRound || snapshots > f.maintenance().MaxSnapshots+commitsPerRound || metadataBytes > 1e6 {
		t.Error("the table has grown")
	}

	if *commits >= longRun && late > 2*early {
		t.Error("commits have become slow")
	}

	// This does what the passing of keep_snapshots would.
	f.sink.cfg.Maintenance = byHand()
	f.maintainNow()

	t.Logf("on disk once keep_snapshots has passed: %+v", f.footprint())
	equal(t, f.footprint().dataFiles, len(f.dataFiles()))
	equal(t, f.values("id"), numbered("%d", 0, *commits))
}
