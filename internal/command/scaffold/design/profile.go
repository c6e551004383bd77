// Package design chooses a table's types and key from a sample of records. It does no I/O.
package design

import (
	"strconv"
	"time"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Profile holds the sampled values of each field. The zero Profile is an empty sample.
type Profile struct {
	root field
	// declared is the schema of the last record that had one.
	declared *schema.Schema
}

// Add takes one record, and leaves out one that is malformed. Add each partition's records in their order.
func (p *Profile) Add(shape format.Shape, body []byte) {
	if shape.NewWalker().Walk(body, batch.Discard) != nil {
		return
	}

	_ = shape.NewWalker().Walk(body, &p.root) // a field refuses nothing

	if shape.Schema() != nil {
		p.declared = shape.Schema()
	}
}

// field is an appender that keeps all values at one path, nulls apart. A list's elements share one.
type field struct {
	batch.Refuser
	name string

	texts, numbers []string
	bools, lists   int
	objects        int
	// others counts bytes and times of day, which only a record's schema can give a type.
	others int
	// cameAsText is set if the numbers and booleans were cells of CSV, which run would take for text.
	cameAsText bool

	element *field
	members []*field
	byName  map[string]*field
}

// count returns how many values were not null.
func (f *field) count() int {
	return len(f.texts) + len(f.numbers) + f.bools + f.lists + f.objects + f.others
}

// absorb adds the values of another field, without what they hold.
func (f *field) absorb(other *field) {
	f.texts = append(f.texts, other.texts...)
	f.numbers = append(f.numbers, other.numbers...)
	f.bools += other.bools
	f.others += other.others + other.lists + other.objects
}

// The methods below implement batch.Appender.

func (f *field) Null() error                   { return nil }
func (f *field) Bool(bool) error               { return increment(&f.bools) }
func (f *field) Bytes([]byte) error            { return increment(&f.others) }
func (f *field) Clock(int64, batch.Unit) error { return increment(&f.others) }
func (f *field) BeginList() error              { return increment(&f.lists) }
func (f *field) BeginObject() error            { return increment(&f.objects) }
func (f *field) EndList() error                { return nil }
func (f *field) EndObject() error              { return nil }
func (f *field) Text(v []byte) error           { return keep(&f.texts, string(v)) }
func (f *field) Number(v []byte) error         { return keep(&f.numbers, string(v)) }
func (f *field) Int(v int64) error             { return keep(&f.numbers, strconv.FormatInt(v, 10)) }

func (f *field) Float(v float64, bits int) error {
	return keep(&f.numbers, strconv.FormatFloat(v, 'e', -1, bits))
}

func (f *field) Decimal(unscaled int64, scale int) error {
	return keep(&f.numbers, strconv.FormatInt(unscaled, 10)+"e-"+strconv.Itoa(scale))
}

func (f *field) Time(ticks int64, unit batch.Unit) error {
	var at time.Time
	switch unit {
	case batch.Days:
		return keep(&f.texts, time.Unix(ticks*secondsPerDay, 0).UTC().Format(time.DateOnly))
	case batch.Millis:
		at = time.UnixMilli(ticks)
	case batch.Micros:
		at = time.UnixMicro(ticks)
	case batch.Nanos:
		at = time.Unix(0, ticks)
	default:
		at = time.Unix(ticks, 0)
	}

	return keep(&f.texts, at.UTC().Format(time.RFC3339Nano))
}

func (f *field) Element() (batch.Appender, error) {
	if f.element == nil {
		f.element = &field{name: f.name}
	}

	return f.element, nil
}

func (f *field) Member(name []byte) (batch.Appender, bool, error) {
	member := f.byName[string(name)]
	if member != nil {
		return member, true, nil
	}

	if f.byName == nil {
		f.byName = map[string]*field{}
	}

	member = &field{name: string(name)}
	f.byName[member.name] = member
	f.members = append(f.members, member)

	return member, true, nil
}

func increment(count *int) error {
	*count++
	return nil
}

func keep(values *[]string, value string) error {
	*values = append(*values, value)
	return nil
}
