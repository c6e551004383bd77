package pipeline

import (
	"time"

	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/internal/wait"
)

// This file feeds the decoders a large batch piece by piece, so that it is never whole in memory.

// decompressorPoll is how often a lane looks whether the decompressors of other lanes have left room for its own.
const decompressorPoll = 10 * time.Millisecond

// nextItem returns the next item to decode, if there is one and there is memory for it. It is never a large segment.
func (f *filler) nextItem() (item, bool) {
	it, ok := f.inbox.pop()
	if !ok || !it.segment.Large() {
		return it, ok
	}

	if !f.mayCut(&it) {
		f.inbox.unpop(it)
		return item{}, false
	}

	piece := item{segment: it.segment.Cut(f.pipeline.Config.Limits.MaxExpandedBytes())}
	f.inbox.charge(piece)

	if it.segment.Large() {
		f.inbox.unpop(it)
	} else if f.inbox.done(it) {
		f.member.Wake()
	}

	return piece, true
}

// mayCut charges for the decompressor before the first piece. When it reports false, the filler is sure to be woken.
func (f *filler) mayCut(it *item) bool {
	share := f.pipeline.Memory

	if len(f.decoding) > 0 && (share.Spent() || share.Held(memory.Queued) >= 2*f.inbox.readAhead()) {
		return false
	}

	if it.decompressor > 0 {
		return true
	}

	// One batch may always be cut, whatever it needs.
	needed := it.segment.CutMemory()
	share.Add(memory.Decompressing, needed)

	if held := share.Held(memory.Decompressing); held > int64(needed) && held > share.Limit()/4 {
		share.Add(memory.Decompressing, -needed)
		time.AfterFunc(decompressorPoll, func() { wait.Signal(f.inbox.ready) })

		return false
	}

	it.decompressor = needed

	return true
}
