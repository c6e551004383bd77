package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
)

// retryBlocked is how often a blocked partition is tried again, so that an operator's fix needs no restart.
const retryBlocked = 5 * time.Second

// maxChangingTurn is how long one partition's changes to the table may hold up the others before those get a turn.
const maxChangingTurn = time.Second

// filler is one run of a lane, from reading the group's metadata until the first failure.
// It cuts decoded segments into units, and hands those to its publisher. One goroutine owns all of its fields.
type filler struct {
	*lane
	member     Member
	partitions []records.Partition
	publisher  *publisher
	inbox      *inbox

	// next is, for each partition being read, the first offset that is in no unit.
	next map[records.Partition]records.Position
	// blocked has the same for the partitions that are blocked, but worth trying again.
	blocked map[records.Partition]records.Position
	// unavailable are the partitions that gave no answer when the run began. probe is not nil while they are being asked again.
	unavailable []records.Partition
	probe       <-chan bool

	decoding []*job
	open     *kafkaUnit
	// due ends the open unit. retry runs only while a partition is blocked, so that an idle lane never wakes.
	due, retry *time.Timer
	// changing is how long changes to the table have taken since a partition last gave way.
	changing time.Duration
	// clocks is nil unless the records are change data.
	clocks cdc.Clocks
}

func newFiller(l *lane, member Member, partitions []records.Partition) *filler {
	return &filler{
		lane: l, member: member, partitions: partitions, publisher: newPublisher(l, member), inbox: newInbox(l.pipeline),
		next: map[records.Partition]records.Position{}, blocked: map[records.Partition]records.Position{},
		due: time.NewTimer(math.MaxInt64), retry: time.NewTimer(math.MaxInt64),
	}
}

// run returns nil only when it has been drained.
func (f *filler) run(ctx context.Context, drain <-chan struct{}) error {
	if err := f.prepareTables(ctx); err != nil {
		return err
	}

	f.publisher.rules = f.tables.Rules()

	starts, err := f.recover(ctx)
	if err != nil {
		return err
	}

	if err := f.startClocks(ctx); err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	stopped := make(chan struct{})

	go func() {
		defer close(stopped)

		fail(f.publisher.deliverAll(ctx))
	}()

	defer func() {
		fail(nil)
		<-stopped
		f.release()
	}()

	for p, start := range starts {
		f.follow(p, start)
	}

	err = f.stream(ctx, drain)

	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	return err
}

// release frees all memory, so that a lane which is waiting out a failure holds none.
func (f *filler) release() {
	for p := range f.next {
		f.unfollow(p)
	}

	if f.open != nil {
		f.open.close()
	}

	f.due.Stop()
	f.filling.Store(0)
}

func (f *filler) follow(p records.Partition, from records.Position) {
	f.next[p] = from
	until := min(f.pipeline.until(p), max(from.Offset, f.holds.Limit(p)))
	f.member.Follow(p, from, until, f.inbox)
}

// unfollow stops a partition, and drops what has been fetched of it but is in no unit.
func (f *filler) unfollow(p records.Partition) {
	f.member.Unfollow(p)
	f.cancelJobs()
	f.inbox.drop(p)
	delete(f.next, p)
}

// refetch reads a partition again from its first offset that is in no unit.
func (f *filler) refetch(p records.Partition) {
	from := f.next[p]
	f.unfollow(p)
	f.follow(p, from)
}

func (f *filler) stream(ctx context.Context, drain <-chan struct{}) error {
	// A run that lasts this long has outlived the failure before it.
	f.retry.Reset(retryBlocked)
	defer f.retry.Stop()

	var poll <-chan time.Time
	if f.pipeline.Codec.HasChangeData() {
		poll = time.Tick(sourcePollInterval)
	}

	for {
		f.startJobs(ctx)

		var decoded <-chan struct{}
		if len(f.decoding) > 0 {
			decoded = f.decoding[0].done
		} else if f.open != nil && f.atGoal() {
			f.due.Reset(0)
		}

		var err error
		select {
		case <-f.inbox.ready:
		case <-decoded:
			err = f.finishJob(ctx)
		case <-f.due.C:
			err = f.cut(ctx)
		case <-f.cutEarly:
			err = f.cut(ctx)
		case <-f.retry.C:
			f.stalls.clear(tableStall)
			f.probeUnavailable(ctx)
			err = f.retryBlocked(ctx)
		case answered := <-f.probe:
			err = f.finishProbe(ctx, answered)
		case <-poll:
			err = f.pollSource(ctx)
		case <-drain:
			return f.flush(ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}

		if err != nil {
			return err
		}
	}
}

func (f *filler) atGoal() bool {
	for p, next := range f.next {
		if next.Offset < f.pipeline.until(p) {
			return false
		}
	}

	return f.pipeline.UntilCaughtUp
}

// finishJob takes the oldest job's result into units, and deals with whatever stopped it.
func (f *filler) finishJob(ctx context.Context) error {
	j := f.decoding[0]
	defer j.release()

	f.decoding = slices.Delete(f.decoding, 0, 1)

	if f.inbox.done(j.item) {
		f.member.Wake()
	}

	p, result := j.segment.Partition, j.result
	if j.err != nil {
		return f.fetchFailed(ctx, p, j.err)
	}

	if result.To > result.From {
		f.stalls.clear(p.String())

		if err := f.take(ctx, result); err != nil {
			return err
		}
	}

	switch {
	case errors.Is(result.Err, cdc.ErrNoTable):
		f.requeueRest(j)
		return f.createForTruncate(ctx, position{p, result.To})
	case result.Err != nil:
		return cmp.Or(f.flush(ctx), error(&stageError{"decode", result.Err}))
	case result.Blocker != nil:
		f.blockOrSkip(ctx, p, result.Blocker)
	case result.NeedsAdapting():
		f.requeueRest(j)
		return f.changeTableInTurn(ctx, result)
	case result.Full:
		f.decodeRest(ctx, j)
	default:
		j.segment.Release()
	}

	return nil
}

// requeueRest puts back the part of a job's segment that was not decoded, ahead of all others.
func (f *filler) requeueRest(j *job) {
	f.cancelJobs()
	f.inbox.requeue(j.rest())
}

// changeTableInTurn keeps a partition with many slow changes from holding both the head of the inbox and all of its room.
func (f *filler) changeTableInTurn(ctx context.Context, result *decode.Result) error {
	start := time.Now()

	f.changedAt.Store(&start)

	if err := f.changeTable(ctx, result); err != nil {
		return err
	}

	f.changedAt.Store(new(time.Now()))

	f.changing += time.Since(start)

	if f.changing >= maxChangingTurn && len(f.next) > 1 {
		f.changing = 0
		f.refetch(result.Partition)
	}

	return nil
}

func (f *filler) changeTable(ctx context.Context, result *decode.Result) error {
	// A table that is only being opened has no part in any unit, so those need not end.
	if result.NeedsLayout {
		unpark := f.inbox.park()
		defer unpark()

		return f.tables.Adapt(ctx, result)
	}

	if result.MayBeRename {
		if err := f.awaitStatement(ctx); err != nil {
			return err
		}
	}

	if err := f.barrier(ctx, func() error { return f.tables.Adapt(ctx, result) }); err != nil {
		return err
	}

	f.stalls.clear(tableStall)

	return nil
}

// barrier delivers all that is in a unit, and then lets change alter or describe tables. Other lanes keep flowing.
func (f *filler) barrier(ctx context.Context, change func() error) error {
	f.cancelJobs()

	if err := f.flush(ctx); err != nil {
		return err
	}

	unpark := f.inbox.park()
	defer unpark()

	return change()
}

// describeAgain is a barrier at which the lane's tables are read as they are now.
func (f *filler) describeAgain(ctx context.Context) error {
	return f.barrier(ctx, func() error { return f.prepareTables(ctx) })
}

// take adds a result to the open unit, and to the next ones if that fills.
func (f *filler) take(ctx context.Context, result *decode.Result) error {
	f.noteValues(result)

	for p := result.Partition; f.next[p].Offset < result.To; {
		if f.open == nil {
			f.open = f.newUnit(f.pipeline.newID(), memory.Filling)
			f.open.clocks = f.clocks
			f.due.Reset(f.pipeline.Config.Batch.MaxWait)
		}

		u, hadParts := f.open, len(f.open.Parts) > 0

		to := u.roomUntil(result, f.next[p].Offset)
		if err := u.add(ctx, result, f.next[p].Offset, to); err != nil {
			return &stageError{"stage", err}
		}

		if to > f.next[p].Offset {
			f.next[p] = records.Position{Offset: to, Mark: result.Mark}
			f.noteRead(p, to)
		}

		f.filling.Store(int64(u.size))

		// The first row brings the sink's own limit on a unit's age.
		if !hadParts && len(u.Parts) > 0 {
			f.due.Reset(u.Parts[0].MaxAge() - time.Since(u.opened))
		}

		if to < result.To || u.full() {
			if err := f.cut(ctx); err != nil {
				return err
			}
		}
	}

	return nil
}

// cut hands the open unit to the publisher, waiting if that is busy.
func (f *filler) cut(ctx context.Context) error {
	f.due.Stop()

	if f.open == nil {
		return nil
	}

	f.open.seal()
	f.open.Upload(ctx)
	f.filling.Store(0)

	if err := f.handOver(ctx, f.open); err != nil {
		return err
	}

	f.open = nil

	return nil
}

func (f *filler) handOver(ctx context.Context, u *kafkaUnit) error {
	unpark := f.inbox.park()
	defer unpark()

	select {
	case f.publisher.units <- u:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// flush returns once everything that is in a unit has been committed.
func (f *filler) flush(ctx context.Context) error {
	if err := f.cut(ctx); err != nil {
		return err
	}

	// The publisher commits on getting no unit, so it has done so by the time it takes a second.
	if err := f.handOver(ctx, nil); err != nil {
		return err
	}

	return f.handOver(ctx, nil)
}
