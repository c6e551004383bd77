package bind

import (
	"errors"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/batch"
)

// ErrNoRow is what a Row returns for a record that is null.
var ErrNoRow = errors.New("the record is null")

// Row is the appender for a whole record. It serves one goroutine.
type Row struct {
	batch.Refuser
	// Builder receives the values. The caller ends each row, or rolls it back.
	Builder *batch.Builder
	// Seen is about the last record.
	Seen Seen

	target   *Target
	onIgnore func(path, why string)
}

// Seen is what a record held besides values for columns.
type Seen struct {
	// NewField is the first field that needs the table changed, if HasNew.
	NewField string
	HasNew   bool
	// Ignored counts the values that no column took.
	Ignored int
	// Unsure is set if a value was ignored for want of a column, which somebody may have added since.
	Unsure bool
}

// NewRow returns an appender for the table's rows. onIgnore hears of the fields whose values are left out.
func (t *Target) NewRow(onIgnore func(path, why string)) *Row {
	r := &Row{target: t, onIgnore: onIgnore, Refuser: batch.Refuser{Holds: "a table's row; a record must be one object"}}
	rules := t.mapping.conversion
	rules.Unknown = func(path string) batch.Appender { return r.newUnboundField(path) }
	rules.ByNameOnly = t.typedBySinkd
	r.Builder = batch.NewBuilder(t.Columns, rules)

	return r
}

// Null implements batch.Appender.
func (r *Row) Null() error { return ErrNoRow }

// BeginObject implements batch.Appender.
func (r *Row) BeginObject() error {
	r.Seen = Seen{}
	return nil
}

// EndObject implements batch.Appender.
func (r *Row) EndObject() error { return nil }

// Member implements batch.Appender.
func (r *Row) Member(name []byte) (batch.Appender, bool, error) {
	return r.bind(string(name)), true, nil
}

// bind returns the appender for a field that no column above it has taken.
func (r *Row) bind(path string) batch.Appender {
	return r.applyRules(path, r.byName(path))
}

func (r *Row) byName(path string) batch.Appender {
	t := r.target
	i := t.column(path)
	switch {
	case t.claimed(path) || i >= 0 && t.claimed(t.columns[i].Name):
		return r.ignored(path, "the settings give its column to another field, or to none")
	case i >= 0 && t.columns[i].Computed():
		return r.ignored(path, "its column is ALIAS or MATERIALIZED")
	case i >= 0 && !t.givesWay(t.columns[i]):
		return r.Builder.Column(i)
	case len(t.under(path)) > 0:
		return &dotted{unboundField: r.newUnboundField(path)}
	default:
		return r.newUnboundField(path)
	}
}

// applyRules adds what schema.exclude and schema.fields say to a field's natural appender.
func (r *Row) applyRules(path string, natural batch.Appender) batch.Appender {
	rule := r.target.mapping.rule(path)
	if rule.excluded {
		return batch.Discard
	}

	var targets []batch.Appender
	for _, name := range rule.columns {
		if i := r.target.named(name); i >= 0 && !r.target.columns[i].Computed() {
			targets = append(targets, r.Builder.Column(i))
		} else {
			targets = append(targets, r.newUnboundField(name))
		}
	}

	if lost, ok := natural.(*unboundField); !ok || len(targets) == 0 {
		if ok && rule.above {
			return &dotted{unboundField: lost}
		}

		targets = append(targets, natural)
	}

	joined := targets[0]
	for _, target := range targets[1:] {
		joined = &tee{first: joined, second: target}
	}

	if _, appliesRules := joined.(*dotted); rule.above && !appliesRules {
		return &filter{Appender: joined, row: r, path: path}
	}

	return joined
}

// unboundField takes the values of a field that has no column.
type unboundField struct {
	batch.Refuser
	row    *Row
	policy config.NewFields
	// why is set when no new column would help.
	why    string
	warned bool
}

func (r *Row) newUnboundField(path string) *unboundField {
	return &unboundField{Refuser: batch.Refuser{Column: path}, row: r, policy: r.target.newFields}
}

func (r *Row) ignored(path, why string) *unboundField {
	f := r.newUnboundField(path)
	f.policy, f.why = config.NewFieldsIgnore, why

	return f
}

func (f *unboundField) value() error {
	seen := &f.row.Seen
	switch f.policy {
	case config.NewFieldsReject:
		return &batch.ValueError{Column: f.Column, Reason: "the table has no such column, and schema.new_fields is reject; add the column, or exclude the field"}
	case config.NewFieldsAdd:
		if !seen.HasNew {
			seen.NewField, seen.HasNew = f.Column, true
		}
	default:
		seen.Ignored++
		seen.Unsure = seen.Unsure || f.why == ""

		if !f.warned {
			f.warned = true
			why := f.why
			if why == "" {
				why = "the table has no such column; add it, or set schema.new_fields to add"
			}

			f.row.onIgnore(f.Column, why)
		}
	}

	return nil
}

// empty takes null, [] and {}, which say nothing of a type and which a column added later reads as.
func (f *unboundField) empty() error {
	if f.policy == config.NewFieldsReject {
		return f.value()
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
