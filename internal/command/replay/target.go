package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/pkg/sink"
)

// target is one table, and the letters that wait for its next unit.
type target struct {
	*replayer
	id, name string
	topics   []string
	session  *deliver.Session
	pending  map[position]*deadletter.Stored
}

func (r *replayer) target(topic string) (*target, error) {
	id := r.destination.ID(topic)

	t := r.targets[id]
	if t == nil {
		table, err := r.destination.Open(topic)
		if err != nil {
			return nil, err
		}

		t = &target{replayer: r, id: id, name: r.destination.Name(topic), pending: map[position]*deadletter.Stored{}}
		t.session = deliver.NewSession(table, r.codec, deliver.PolicyOf(r.Config), deliver.NewLog(r.Log.With(zap.String("table", t.name))))
		r.targets[id] = t
	}

	if !slices.Contains(t.topics, topic) {
		t.topics = append(t.topics, topic)
		t.session.ReadFrom(r.kafka, t.topics)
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

		c := t.newClaim(newID(), t.pending)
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
	err := deliver.Resume(ctx, unitID, 1, []*deliver.Session{t.session})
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

func (t *target) rebuild(ctx context.Context, unitID string, ids []deadletter.ID) error {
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

	rows, err := t.readBack(ctx)
	if err != nil {
		return err
	}

	c.indivisible = !rows.Positioned()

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
	staged, err := t.session.Table.Staged(ctx)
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

		if err := t.session.Table.Discard(ctx, id); err != nil {
			return err
		}
	}

	return nil
}
