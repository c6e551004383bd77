// Command bench measures sinkd against ClickHouse's Kafka engine, a bare consumer and
// the last release. Contenders alternate within one run, every figure is a median, and
// all output is compared by checksum. It needs Linux, for /proc.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

type settings struct {
	binary   string
	records  uint64
	rounds   int
	profiles string
	skip     []string
}

var scenarios = []struct {
	name string
	run  func(*bench) error
}{
	{"orders", (*bench).orders}, {"shaping", (*bench).shaping}, {"shapes", (*bench).shapes}, {"cdc", (*bench).cdc},
	{"formats", (*bench).formats}, {"many", (*bench).many}, {"latency", (*bench).latency},
	{"apache", (*bench).apache}, {"iceberg", (*bench).iceberg},
	// Last, because its records stay in the broker and slow this process.
	{"scale", (*bench).scale},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == floorCommand {
		exit(runFloor(os.Args[2:]))
	}

	var s settings
	flag.StringVar(&s.binary, "sinkd", "bin/sinkd", "the binary to measure")
	flag.Uint64Var(&s.records, "records", 3_000_000, "records in the orders workload; the others follow from it")
	flag.IntVar(&s.rounds, "rounds", 3, "rounds of each contender, which shaping takes nine times")
	flag.StringVar(&s.profiles, "profiles", "", "a folder for a two-second CPU profile of each run of sinkd")
	only := flag.String("only", "", "scenarios to run, separated by commas")
	skip := flag.String("skip", "", "words in the names of contenders to leave out, separated by commas")
	flag.Parse()
	s.skip = strings.Split(*skip, ",")
	exit(run(s, *only))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}

	os.Exit(0)
}

func run(s settings, only string) error {
	// CPU is read from the servers' processes, which containers would hide.
	if err := os.Setenv(harness.ModeVariable, "process"); err != nil {
		return err
	}

	defer harness.CloseShared()

	b, err := newBench(s)
	if err != nil {
		return err
	}
	defer b.close()

	if err := b.copyBinaries(); err != nil {
		return err
	}

	var failures []error
	for _, scenario := range scenarios {
		if only != "" && !slices.Contains(strings.Split(only, ","), scenario.name) {
			continue
		}

		fmt.Printf("\n## %s\n\n", scenario.name)
		start := time.Now()

		if err := scenario.run(b); err != nil {
			fmt.Println("failed:", err)
			failures = append(failures, fmt.Errorf("%s: %w", scenario.name, err))
		}

		fmt.Printf("\n%s took %s.\n", scenario.name, time.Since(start).Round(time.Second))
	}

	return errors.Join(failures...)
}
