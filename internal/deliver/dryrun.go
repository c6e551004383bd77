package deliver

import (
	"context"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// DryRun is a table of which only the description changes. A session on it does what it would do to the real one.
type DryRun struct {
	sink.Table
	// Now is the table as the changes so far would leave it.
	Now sink.Description
	// Planned are the statements that would have been run, and Alterations the changes to the table once it existed.
	Planned     []string
	Alterations []ddl.Change
}

// Describe implements sink.Table.
func (d *DryRun) Describe(context.Context) (sink.Description, error) { return d.Now, nil }

// Apply implements sink.Table.
func (d *DryRun) Apply(_ context.Context, from sink.Description, changes []ddl.Change) error {
	d.Planned = append(d.Planned, d.Statements(from, changes)...)
	d.Now.Columns = schema.New(from.Columns.Identity(), ddl.Apply(from.Columns.Fields(), changes))

	if from.Exists {
		d.Alterations = append(d.Alterations, changes...)
		return nil
	}

	d.Now.Exists, d.Now.Managed = true, true

	if previewer, ok := d.Table.(feature.Previewer); ok {
		d.Now = previewer.Preview(d.Now)
	}

	return nil
}
