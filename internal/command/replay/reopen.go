package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

// Reopener keeps the journal true while a rewind removes the rows of replayed letters.
type Reopener struct {
	Options Options
	Note    deadletter.Note
}

var errUnsettled = errors.New("a replay of these records' dead letters is unfinished, and would store them a second time; " +
	"let it end, or run sinkd dead-letter replay to finish it")

// CheckSettled fails if a replay may yet store one of the letters.
func (r Reopener) CheckSettled(ctx context.Context, chosen func(deadletter.ID) bool) error {
	j, err := openJournal(ctx, r.Options)
	if err != nil {
		return err
	}
	defer j.close()

	return j.checkSettled(chosen)
}

// Reopen lets the letters be replayed again.
func (r Reopener) Reopen(ctx context.Context, chosen func(deadletter.ID) bool) error {
	j, err := openJournal(ctx, r.Options)
	if err != nil {
		return err
	}
	defer j.close()

	if err := j.checkSettled(chosen); err != nil {
		return err
	}

	replayed := slices.DeleteFunc(slices.Collect(j.AllReplayed()), func(id deadletter.ID) bool { return !chosen(id) })
	slices.SortFunc(replayed, func(a, b deadletter.ID) int { return a.Partition.Compare(b.Partition) })

	for ids := range slices.Chunk(replayed, maxLetters) {
		if err := j.write(ctx, j.NotedEntry(newID(), deadletter.Reopen, ids, r.Note)); err != nil {
			return err
		}
	}

	return nil
}

func (j *journal) checkSettled(chosen func(deadletter.ID) bool) error {
	for _, claimed := range j.Unfinished() {
		if slices.ContainsFunc(claimed, chosen) {
			return errUnsettled
		}
	}

	return nil
}
