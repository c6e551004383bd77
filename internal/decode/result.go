package decode

import (
	"errors"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
)

// Result is what became of the offsets [From, To) of a segment. It must be released.
type Result struct {
	Partition records.Partition
	From, To  int64
	// Mark is the segment's.
	Mark records.Mark
	// Parts has one entry for each table that a record was meant for.
	Parts   []Part
	Bad     []Bad
	Skipped []int64
	// Filtered are the records of which a transform left no row.
	Filtered []int64
	// Multiples are the records that gave more than one row.
	Multiples []Multiple
	// Elsewhere is filled under Options.NoteOtherTables. A record that has no other rows counts as skipped.
	Elsewhere []Placement

	Ignored, Clamped int

	// If To is short of the segment's end, one of these says why.

	// Full is set if the rows take as much memory as one result may. The rest of the segment is to be decoded next.
	Full bool
	// Changes must be made to the table before the record at To is decoded again.
	Changes []ddl.Change
	// MayBeRename is set if the source's schema-change topic may yet give other changes in their place.
	MayBeRename bool
	// NeedsLayout is set if the record at To goes to a table that has no layout yet.
	NeedsLayout bool
	// Route names the table that Changes or NeedsLayout is about.
	Route string
	// Blocker is the bad record at To, under StopAtBad, or a truncate that must not become a dead letter.
	// It may also be one that cannot be read, with a *records.UnreadableError.
	Blocker *Bad
	// Err is a failure that is no record's fault.
	Err error
}

// Part is one table's share of a result.
type Part struct {
	Route string
	// Layout is what the rows were built for.
	Layout *Layout
	// Rows may be empty, but is never nil.
	Rows *batch.Batch
	// Unsure is set if something was left out that a newer description of the table might take.
	Unsure bool
	Counts bind.Counts

	// decoder is borrowed only while the segment is decoded.
	decoder *decoder
}

// Multiple is a record that has several rows, in one table or more.
type Multiple struct {
	Offset       int64
	Rows, Tables int
}

// Placement says that a record has a row in a table.
type Placement struct {
	Offset int64
	Route  string
}

// Bad is a record that cannot be stored.
type Bad struct {
	Record records.Record
	Err    error
}

// End returns the offset after the record or, if it could not be read, after all that is lost with it.
func (b *Bad) End() int64 {
	if unreadable, ok := errors.AsType[*records.UnreadableError](b.Err); ok {
		return unreadable.To
	}

	return b.Record.Offset + 1
}

// badOverhead is about what a bad record's reason takes.
const badOverhead = 512

// Size returns the memory that the record and its reason hold.
func (b *Bad) Size() int { return b.Record.Size() + badOverhead }

// Failed returns the result for a segment of which nothing was decoded.
func Failed(segment records.Segment, err error) *Result {
	return &Result{Partition: segment.Partition, From: segment.From, To: segment.From, Err: err}
}

// NeedsAdapting reports whether the table of Route must be opened or changed before decoding can go on.
func (r *Result) NeedsAdapting() bool { return r.Changes != nil || r.NeedsLayout }

// Stored returns the number of records that gave rows.
func (r *Result) Stored() (stored int) {
	for _, part := range r.Parts {
		stored += part.Rows.Len()
	}

	for _, record := range r.Multiples {
		stored -= record.Rows - 1
	}

	return stored
}

// Rows returns those of a result that was decoded for one table.
func (r *Result) Rows() *batch.Batch {
	if len(r.Parts) == 0 {
		return new(batch.Batch)
	}

	return r.Parts[0].Rows
}

// Size returns the memory that the result holds.
func (r *Result) Size() (size int) {
	for _, part := range r.Parts {
		size += part.Rows.Size()
	}

	for i := range r.Bad {
		size += r.Bad[i].Size()
	}

	return size
}

// Release gives up the result's hold on its rows.
func (r *Result) Release() {
	for _, part := range r.Parts {
		part.Rows.Release()
	}
}

// setAside notes a record that gave no row, and reports whether decoding goes on.
func (r *Result) setAside(record *records.Record, err error, stopAtBad bool) bool {
	if errors.Is(err, format.ErrNoRow) {
		r.Skipped = append(r.Skipped, record.Offset)
		return true
	}

	if errors.Is(err, shape.ErrFiltered) {
		r.Filtered = append(r.Filtered, record.Offset)
		return true
	}

	if changes, ok := errors.AsType[changesNeededError](err); ok {
		r.Changes = changes
	} else if errors.Is(err, errNoLayout) {
		r.NeedsLayout = true
	} else if halted, ok := errors.AsType[halt](err); ok {
		r.Err = halted.cause
	} else if outage, ok := errors.AsType[*format.OutageError](err); ok {
		r.Err = outage
	} else if stopAtBad || errors.Is(err, cdc.ErrSharedTruncate) {
		r.Blocker = &Bad{Record: record.Clone(), Err: err}
	} else {
		r.Bad = append(r.Bad, Bad{Record: record.Clone(), Err: err})
		return true
	}

	r.To = record.Offset

	return false
}
