package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/pkg/sink"
)

// target is one table with those that its routes name, and the letters that wait for its next unit.
type target struct {
	*replayer
	id, name string
	topics   []string
	tables   *deliver.Tables
	pending  map[position]*deadletter.Stored
}

func (r *replayer) target(topic string) (*target, error) {
	id := r.destination.ID(topic)

	t := r.targets[id]
	if t == nil {
		t = &target{replayer: r, id: id, name: r.destination.Name(topic), pending: map[position]*deadletter.Stored{}}
		t.tables = deliver.NewTables(r.destination, topic, r.codec, deliver.PolicyOf(r.Config), deliver.NewLog(r.Log.With(zap.String("table", t.name))))
		r.targets[id] = t
	}

	if !slices.Contains(t.topics, topic) {
		t.topics = append(t.topics, topic)
		t.tables.ReadFrom(r.kafka, t.topics)
	}

	return t, nil
}

// maxTries bounds the attempts that others' changes to the table, or their claims, can undo.
const maxTries = 20

func isStale(err error) bool {
	return errors.Is(err, sink.ErrStale) || errors.Is(err, deliver.ErrNoEffect)
}

// flush delivers the pending letters.
func (t *target) flush(ctx context.Context) (err error) {
	defer clear(t.pending)

	for range maxTries {
		t.dropTaken()

		if len(t.pending) == 0 {
			return nil
		}

		c := t.newClaim(t.newUnitID(), t.pending)
		err = c.deliver(ctx)

		// Once it is claimed, the unit must be finished under its own id.
		if isStale(err) && t.journal.State(c.ID) == deadletter.Claim {
			err = c.republish(ctx)
			break
		}

		if !isStale(err) && !errors.Is(err, errLostClaim) {
			break
		}
	}

	if err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}

	return nil
}

// dropTaken leaves out the pending letters that another replay has claimed meanwhile.
func (t *target) dropTaken() {
	for at, letter := range t.pending {
		if t.journal.Taken(letter.ID()) {
			delete(t.pending, at)
			t.AlreadyDelivered++
		}
	}
}

// finish publishes a unit that is claimed, and of which any part may be stored.
func (t *target) finish(ctx context.Context, unitID string, ids []deadletter.ID) error {
	err := t.resume(ctx, unitID)
	if errors.Is(err, sink.ErrRebuild) {
		return t.rebuild(ctx, unitID, ids)
	}

	if err != nil {
		return err
	}

	if _, err := t.journal.note(ctx, unitID, deadletter.Done, nil); err != nil {
		return err
	}

	t.Replayed += int64(len(ids))

	return nil
}

// resume publishes what is staged of a unit. All of its parts were staged before it was claimed.
func (t *target) resume(ctx context.Context, unitID string) error {
	// That one table has the unit would say nothing of the others.
	if !t.tables.OpensAllParts() {
		return sink.ErrRebuild
	}

	if err := t.tables.OpenStaged(ctx); err != nil {
		return err
	}

	return deliver.Resume(ctx, unitID, t.journal.Parts(unitID), t.tables.Sessions())
}

func (t *target) rebuild(ctx context.Context, unitID string, ids []deadletter.ID) error {
	if _, rules, _ := strings.Cut(unitID, "-"); rules != t.rules() {
		return errOtherRules
	}

	c, claimed := t.newClaim(unitID, map[position]*deadletter.Stored{}), setOf(ids)

	err := t.readLetters(ctx, func(letter *deadletter.Stored) error {
		if claimed[letter.ID()] && c.letters[positionOf(letter)] == nil {
			c.letters[positionOf(letter)] = keep(letter)
		}

		return nil
	})
	if err != nil {
		return err
	}

	rows, err := t.readBack(ctx, decode.DefaultRoute)
	if err != nil {
		return err
	}

	c.indivisible = !rows.Positioned() || t.codec.Shaping != nil

	return c.republish(ctx)
}

func setOf(ids []deadletter.ID) map[deadletter.ID]bool {
	set := make(map[deadletter.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}

	return set
}

// sweep discards what replays staged but never claimed. One that is still at work then loses its claim, and starts again.
func (t *target) sweep(ctx context.Context) error {
	if err := t.tables.OpenStaged(ctx); err != nil {
		return err
	}

	for _, session := range t.tables.Sessions() {
		if err := t.sweepTable(ctx, session.Table); err != nil {
			return err
		}
	}

	return nil
}

func (t *target) sweepTable(ctx context.Context, table sink.Table) error {
	staged, err := table.Staged(ctx)
	if err != nil {
		return err
	}

	for _, id := range staged {
		state := t.journal.State(id.ID)
		if state == "" {
			if state, err = t.journal.note(ctx, id.ID, deadletter.Abandon, nil); err != nil {
				return err
			}
		}

		if state == deadletter.Claim {
			continue
		}

		if err := table.Discard(ctx, id); err != nil {
			return err
		}
	}

	return nil
}
