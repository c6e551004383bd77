package pipeline

import (
	"context"
	"errors"
	"maps"
	"sync"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/skip"
)

// rejections are the records that must give no row although they may decode. They are safe for concurrent use.
type rejections struct {
	mu sync.Mutex
	// refused has the destination's reasons, for a pipeline with no dead-letter topic. The inner maps never change, as decoders read them.
	refused map[records.Partition]map[int64]error
	// skipped are records that blocked, and that are to be passed over.
	skipped map[position]bool
}

// refuse replaces a partition's refused records.
func (r *rejections) refuse(p records.Partition, reasons map[int64]error) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.refused == nil {
		r.refused = map[records.Partition]map[int64]error{}
	}

	r.refused[p] = reasons
}

// skip reports whether the record was not skipped already.
func (r *rejections) skip(at position) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.skipped == nil {
		r.skipped = map[position]bool{}
	}

	isNew = !r.skipped[at]
	r.skipped[at] = true

	return isNew
}

func (r *rejections) forgetSkips() {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.skipped = nil
}

// of returns a partition's, as decode.Options takes them.
func (r *rejections) of(p records.Partition) map[int64]error {
	r.mu.Lock()
	defer r.mu.Unlock()

	if len(r.skipped) == 0 {
		return r.refused[p]
	}

	all := map[int64]error{}
	maps.Copy(all, r.refused[p])

	for at := range r.skipped {
		if at.partition == p {
			all[at.offset] = nil
		}
	}

	return all
}

func (l *lane) decodeOptions(p records.Partition) decode.Options {
	return decode.Options{StopAtBad: l.pipeline.DeadLetters == nil, Rejected: l.rejections.of(p)}
}

// skipIfAsked reports whether a failure is one record's, which an operator has asked to skip.
// Decoding then leaves the record out. Only what blocks comes here, so nothing else can be skipped.
func (l *lane) skipIfAsked(ctx context.Context, member Member, failure error) bool {
	blocker, ok := errors.AsType[*records.Error](failure)
	if !ok {
		return false
	}

	p, group := blocker.Partition, l.pipeline.Config.Group

	requests, err := skip.Read(ctx, member, group, p)
	if err != nil && ctx.Err() == nil {
		l.WarnOnce("cannot read the requests of sinkd skip", zap.String("group", skip.Group(group)), zap.Error(err))
	}

	// If the record is skipped already, skipping has not helped, and the failure stands.
	request, asked := requests.Find(p, blocker.Offset)
	if !asked || !l.rejections.skip(position{p, blocker.Offset}) {
		return false
	}

	l.Warn("skipping a record, as an operator asked", partitionField(p), zap.Int64("offset", blocker.Offset),
		zap.String("by", request.By), zap.String("reason", request.Reason), zap.String("cause", blocker.Err.Error()))

	return true
}
