package deadletter

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// journalVersion is stored.
const journalVersion = 1

// JournalTopic returns the topic whose first partition says which of a topic's letters have been replayed.
func JournalTopic(deadLetterTopic string) string { return deadLetterTopic + ".replays" }

// Step is what an entry of the journal says of a unit.
type Step string

// The steps. Where they contradict each other, the earlier entry wins.
const (
	// Claim gives letters to a unit, unless another has any of them. Only then may it be published.
	Claim Step = "claim"
	// Done says that a claimed unit was published, and frees the letters that it lists, which were refused.
	Done Step = "done"
	// Abandon makes sure that a unit with no claim never gets one.
	Abandon Step = "abandon"
	// Discard gives letters up. It yields to any claim, since a release that does not know it would publish that.
	Discard Step = "discard"
	// Reopen frees replayed letters whose rows have been removed.
	Reopen Step = "reopen"
)

// Note says who took a step by hand.
type Note struct {
	At  time.Time `json:"at,omitzero"`
	By  string    `json:"by,omitempty"`
	Why string    `json:"why,omitempty"`
}

type journalEntry struct {
	Version  int          `json:"sinkd"`
	Pipeline string       `json:"pipeline"`
	Unit     string       `json:"unit"`
	Step     Step         `json:"step"`
	Letters  []journalRun `json:"letters,omitempty"`
	Parts    int          `json:"parts,omitempty"`
	Note
}

type journalRun struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Records has each one's offset and timestamp.
	Records [][2]int64 `json:"records"`
}

func (e *journalEntry) ids() (ids []ID) {
	for _, run := range e.Letters {
		for _, record := range run.Records {
			ids = append(ids, ID{records.Partition{Topic: run.Topic, Index: run.Partition}, record[0], record[1]})
		}
	}

	return ids
}

// Journal is what a pipeline's replays have done. Kafka's order of its entries settles every race, so it needs no lock.
type Journal struct {
	pipeline  string
	partition records.Partition
	next      int64

	units    map[string]Step
	claims   map[string][]ID
	parts    map[string]int
	holders  map[ID]string
	discards map[ID]*Note
}

// NewJournal returns an empty journal, for Refresh to fill.
func NewJournal(deadLetterTopic, pipeline string) *Journal {
	return &Journal{
		pipeline: pipeline, partition: records.Partition{Topic: JournalTopic(deadLetterTopic)},
		units: map[string]Step{}, claims: map[string][]ID{}, parts: map[string]int{}, holders: map[ID]string{}, discards: map[ID]*Note{},
	}
}

// Entry returns the record value that notes a step.
func (j *Journal) Entry(unit string, step Step, letters []ID) []byte {
	return j.NotedEntry(unit, step, letters, Note{})
}

// NotedEntry is Entry for a step that an operator takes.
func (j *Journal) NotedEntry(unit string, step Step, letters []ID, note Note) []byte {
	return j.encode(journalEntry{Unit: unit, Step: step, Note: note}, letters)
}

// ClaimEntry is Entry for the claim of a unit that has rows for so many tables.
func (j *Journal) ClaimEntry(unit string, letters []ID, parts int) []byte {
	return j.encode(journalEntry{Unit: unit, Step: Claim, Parts: parts}, letters)
}

func (j *Journal) encode(e journalEntry, letters []ID) []byte {
	e.Version, e.Pipeline = journalVersion, j.pipeline

	for i, id := range letters {
		if i == 0 || id.Partition != letters[i-1].Partition {
			e.Letters = append(e.Letters, journalRun{Topic: id.Partition.Topic, Partition: id.Partition.Index})
		}

		run := &e.Letters[len(e.Letters)-1]
		run.Records = append(run.Records, [2]int64{id.Offset, id.Timestamp})
	}

	text, err := json.Marshal(e)
	if err != nil {
		panic(err) // an entry holds only numbers and strings
	}

	return text
}

// Refresh reads the entries that are new. It reads at least those before atLeast, which a broker that lags may not list yet.
func (j *Journal) Refresh(ctx context.Context, kafka *consumer.Cluster, atLeast int64) error {
	_, ends, err := partitionEnds(ctx, kafka, j.partition.Topic)
	if err != nil {
		return err
	}

	return kafka.EachRecord(ctx, j.partition, j.next, max(ends[j.partition], atLeast), func(r *records.Record) error {
		if err := j.apply(r.Value); err != nil {
			return &records.Error{Partition: j.partition, Offset: r.Offset, Err: err}
		}

		j.next = r.Offset + 1
		return nil
	})
}

func (j *Journal) apply(value []byte) error {
	var e journalEntry
	err := json.Unmarshal(value, &e)
	switch known := j.units[e.Unit]; {
	case e.Version > journalVersion:
		return fmt.Errorf("the entry is of version %d: %w", e.Version, ledger.ErrNewer)
	case err != nil || e.Version == 0 || e.Pipeline != j.pipeline:
	case e.Step == Discard:
		note := e.Note
		for _, id := range e.ids() {
			j.discards[id] = &note
		}
	case e.Step == Reopen:
		for _, id := range slices.DeleteFunc(e.ids(), func(id ID) bool { return !j.Replayed(id) }) {
			delete(j.holders, id)
		}
	case known == "" && e.Step == Claim && !slices.ContainsFunc(e.ids(), j.Taken):
		j.units[e.Unit], j.claims[e.Unit], j.parts[e.Unit] = Claim, e.ids(), e.Parts
		for _, id := range j.claims[e.Unit] {
			j.holders[id] = e.Unit
		}
	case known == "":
		j.units[e.Unit] = Abandon
	case known == Claim && e.Step == Done:
		j.units[e.Unit] = Done
		delete(j.claims, e.Unit)
		delete(j.parts, e.Unit)

		for _, id := range e.ids() {
			if j.holders[id] == e.Unit {
				delete(j.holders, id)
			}
		}
	}

	return nil
}

// State returns how far a unit has come, which is Abandon if its claim lost, and empty if nothing is known of it.
func (j *Journal) State(unit string) Step { return j.units[unit] }

// Unfinished returns the letters of each unit that is claimed and not done. The caller must not change them.
func (j *Journal) Unfinished() map[string][]ID { return j.claims }

// Parts returns how many tables an unfinished unit has rows for. A claim that does not say has one.
func (j *Journal) Parts(unit string) int { return max(j.parts[unit], 1) }

// Taken reports whether a letter has been replayed, or is in a unit that will be.
func (j *Journal) Taken(id ID) bool { return j.holders[id] != "" }

// Replayed reports whether a letter's row has been published.
func (j *Journal) Replayed(id ID) bool { return j.units[j.holders[id]] == Done }

// AllReplayed yields the letters whose rows have been published, in no order.
func (j *Journal) AllReplayed() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for id := range j.holders {
			if j.Replayed(id) && !yield(id) {
				return
			}
		}
	}
}

// Discarded returns who gave a letter up, or nil if nobody has, or if a replay has taken it all the same.
func (j *Journal) Discarded(id ID) *Note {
	if j.Taken(id) {
		return nil
	}

	return j.discards[id]
}

// AllDiscarded yields the letters that have been given up, in no order.
func (j *Journal) AllDiscarded() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for id := range j.discards {
			if !j.Taken(id) && !yield(id) {
				return
			}
		}
	}
}
