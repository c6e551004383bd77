//go:build unix

package projection

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/test/workload"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))

	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWide is one worker opening and reading 1,000 files of 100 rows, whose 3 schema versions alternate. Building
// is timed by the clock, so on a busy machine its share of the CPU time comes out too high.
func BenchmarkWide(b *testing.B) {
	const files, rowsPerFile, versions = 1000, 100, 3

	wide := workload.Wide(1)
	table := columns(b, wide.Columns)
	narrow := slices.Clone(table[:90])
	narrow[0].Type.Size = 4

	encoded := make([][]byte, files)
	for i := range encoded {
		var records []string
		for record := range wide.Records(uint64(i*rowsPerFile), uint64((i+1)*rowsPerFile)) {
			records = append(records, string(record))
		}

		encoded[i] = encode(b, [versions][]schema.Field{narrow, table[:95], table}[i%versions], records...)
	}

	target := targetOf(b, table, config.Schema{NewFields: config.NewFieldsAdd})
	for _, pool := range []string{"on", "off"} {
		b.Run("pool="+pool, func(b *testing.B) {
			builds, building, start := 0, time.Duration(0), cpuTime(b)
			for b.Loop() {
				w := newWorker()
				for _, data := range encoded {
					if pool == "off" {
						w = &Worker{OnIgnore: w.OnIgnore, builds: w.builds, buildTime: w.buildTime}
					}

					rows, err := w.NewReader(open(b, data), target, 0, rowsPerFile).Read(rowsPerFile, 64<<20)
					must(b, err)
					equal(b, rows.Len(), rowsPerFile)
					rows.Release()
				}

				builds, building = builds+w.builds, building+w.buildTime
			}

			cpu := cpuTime(b) - start
			b.ReportMetric(float64(builds)/float64(b.N), "builds/worker")
			b.ReportMetric(100*building.Seconds()/cpu.Seconds(), "%cpu-building")
			b.ReportMetric(cpu.Seconds()*1e6/float64(b.N*files), "cpu-µs/file")

			if pool == "on" {
				equal(b, builds, versions*b.N)
			}
		})
	}
}
