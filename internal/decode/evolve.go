package decode

import (
	"context"
	"errors"

	"github.com/sinkd/sinkd/internal/decode/infer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
)

// infer shows values a record. It uses a walker of its own, so that the bound one keeps its binders.
func (d *decoder) infer(body []byte, values *infer.Value) error {
	return d.last.shape.NewWalker().Walk(body, values)
}

// extend returns the changes that give a record's new fields columns, or why it is bad.
func (d *decoder) extend(body []byte) error {
	values := new(infer.Value)
	if err := d.infer(body, values); err != nil {
		return err
	}

	changes, err := d.target.Extend(values)
	switch {
	case err != nil:
		return err
	case len(changes) == 0:
		return &batch.ValueError{Column: d.row.Seen.NewField, Reason: "no column can be added for this field; add one, or exclude the field"}
	default:
		return changesNeededError(changes)
	}
}

// mend returns the change that lets the table take a value that it refused, or else the refusal.
func (d *decoder) mend(body []byte, err error) error {
	refused, ok := errors.AsType[*batch.ValueError](err)
	if !ok || refused.Column == "" || !d.target.Evolves() {
		return err
	}

	var changes []ddl.Change
	if d.last.shape.Schema() != nil {
		changes = d.last.plan.Mend(refused)
	} else {
		values := new(infer.Value)
		if malformed := d.infer(body, values); malformed != nil {
			return malformed
		}

		changes = d.target.Mend(values, refused)
		if changes == nil && refused.Twice {
			// Two keys that differ in case alone need a column each.
			changes, _ = d.target.Extend(values)
		}
	}

	if len(changes) > 0 {
		return changesNeededError(changes)
	}

	return err
}

// sampleSize is how many records with new fields share one change.
const sampleSize = 256

// lookAhead widens the changes that a segment's first record needs to those
// that follow it. That saves barriers, and types a column from more than one value.
func (d *decoder) lookAhead(ctx context.Context, segment records.Segment, first []ddl.Change, belongs func(*records.Record) bool) []ddl.Change {
	values, sampled := new(infer.Value), 0
	_ = segment.Each(func(r *records.Record) bool {
		if !belongs(r) {
			return true
		}

		body, err := d.open(ctx, r)
		if err == nil && d.last.shape.Schema() == nil {
			err = d.last.walker.Walk(body, d.row)
			if err == nil && (d.row.Seen.HasNew || !d.Exists) && d.infer(body, values) == nil {
				sampled++
			}

			d.row.Builder.Rollback()
		}

		// If the first record needs no new field, it needs something that this search would not find.
		return sampled > 0 && sampled < sampleSize
	})

	if changes, err := d.target.Extend(values); sampled > 0 && err == nil && len(changes) > 0 {
		return changes
	}

	return first
}
