package deliver

import (
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Journal keeps one unit's intent where whoever comes next will find it.
type Journal interface {
	// Intend makes the intent durable. Nothing is published unless it succeeds.
	Intend(ctx context.Context) error
	// Fence is called as late as a write can be abandoned. It fails if somebody else may have taken the unit over.
	Fence(ctx context.Context) error
	// SetAside deals with rows that a table has refused. If it succeeds, the rest are published without them.
	SetAside(ctx context.Context, refused *sink.RefusedError) error
	// Finish notes that every part has been published.
	Finish(ctx context.Context) error
}

// Confirmer is a Journal whose Fence may rely on a recent answer.
type Confirmer interface {
	// Confirm is Fence with a new request each time.
	Confirm(ctx context.Context) error
}

// ErrFinished is for Intend or Fence to return if somebody else has published the whole unit.
var ErrFinished = errors.New("another has finished the unit")

// Publish intends a staged unit, publishes all of its parts, and finishes it.
// After an error the intent may be open, and the unit must be resumed or built again under the same id.
func (u *Unit) Publish(ctx context.Context, journal Journal) error {
	if err := u.intendAndWrite(ctx, journal); err != nil && !errors.Is(err, ErrFinished) {
		return err
	}

	return journal.Finish(ctx)
}

func (u *Unit) intendAndWrite(ctx context.Context, journal Journal) error {
	if err := journal.Intend(ctx); err != nil {
		return err
	}

	for _, part := range u.FilledParts() {
		if err := u.write(ctx, part, journal); err != nil {
			return err
		}

		// The next unit can use this part's buffers while the other parts are written.
		part.Close()
	}

	return nil
}

// write publishes one part, again and again while the table refuses some of its rows.
func (u *Unit) write(ctx context.Context, part *Part, journal Journal) error {
	attempt := sink.Attempt{InDoubt: u.InDoubt, Fence: func() error { return journal.Fence(ctx) }}
	if confirmer, ok := journal.(Confirmer); ok {
		attempt.Confirm = func() error { return confirmer.Confirm(ctx) }
	}

	for {
		err := part.Session.observer.Step("publish", func() error { return part.Publish(ctx, attempt) })

		refused, ok := errors.AsType[*sink.RefusedError](err)
		if !ok {
			u.written = u.written || !errors.Is(err, sink.ErrStale)
			return err
		}

		u.written = u.written || refused.Written
		attempt.InDoubt = attempt.InDoubt || refused.Written

		part.noteRefusals(refused.Rows)

		if err := journal.SetAside(ctx, refused); err != nil {
			return err
		}
	}
}

// noteRefusals counts rows, and makes their reasons name a routed table as those of decoding do.
func (p *Part) noteRefusals(rows []sink.Refusal) {
	p.Refused += len(rows)

	if route := p.Session.Route; route != decode.DefaultRoute {
		for i := range rows {
			rows[i].Reason = "table " + route + ": " + rows[i].Reason
		}
	}
}

// Resume publishes an intended unit from what its tables have staged. The sessions must include all that it has parts in.
// It returns sink.ErrRebuild if the tables stage nothing durable.
func Resume(ctx context.Context, id string, parts int, sessions []*Session) error {
	var missing error

	for _, session := range sessions {
		err := session.observer.Step("publish", func() error { return session.Table.Resume(ctx, id) })

		// A table that the unit did not touch answers as one that has lost its part does. Only the count tells them apart.
		if _, blocked := errors.AsType[*sink.BlockedError](err); blocked {
			missing = errors.Join(missing, err)
			continue
		}

		if err != nil {
			return err
		}

		parts--
		if parts <= 0 {
			return nil
		}
	}

	if missing == nil {
		return sink.ErrRebuild
	}

	return missing
}
