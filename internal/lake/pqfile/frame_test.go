package pqfile

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/test/harness"
)

// stridedPage returns some bytes, and then values that agree in a run of common places. A few pages have one byte that does not.
func stridedPage(r *rand.Rand, stride, count, common int) []byte {
	page := make([]byte, []int{0, 7, 7, 7, maxBlockBytes + 1}[r.IntN(5)]+stride*count)

	alphabet := []int{1, 2, 16, 256}[r.IntN(4)]
	for i := range page {
		page[i] = byte(r.IntN(alphabet))
	}

	values, from := page[len(page)-stride*count:], r.IntN(stride)
	for at := stride; at < len(values); at++ {
		if (at+from)%stride < common {
			values[at] = values[at-stride]
		}
	}

	if r.IntN(4) == 0 {
		values[len(values)-1-r.IntN(min(len(values), 2*stride))]++
	}

	return page
}

// randomFrames has every stride, and one that is too long.
func randomFrames(t *testing.T) (pages, frames [][]byte) {
	var w frameWriter

	stridedFrames := 0

	eachSeed(2*(maxStride+1), func(seed uint64, r *rand.Rand) {
		stride, count := 1+int(seed)/2, 1+r.IntN(4<<r.IntN(10))
		page := stridedPage(r, stride, count, r.IntN(stride+1))

		frame := w.compress(page, stride, count)
		if frame == nil {
			frame = w.store(page)
		} else {
			stridedFrames++
		}

		pages, frames = append(pages, page), append(frames, slices.Clone(frame))
	})

	if stridedFrames < maxStride {
		t.Fatalf("only %d pages were compressed", stridedFrames)
	}

	return pages, frames
}

func TestFramesAreZstd(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	must(err)

	defer decoder.Close()

	pages, frames := randomFrames(t)
	for seed, frame := range frames {
		got, err := decoder.DecodeAll(frame, nil)
		if err != nil || !bytes.Equal(got, pages[seed]) {
			t.Fatalf("seed %d: the page did not come back: %v", seed, err)
		}
	}
}

func TestZstdsOwnLibraryReadsTheFrames(t *testing.T) {
	pages, frames := randomFrames(t)

	path := filepath.Join(t.TempDir(), "frames.zst")
	must(os.WriteFile(path, slices.Concat(frames...), 0o600))

	const script = "import hashlib, sys, pyarrow as pa; print(hashlib.sha256(pa.input_stream(sys.argv[1]).read()).hexdigest(), end='')"

	if harness.RunPython(t, script, path) != fmt.Sprintf("%x", sha256.Sum256(slices.Concat(pages...))) {
		t.Fatal("the pages did not come back")
	}
}

func TestAColumnKeepsAFastMethodOnlyWhileThatIsAsGood(t *testing.T) {
	const rows = 2 * minLargePage

	pool, err := NewPool("zstd")
	must(err)

	f, r := NewFile(layoutOf(t, "String"), pool), rand.New(rand.NewPCG(1, 0))

	ids := make([][]byte, rows)
	for i := range ids {
		ids[i] = make([]byte, 20)
		for j := range ids[i] {
			ids[i][j] = "0123456789abcdef"[r.IntN(16)]
		}
	}

	// The ids of the second kind repeat, which only zstd's own search finds.
	for _, c := range []struct {
		values [][]byte
		want   method
	}{{ids, strided}, {slices.Repeat(ids[:rows/2], 2), searched}, {ids, strided}} {
		b := &batch.Batch{Columns: []batch.Column{textColumn(c.values)}}
		for range pagesPerTrial {
			f.AddPage([]batch.Rows{{Batch: b, To: rows}})
		}

		if got := f.chunks[0].plainTrial.method; got != c.want {
			t.Fatalf("the method is %d, want %d", got, c.want)
		}
	}
}
