package main

import "github.com/sinkd/sinkd/test/harness"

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

	released := *b
	if released.binary, err = harness.BuildRelease(); err != nil {
		return err
	}

	for _, s := range []*stream{orders, changes} {
		m, err := b.compare(b.sinkd(s.Name, s), released.sinkd(s.Name+", release", s))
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
