package main

import (
	"os"
	"path/filepath"

	"github.com/sinkd/sinkd/test/harness"
)

// release holds today's binary to within 5% of the last release's, on orders and on cdc.
func (b *bench) release() error {
	orders, err := b.plainOrders()
	if err != nil {
		return err
	}

	changes, err := b.changeEvents()
	if err != nil {
		return err
	}

	releaseBinary, err := harness.BuildRelease()
	if err != nil {
		return err
	}

	current, err := b.withCopyOf(b.binary, "today")
	if err != nil {
		return err
	}

	released, err := b.withCopyOf(releaseBinary, "release")
	if err != nil {
		return err
	}

	for _, s := range []*stream{orders, changes} {
		m, err := b.compare(current.sinkd(s.Name, s), released.sinkd(s.Name+", release", s))
		if err != nil {
			return err
		}

		today, release := m[s.Name], m[s.Name+", release"]
		atLeast(s.Name+": rows a second, in the release's", today.rowsPerSecond/release.rowsPerSecond, 0.95)
		atMost(s.Name+": own CPU, in the release's", today.own/release.own, 1.05)
		atMost(s.Name+": CPU with the server's, in the release's", today.total()/release.total(), 1.05)
		atMost(s.Name+": peak memory, in the release's", today.peakMiB/release.peakMiB, 1.05)
	}

	return nil
}

// withCopyOf returns a bench that measures a fresh copy of a binary. How much of a binary counts as resident
// depends on how its file came into the page cache, which would otherwise differ by over 10 MiB.
func (b *bench) withCopyOf(binary, name string) (*bench, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}

	other := *b
	other.binary = filepath.Join(b.dir, name)

	return &other, os.WriteFile(other.binary, program, 0o700)
}
