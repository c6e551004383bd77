package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
)

// job is an item being decoded. Its own goroutine sets result and size, which the filler reads once done is closed.
type job struct {
	item
	share  *memory.Share
	cancel context.CancelFunc
	done   chan struct{}
	result *decode.Result
	size   int
}

// startJobs keeps every core supplied, with a few segments to spare.
func (f *filler) startJobs(ctx context.Context) {
	for len(f.decoding) < 2*cap(f.pipeline.Decoders)+2 {
		it, ok := f.nextItem()
		if !ok {
			return
		}

		f.decoding = append(f.decoding, f.startJob(ctx, it))
	}
}

// decodeRest goes on with a segment whose result was full, ahead of the other jobs.
func (f *filler) decodeRest(ctx context.Context, j *job) {
	rest := j.rest()
	f.inbox.charge(rest)
	f.decoding = slices.Insert(f.decoding, 0, f.startJob(ctx, rest))
}

// cancelJobs puts the segments being decoded back in the inbox.
func (f *filler) cancelJobs() {
	for _, j := range slices.Backward(f.decoding) {
		j.cancel()
		<-j.done
		j.release()
		f.inbox.unpop(j.item)
	}

	f.decoding = nil
}

func (f *filler) startJob(ctx context.Context, it item) *job {
	ctx, cancel := context.WithCancel(ctx)
	j := &job{item: it, share: f.pipeline.Memory, cancel: cancel, done: make(chan struct{})}
	if it.err != nil {
		close(j.done)
		return j
	}

	layouts, options := f.tables.Layouts(), f.decodeOptions(it.segment.Partition)
	options.StopAtEarlyTruncate = true
	go func() {
		defer close(j.done)

		j.result = f.pipeline.decode(ctx, layouts, it.segment, options, f.pipeline.hasMemory)
		j.size = j.result.Size()
		j.share.Add(memory.Decoded, j.size)
	}()

	return j
}

// rest returns the part of a finished job's item that was not decoded.
func (j *job) rest() item {
	rest := j.item
	rest.segment.From = j.result.To

	return rest
}

func (j *job) release() {
	j.cancel()
	if j.result != nil {
		j.result.Release()
		j.share.Add(memory.Decoded, -j.size)
	}
}

// hasMemory reports whether to decode more. With no unit to free, waiting would be for ever.
func (p *Pipeline) hasMemory() bool {
	if !p.Memory.Spent() || p.Memory.Held(memory.Filling)+p.Memory.Held(memory.Delivering) == 0 {
		return true
	}

	p.cutLargeUnits()
	return false
}

// always is for decoding that the memory budget does not limit.
func always() bool { return true }

// decode waits for a core, and for ready to be true while it has one.
func (p *Pipeline) decode(
	ctx context.Context, layouts decode.Layouts, segment records.Segment, options decode.Options, ready func() bool,
) *decode.Result {
	for {
		select {
		case p.Decoders <- struct{}{}:
		case <-ctx.Done():
			return decode.Failed(segment, context.Cause(ctx))
		}

		if ready() {
			break
		}

		<-p.Decoders

		if err := p.Memory.Wait(ctx, ready); err != nil {
			return decode.Failed(segment, err)
		}
	}

	defer func(start time.Time) {
		<-p.Decoders
		p.Metrics.Stage("decode", time.Since(start))
	}(time.Now())

	// The budget is checked only before a decoding, so each core may go over it by one result.
	options.MaxBytes = max(int(p.Memory.Limit())/16/cap(p.Decoders), 1<<20)

	return layouts.Decode(ctx, segment, options)
}
