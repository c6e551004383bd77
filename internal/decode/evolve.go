package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/sinkd/sinkd/internal/decode/infer"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
)

// infer shows values a record. It uses a walker of its own, so that the bound one keeps its binders.
func (d *decoder) infer(body []byte, values *infer.Value) error {
	err := d.last.shape.NewWalker().Walk(body, values)
	if _, tooManyKeys := errors.AsType[*batch.ValueError](err); tooManyKeys && d.target.Overflows() {
		return nil
	}

	return err
}

// evolve returns the changes that the record just walked asks for, or why it is bad, or nil if its overflow must do.
func (d *decoder) evolve(body []byte) error {
	seen := d.row.Seen
	var changes []ddl.Change

	var err error
	if seen.HasNew || !d.Exists {
		changes, err = d.extension(body)
	}

	if err == nil && len(changes) == 0 && seen.TooNarrow != nil {
		changes, err = d.widening(body, seen.TooNarrow)
	}

	switch {
	case err != nil:
		return d.suggestOverflow(err)
	case len(changes) > 0:
		return changesNeededError(changes)
	case d.target.Overflows() && d.Exists:
		d.row.GiveUpChange()
		return nil
	default:
		return d.suggestOverflow(&batch.ValueError{
			Column: seen.NewField, Reason: "no column can be added for this field; add one, or exclude the field",
		})
	}
}

// extension returns the changes that give a record's new fields columns.
func (d *decoder) extension(body []byte) ([]ddl.Change, error) {
	// A plan has already given a schema's fields all the columns that they can have.
	if d.target.Overflows() && d.Exists && !shape.HasUntypedFields(d.last.shape) {
		return nil, nil
	}

	values := new(infer.Value)
	if err := d.infer(body, values); err != nil {
		return nil, err
	}

	return d.target.Extend(values)
}

// withUntypedFields adds to the columns of a new table those of the fields that a transform has computed, as its key may need them.
func (d *decoder) withUntypedFields(body []byte, planned []ddl.Change) []ddl.Change {
	if d.Exists || !shape.HasUntypedFields(d.last.shape) {
		return planned
	}

	// A row that cannot have its columns is refused once the table exists.
	inferred, _ := d.extension(body)

	return slices.Concat(planned, slices.DeleteFunc(inferred, func(change ddl.Change) bool {
		return slices.ContainsFunc(planned, func(other ddl.Change) bool { return other.To.Name == change.To.Name })
	}))
}

// widening returns the change, if any, that lets the table take a value that it refused.
func (d *decoder) widening(body []byte, refused *batch.ValueError) ([]ddl.Change, error) {
	if d.last.shape.Schema() != nil {
		changes := d.last.plan.Mend(refused)
		if changes != nil || !shape.HasUntypedFields(d.last.shape) {
			return changes, nil
		}
	}

	values := new(infer.Value)
	if malformed := d.infer(body, values); malformed != nil {
		return nil, malformed
	}

	changes := d.target.Mend(values, refused)
	if changes == nil && refused.Twice {
		// Two keys that differ in case alone need a column each.
		changes, _ = d.target.Extend(values)
	}

	return changes, nil
}

// mend turns the refusal of a value into the change that would let the table take it, if there is one.
func (d *decoder) mend(body []byte, err error) error {
	refused, ok := errors.AsType[*batch.ValueError](err)
	if !ok || refused.Column == "" {
		return err
	}

	// Inference costs as much as the walk, and only ever finds a wider number or a second column.
	mayHelp := refused.TooNarrow || refused.Twice || d.last.shape.Schema() != nil
	if !d.target.Evolves() || !mayHelp {
		return d.suggestOverflow(err)
	}

	changes, malformed := d.widening(body, refused)
	if len(changes) > 0 {
		return changesNeededError(changes)
	}

	return cmp.Or(malformed, d.suggestOverflow(err))
}

// suggestOverflow adds to a refusal the remedy that serves for any value.
func (d *decoder) suggestOverflow(err error) error {
	refused, ok := errors.AsType[*batch.ValueError](err)
	if !ok || !d.target.CouldOverflow(refused.Column) {
		return err
	}

	return fmt.Errorf("%w (schema.overflow would keep it)", err)
}

// sampleSize is how many records with new fields share one change.
const sampleSize = 256

// lookAhead widens the changes that a segment's first record needs to those
// that follow it. That saves barriers, and types a column from more than one value.
func (d *decoder) lookAhead(ctx context.Context, segment records.Segment, first []ddl.Change, rows rowSource) []ddl.Change {
	values, sampled := d.sample(ctx, segment, sampleSize, rows)
	if sampled == 0 {
		return first
	}

	changes, err := d.target.Extend(values)
	if err != nil {
		// The table cannot take them all, so it gets those of as many leading records as it can.
		fitting := sort.Search(sampled, func(n int) bool {
			values, _ = d.sample(ctx, segment, n+1, rows)
			_, err := d.target.Extend(values)

			return err != nil
		})

		values, _ = d.sample(ctx, segment, max(fitting, 1), rows)
		changes, _ = d.target.Extend(values)
	}

	if len(changes) == 0 {
		return first
	}

	return changes
}

// sample infers from the leading records that have new fields, up to a number of them.
func (d *decoder) sample(ctx context.Context, segment records.Segment, size int, rows rowSource) (*infer.Value, int) {
	var first format.Shape

	values, sampled := new(infer.Value), 0
	_ = segment.Each(func(r *records.Record) bool {
		rows(ctx, r, func(body []byte) {
			if sampled == size || d.last.shape.Schema() != nil || d.last.plan.Refusal != nil {
				return
			}

			if first == nil {
				first = d.last.shape
			} else if !d.Exists && isStrangeBeside(first, d.last.shape) {
				return
			}

			err := d.row.Walk(d.last.walker, body)
			if err == nil && (d.row.Seen.HasNew || !d.Exists) && d.infer(body, values) == nil {
				sampled++
			}

			d.row.Builder.Rollback()
		})

		// If the first record needs no new field, it needs something that this search would not find.
		return sampled > 0 && sampled < size
	})

	return values, sampled
}
