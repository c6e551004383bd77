package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/wait"
)

// lagInterval is how often the brokers are asked where partitions end. Asking costs CPU for each table.
func (p *Pipeline) lagInterval() time.Duration {
	return min(2*time.Second+time.Duration(len(p.allLanes()))*10*time.Millisecond, 10*time.Second)
}

// lagSample is what the brokers last said of a lane's partitions.
type lagSample struct {
	at        time.Time
	committed int64 // rows, for the rate
	ends      map[records.Partition]int64
	offsets   map[records.Partition]int64
	// failures has the partitions that gave no answer.
	failures consumer.PartitionsError
	// oldest is an uncommitted record of each partition that was looked at.
	oldest map[records.Partition]stampedOffset
}

type stampedOffset struct {
	offset int64
	at     time.Time
	// estimated is set until the record has been read. Meanwhile at is when it was first known to be waiting.
	estimated bool
}

// watchLag measures from the brokers, so that lag rises even when the lanes are stuck.
func (p *Pipeline) watchLag(ctx context.Context, member Member) {
	var err error
	for round := 0; ; round++ {
		// The first look comes soon, so that a backlog shows from the start.
		pause := min(time.Duration(round+1)*500*time.Millisecond, p.lagInterval())
		if wait.Sleep(ctx, pause) != nil {
			return
		}

		// With no partitions, measuring asks Kafka nothing, and so cannot show that an outage is over.
		failed := err != nil
		if err = p.measureLag(ctx, member); err == nil && (failed || round%5 == 0) {
			_, err = p.findPartitions(ctx, member)
		}

		p.noteKafka(ctx, err)
	}
}

// noteKafka starts or ends the pipeline's stall by the outcome of a request. One that was cancelled shows nothing.
func (p *Pipeline) noteKafka(ctx context.Context, outcome error) {
	if outcome == nil {
		p.stalls.clear(kafkaStall)
	} else if ctx.Err() == nil {
		p.stalls.set(kafkaStall, "kafka", outcome)
	}
}

func (p *Pipeline) measureLag(ctx context.Context, member Member) error {
	lanes := p.allLanes()
	var owned, unread []records.Partition
	for _, l := range lanes {
		l.mu.Lock()

		for _, partition := range l.progress.owned {
			owned = append(owned, partition)
			if _, known := l.progress.committed[partition]; !known {
				unread = append(unread, partition)
			}
		}

		l.mu.Unlock()
	}

	ends, err := member.Edges(ctx, owned, consumer.End)
	failures, _ := errors.AsType[consumer.PartitionsError](err)

	if len(ends) == 0 && err != nil {
		for _, l := range lanes {
			l.noteNoAnswer(failures)
		}

		return err
	}

	stored, err := storedOffsets(ctx, member, slices.DeleteFunc(unread, func(p records.Partition) bool { return failures[p] != nil }))
	if err != nil {
		return err
	}

	for _, l := range lanes {
		for _, wanted := range l.sampleLag(ends, stored, failures) {
			if member.FetchError(wanted.partition) == nil {
				l.peek(ctx, member, wanted)
			}
		}
	}

	return nil
}

// storedOffsets is for a lane whose destination has been down from the start, and which has not read its offsets.
func storedOffsets(ctx context.Context, member Member, partitions []records.Partition) (map[records.Partition]int64, error) {
	stored, err := member.Edges(ctx, partitions, consumer.Start)
	if err != nil || len(partitions) == 0 {
		return nil, err
	}

	group, err := member.Ledger(ctx)
	for partition, start := range stored {
		stored[partition] = max(start, group[partition].Offset)
	}

	return stored, err
}

// noteNoAnswer leaves the lag as it was last known, but for its age.
func (l *lane) noteNoAnswer(failures consumer.PartitionsError) {
	l.mu.Lock()
	defer l.mu.Unlock()

	sample := &l.progress.lag
	sample.failures = failures

	for p, offset := range sample.offsets {
		if oldest, waits := sample.waitingAt(p, offset); waits {
			sample.oldest[p] = oldest
		}
	}

	// Before the first answer, nothing is known.
	if !sample.at.IsZero() {
		l.updateLag()
	}
}

// waitingAt returns what the sample knows of a partition's record, if that was the next to be committed.
func (s *lagSample) waitingAt(p records.Partition, offset int64) (oldest stampedOffset, waits bool) {
	if last, ok := s.offsets[p]; !ok || last != offset || s.ends[p] <= offset {
		return stampedOffset{}, false
	}

	if known, ok := s.oldest[p]; ok {
		return known, true
	}

	return stampedOffset{offset: offset, at: s.at, estimated: true}, true
}

// sampleLag takes in new ends, and returns the records whose times it needs:
// the next of the partition furthest behind, and of each that is not moving.
func (l *lane) sampleLag(ends, stored map[records.Partition]int64, failures consumer.PartitionsError) []position {
	l.mu.Lock()
	defer l.mu.Unlock()

	before := l.progress.lag
	sample := lagSample{
		at: time.Now(), committed: l.progress.Committed, ends: map[records.Partition]int64{},
		offsets: map[records.Partition]int64{}, oldest: map[records.Partition]stampedOffset{}, failures: failures,
	}

	var wanted []position
	var furthest position
	var maxLag int64

	for _, p := range l.progress.owned {
		offset, known := l.progress.committed[p]
		if !known {
			offset, known = stored[p]
		}

		if !known {
			continue
		}

		oldest, waits := before.waitingAt(p, offset)
		if waits {
			sample.oldest[p] = oldest
		}

		if failures[p] != nil {
			sample.ends[p], sample.offsets[p] = before.ends[p], offset
			continue
		}

		sample.ends[p], sample.offsets[p] = ends[p], offset

		if oldest.estimated {
			wanted = append(wanted, position{p, offset})
		} else if !waits && ends[p]-offset > maxLag {
			furthest, maxLag = position{p, offset}, ends[p]-offset
		}
	}

	if maxLag > 0 {
		wanted = append(wanted, furthest)
	}

	if !before.at.IsZero() {
		// Smoothed, since a unit may be committed less often than this is sampled.
		latest := float64(sample.committed-before.committed) / sample.at.Sub(before.at).Seconds()
		l.progress.Rate += (latest - l.progress.Rate) / 3
		if l.progress.Rate < 0.01 {
			l.progress.Rate = 0
		}
	}

	l.progress.lag = sample
	l.updateLag()
	l.progress.extendTrend(sample.at)

	return wanted
}

// peek reads a record's timestamp. A failure only leaves the age estimated until the next sample.
func (l *lane) peek(ctx context.Context, member Member, at position) {
	// The offset itself may be a transaction's marker, or compacted away.
	const reach = 8

	l.mu.Lock()
	to := min(at.offset+reach, l.progress.lag.ends[at.partition])
	l.mu.Unlock()

	var stamp time.Time
	_ = member.Read(ctx, at.partition, at.offset, to, func(segment records.Segment) error {
		return segment.Each(func(r *records.Record) bool {
			if stamp.IsZero() && r.Timestamp >= 0 {
				stamp = time.UnixMilli(r.Timestamp)
			}

			return false
		})
	})

	if !stamp.IsZero() {
		l.mu.Lock()
		defer l.mu.Unlock()

		l.progress.lag.oldest[at.partition] = stampedOffset{offset: at.offset, at: stamp}
		l.updateLag()
	}
}

// updateLag needs the lane's lock.
func (l *lane) updateLag() {
	sample := &l.progress.lag

	var behind int64
	var age time.Duration

	for p, end := range sample.ends {
		lag := end - max(sample.offsets[p], l.progress.committed[p])
		if lag <= 0 {
			continue
		}

		behind += lag

		if oldest, ok := sample.oldest[p]; ok {
			age = max(age, time.Since(oldest.at))
		}
	}

	l.progress.LagRecords, l.progress.LagSeconds = behind, age.Seconds()
	l.metrics.Lag(behind, age)
}
