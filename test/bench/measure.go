package main

import (
	"bytes"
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

// compare runs the contenders in turn, round after round, and prints and returns their medians.
func (b *bench) compare(contenders ...contender) (map[string]sample, error) {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		return slices.ContainsFunc(b.skip, func(word string) bool { return word != "" && strings.Contains(c.name, word) })
	})

	samples, checksums := map[string][]sample{}, map[string]string{}
	for range b.rounds {
		for _, c := range contenders {
			s, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}

			if first, ok := checksums[c.sameAs]; ok && s.checksum != "" && s.checksum != first {
				return nil, fmt.Errorf("%s gave rows and checksum %s, not %s", c.name, s.checksum, first)
			} else if s.checksum != "" {
				checksums[c.sameAs] = s.checksum
			}

			samples[c.name] = append(samples[c.name], s)
		}
	}

	fmt.Println("\n| | rows/s | own CPU, µs/row | with the server's | peak MiB | rows, checksum |\n|---|---:|---:|---:|---:|---|")

	medians := map[string]sample{}
	for _, c := range contenders {
		median := func(figure func(sample) float64) float64 {
			var values []float64
			for _, s := range samples[c.name] {
				values = append(values, figure(s))
			}

			slices.Sort(values)

			return values[len(values)/2]
		}

		m := sample{
			rowsPerSecond: median(func(s sample) float64 { return s.rowsPerSecond }), own: median(func(s sample) float64 { return s.own }),
			server: median(func(s sample) float64 { return s.server }), peakMiB: median(func(s sample) float64 { return s.peakMiB }),
		}

		medians[c.name] = m
		fmt.Printf("| %s | %.0f | %.2f | %.2f | %.0f | %s |\n", c.name, m.rowsPerSecond, m.own, m.total(), m.peakMiB, samples[c.name][0].checksum)
	}

	fmt.Println()

	return medians, nil
}

func atLeast(what string, got, target float64) { verdict(what, got, "at least", target, got >= target) }
func atMost(what string, got, target float64)  { verdict(what, got, "at most", target, got <= target) }

func verdict(what string, got float64, bound string, target float64, met bool) {
	outcome := "MISSED"
	if met {
		outcome = "met"
	}

	if measured(got) {
		fmt.Printf("- %s: %.2f (%s %g: %s)\n", what, got, bound, target, outcome)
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
