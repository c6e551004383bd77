package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// retryBlocked is how often a blocked partition is tried again, so that an operator's fix needs no restart.
const retryBlocked = 5 * time.Second

// run is a lane's work from reading the group's metadata until the first
// failure. Its goroutine fills units; a courier's delivers them.
type run struct {
	*lane
	member     Member
	partitions []records.Partition
	courier    *courier
	inbox      *inbox

	// next is, for each partition being read, the first offset that is in no unit.
	next map[records.Partition]int64
	// waiting are the partitions that are blocked, but worth trying again.
	waiting  map[records.Partition]int64
	decoding []*job
	open     *unit
	// retry runs only while a partition is waiting, so that an idle lane never wakes.
	due, retry *time.Timer
	// clocks is nil unless the records are change data.
	clocks map[records.Partition]uint64
}

func newRun(l *lane, member Member, partitions []records.Partition) *run {
	return &run{
		lane: l, member: member, partitions: partitions, courier: newCourier(l, member), inbox: newInbox(l.pipeline),
		next: map[records.Partition]int64{}, waiting: map[records.Partition]int64{}, retry: time.NewTimer(math.MaxInt64),
	}
}

// run returns nil only when it has been drained.
func (r *run) run(ctx context.Context, drain <-chan struct{}) error {
	if _, err := r.readTable(ctx); err != nil {
		return err
	}

	if err := r.followSource(ctx); err != nil {
		return err
	}

	starts, err := r.courier.recover(ctx, r.partitions)
	if err != nil {
		return err
	}

	if err := r.startClocks(ctx); err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)

		fail(r.courier.deliverAll(ctx))
	}()

	r.due = time.NewTimer(math.MaxInt64)
	defer func() {
		fail(nil)
		<-stopped
		r.release()
	}()

	for p, start := range starts {
		r.follow(p, start)
	}

	err = r.stream(ctx, drain)

	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	return err
}

// release frees all memory, so that a lane which is waiting out a failure holds none.
func (r *run) release() {
	for p := range r.next {
		r.unfollow(p)
	}

	r.due.Stop()

	if r.open != nil {
		r.open.close()
	}

	r.filling.Store(0)
}

func (r *run) until(p records.Partition) int64 {
	if r.pipeline.UntilCaughtUp {
		return r.pipeline.goal[p]
	}

	return math.MaxInt64
}

func (r *run) follow(p records.Partition, from int64) {
	r.next[p] = from
	r.member.Follow(p, from, min(r.until(p), max(from, r.heldAt(p))), r.inbox)
}

// unfollow stops a partition, and drops what has been fetched of it but is in no unit.
func (r *run) unfollow(p records.Partition) {
	r.member.Unfollow(p)
	r.recall()
	r.inbox.drop(p)
	delete(r.next, p)
}

func (r *run) stream(ctx context.Context, drain <-chan struct{}) error {
	// A run that lasts this long has outlived the failure before it.
	r.retry.Reset(retryBlocked)
	defer r.retry.Stop()

	var tend <-chan time.Time
	if r.hasChangeData() {
		tend = time.Tick(tendEvery)
	}

	for {
		var decoded <-chan struct{}
		var err error
		r.dispatch(ctx)

		if len(r.decoding) > 0 {
			decoded = r.decoding[0].done
		} else if r.open != nil && r.atGoal() {
			r.due.Reset(0)
		}

		select {
		case <-r.inbox.ready:
		case <-decoded:
			err = r.absorb(ctx)
		case <-r.due.C:
			err = r.cut(ctx)
		case <-r.squeezed:
			err = r.cut(ctx)
		case <-r.retry.C:
			r.stalls.clear(tableStall)
			err = r.retryWaiting(ctx)
		case <-tend:
			err = r.tend(ctx)
		case <-drain:
			return r.flush(ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}

		if err != nil {
			return err
		}
	}
}

func (r *run) atGoal() bool {
	for p, next := range r.next {
		if next < r.until(p) {
			return false
		}
	}

	return r.pipeline.UntilCaughtUp
}

// dispatch keeps every core supplied, with a few segments to spare.
func (r *run) dispatch(ctx context.Context) {
	for len(r.decoding) < 2*cap(r.pipeline.Decoders)+2 {
		item, ok := r.inbox.pop()
		if !ok {
			return
		}

		r.decoding = append(r.decoding, r.startJob(ctx, item))
	}
}

// recall puts the segments being decoded back in the inbox.
func (r *run) recall() {
	for _, j := range slices.Backward(r.decoding) {
		j.cancel()
		<-j.done
		j.release()
		r.inbox.unpop(j.item)
	}

	r.decoding = nil
}

// absorb takes the oldest job's result into units, and deals with whatever stopped it.
func (r *run) absorb(ctx context.Context) error {
	j := r.decoding[0]
	r.decoding = slices.Delete(r.decoding, 0, 1)
	defer j.release()

	p, result := j.segment.Partition, j.result

	if r.inbox.done(j.item) {
		r.member.Wake()
	}

	if j.err != nil {
		return r.fetchFailed(ctx, p, j.err)
	}

	if result.To > result.From {
		r.stalls.clear(p.String())
		if err := r.take(ctx, result); err != nil {
			return err
		}
	}

	switch {
	case result.Err != nil && !errors.Is(result.Err, cdc.ErrNoTable):
		if err := r.flush(ctx); err != nil {
			return err
		}

		return &stageError{"decode", result.Err}
	case result.Blocker != nil:
		if cause := badRecord(p, result.Blocker, r.pipeline.DeadLetters != nil); !r.skipIfAsked(ctx, r.member, cause) {
			r.block(p, "bad_record", cause)
		} else {
			r.unfollow(p)
			r.follow(p, result.To)
		}
	case result.Changes != nil || result.Err != nil:
		rest := j.item
		rest.segment.From = result.To
		r.recall()
		r.inbox.requeue(rest)

		if result.Err != nil {
			return r.createForTruncate(ctx, position{p, result.To})
		}

		if result.MayBeRename {
			if err := r.awaitStatement(ctx); err != nil {
				return err
			}
		}

		return r.barrier(ctx, result.Changes)
	}

	return nil
}

func badRecord(p records.Partition, bad *decode.Bad, hasDeadLetters bool) error {
	remedy := "set dead_letter.topic, change the table to take the record, or pass it with sinkd skip"
	if hasDeadLetters {
		remedy = "the partition waits until then"
	}

	return &sink.BlockedError{Reason: "bad_record", Remedy: remedy, Err: &records.Error{Partition: p, Offset: bad.Record.Offset, Err: bad.Err}}
}

func (r *run) fetchFailed(ctx context.Context, p records.Partition, cause error) error {
	if !errors.Is(cause, kerr.OffsetOutOfRange) {
		r.block(p, "fetch", cause)
		return nil
	}

	// What is in the open unit may be gone from Kafka too, so it goes first.
	if err := r.flush(ctx); err != nil {
		return err
	}

	return fmt.Errorf("%w: %w", errRestart, cause)
}

func (r *run) block(p records.Partition, reason string, cause error) {
	if len(r.waiting) == 0 {
		r.retry.Reset(retryBlocked)
	}

	r.waiting[p] = r.next[p]
	r.unfollow(p)
	r.stalls.set(p.String(), reason, cause)
	signal(r.pipeline.progressed)
}

func (r *run) retryWaiting(ctx context.Context) error {
	if len(r.waiting) == 0 {
		return nil
	}

	if table, err := r.describe(ctx); err == nil && !r.layout.Matches(table) {
		if err := r.barrier(ctx, nil); err != nil {
			return err
		}
	}

	for p, from := range r.waiting {
		r.overrule(p, nil)
		r.follow(p, from)
	}

	clear(r.waiting)

	return nil
}

// barrier drains the lane, changes the table and reads it back. Other lanes keep flowing.
func (r *run) barrier(ctx context.Context, changes []ddl.Change) error {
	r.recall()

	if err := r.flush(ctx); err != nil {
		return err
	}

	defer r.inbox.park()()

	if changes == nil {
		if _, err := r.readTable(ctx); err != nil {
			return err
		}

		return r.followSource(ctx)
	}

	if err := r.alter(ctx, changes); err != nil {
		return err
	}

	r.stalls.clear(tableStall)

	return r.followSource(ctx)
}

// take adds a result to the open unit, and to the next ones if that fills.
func (r *run) take(ctx context.Context, result *decode.Result) error {
	r.metrics.Ignored(int64(result.Ignored))
	r.metrics.Clamped(int64(result.Clamped))

	rows := batch.Rows{Batch: result.Rows(), To: result.Rows().Len()}
	for p := result.Partition; r.next[p] < result.To; {
		if r.open == nil {
			r.open = r.newUnit(r.pipeline.newID(), memory.Filling)
			r.open.clocks = r.clocks
			r.due.Reset(r.pipeline.Config.Batch.MaxWait)
		}

		u := r.open
		if rows.Len() > 0 && u.rows == nil {
			u.begin(p)
			r.due.Reset(u.rows.MaxAge() - time.Since(u.opened))
		}

		taken, to := rows, result.To
		if room := u.room(rows); room < rows.Len() {
			taken.To = rows.From + room
			to = result.Rows().Offsets[taken.To]
		}

		if err := u.add(ctx, result, taken, r.next[p], to); err != nil {
			return &stageError{"stage", err}
		}

		r.filling.Store(int64(u.size))
		rows.From, r.next[p] = taken.To, to

		if rows.Len() > 0 || u.full() {
			if err := r.cut(ctx); err != nil {
				return err
			}
		}
	}

	return nil
}

// cut hands the open unit to the courier, waiting if that is busy.
func (r *run) cut(ctx context.Context) error {
	u := r.open
	r.due.Stop()

	if u == nil {
		return nil
	}

	u.seal()
	r.filling.Store(0)

	if err := r.handOver(ctx, u); err != nil {
		return err
	}

	r.open = nil

	return nil
}

func (r *run) handOver(ctx context.Context, u *unit) error {
	defer r.inbox.park()()

	select {
	case r.courier.units <- u:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// flush returns once everything that is in a unit has been committed.
func (r *run) flush(ctx context.Context) error {
	if err := r.cut(ctx); err != nil {
		return err
	}

	// The courier commits on getting no unit, so it has done so by the time it takes a second.
	if err := r.handOver(ctx, nil); err != nil {
		return err
	}

	return r.handOver(ctx, nil)
}
