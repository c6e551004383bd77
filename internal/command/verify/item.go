package verify

import (
	"cmp"

	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
)

// position is where a record is in Kafka. Its partition is an index in comparison.partitions.
type position struct {
	partition uint32
	offset    int64
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.partition, other.partition), cmp.Compare(p.offset, other.offset))
}

// flags are what is known of an item besides its values.
type flags uint16

const (
	// outside is a record beyond the range, read only because it may account for a row.
	outside flags = 1 << iota
	// deadLettered is a record that has a dead letter, and replayed one whose dead letter was delivered.
	deadLettered
	replayed
	// skipRequested is a record that was named to sinkd skip.
	skipRequested
	// discarded is a dead letter that an operator has given up.
	discarded
	// givesNoRow is a record that is right to give no row.
	givesNoRow
	// refused is a record that the table cannot take, for the reason in its note.
	refused
	// superseded is a record that gave way to another of its key.
	superseded
	// displaced is a change whose row has given way to one of another record key.
	displaced
	// deletes is a change after which its key must have no row.
	deletes
	// truncated is a change whose row a truncate has removed.
	truncated
	// truncates is a truncate at the source.
	truncates
	// inFlight is a record past the committed offset, which may or may not have been published.
	inFlight
	// positioned is a row that has been given a position.
	positioned
)

// A record's cell can have these marks besides those of package batch.
const (
	// unknown is matched by any value.
	unknown batch.Mark = 0xFF - iota
	// unchanged has the value of the key's change before.
	unchanged
)

// item is a record or a row.
type item struct {
	key [16]byte
	// version orders the changes of a key. It is zero for anything else.
	version uint64
	position
	flags
	timestamp int64
	cells     []readback.Cell
	note      string
	// plainKey is the digest of a change's record key, or 0 if that is not plain.
	plainKey uint64
	// routes are the other tables that a record has rows in. A queue does not keep them.
	routes []string
}

func (f flags) has(some flags) bool { return f&some != 0 }

// needsRow reports whether the table is wrong to lack the record.
func (f flags) needsRow() bool {
	return !f.has(outside|givesNoRow|superseded|deletes) && !f.excused()
}

// excused reports whether a dead letter or a skip explains why a record has had no effect on the table.
func (f flags) excused() bool { return f.has(deadLettered|skipRequested) && !f.has(replayed) }

func (it *item) copyFrom(other *item) {
	cells := append(it.cells[:0], other.cells...)
	*it = *other
	it.cells = cells
}
