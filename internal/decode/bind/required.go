package bind

import "github.com/sinkd/sinkd/pkg/batch"

// requiredField notes that a field in schema.required has a value.
type requiredField struct {
	batch.Appender
	row   *Row
	index int
}

func (f *requiredField) given(err error) error {
	f.row.given[f.index] = true
	return err
}

func (f *requiredField) Bool(v bool) error        { return f.given(f.Appender.Bool(v)) }
func (f *requiredField) Int(v int64) error        { return f.given(f.Appender.Int(v)) }
func (f *requiredField) Number(text []byte) error { return f.given(f.Appender.Number(text)) }
func (f *requiredField) Bytes(v []byte) error     { return f.given(f.Appender.Bytes(v)) }
func (f *requiredField) BeginList() error         { return f.given(f.Appender.BeginList()) }
func (f *requiredField) BeginObject() error       { return f.given(f.Appender.BeginObject()) }

func (f *requiredField) Float(v float64, bits int) error { return f.given(f.Appender.Float(v, bits)) }

func (f *requiredField) Decimal(unscaled int64, scale int) error {
	return f.given(f.Appender.Decimal(unscaled, scale))
}

func (f *requiredField) Time(ticks int64, unit batch.Unit) error {
	return f.given(f.Appender.Time(ticks, unit))
}

func (f *requiredField) Clock(ticks int64, unit batch.Unit) error {
	return f.given(f.Appender.Clock(ticks, unit))
}

// Text is no value if schema.null_values makes it null.
func (f *requiredField) Text(v []byte) error {
	nulled := f.row.Seen.Adjusted[batch.Nulled]

	err := f.Appender.Text(v)
	if f.row.Seen.Adjusted[batch.Nulled] > nulled {
		return err
	}

	return f.given(err)
}

// CheckRequired refuses the last record if it lacks a field in schema.required.
func (r *Row) CheckRequired() error {
	for i, given := range r.given {
		if !given {
			return &batch.ValueError{
				Column: r.target.mapping.required[i], Reason: "the field is null or absent, and schema.required lists it",
			}
		}
	}

	return nil
}
