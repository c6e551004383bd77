package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sinkd/sinkd/test/harness"
)

// copyBinaries makes b measure a fresh copy of its binary, and b.released one of the last release's. How much of a
// binary counts as resident depends on how its file came into the page cache, which would otherwise differ by 30 MiB or more.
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

	file, err := os.OpenFile(filepath.Join(b.dir, name), os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return "", err
	}

	// After one large write, Linux may keep the file in pieces of 2 MiB, each of which is resident whole once it is touched.
	for piece := range slices.Chunk(program, 32<<10) {
		if _, err := file.Write(piece); err != nil {
			return "", errors.Join(err, file.Close())
		}
	}

	return file.Name(), file.Close()
}

// judgeAgainstRelease holds today's binary to within 5% of the last release's.
func judgeAgainstRelease(m map[string]sample, name string) {
	today, release := m[name], m[name+", release"]

	atLeast(name+": rows a second, in the release's", today.rowsPerSecond/release.rowsPerSecond, 0.95)
	atMost(name+": own CPU, in the release's", today.own/release.own, 1.05)
	atMost(name+": CPU with the server's, in the release's", today.total()/release.total(), 1.05)
	atMost(name+": peak memory, in the release's", today.peakMiB/release.peakMiB, 1.05)
}
