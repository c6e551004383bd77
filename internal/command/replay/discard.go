package replay

import (
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

// Discards counts the records whose letters a discard has chosen.
type Discards struct {
	Discarded int64 `json:"discarded"`
	// AlreadySettled were replayed or discarded before.
	AlreadySettled int64 `json:"already_settled"`
}

// Discard gives up the letters that the filter chooses, so that no replay tries them again. It can be repeated after any failure.
func Discard(ctx context.Context, o Options, note deadletter.Note) (counts Discards, err error) {
	j, err := openJournal(ctx, o)
	if err != nil {
		return counts, err
	}
	defer j.close()

	var chosen []deadletter.ID

	err = deadletter.ReadOnce(ctx, j.kafka, o.Config.DeadLetter.Topic, o.Config.Name, o.Filter, func(letter *deadletter.Stored) error {
		if id := letter.ID(); j.Taken(id) || j.Discarded(id) != nil {
			counts.AlreadySettled++
		} else {
			chosen = append(chosen, id)
		}

		return nil
	})
	if err != nil {
		return counts, err
	}

	for ids := range slices.Chunk(chosen, maxLetters) {
		if err := j.write(ctx, j.NotedEntry(newID(), deadletter.Discard, ids, note)); err != nil {
			return counts, err
		}

		counts.Discarded += int64(len(ids))
	}

	return counts, nil
}

// Reopen lets the replayed letters whose rows are being removed be replayed again.
func Reopen(ctx context.Context, o Options, note deadletter.Note, isRemoved func(deadletter.ID) bool) error {
	j, err := openJournal(ctx, o)
	if err != nil {
		return err
	}
	defer j.close()

	removed := slices.DeleteFunc(slices.Collect(j.AllReplayed()), func(id deadletter.ID) bool { return !isRemoved(id) })
	slices.SortFunc(removed, func(a, b deadletter.ID) int { return a.Partition.Compare(b.Partition) })

	for ids := range slices.Chunk(removed, maxLetters) {
		if err := j.write(ctx, j.NotedEntry(newID(), deadletter.Reopen, ids, note)); err != nil {
			return err
		}
	}

	return nil
}
