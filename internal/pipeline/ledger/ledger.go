// Package ledger is the delivery state that sinkd keeps in a consumer group's
// commit metadata, and the rules for reading it. It does no I/O.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// The versions are stored. An entry has the lowest that is read rightly, so that releases can share a group.
const (
	plainVersion = 1
	// guardedVersion stops an earlier release, which would publish an intent with Parts to one table, or read on while Replacing.
	guardedVersion = 2
)

// ErrNewer is metadata that this release must not guess at.
var ErrNewer = errors.New("a later release of sinkd wrote it; upgrade this instance")

// Commit is what Kafka stores for a partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Entry is a partition's delivery state.
type Entry struct {
	// Offset is the first record that is neither published nor set aside.
	Offset  int64 `json:"-"`
	Version int   `json:"sinkd"`
	// TopicID tells a recreated topic from the one that Offset belongs to.
	TopicID string `json:"topic_id,omitempty"`
	// ClusterID tells a mirrored topic from a recreated one.
	ClusterID string `json:"cluster_id,omitempty"`
	// Mark is that of the records just before Offset.
	Mark records.Mark `json:"mark,omitzero"`
	// Moved is set if another program has changed the offset and kept the metadata.
	Moved bool `json:"-"`
	// Replacing is set while a rewind removes the rows from Offset on. The partition must not be read meanwhile.
	Replacing bool `json:"replacing,omitempty"`
	// Open is the unit that may be in the middle of being published.
	Open *Intent `json:"open,omitempty"`
	// Done lists published units that other partitions may still have open.
	Done []string `json:"done,omitempty"`
	// DoubtUntil is the end of an intent that was discarded. A unit that an
	// operator's partial rewind broke looks the same, and may have been published.
	DoubtUntil int64 `json:"doubt_until,omitempty"`
	// Clock is the last version given to change data before Offset, or 0 if that is not known.
	Clock uint64 `json:"clock,omitempty"`
}

// Intent is one partition's share of a unit.
type Intent struct {
	ID         string `json:"id"`
	Partitions int    `json:"partitions"`
	From       int64  `json:"from"`
	To         int64  `json:"to"`
	// At is when the unit was intended, in Unix milliseconds.
	At int64 `json:"at"`
	// Rules is a hash of all that decided which tables the rows go to.
	Rules string `json:"rules,omitempty"`
	// Parts is the number of tables that a unit has rows for, and 0 unless its pipeline shapes records.
	Parts int `json:"parts,omitempty"`
	Tally
	Clock Clock `json:"clock,omitzero"`
	// Mark is that of the records just before To.
	Mark records.Mark `json:"mark,omitzero"`
}

// emptyAt returns the intent for a partition whose records are gone.
func (i Intent) emptyAt(offset int64) *Intent {
	i.From, i.To, i.Tally, i.Clock = offset, offset, Tally{}, Clock{}
	i.Mark = records.Mark{}

	return &i
}

// After returns the entry once a span has been delivered. If it was intended, the entry lists its unit as done.
func (e Entry) After(span *Intent) Entry {
	e.Offset, e.Mark, e.Clock = span.To, span.Mark, max(e.Clock, span.Clock.To)

	if span.Partitions > 0 {
		e.Done = append(slices.Clone(e.Done), span.ID)
	}

	return e
}

// Clock lets a rebuild give change data the versions that it had.
type Clock struct {
	// From is the last version before the span, and To the last in it.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	// Now is the time, in Unix milliseconds, against which timestamps were found to be in the future.
	Now int64 `json:"now"`
}

// Tally is what became of a span's records.
type Tally struct {
	Rows     int64 `json:"rows,omitempty"`
	Dead     int64 `json:"dead,omitempty"`
	Skipped  int64 `json:"skipped,omitempty"`
	Filtered int64 `json:"filtered,omitempty"`
	// DeadSum is a checksum of the dead letters' offsets. A rebuild that finds the same need not send them again.
	DeadSum uint32 `json:"dead_sum,omitempty"`
}

// AddDead counts a dead letter.
func (t *Tally) AddDead(offset int64) {
	t.Dead++
	mixed := uint64(offset+1) * 0x9e3779b97f4a7c15
	t.DeadSum += uint32((mixed ^ mixed>>32) * 0xd6e8feb86659fd93 >> 32)
}

// stored is an entry as the metadata has it.
type stored struct {
	Entry
	// WrittenAt repeats the offset, so that a change by another program shows.
	WrittenAt int64 `json:"offset,omitempty"`
}

// notesOrigin is false for an entry of release 797033f, which also lacks WrittenAt.
func (e Entry) notesOrigin() bool { return e.ClusterID != "" || e.Mark != records.Mark{} }

// Position returns where reading goes on.
func (e Entry) Position() records.Position { return records.Position{Offset: e.Offset, Mark: e.Mark} }

// Reach returns the end of all that has been read: of the open intent, if there is one.
func (e Entry) Reach() records.Position {
	if e.Open != nil {
		return records.Position{Offset: e.Open.To, Mark: e.Open.Mark}
	}

	return e.Position()
}

// RestartedAt returns the entry for a partition whose records are all gone. An intent stays, since its unit's other partitions count on it.
func (e Entry) RestartedAt(offset int64) Entry {
	e.Offset, e.Mark, e.DoubtUntil = offset, records.Mark{}, 0

	if e.Open != nil {
		e.Open = e.Open.emptyAt(offset)
	}

	return e
}

// TruncatedAt returns the entry for a partition that has lost its records from cut on. An intent keeps what is left of its range.
func (e Entry) TruncatedAt(cut records.Position) Entry {
	e.DoubtUntil = min(e.DoubtUntil, cut.Offset)

	if cut.Offset <= e.Offset {
		e.Offset, e.Mark = cut.Offset, cut.Mark
	}

	if e.Open != nil {
		open := *e.Open
		open.From, open.To, open.Mark = e.Offset, cut.Offset, cut.Mark
		e.Open = &open
	}

	return e
}

// Commit encodes the entry.
func (e Entry) Commit() Commit {
	e.Version = plainVersion
	if e.Replacing || e.Open != nil && e.Open.Parts > 0 {
		e.Version = guardedVersion
	}

	// Doubt ends once the offset has passed it.
	if e.DoubtUntil <= e.Offset {
		e.DoubtUntil = 0
	}

	metadata := stored{Entry: e}
	if e.notesOrigin() {
		metadata.WrittenAt = e.Offset
	}

	text, err := json.Marshal(metadata)
	if err != nil {
		panic(err) // an Entry holds only numbers and strings
	}

	return Commit{Offset: e.Offset, Metadata: string(text)}
}

// Group is the entries of a whole consumer group, read at one moment.
type Group map[records.Partition]Entry

// Decode reads a group's commits. Metadata that another program wrote counts as none.
func Decode(commits map[records.Partition]Commit) (Group, error) {
	group := make(Group, len(commits))
	for p, commit := range commits {
		var metadata stored
		err := json.Unmarshal([]byte(commit.Metadata), &metadata)

		e := metadata.Entry

		if e.Version > guardedVersion {
			return nil, fmt.Errorf("%s has commit metadata of version %d: %w", p, e.Version, ErrNewer)
		}

		if err != nil || e.Version == 0 {
			e = Entry{}
		}

		// A tool that moved the offset and kept the metadata has overruled the intent.
		e.Offset = commit.Offset
		if e.Open != nil && e.Open.From != e.Offset {
			e.Open = nil
		}

		if e.notesOrigin() && metadata.WrittenAt != e.Offset {
			e.Moved, e.Mark = true, records.Mark{}
		}

		group[p] = e
	}

	return group, nil
}

// Verdict is what to do about an open intent.
type Verdict int

const (
	// Discard is for a unit that never had all its intents, so was never published and never can be.
	Discard Verdict = iota
	// Publish is for a unit that may or may not have been published.
	Publish
	// Finish is for a unit that was published.
	Finish
)

// Judge decides a unit's fate, and lists the partitions that have it open, in order.
func (g Group) Judge(id string) (Verdict, []records.Partition) {
	var open []records.Partition
	done := false
	for p, e := range g {
		if e.Open != nil && e.Open.ID == id {
			open = append(open, p)
		}

		done = done || slices.Contains(e.Done, id)
	}

	slices.SortFunc(open, records.Partition.Compare)

	switch {
	case done:
		return Finish, open
	case len(open) > 0 && len(open) == g[open[0]].Open.Partitions:
		return Publish, open
	default:
		return Discard, open
	}
}

// StillOpen returns those of the units that some partition has open.
func (g Group) StillOpen(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		for _, e := range g {
			if e.Open != nil && e.Open.ID == id {
				return false
			}
		}

		return true
	})
}
