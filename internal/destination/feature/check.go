package feature

import (
	"context"
	"fmt"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Checker is a table that can say what would stop a pipeline, without changing anything.
type Checker interface {
	// Check returns an error for a failure that ends the checking.
	Check(ctx context.Context, plan Plan) ([]Finding, error)
	// Guarantee says what delivery to the table can promise. It contacts nothing.
	Guarantee(now sink.Description) Guarantee
}

// Rehearser is a table whose server can judge DDL without keeping anything of it.
type Rehearser interface {
	// Rehearse says whether the server would take the statements that a plan needs.
	Rehearse(ctx context.Context, plan Plan) ([]Finding, error)
}

// Plan is what a pipeline would do to a table, judging by a sample of its records.
type Plan struct {
	// Before is the table as it is, and After as the sample would leave it.
	Before, After sink.Description
	// Alterations are the changes to the table once it exists.
	Alterations []ddl.Change
	// Evolves is set if later records may change the table too.
	Evolves bool
	// Mirrors is set if the records are change data for a mirror.
	Mirrors bool
	// HasRows is set if some of the sample would be stored.
	HasRows bool
}

// Guarantee is exactly once if both of its parts are empty.
type Guarantee struct {
	// Caveat says why a record may be stored twice, and how to mend that.
	Caveat string
	// Condition is a clause that limits the promise, such as "while the server remembers an insert's token".
	Condition string
}

// Level says what a finding means for `sinkd run`.
type Level string

// The levels. With a failure, some records would not be delivered until it is mended.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failed  Level = "failed"
)

// Finding is one line, which ends with the remedy unless all is well.
type Finding struct {
	Level Level  `json:"level"`
	Text  string `json:"text"`
}

// Findingf formats a finding.
func Findingf(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Text: fmt.Sprintf(format, args...)}
}
