package pipeline

import (
	"context"
	"errors"
	"maps"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/skip"
)

// skipIfAsked reports whether a failure is one record's, which an operator has asked to skip.
// Decoding then leaves the record out. Only what blocks comes here, so nothing else can be skipped.
func (l *lane) skipIfAsked(ctx context.Context, member Member, failure error) bool {
	blocker, ok := errors.AsType[*records.Error](failure)
	if !ok {
		return false
	}

	p := blocker.Partition
	requests, err := skip.Read(ctx, member, l.pipeline.Config.Group, p)
	if err != nil && ctx.Err() == nil {
		l.warnOnce("cannot read the requests of sinkd skip", zap.String("group", skip.Group(l.pipeline.Config.Group)), zap.Error(err))
	}

	request, asked := requests.Find(p, blocker.Offset)
	if !asked {
		return false
	}

	l.mu.Lock()
	defer l.mu.Unlock()

	if l.skipped[position{p, blocker.Offset}] {
		return false // skipping has not helped, so the failure stands
	}

	l.log.Warn("skipping a record, as an operator asked", partitionField(p), zap.Int64("offset", blocker.Offset),
		zap.String("by", request.By), zap.String("reason", request.Reason), zap.String("cause", blocker.Err.Error()))

	if l.skipped == nil {
		l.skipped = map[position]bool{}
	}

	l.skipped[position{p, blocker.Offset}] = true

	return true
}

// forgetSkips is for a new assignment, in which the same offsets may be those of a recreated topic.
func (l *lane) forgetSkips() {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.skipped = nil
}

// withSkips adds a partition's skipped records to those that are overruled. The lane's lock must be held.
func (l *lane) withSkips(p records.Partition, overruled map[int64]error) map[int64]error {
	if len(l.skipped) == 0 {
		return overruled
	}

	all := map[int64]error{}
	maps.Copy(all, overruled)

	for at := range l.skipped {
		if at.partition == p {
			all[at.offset] = nil
		}
	}

	return all
}
