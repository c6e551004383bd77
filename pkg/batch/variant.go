package batch

import (
	"errors"

	"github.com/sinkd/sinkd/pkg/schema"
)

// The kinds of alternative that each kind of value tries, from the most faithful to the least.
var (
	kindsForBool    = []schema.Kind{schema.Bool, schema.UInt, schema.Int, schema.String}
	kindsForDecimal = []schema.Kind{
		schema.Int, schema.UInt, schema.Decimal, schema.Float, schema.DateTime64, schema.DateTime, schema.String,
	}
	kindsForFloat  = []schema.Kind{schema.Float, schema.Decimal, schema.Int, schema.UInt, schema.String}
	kindsForTime   = []schema.Kind{schema.DateTime64, schema.DateTime, schema.Date32, schema.Date, schema.String}
	kindsForDay    = []schema.Kind{schema.Date32, schema.Date, schema.DateTime64, schema.DateTime, schema.String}
	kindsForClock  = []schema.Kind{schema.Clock, schema.String}
	kindsForBytes  = []schema.Kind{schema.String, schema.UUID, schema.FixedString, schema.IPv6, schema.IPv4}
	kindsForList   = []schema.Kind{schema.Array, schema.Tuple, schema.String}
	kindsForObject = []schema.Kind{schema.Tuple, schema.Map, schema.JSON, schema.String}
	kindsForText   = []schema.Kind{
		schema.String, schema.Enum, schema.UUID, schema.IPv4, schema.IPv6, schema.FixedString, schema.Int, schema.UInt, schema.Decimal,
		schema.Float, schema.DateTime64, schema.DateTime, schema.Date32, schema.Date, schema.Clock, schema.Bool, schema.JSON,
	}
)

// variantAppender gives a value to the first alternative that holds it exactly, or else to the first that takes it.
// The others are Absent in that slot.
type variantAppender struct {
	cell
	alternatives []Appender
	// exactRules are those of a first attempt, under which a value that changes sets changed.
	exactRules Rules
	changed    bool
	// pending holds a list or an object, since several alternatives may have to try it.
	pending tape
}

func newVariantAppender(c cell) *variantAppender {
	a := &variantAppender{cell: c, pending: tape{cell: c}}
	rules := &c.builder.rules
	usual := *rules

	// The alternatives are made under these rules too, so that they look for inexact values.
	rules.GuessedTypes = true
	rules.OnInexact = func() { a.changed = true }
	rules.OnAdjust = func(Adjustment) { a.changed = true }
	a.exactRules = *rules

	for _, part := range c.parts {
		a.alternatives = append(a.alternatives, c.builder.newCell(c.Refuser.Column, part).plainAppender())
	}

	*rules = usual

	return a
}

func (a *variantAppender) try(kinds []schema.Kind, give func(Appender) error) (err error) {
	for _, rules := range [...]*Rules{&a.exactRules, &a.builder.rules} {
		for _, kind := range kinds {
			for i, part := range a.parts {
				if part.kind != kind {
					continue
				}

				if err = a.attempt(i, rules, give); err == nil {
					return a.endVariant()
				}
			}
		}
	}

	if err != nil {
		return err
	}

	return give(&a.Refuser)
}

var errChanged = errors.New("the alternative would change the value")

// attempt refuses an object with a member that a Tuple lacks, as another alternative may have room for all of it.
func (a *variantAppender) attempt(i int, rules *Rules, give func(Appender) error) error {
	b := a.builder
	usual, room, clamped := b.rules, b.room, len(b.clamps)

	b.rules, a.changed = *rules, false
	b.rules.Unknown = nil
	err := give(a.alternatives[i])
	b.rules = usual

	if err == nil && a.changed {
		err = errChanged
	}

	if err != nil {
		a.parts[i].truncate(a.Len)
		b.room, b.clamps = room, b.clamps[:clamped]
	}

	return err
}

func (a *variantAppender) endVariant() error {
	a.Len++
	for _, part := range a.parts {
		if part.Len < a.Len {
			part.appendEmpty(Absent)
		}
	}

	return nil
}

func (a *variantAppender) Bool(v bool) error {
	return a.try(kindsForBool, func(to Appender) error { return to.Bool(v) })
}

func (a *variantAppender) Int(v int64) error {
	return a.try(kindsForDecimal, func(to Appender) error { return to.Int(v) })
}

func (a *variantAppender) Decimal(unscaled int64, scale int) error {
	return a.try(kindsForDecimal, func(to Appender) error { return to.Decimal(unscaled, scale) })
}

func (a *variantAppender) Number(text []byte) error {
	return a.try(kindsForDecimal, func(to Appender) error { return to.Number(text) })
}

func (a *variantAppender) Float(v float64, bits int) error {
	return a.try(kindsForFloat, func(to Appender) error { return to.Float(v, bits) })
}

func (a *variantAppender) Text(v []byte) error {
	return a.try(kindsForText, func(to Appender) error { return to.Text(v) })
}

func (a *variantAppender) Bytes(v []byte) error {
	return a.try(kindsForBytes, func(to Appender) error { return to.Bytes(v) })
}

func (a *variantAppender) Time(ticks int64, unit Unit) error {
	kinds := kindsForTime
	if unit == Days {
		kinds = kindsForDay
	}

	return a.try(kinds, func(to Appender) error { return to.Time(ticks, unit) })
}

func (a *variantAppender) Clock(ticks int64, unit Unit) error {
	return a.try(kindsForClock, func(to Appender) error { return to.Clock(ticks, unit) })
}

func (a *variantAppender) BeginList() error   { return a.pending.restart(callBeginList) }
func (a *variantAppender) BeginObject() error { return a.pending.restart(callBeginObject) }
func (a *variantAppender) EndList() error     { return a.tryPending(kindsForList, callEndList) }
func (a *variantAppender) EndObject() error   { return a.tryPending(kindsForObject, callEndObject) }

func (a *variantAppender) Element() (Appender, error)                 { return a.pending.Element() }
func (a *variantAppender) Member(name []byte) (Appender, bool, error) { return a.pending.Member(name) }

func (a *variantAppender) tryPending(kinds []schema.Kind, end call) error {
	if err := a.pending.add(end, 0, 0); err != nil {
		return err
	}

	return a.try(kinds, a.pending.play)
}
