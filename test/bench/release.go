package main

import (
	"os"
	"path/filepath"

	"github.com/sinkd/sinkd/test/harness"
)

// copyBinaries makes b measure a fresh copy of its binary, and b.released one of the last release's. How much of a
// binary counts as resident depends on how its file came into the page cache, which would otherwise differ by over 10 MiB.
func (b *bench) copyBinaries() error {
	release, err := harness.BuildRelease()
	if err != nil {
		return err
	}

	b.binary, err = b.copyOf(b.binary, "today")
	if err != nil {
		return err
	}

	b.released = new(*b)
	b.released.binary, err = b.copyOf(release, "release")

	return err
}

func (b *bench) copyOf(binary, name string) (string, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return "", err
	}

	path := filepath.Join(b.dir, name)

	return path, os.WriteFile(path, program, 0o700)
}

// judgeAgainstRelease holds today's binary to within 5% of the last release's.
func judgeAgainstRelease(m map[string]sample, name string) {
	today, release := m[name], m[name+", release"]

	atLeast(name+": rows a second, in the release's", today.rowsPerSecond/release.rowsPerSecond, 0.95)
	atMost(name+": own CPU, in the release's", today.own/release.own, 1.05)
	atMost(name+": CPU with the server's, in the release's", today.total()/release.total(), 1.05)
	atMost(name+": peak memory, in the release's", today.peakMiB/release.peakMiB, 1.05)
}
