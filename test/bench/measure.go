package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sample is one run of one contender, or the medians of several.
type sample struct {
	rowsPerSecond float64
	// own and server are microseconds of CPU a row.
	own, server float64
	peakMiB     float64
	// bytes is what a row takes in files, or on its way to ClickHouse, where that is measured.
	bytes float64
	// checksum covers every value delivered. It is empty for a contender that stores nothing.
	checksum string
}

func (s sample) total() float64 { return s.own + s.server }

type contender struct {
	name string
	// sameAs names the records; contenders with one name must have one checksum.
	sameAs string
	run    func() (sample, error)
}

// compare runs the contenders in turn, round after round, and prints each run. It then prints and returns their medians.
func (b *bench) compare(contenders ...contender) (map[string]sample, error) {
	return b.compareOver(b.rounds, contenders)
}

func (b *bench) compareOver(rounds int, contenders []contender) (map[string]sample, error) {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		return slices.ContainsFunc(b.skip, func(word string) bool { return word != "" && strings.Contains(c.name, word) })
	})

	samples, checksums := map[string][]sample{}, map[string]string{}

	printHeading("round")

	for round := range rounds {
		for _, c := range contenders {
			s, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}

			first := cmp.Or(checksums[c.sameAs], s.checksum)
			if s.checksum != "" && s.checksum != first {
				return nil, fmt.Errorf("%s gave rows and checksum %s, not %s", c.name, s.checksum, first)
			}

			checksums[c.sameAs] = first
			samples[c.name] = append(samples[c.name], s)
			s.print(fmt.Sprintf("%d: %s", round+1, c.name))
		}
	}

	fmt.Println()
	printHeading("median")

	medians := map[string]sample{}
	for _, c := range contenders {
		medians[c.name] = medianOf(samples[c.name])
		medians[c.name].print(c.name)
	}

	fmt.Println()

	return medians, nil
}

func medianOf(samples []sample) sample {
	median := func(figure func(sample) float64) float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, figure(s))
		}

		slices.Sort(values)

		return values[len(values)/2]
	}

	return sample{
		rowsPerSecond: median(func(s sample) float64 { return s.rowsPerSecond }),
		own:           median(func(s sample) float64 { return s.own }),
		server:        median(func(s sample) float64 { return s.server }),
		peakMiB:       median(func(s sample) float64 { return s.peakMiB }),
		bytes:         median(func(s sample) float64 { return s.bytes }),
		checksum:      samples[0].checksum,
	}
}

func printHeading(first string) {
	fmt.Printf("| %s | rows/s | own CPU, µs/row | with the server's | peak MiB | bytes/row | rows, checksum |\n", first)
	fmt.Println("|---|---:|---:|---:|---:|---:|---|")
}

func (s sample) print(name string) {
	size := ""
	if measured(s.bytes) {
		size = fmt.Sprintf("%.2f", s.bytes)
	}

	fmt.Printf("| %s | %.0f | %.2f | %.2f | %.0f | %s | %s |\n", name, s.rowsPerSecond, s.own, s.total(), s.peakMiB, size, s.checksum)
}

func atLeast(what string, got, target float64) { verdict(what, got, "at least", target, got >= target) }
func atMost(what string, got, target float64)  { verdict(what, got, "at most", target, got <= target) }

func verdict(what string, got float64, bound string, target float64, met bool) {
	outcome := "MISSED"
	if met {
		outcome = "met"
	}

	if measured(got) {
		fmt.Printf("- %s: %.3f (%s %.4g: %s)\n", what, got, bound, target, outcome)
	}
}

// report prints a figure that has no target.
func report(what string, got float64) {
	if measured(got) {
		fmt.Printf("- %s: %.2f\n", what, got)
	}
}

// measured is false for a figure of a contender that was skipped.
func measured(figure float64) bool {
	return figure != 0 && !math.IsInf(figure, 0) && !math.IsNaN(figure)
}

// cpuTime returns the CPU that a running process has used.
func cpuTime(pid int) time.Duration {
	const tick = 10 * time.Millisecond

	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}

	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])

	return time.Duration(user+system) * tick
}

// peakMiB reads a running process's peak. The figure that its exit reports would include this process's, from before exec.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, _ = fmt.Sscan(rest, &kiB) // zero once the process has gone

	return kiB / 1024
}

func perRow(cpu time.Duration, rows uint64) float64 {
	return float64(cpu.Microseconds()) / float64(rows)
}
