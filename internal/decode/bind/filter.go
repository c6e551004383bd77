package bind

import (
	"cmp"

	"github.com/sinkd/sinkd/pkg/batch"
)

// filter applies schema.exclude and schema.fields inside a value that goes to one column.
type filter struct {
	batch.Appender
	row  *Row
	path string
	rule rule
	// excludesOnly is set in the overflow, from which no value goes on to a column.
	excludesOnly bool

	scratch  []byte
	redactor redactor
	// wrapped saves building a wrapper for each record where members are not stable.
	wrapped map[wrapKey]batch.Appender
}

type wrapKey struct {
	rule    *rule
	natural batch.Appender
}

func (f *filter) Member(name []byte) (batch.Appender, bool, error) {
	f.scratch = append(append(append(f.scratch[:0], f.path...), '.'), name...)
	rule := f.row.target.mapping.rules[string(f.scratch)]
	if rule != nil && rule.excluded {
		rule.noteMatch()
		return batch.Discard, true, nil
	}

	natural, stable, err := f.Appender.Member(name)
	if rule == nil || err != nil {
		return natural, stable, err
	}

	return f.wrap(wrapKey{rule, natural}, func() batch.Appender { return f.applyRule(string(f.scratch), rule, natural) }), stable, nil
}

func (f *filter) applyRule(path string, rule *rule, natural batch.Appender) batch.Appender {
	if !f.excludesOnly {
		return f.row.applyRules(path, natural)
	}

	return &filter{Appender: natural, row: f.row, path: path, rule: *rule, excludesOnly: true}
}

func (f *filter) Element() (batch.Appender, error) {
	natural, err := f.Appender.Element()
	if err != nil {
		return nil, err
	}

	return f.wrap(wrapKey{nil, natural}, func() batch.Appender {
		return &filter{Appender: natural, row: f.row, path: f.path, rule: f.rule, excludesOnly: f.excludesOnly}
	}), nil
}

func (f *filter) wrap(key wrapKey, build func() batch.Appender) batch.Appender {
	const maxWrapped = 256
	if f.wrapped[key] == nil {
		if len(f.wrapped) == 0 || len(f.wrapped) == maxWrapped {
			f.wrapped = map[wrapKey]batch.Appender{}
		}

		f.wrapped[key] = build()
	}

	return f.wrapped[key]
}

// tee gives each value to two appenders.
type tee struct {
	batch.Refuser
	first, second batch.Appender
	inner         *tee
}

func (t *tee) Null() error           { return cmp.Or(t.first.Null(), t.second.Null()) }
func (t *tee) Bool(v bool) error     { return cmp.Or(t.first.Bool(v), t.second.Bool(v)) }
func (t *tee) Int(v int64) error     { return cmp.Or(t.first.Int(v), t.second.Int(v)) }
func (t *tee) Number(v []byte) error { return cmp.Or(t.first.Number(v), t.second.Number(v)) }
func (t *tee) Text(v []byte) error   { return cmp.Or(t.first.Text(v), t.second.Text(v)) }
func (t *tee) Bytes(v []byte) error  { return cmp.Or(t.first.Bytes(v), t.second.Bytes(v)) }
func (t *tee) BeginList() error      { return cmp.Or(t.first.BeginList(), t.second.BeginList()) }
func (t *tee) EndList() error        { return cmp.Or(t.first.EndList(), t.second.EndList()) }
func (t *tee) BeginObject() error    { return cmp.Or(t.first.BeginObject(), t.second.BeginObject()) }
func (t *tee) EndObject() error      { return cmp.Or(t.first.EndObject(), t.second.EndObject()) }

func (t *tee) Float(v float64, bits int) error {
	return cmp.Or(t.first.Float(v, bits), t.second.Float(v, bits))
}

func (t *tee) Decimal(unscaled int64, scale int) error {
	return cmp.Or(t.first.Decimal(unscaled, scale), t.second.Decimal(unscaled, scale))
}

func (t *tee) Time(ticks int64, unit batch.Unit) error {
	return cmp.Or(t.first.Time(ticks, unit), t.second.Time(ticks, unit))
}

func (t *tee) Clock(ticks int64, unit batch.Unit) error {
	return cmp.Or(t.first.Clock(ticks, unit), t.second.Clock(ticks, unit))
}

// MendSurrogates lets either appender refuse half a surrogate pair.
func (t *tee) MendSurrogates(text []byte) ([]byte, error) {
	text, err := batch.MendSurrogates(t.first, text)
	if err != nil {
		return nil, err
	}

	return batch.MendSurrogates(t.second, text)
}

func (t *tee) Element() (batch.Appender, error) {
	first, firstErr := t.first.Element()
	second, secondErr := t.second.Element()

	return t.within(first, second), cmp.Or(firstErr, secondErr)
}

func (t *tee) Member(name []byte) (batch.Appender, bool, error) {
	first, _, firstErr := t.first.Member(name)
	second, _, secondErr := t.second.Member(name)

	return t.within(first, second), false, cmp.Or(firstErr, secondErr)
}

// within reuses one tee for all inner values, which is why members are not stable.
func (t *tee) within(first, second batch.Appender) *tee {
	if t.inner == nil {
		t.inner = new(tee)
	}

	t.inner.first, t.inner.second = first, second
	return t.inner
}
