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
