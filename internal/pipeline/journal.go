package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/sink"
)

// commitJournal keeps a unit's intent in the group's commit metadata. It implements deliver.Journal.
type commitJournal struct {
	*publisher
	unit *kafkaUnit
}

func (j commitJournal) Intend(ctx context.Context) error {
	if err := j.commit(ctx, j.unit); err != nil || !j.unit.rebuilt {
		return err
	}

	// Rebuilding takes time, in which the owner of another of its partitions may have settled the unit.
	group, err := j.member.Ledger(ctx)
	if err != nil {
		return err
	}

	switch verdict, _ := group.Judge(j.unit.ID); verdict {
	case ledger.Finish:
		return deliver.ErrFinished
	case ledger.Discard:
		return errRestart
	default:
		return nil
	}
}

// Fence keeps a process that was frozen, or kept waiting, from writing for partitions that have moved on.
func (j commitJournal) Fence(ctx context.Context) error {
	// The freeze may come between a commit and its answer too.
	for time.Since(j.confirmed) >= j.pipeline.SessionTimeout/3 {
		if err := j.commit(ctx, j.unit); err != nil {
			return err
		}
	}

	return nil
}

// Confirm implements deliver.Confirmer. Kafka takes a commit only from the partitions' owner.
func (j commitJournal) Confirm(ctx context.Context) error { return j.commit(ctx, j.unit) }

func (j commitJournal) SetAside(ctx context.Context, refused *sink.RefusedError) error {
	// Another table may have the rest of such a record already, and a dead letter must have no rows.
	isSpread := func(row sink.Refusal) bool { return j.unit.spread[positionOf(row)] }

	if j.pipeline.DeadLetters == nil || slices.ContainsFunc(refused.Rows, isSpread) {
		return j.blockOnRefusal(ctx, j.unit, refused)
	}

	if err := j.letterRefusals(ctx, j.unit, refused.Rows); err != nil {
		return err
	}

	// The intent says what became of the records, for whoever counts them.
	return j.commit(ctx, j.unit)
}

// Finish leaves the commit to the publisher's next request.
func (j commitJournal) Finish(context.Context) error {
	j.uncommitted = j.unit
	j.noteRows(j.unit)

	// A first attempt this late may have been dropped for a token that a successor used up.
	// The commit then fails, and the next run must look for the rows.
	if j.unit.InDoubt || time.Since(j.confirmed) < j.pipeline.SessionTimeout/2 {
		j.published = j.unit.ID
	}

	return nil
}

// commit stores, in one request, the end of the published unit and the intent of the next. Either may be nil.
func (pub *publisher) commit(ctx context.Context, intended *kafkaUnit) error {
	finished := pub.uncommitted
	ended := finished.spansIn(pub.committed)

	entries := ledger.Group{}
	for p, span := range ended {
		entries[p] = pub.committed[p].After(span)
	}

	for p, span := range intended.spansIn(pub.committed) {
		entry, ok := entries[p]
		if !ok {
			entry = pub.committed[p]
		}

		entry.Open = span
		entries[p] = entry
	}

	if err := pub.store(ctx, entries); err != nil {
		return err
	}

	for p, span := range ended {
		entry := pub.committed[p].After(span)

		// Once all partitions are past the unit, nobody needs to learn its fate.
		if len(ended) >= span.Partitions {
			entry.Done = pub.committed[p].Done
		}

		pub.committed[p] = entry
	}

	pub.noteCommits(ended)
	pub.uncommitted = nil

	if finished != nil {
		pub.advanced.Store(true)
		pub.stalls.clear(tableStall)
		wait.Signal(pub.pipeline.progressed)
	}

	return nil
}

func (pub *publisher) store(ctx context.Context, entries ledger.Group) error {
	if len(entries) == 0 {
		return nil
	}

	sent := time.Now()

	if err := pub.Step("commit", func() error { return pub.member.Commit(ctx, entries) }); err != nil {
		return err
	}

	pub.confirmed = sent

	return nil
}
