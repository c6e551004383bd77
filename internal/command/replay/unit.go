package replay

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// maxTries bounds the attempts that others' changes to the table, or their claims, can undo.
const maxTries = 20

// unit is letters that are published together.
type unit struct {
	id      string
	letters map[position]*deadletter.Stored
	// rows is nil while no letter has given one.
	rows   sink.Unit
	ids    []deadletter.ID
	spans  []sink.Span
	failed []failure
	// whole is set if the rows may be stored already, and only the unit's token can tell.
	whole bool
}

type failure struct {
	id     deadletter.ID
	reason error
}

func (u *unit) close() {
	if u.rows != nil {
		u.rows.Close()
	}

	u.rows, u.ids, u.spans, u.failed = nil, nil, nil, nil
}

func (u *unit) refuse(at position, reason error) {
	u.failed = append(u.failed, failure{u.letters[at].ID(), reason})
}

func newID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails

	return hex.EncodeToString(id[:])
}

var errLostClaim = errors.New("another replay is at work on the same letters; run one at a time")

// flush delivers the pending letters.
func (t *target) flush(ctx context.Context) (err error) {
	defer clear(t.pending)

	for range maxTries {
		maps.DeleteFunc(t.pending, func(_ position, letter *deadletter.Stored) bool {
			taken := t.journal.Taken(letter.ID())
			if taken {
				t.AlreadyDelivered++
			}

			return taken
		})

		if len(t.pending) == 0 {
			return nil
		}

		u := &unit{id: newID(), letters: t.pending}
		err = t.deliver(ctx, u)
		u.close()

		if errors.Is(err, sink.ErrStale) && t.journal.State(u.id) == deadletter.Claim {
			err = t.republish(ctx, u)
			break
		}

		if !errors.Is(err, sink.ErrStale) && !errors.Is(err, errLostClaim) {
			break
		}
	}

	if err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}

	return nil
}

func (t *target) deliver(ctx context.Context, u *unit) error {
	if err := t.build(ctx, u); err != nil {
		return err
	}

	if u.rows == nil {
		t.count(u)
		return nil
	}

	state, err := t.journal.note(ctx, u.id, deadletter.Claim, u.ids)
	if err != nil {
		return err
	}

	if state == deadletter.Abandon {
		return errors.Join(errLostClaim, t.table.Discard(ctx, t.unitID(u)))
	}

	return t.publish(ctx, u, false)
}

func (t *target) unitID(u *unit) sink.UnitID {
	return sink.UnitID{ID: u.id, Topic: u.ids[0].Partition.Topic, Partition: u.ids[0].Partition.Index}
}

// build decodes and stages the letters, changing the table as they need.
func (t *target) build(ctx context.Context, u *unit) error {
	if _, err := t.describe(ctx); err != nil {
		return err
	}

	letters := slices.SortedFunc(maps.Values(u.letters), inOrder)
	for rest := letters; len(rest) > 0; {
		var list []records.Record
		for _, letter := range rest {
			if letter.Partition == rest[0].Partition {
				list = append(list, letter.Record)
			}
		}

		next, changes, err := t.add(ctx, u, records.NewSegment(rest[0].Partition, list...))
		if err != nil {
			return err
		}

		for p := rest[0].Partition; len(rest) > 0 && rest[0].Partition == p && rest[0].Record.Offset < next; {
			rest = rest[1:]
		}

		if changes != nil {
			u.close()
			rest, err = letters, t.alter(ctx, changes)
			if err != nil {
				return err
			}
		}
	}

	if u.rows == nil {
		return nil
	}

	// Filled-in values can take a unit over the batch's size. It is staged all the same.
	if err := u.rows.Stage(ctx, u.spans); !errors.Is(err, sink.ErrTooLarge) {
		return err
	}

	return nil
}

var errNoRow = errors.New("the record gives no row")

// add takes the leading records of a segment, and returns the offset after them.
func (t *target) add(ctx context.Context, u *unit, segment records.Segment) (next int64, _ []ddl.Change, _ error) {
	result, p := t.layout.Decode(ctx, segment, decode.Options{}), segment.Partition
	defer result.Release()

	next = result.To
	if result.Err != nil || result.Changes != nil {
		return next, result.Changes, result.Err
	}

	if result.Blocker != nil {
		result.Bad, next = append(result.Bad, *result.Blocker), next+1
	}

	for _, bad := range result.Bad {
		u.refuse(position{p, bad.Record.Offset}, bad.Err)
	}

	for _, offset := range result.Skipped {
		u.refuse(position{p, offset}, errNoRow)
	}

	if result.Rows().Len() == 0 {
		return next, nil, nil
	}

	for row, offset := range result.Rows().Offsets {
		letter := u.letters[position{p, offset}]
		u.ids = append(u.ids, letter.ID())

		if result.Rows().Changes != nil {
			cdc.SetVersion(result.Rows(), row, t.versionOf(letter))
		}

		if last := len(u.spans) - 1; last >= 0 && u.spans[last].Topic == p.Topic && u.spans[last].Partition == p.Index && u.spans[last].To == offset {
			u.spans[last].To++
		} else {
			u.spans = append(u.spans, sink.Span{Topic: p.Topic, Partition: p.Index, From: offset, To: offset + 1})
		}
	}

	if u.rows == nil {
		u.rows = t.table.Begin(t.unitID(u), t.layout.Description)
	}

	return next, nil, u.rows.Append(ctx, batch.Rows{Batch: result.Rows(), To: result.Rows().Len()})
}

var errFinished = errors.New("another replay has finished the unit")

// publish writes a claimed unit, leaving out the rows that the destination refuses, and marks it done.
func (t *target) publish(ctx context.Context, u *unit, inDoubt bool) error {
	// A process that was frozen must not write what another has long finished.
	fence := func() error {
		if err := t.journal.Refresh(ctx, t.kafka, 0); err != nil || t.journal.State(u.id) == deadletter.Claim {
			return err
		}

		return errFinished
	}

	for u.rows != nil {
		err := u.rows.Publish(ctx, sink.Attempt{InDoubt: inDoubt, Fence: fence})
		refused, ok := errors.AsType[*sink.RefusedError](err)
		if err == nil || errors.Is(err, errFinished) {
			break
		} else if !ok {
			return err
		}

		for _, row := range refused.Rows {
			u.refuse(position{records.Partition{Topic: row.Topic, Index: row.Partition}, row.Offset}, errors.New(row.Reason))
		}

		inDoubt = inDoubt || refused.Written
	}

	var freed []deadletter.ID
	for _, f := range u.failed {
		freed = append(freed, f.id)
	}

	if _, err := t.journal.note(ctx, u.id, deadletter.Done, freed); err != nil {
		return err
	}

	t.count(u)

	return nil
}

func (t *target) count(u *unit) {
	t.Replayed += int64(len(u.letters) - len(u.failed))
	for _, f := range u.failed {
		t.fail(f.id, f.reason)
	}
}

// finish publishes a unit that is claimed, and of which any part may be stored.
func (t *target) finish(ctx context.Context, id string, ids []deadletter.ID) error {
	err := t.table.Resume(ctx, id)
	if err == nil {
		if _, err = t.journal.note(ctx, id, deadletter.Done, nil); err == nil {
			t.Replayed += int64(len(ids))
		}
	}

	if !errors.Is(err, sink.ErrRebuild) {
		return err
	}

	u, claimed := &unit{id: id, letters: map[position]*deadletter.Stored{}}, map[deadletter.ID]bool{}
	for _, id := range ids {
		claimed[id] = true
	}

	err = t.readLetters(ctx, func(letter *deadletter.Stored) error {
		if claimed[letter.ID()] && u.letters[positionOf(letter)] == nil {
			u.letters[positionOf(letter)] = keep(letter)
		}

		return nil
	})
	if err != nil {
		return err
	}

	rows, err := t.readBack(ctx)
	if err != nil {
		return err
	}

	u.whole = !rows.Positioned()

	return t.republish(ctx, u)
}

// keepClaimed fails all of a unit's letters and leaves its claim open. Freeing those that are
// refused would send them again under another token, and sending the rest would use this one up.
func (t *target) keepClaimed(u *unit) {
	first := u.failed[0]
	reason := fmt.Errorf("an interrupted replay may have stored it, and can be finished only with a table and a configuration that take %s offset %d: %w",
		first.id.Partition, first.id.Offset, first.reason)
	for _, letter := range slices.SortedFunc(maps.Values(u.letters), inOrder) {
		t.fail(letter.ID(), reason)
	}
}

// republish builds a claimed unit again. Letters that failed before the claim are no part of it, whatever the table is like now.
func (t *target) republish(ctx context.Context, u *unit) (err error) {
	claimed := map[deadletter.ID]bool{}
	for _, id := range t.journal.Unfinished()[u.id] {
		claimed[id] = true
	}

	maps.DeleteFunc(u.letters, func(_ position, letter *deadletter.Stored) bool {
		if !claimed[letter.ID()] && len(claimed) > 0 {
			t.fail(letter.ID(), errors.New("the table changed during the replay; run it again"))
		}

		return !claimed[letter.ID()]
	})

	for range maxTries {
		if err = t.build(ctx, u); err == nil && u.whole && len(u.failed) > 0 {
			t.keepClaimed(u)
		} else if err == nil {
			err = t.publish(ctx, u, true)
		}

		u.close()

		if !errors.Is(err, sink.ErrStale) {
			break
		}
	}

	return err
}
