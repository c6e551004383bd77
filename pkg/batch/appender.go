package batch

import (
	"bytes"
	"fmt"
	"strconv"
	"unsafe"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Unit is the length of one tick of a time.
type Unit uint8

// The units. With no unit, a number's magnitude decides.
const (
	Days Unit = iota + 1
	Seconds
	Millis
	Micros
	Nanos
)

// Appender takes the values of one field. A format walks a record and calls
// one method, or one Begin...End sequence, for each value. Each stores the
// value exactly or returns an error, after which the row must be rolled back.
// Byte slices are only read during the call.
//
// Implementations embed [Refuser], so that kinds of value can be added.
type Appender interface {
	Null() error
	Bool(v bool) error
	Int(v int64) error
	// Float takes a binary float that came with the given number of bits, 32 or 64.
	Float(v float64, bits int) error
	// Decimal takes unscaled / 10^scale, where scale is from 0 to 18.
	Decimal(unscaled int64, scale int) error
	// Number takes a number of any size in JSON's spelling.
	Number(text []byte) error
	Text(v []byte) error
	Bytes(v []byte) error
	// Time takes an instant, or a date, as ticks since 1970.
	Time(ticks int64, unit Unit) error
	// Clock takes a time of day or a duration.
	Clock(ticks int64, unit Unit) error

	BeginList() error
	// Element returns the appender for the next element of the open list.
	Element() (Appender, error)
	EndList() error

	BeginObject() error
	// Member returns the appender for a member of the open object, which must
	// then be given one value. If stable is set the call had no other effect,
	// and the caller may keep the appender for that name; see [Binder].
	Member(name []byte) (member Appender, stable bool, err error)
	EndObject() error

	refuser() *Refuser
}

// Verbatim is an appender that can take a list or an object as valid JSON text, unparsed.
type Verbatim interface {
	Appender
	JSON(text []byte) error
}

// Binder joins one field of a record to its appender, looking it up once where it can.
type Binder struct {
	Name        []byte
	parentWords interfaceWords
	member      Appender
}

// interfaceWords is a struct because comparing arrays makes a call.
type interfaceWords struct{ table, data unsafe.Pointer }

// Bind returns the appender for the field in the open object of parent.
func (b *Binder) Bind(parent Appender) (Appender, error) {
	// Comparing the words of the interfaces saves the call that == makes. This is just small enough to be inlined.
	if b.parentWords == *(*interfaceWords)(unsafe.Pointer(&parent)) {
		return b.member, nil
	}

	return b.lookUp(parent)
}

func (b *Binder) lookUp(parent Appender) (Appender, error) {
	member, stable, err := parent.Member(b.Name)
	if stable && err == nil {
		b.parentWords, b.member = *(*interfaceWords)(unsafe.Pointer(&parent)), member
	}

	return member, err
}

// ValueError says why a column cannot take a value.
type ValueError struct {
	// Column is the column's name, followed by those of any members within it.
	Column string
	Reason string
	// Twice is set if nothing is wrong with the value, but the column already has one.
	Twice bool
	// Unsupported is set if the column's type can take no value at all.
	Unsupported bool
	// TooNarrow is set if the value is of the column's kind, and a wider type might hold it.
	TooNarrow bool
}

func (e *ValueError) Error() string {
	if e.Column == "" {
		return e.Reason
	}

	return fmt.Sprintf("column %s: %s", e.Column, e.Reason)
}

// Refuser is the appender that refuses everything.
type Refuser struct {
	// Column names the target in errors.
	Column string
	// Holds completes "... does not fit ", for example with a type's name.
	Holds string

	unsupported bool
	// textCell is set in the appenders of columns that keep text, and so is found through those that embed one.
	textCell *cell
}

func (r *Refuser) refuser() *Refuser { return r }

func (r *Refuser) fail(format string, args ...any) error {
	return r.failWith(fmt.Sprintf(format, args...))
}

// failWith spares the common refusals the cost of formatting, as with an overflow column they are no rarity.
func (r *Refuser) failWith(reason string) error {
	return &ValueError{Column: r.Column, Reason: reason, Unsupported: r.unsupported}
}

func (r *Refuser) refuse(what string) error { return r.failWith(what + " does not fit " + r.Holds) }

// excerpt quotes enough of a value to recognise it.
func excerpt(v []byte) string {
	const maxLength = 48
	if len(v) > maxLength {
		return strconv.Quote(string(v[:maxLength])) + "..."
	}

	return strconv.Quote(string(v))
}

// Null refuses.
func (r *Refuser) Null() error { return r.refuse("null") }

// Bool refuses.
func (r *Refuser) Bool(v bool) error { return r.refuse(strconv.FormatBool(v)) }

// Int refuses.
func (r *Refuser) Int(v int64) error { return r.refuse(fmt.Sprint("the number ", v)) }

// Float refuses.
func (r *Refuser) Float(v float64, _ int) error { return r.refuse(fmt.Sprint("the number ", v)) }

// Decimal refuses.
func (r *Refuser) Decimal(unscaled int64, scale int) error {
	return r.refuse("the number " + string(appendDecimal(nil, unscaled, scale)))
}

// Number refuses.
func (r *Refuser) Number(text []byte) error { return r.refuse("the number " + excerpt(text)) }

// Text refuses.
func (r *Refuser) Text(v []byte) error { return r.refuse("the text " + excerpt(v)) }

// Bytes refuses.
func (r *Refuser) Bytes(v []byte) error {
	return r.refuse(fmt.Sprintf("a value of %d bytes", len(v)))
}

// Time refuses.
func (r *Refuser) Time(int64, Unit) error { return r.refuse("a time") }

// Clock refuses.
func (r *Refuser) Clock(int64, Unit) error { return r.refuse("a time of day") }

// BeginList refuses.
func (r *Refuser) BeginList() error { return r.refuse("a list") }

// Element refuses.
func (r *Refuser) Element() (Appender, error) { return nil, r.BeginList() }

// EndList refuses.
func (r *Refuser) EndList() error { return r.BeginList() }

// BeginObject refuses.
func (r *Refuser) BeginObject() error { return r.refuse("an object") }

// Member refuses.
func (r *Refuser) Member([]byte) (Appender, bool, error) { return nil, false, r.BeginObject() }

// EndObject refuses.
func (r *Refuser) EndObject() error { return r.BeginObject() }

// cell is what the appenders of all column types share.
type cell struct {
	Refuser
	builder *Builder
	refused *refusedText
	// What every value needs comes last, beside the fields of the appender that embeds the cell.
	*buffer
	reportsInexact bool
	// isEntry is set for the elements of a list and the values of a map.
	isEntry bool
}

func (c *cell) Bytes(v []byte) error { return c.Refuser.Bytes(v) }

func (c *cell) Text(v []byte) error {
	return c.failWith("the text " + excerpt(v) + " does not fit " + c.Holds + nullValueRemedy(v))
}

func (c *cell) Null() error {
	if holdsNull(c.typ) {
		c.appendEmpty(Null)
		return nil
	}

	if c.reportsInexact && c.isEntry {
		c.inexact()
	}

	c.appendEmpty(Absent)

	return nil
}

// maxMarkerLength bounds the texts that may stand for no value.
const maxMarkerLength = 16

// nullValueRemedy ends the refusal of text that may be somebody's way to say that there is no value.
func nullValueRemedy(text []byte) string {
	if len(text) > maxMarkerLength || bytes.ContainsAny(text, "123456789") {
		return ""
	}

	return "; if it means that there is no value, list it in schema.null_values"
}

// tooNarrow is fail for a value that a wider type of the column's kind might hold.
func (c *cell) tooNarrow(format string, args ...any) error {
	return &ValueError{Column: c.Refuser.Column, Reason: fmt.Sprintf(format, args...), TooNarrow: true}
}

// newColumnRemedy stands in for the advice to change a column's type, where that cannot be done.
const newColumnRemedy = "copy the field to a new name with transform.set, give that a wider type in schema.columns, " +
	"and list the old name in schema.exclude"

func (c *cell) outOfRange(value string) error {
	if c.builder.rules.FixedTypes {
		return c.tooNarrow("%s is out of range for %s; set schema.on_out_of_range to clamp, or %s", value, c.Holds, newColumnRemedy)
	}

	return c.tooNarrow("%s is out of range for %s; give the column a wider type, or set schema.on_out_of_range to clamp", value, c.Holds)
}

// holdsNull reports whether a type has a null, as Variant and Dynamic do without being Nullable.
func holdsNull(t *schema.Type) bool {
	return t.Nullable || t.Kind == schema.Variant || t.Kind == schema.Dynamic
}
