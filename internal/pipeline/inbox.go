package pipeline

import (
	"slices"
	"sync"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/internal/wait"
)

// item is a fetched segment, or the failure that ended its partition's fetching.
type item struct {
	segment records.Segment
	err     error
	// decompressor is the memory that was charged when the first piece of a large segment was cut.
	decompressor int
}

// inbox queues a run's fetched segments. It implements consumer.Inbox.
type inbox struct {
	pipeline *Pipeline
	ready    chan struct{}

	mu    sync.Mutex
	items []item
	// size also counts the items that were popped, but are not done.
	size int
	use  memory.Use
}

func newInbox(p *Pipeline) *inbox {
	return &inbox{pipeline: p, ready: make(chan struct{}, 1), use: memory.Queued}
}

// fetchesAhead is how many fetches a pipeline makes before their records are needed: enough to hide a round trip.
const fetchesAhead = 3

func (in *inbox) readAhead() int64 {
	return min(in.pipeline.Memory.Limit()/8, fetchesAhead*in.pipeline.FetchBytes)
}

func (in *inbox) Room() int {
	in.mu.Lock()
	parked := in.use == memory.Parked
	in.mu.Unlock()

	share := in.pipeline.Memory

	ahead := share.Held(memory.Queued)
	if parked {
		ahead += share.Held(memory.Parked)
	}

	if ahead >= in.readAhead() || in.pipeline.backedUp() {
		return 0
	}

	if share.Spent() {
		in.pipeline.cutLargeUnits()
		return 0
	}

	return int(in.readAhead() / fetchesAhead)
}

func (in *inbox) Put(segments []records.Segment) {
	in.mu.Lock()
	defer in.mu.Unlock()

	for _, segment := range segments {
		in.items = append(in.items, item{segment: segment})
		in.grow(segment.Size)
	}

	wait.Signal(in.ready)
}

func (in *inbox) Fail(p records.Partition, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()

	in.items = append(in.items, item{segment: records.Segment{Partition: p}, err: err})
	wait.Signal(in.ready)
}

func (in *inbox) grow(bytes int) {
	in.size += bytes
	in.pipeline.Memory.Add(in.use, bytes)
}

func (in *inbox) free(it item) {
	in.grow(-it.segment.Size)
	in.pipeline.Memory.Add(memory.Decompressing, -it.decompressor)
}

func (in *inbox) pop() (first item, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()

	if len(in.items) == 0 {
		return item{}, false
	}

	first, in.items[0] = in.items[0], item{}
	in.items = in.items[1:]

	return first, true
}

// unpop returns an item that is not done to the front.
func (in *inbox) unpop(it item) {
	in.mu.Lock()
	defer in.mu.Unlock()

	in.items = slices.Insert(in.items, 0, it)
}

// requeue returns an item that was done to the front.
func (in *inbox) requeue(it item) {
	in.unpop(it)
	in.charge(it)
}

// charge counts an item as popped, but not done.
func (in *inbox) charge(it item) {
	in.mu.Lock()
	defer in.mu.Unlock()

	in.grow(it.segment.Size)
}

// done frees a popped item, and reports whether that makes room for a fetch.
func (in *inbox) done(it item) bool {
	in.mu.Lock()
	defer in.mu.Unlock()

	in.free(it)
	short := in.readAhead() - in.pipeline.Memory.Held(memory.Queued)

	return short > 0 && short <= int64(it.segment.Size)
}

func (in *inbox) drop(p records.Partition) {
	in.mu.Lock()
	defer in.mu.Unlock()

	in.items = slices.DeleteFunc(in.items, func(it item) bool {
		if it.segment.Partition == p {
			in.free(it)
		}

		return it.segment.Partition == p
	})
}

// park leaves the read-ahead to the other lanes until the result is called. This one fetches only what they leave unused.
func (in *inbox) park() (unpark func()) {
	move := func(to memory.Use) {
		in.mu.Lock()
		defer in.mu.Unlock()

		in.pipeline.Memory.Move(in.use, to, in.size)
		in.use = to
	}

	move(memory.Parked)
	return func() { move(memory.Queued) }
}

// backedUp reports whether so many tables wait for the destination that reading on would only fill memory.
// A few that are stuck do not count, since the others must keep flowing.
func (p *Pipeline) backedUp() bool {
	const manyUnits = 32
	return p.undelivered.Load() >= manyUnits && p.Memory.Held(memory.Delivering) >= p.Memory.Limit()/8
}
