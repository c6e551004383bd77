package bind

import (
	"cmp"
	"fmt"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/batch"
)

// unboundField takes the values of a field that has no column.
type unboundField struct {
	batch.Refuser
	row    *Row
	policy config.NewFields
	// why is set when no new column would help.
	why string
	// excluded keeps the values out of the overflow too.
	excluded bool
	// noRoom is set if the policy would add a column, and the table has as many as it may.
	noRoom bool
	warned bool
}

func (r *Row) newUnboundField(path string) *unboundField {
	t := r.target
	mayBeRename := len(t.mapping.earlierNames(path)) > 0

	return &unboundField{Refuser: batch.Refuser{Column: path}, row: r, policy: t.newFields, noRoom: t.full && !mayBeRename}
}

func (r *Row) ignored(path, why string) *unboundField {
	f := r.newUnboundField(path)
	f.policy, f.why = config.NewFieldsIgnore, why

	return f
}

func (f *unboundField) overflows() bool {
	return f.row.overflow != nil && !f.excluded && f.policy != config.NewFieldsReject
}

// wantsColumn reports whether a value is a reason to try changing the table.
func (f *unboundField) wantsColumn() bool { return f.mayGetColumn() && !f.row.unplaceable[f.Column] }

func (f *unboundField) mayGetColumn() bool { return f.policy == config.NewFieldsAdd && !f.noRoom }

func (f *unboundField) value() error {
	if f.overflows() {
		f.row.overflow.note(noColumn)
	}

	switch {
	case f.policy == config.NewFieldsReject:
		return f.reject()
	case f.wantsColumn():
		f.row.noteNew(f.Column)
	case f.overflows():
	case f.policy == config.NewFieldsAdd:
		return f.row.target.tooManyColumns(f.Column)
	default:
		f.ignore()
	}

	return nil
}

func (f *unboundField) reject() error {
	if f.row.overflow != nil {
		f.row.overflow.note(rejected)
	}

	return &batch.ValueError{
		Column: f.Column, Reason: "the table has no such column, and schema.new_fields is reject; add the column, or exclude the field",
	}
}

func (t *Target) tooManyColumns(path string) error {
	return &batch.ValueError{Column: path, Reason: fmt.Sprintf(
		"the table would have more than schema.max_columns (%d); raise that, or give the field a Map or JSON column", t.mapping.maxColumns)}
}

func (f *unboundField) ignore() {
	seen := &f.row.Seen
	seen.Ignored++
	seen.Unsure = seen.Unsure || f.why == ""

	if !f.warned {
		f.warned = true
		why := cmp.Or(f.why, "the table has no such column; add it, set schema.new_fields to add, or set schema.overflow")
		f.row.onIgnore(f.Column, why)
	}
}

// empty takes null, [] and {}, which say nothing of a type and which a column added later reads as.
func (f *unboundField) empty() error {
	if f.policy == config.NewFieldsReject {
		return f.reject()
	}

	return nil
}

func (f *unboundField) Null() error                   { return f.empty() }
func (f *unboundField) BeginList() error              { return f.empty() }
func (f *unboundField) BeginObject() error            { return f.empty() }
func (f *unboundField) EndList() error                { return nil }
func (f *unboundField) EndObject() error              { return nil }
func (f *unboundField) Bool(bool) error               { return f.value() }
func (f *unboundField) Int(int64) error               { return f.value() }
func (f *unboundField) Float(float64, int) error      { return f.value() }
func (f *unboundField) Decimal(int64, int) error      { return f.value() }
func (f *unboundField) Number([]byte) error           { return f.value() }
func (f *unboundField) Text([]byte) error             { return f.value() }
func (f *unboundField) Bytes([]byte) error            { return f.value() }
func (f *unboundField) Time(int64, batch.Unit) error  { return f.value() }
func (f *unboundField) Clock(int64, batch.Unit) error { return f.value() }

func (f *unboundField) Element() (batch.Appender, error)            { return batch.Discard, f.value() }
func (f *unboundField) Member([]byte) (batch.Appender, bool, error) { return f, false, nil }
