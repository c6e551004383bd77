package sink

import "github.com/sinkd/sinkd/pkg/schema"

// Reviewer is a Table that can tell an operator what to beware of.
type Reviewer interface {
	// Warnings is given the columns that the table has or is about to get, after a call of Describe.
	// Each warning includes its remedy.
	Warnings(columns []schema.Field) []string
}
