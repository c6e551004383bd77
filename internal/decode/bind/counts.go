package bind

import "github.com/sinkd/sinkd/pkg/batch"

// Adjustments counts the values that settings have changed, by batch.Adjustment.
type Adjustments [batch.Replaced + 1]int

// Counts is what happened to the values of some stored rows, besides going into their columns.
type Counts struct {
	Adjusted Adjustments
	// Overflowed counts the values that went to the overflow, and OverflowedFields does so by path for up to maxCountedFields.
	Overflowed       int
	OverflowedFields map[string]int
	// OverflowedRows counts the rows that have any such value.
	OverflowedRows int
}

const maxCountedFields = 1024

func (a *Adjustments) add(other Adjustments) {
	for how, n := range other {
		a[how] += n
	}
}

func (c *Counts) countField(path string, n int) {
	if c.OverflowedFields == nil {
		c.OverflowedFields = map[string]int{}
	}

	if len(c.OverflowedFields) < maxCountedFields || c.OverflowedFields[path] > 0 {
		c.OverflowedFields[path] += n
	}
}
