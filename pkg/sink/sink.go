// Package sink is the contract between delivery and a destination.
//
// Rows travel in units. A unit is filled, staged, and published under an id
// that Kafka's commit metadata records in between. After any error the caller
// closes the unit and starts again from that metadata, so a sink never retries.
package sink

import (
	"context"
	"errors"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Table is one table of a destination. One unit may be filled while the one
// before it is staged and published, and Describe may be called beside both.
type Table interface {
	ddl.Dialect

	// Describe reads the table as it is now.
	Describe(ctx context.Context) (Description, error)

	// Apply makes changes that were worked out from a description, creating the
	// table if that found none. It never narrows or drops what another instance
	// has added since: it returns ErrStale instead. No unit is open meanwhile.
	Apply(ctx context.Context, from Description, changes []ddl.Change) error

	// Statements returns what Apply would run, or an operator could.
	Statements(from Description, changes []ddl.Change) []string

	// Begin opens a unit for batches that were built for the description's columns.
	Begin(id UnitID, layout Description) Unit

	// Resume finishes publishing a unit that was staged, perhaps by another
	// process. It may be repeated, also at the same time. A destination that
	// stages nothing durable returns ErrRebuild.
	Resume(ctx context.Context, id string) error

	// Staged lists the units of this consumer group that have left anything staged.
	Staged(ctx context.Context) ([]UnitID, error)

	// Discard removes what is staged for a unit that will never be published.
	Discard(ctx context.Context, id UnitID) error
}

// Description is a table at one moment.
type Description struct {
	// Columns is never nil; it has no fields if the table does not exist. Its identity is the table's name.
	Columns *schema.Schema
	Exists  bool
	// Revision is opaque. It differs between two tables that have had the same name, even if all else here is equal.
	// A sink whose tables cannot be replaced may leave it empty.
	Revision string
	// Managed is set if sinkd created the table.
	Managed bool
	// Caveat is empty if publishing a unit twice stores it once. Otherwise it says why not, and how to mend that.
	Caveat string
	// Portable is set if the table takes only the types and names that the common engines of a data lake all read.
	Portable bool
	// Replacing is nil unless rows of one key replace each other.
	Replacing *Replacing
}

// Replacing says how a table keeps one row for each key. All its parts name columns.
type Replacing struct {
	// Version picks the row that stays, and Deleted hides it. Either may be empty.
	Version, Deleted string
	// Identity is what the key holds whole, and Sorted all that it depends on.
	Identity, Sorted []string
	// Placed is what a row's partition and shard depend on.
	Placed []string
}

// UnitID names a unit.
type UnitID struct {
	// ID is random, and safe in a path.
	ID string
	// Topic and Partition are where the unit's first row came from. Whoever
	// owns that partition knows whether the unit can still be published.
	Topic     string
	Partition int32
}

// Span is the offsets [From, To) of one partition.
type Span struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Unit is a set of rows that becomes visible once, however often it is published.
type Unit interface {
	// Append adds all of rows, and retains their batch if it still needs it.
	Append(ctx context.Context, rows batch.Rows) error

	// Room returns how many of the leading rows fit within the unit's limits.
	// An empty unit has room for at least one.
	Room(rows batch.Rows) int

	// Full reports whether a limit has been reached.
	Full() bool

	// MaxAge is how long after its first record the unit should end.
	MaxAge() time.Duration

	// Size returns the bytes of memory that the unit holds.
	Size() int

	// Stage makes the unit ready to publish, with nothing visible to readers. After any error it is not staged.
	Stage(ctx context.Context, spans []Span) error

	// Publish makes the rows visible, and durable when it returns nil. After a
	// *RefusedError it may be called again, and then leaves those rows out.
	Publish(ctx context.Context, attempt Attempt) error

	// Close frees the unit's memory. It removes nothing that a successful Stage left.
	Close()
}

// Attempt is what the caller knows about one call of Publish.
type Attempt struct {
	// InDoubt is set if some or all of the rows may have been published before.
	InDoubt bool
	// Fence, if not nil, is called as late as the write can still be abandoned, and abandons it by failing.
	Fence func() error
	// Confirm, if not nil, is a Fence that trusts no earlier answer: success proves that the unit was still the caller's during the call.
	Confirm func() error
}

var (
	// ErrRebuild asks for a unit to be built again from Kafka, and published in doubt.
	ErrRebuild = errors.New("the unit must be rebuilt")
	// ErrStale says that the table is no longer as it was described.
	ErrStale = errors.New("the table has changed")
	// ErrTooLarge says that the destination ran out of memory, so later units should be smaller.
	ErrTooLarge = errors.New("the unit is too large for the destination")
)

// BlockedError is a failure that needs an operator. Any other error is taken for an outage.
type BlockedError struct {
	// Reason is one lower-case word or two joined by an underscore; it labels sinkd_blocked.
	Reason string
	// Remedy says what the operator can do.
	Remedy string
	Err    error
}

func (e *BlockedError) Error() string { return e.Err.Error() + "; " + e.Remedy }
func (e *BlockedError) Unwrap() error { return e.Err }

// Refusal is a row that only the destination could see was bad.
type Refusal struct {
	Topic     string
	Partition int32
	Offset    int64
	Reason    string
	// Version is the row's, if it is change data.
	Version uint64
}

// RefusedError lists the rows that stop a unit from being published.
type RefusedError struct {
	Rows []Refusal
	// Written is set unless it is certain that the attempt stored nothing.
	Written bool
}

func (e *RefusedError) Error() string { return "the destination refused a row: " + e.Rows[0].Reason }
