package listing

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
)

func fileName(i, perFolder int) string {
	return fmt.Sprintf("country=de/hour=%07d/part-%020d.parquet", i/perFolder, i)
}

// pagedStore makes up its files a page at a time, as an object store returns them.
type pagedStore struct {
	storage.Store
	files, perFolder int
}

func (pagedStore) URL() string { return "fake://lake" }

func (pagedStore) Stat(context.Context, string) (storage.Entry, error) {
	return storage.Entry{IsDir: true}, nil
}

func (s pagedStore) List(_ context.Context, _ string, depth storage.Depth) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		if depth == storage.Shallow {
			yield(storage.Entry{Path: "country=de", IsDir: true}, nil)
			return
		}

		for first := 0; first < s.files; first += 1000 {
			page := make([]storage.Entry, min(1000, s.files-first))
			for i := range page {
				page[i] = storage.Entry{Path: fileName(first+i, s.perFolder), Size: 1, ModTime: day(1), Owner: "sinkd", Group: "lake", Perm: 0o644}
			}

			for _, e := range page {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// A probe counts the lines written to it, and samples the process's memory as they come.
type probe struct {
	lines, writes int
	sample        func() uint64
	every         int
	peak          uint64
}

func (p *probe) Write(text []byte) (int, error) {
	if p.writes%p.every == 0 {
		p.peak = max(p.peak, p.sample())
	}

	p.writes++
	p.lines += bytes.Count(text, []byte("\n"))

	return len(text), nil
}

// heldFromOS is all that the Go runtime has taken from the system and not given back.
func heldFromOS() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)

	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)

	return stats.HeapAlloc
}

func TestListingHoldsNoEntryPerFile(t *testing.T) {
	const files = 100_000

	before := liveHeap()
	p := &probe{sample: liveHeap, every: 200}
	must(t, Print(t.Context(), p, pagedStore{files: files, perFolder: 1}, Filter{}, Format{}))

	if grew := int64(p.peak) - int64(before); p.lines != files || grew > 8*files {
		t.Errorf("%d lines held %d bytes", p.lines, grew)
	}
}

// tenfold lists a tenth of files and then all, and fails unless memory is flat and within 64 MiB.
// With -short it lists a hundredth of each.
func tenfold(b *testing.B, files int, build func(b *testing.B, files int) storage.Store) {
	if testing.Short() {
		files /= 100
	}

	var smaller float64
	for _, n := range []int{files / 10, files} {
		b.Run(fmt.Sprint("files=", n), func(b *testing.B) {
			peak := measure(b, build(b, n), n, Format{})
			if peak > 64 || smaller > 0 && peak > 1.5*smaller && !testing.Short() {
				b.Errorf("the peak is %.1f MiB, and %.1f MiB for a tenth of the files", peak, smaller)
			}

			smaller = peak
		})
	}
}

func measure(b *testing.B, s storage.Store, files int, format Format) (peakMiB float64) {
	debug.FreeOSMemory()

	p := &probe{sample: heldFromOS, every: 8}
	for b.Loop() {
		p.lines = 0
		must(b, Print(b.Context(), p, s, Filter{}, format))

		if p.lines != files {
			b.Fatalf("listed %d of %d files", p.lines, files)
		}
	}

	peakMiB = float64(p.peak) / (1 << 20)
	b.ReportMetric(peakMiB, "peak-MiB")
	b.ReportMetric(float64(b.N*files)/b.Elapsed().Seconds(), "files/s")

	return peakMiB
}

// BenchmarkListDisk lists one huge folder, the hardest shape to stream.
func BenchmarkListDisk(b *testing.B) {
	tenfold(b, 1_000_000, func(b *testing.B, files int) storage.Store {
		root := b.TempDir()
		must(b, os.MkdirAll(filepath.Dir(filepath.Join(root, fileName(0, files))), 0o700))

		for i := range files {
			must(b, os.WriteFile(filepath.Join(root, fileName(i, files)), nil, 0o600))
		}

		s, err := storage.NewLocal(root)
		must(b, err)

		return s
	})
}

func BenchmarkListPaged(b *testing.B) {
	tenfold(b, 10_000_000, func(_ *testing.B, files int) storage.Store { return pagedStore{files: files, perFolder: 1000} })
}

func BenchmarkListSorted(b *testing.B) {
	files := 1_000_000
	if testing.Short() {
		files /= 100
	}

	measure(b, pagedStore{files: files, perFolder: 1000}, files, Format{Sort: true})
}
