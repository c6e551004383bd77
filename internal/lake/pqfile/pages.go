package pqfile

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sinkd/sinkd/pkg/batch"
)

// minValuesPerCore is about half a millisecond of work, beside which waking a core costs little.
const minValuesPerCore = 32 << 10

// spareCores bounds the goroutines that help any file of the process with a page, and so the encoders that they hold.
var spareCores = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0) - 1))

// AddPage encodes the rows as one page of each column. Their batches are not needed afterwards.
// The columns of a large page are shared among the cores, which changes no byte of the file.
func (f *File) AddPage(runs []batch.Rows) {
	if f.chunks == nil {
		f.chunks = make([]chunk, len(f.layout.leaves))
	}

	rows := 0
	for _, run := range runs {
		rows += run.Len()
	}

	f.groupRows += int64(rows)
	f.work.nextLeaf.Store(0)

	for range min(rows*len(f.chunks)/minValuesPerCore, len(f.chunks)) - 1 {
		if !spareCores.TryAcquire(1) {
			break
		}

		f.work.helpers.Go(func() {
			defer spareCores.Release(1)

			f.encodeLeaves(runs)
		})
	}

	f.encodeLeaves(runs)
	f.work.helpers.Wait()
}

// pageWork is what the goroutines of one AddPage share.
type pageWork struct {
	nextLeaf atomic.Int32
	helpers  sync.WaitGroup
	// spooling guards the file's pages.
	spooling sync.Mutex
}

// encodeLeaves takes one leaf after another until none is left.
func (f *File) encodeLeaves(runs []batch.Rows) {
	e := f.pool.takeEncoder()
	defer f.pool.giveEncoder(e)

	for {
		i := int(f.work.nextLeaf.Add(1)) - 1
		if i >= len(f.chunks) {
			return
		}

		c := &f.chunks[i]
		e.page.gather(&f.layout.leaves[i], runs)

		header, body := e.dataPage(c)
		c.pages = append(c.pages, f.keepPage(header, body))
	}
}

func (f *File) keepPage(header, body []byte) extent {
	f.work.spooling.Lock()
	defer f.work.spooling.Unlock()

	start := f.pages.size
	f.pages.append(f.pool, header)
	f.pages.append(f.pool, body)

	return extent{start, f.pages.size}
}
