//go:build unix

package iceberg

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
)

var commits = flag.Int("commits", 65, "how many commits the tests of a table's age make; from 2,000 on they also compare times")

const longRun = 2000

// An age is a table's state after many small commits.
type age struct {
	dataFiles, allFiles int
	// metadataBytes counts all files but the data, and currentBytes the one that each commit reads and writes.
	metadataBytes, currentBytes int
	// early is the median CPU time of the commits around the tenth, and late that of the last as many.
	early, late time.Duration
}

// cpuTime, unlike the clock, does not depend on what else the machine does.
func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))

	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func ageTable(t *testing.T, maintenance config.Maintenance) age {
	cfg := inFolder(t)
	cfg.Maintenance = &maintenance
	f := newFixture(t, cfg, "id Int64")

	var times []time.Duration
	for n := range *commits {
		before := cpuTime(t)
		f.deliver(ids(n, n+1)...)
		times = append(times, cpuTime(t)-before)

		f.sink.maintaining.Wait()
	}

	equal(t, f.values("id"), numbered("%d", 0, *commits))

	current, err := json.Marshal(f.now().Metadata)
	must(t, err)

	result := age{
		dataFiles: len(f.dataFiles()), allFiles: len(f.onDisk()), currentBytes: len(current),
		early: median(times[:commitsPerRound]), late: median(times[len(times)-commitsPerRound:]),
	}

	for _, path := range f.onDisk() {
		info, err := os.Stat(path)
		must(t, err)

		if filepath.Ext(path) != ".parquet" {
			result.metadataBytes += int(info.Size())
		}
	}

	t.Logf("%d data files, and %d files in all; %d bytes of current metadata, and %d in all; a commit took %s of CPU at first and %s at last",
		result.dataFiles, result.allFiles, result.currentBytes, result.metadataBytes, result.early, result.late)

	return result
}

func TestATableDoesNotGrowWithItsAge(t *testing.T) {
	maintenance := config.DefaultMaintenance()
	maintenance.KeepSnapshots = 0

	got := ageTable(t, maintenance)
	if got.dataFiles > commitsPerRound || got.allFiles > 5*commitsPerRound || got.metadataBytes > 1e6 {
		t.Error("the table has grown")
	}

	if *commits >= longRun && got.late > 2*got.early {
		t.Error("commits have become slow")
	}
}

func TestATableDoesNotGrowBeyondMaxSnapshots(t *testing.T) {
	if *commits < longRun {
		t.Skip("it takes thousands of commits; run make test-iceberg-age")
	}

	got := ageTable(t, config.DefaultMaintenance())
	if got.dataFiles > commitsPerRound || got.currentBytes > 1e6 {
		t.Error("the table has grown")
	}
}
