package feature

import (
	"context"
	"errors"
	"time"
)

// ProgressKeeper is a table beside which a backfill can keep its progress.
type ProgressKeeper interface {
	// OpenProgress is for a table that has been described. Each request goes through retry, which waits out outages.
	OpenProgress(retry func(ctx context.Context, request func() error) error) Progress
}

// Progress is one run's view of what backfills have loaded into a table.
type Progress interface {
	// Begin takes the table over from every earlier run, and returns the units that they left in doubt, newest first.
	Begin(ctx context.Context) ([]Intent, error)
	// Announce records the run as Running or Ended. It does nothing for a run that has not begun.
	Announce(ctx context.Context, state State) error
	// Silence returns for how long the newest run has announced nothing, which for one that has ended is for ever.
	Silence(ctx context.Context) (time.Duration, error)

	// Record gives all of a unit's pieces a state, or none.
	Record(ctx context.Context, unit Intent, state State) error
	// Fence goes between recording an intent and publishing it: either this run sees a later one, and
	// returns ErrSuperseded, or that one sees the intent.
	Fence(ctx context.Context) error
	// CheckTarget fails if another table has taken the name of the one whose progress this is.
	CheckTarget(ctx context.Context) error

	// Loaded returns, by URL and in order, the pieces of some files that are in the table.
	Loaded(ctx context.Context, urls []string) (map[string][]Piece, error)
	// Removal says how an operator takes a file out of a unit.
	Removal(token, url string) string
}

// ErrSuperseded ends a run that is no longer the newest.
var ErrSuperseded = errors.New("a later backfill into the table has started")

// State is that of a run or of a unit. It is stored data.
type State string

// A run is Running or Ended. A unit is Intended, and then Withdrawn or Loaded.
const (
	Running   State = "running"
	Ended     State = "ended"
	Intended  State = "intended"
	Withdrawn State = "withdrawn"
	Loaded    State = "loaded"
)

// Intent is a unit of a backfill.
type Intent struct {
	Token  string
	Pieces []Piece
}

// Piece is the rows [From, To) of one file.
type Piece struct {
	File
	From, To int64
}

// Overlaps reports whether two pieces share a row.
func (p Piece) Overlaps(q Piece) bool { return p.URL == q.URL && p.From < q.To && q.From < p.To }

// File tells a file from another that has taken its name.
type File struct {
	URL                  string
	Rows, Size, Modified int64
	Digest               string
}
