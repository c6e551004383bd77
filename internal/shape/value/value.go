// Package value holds a record as a tree, between the format that reads it and the table that takes it.
package value

import (
	"math"
	"unique"
	"unsafe"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Kind says which method of batch.Appender a value came through.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Int
	Decimal
	// Number is one that Int and Decimal cannot hold, in JSON's spelling.
	Number
	Float
	Text
	Bytes
	Time
	Clock
	List
	Object
)

var kindNames = [...]string{
	Null: "null", Bool: "a boolean", Int: "an integer", Decimal: "a decimal", Number: "a number", Float: "a float", Text: "text",
	Bytes: "bytes", Time: "a time", Clock: "a time of day", List: "a list", Object: "an object",
}

// String is all that an error may say of a value, which may be one that must not be shown.
func (k Kind) String() string { return kindNames[k] }

// Value is one node of a tree. What it refers to is shared, and never changed. The zero value is null.
//
// It has four fields and four words, which is the most that the compiler keeps in registers. Copying a larger one through
// memory would be most of an expression's cost.
type Value struct {
	Kind Kind
	// Scale is a Decimal's scale, a Float's bits, the batch.Unit of a Time or a Clock, or whether a Text is padded.
	Scale uint8
	// Int is an Int, a Bool's 0 or 1, a Decimal unscaled, a Float's bit pattern, or ticks. For other kinds it has the size of data.
	Int int64
	references
}

type references struct {
	// data is where the text or the items start.
	data unsafe.Pointer
	// Name is set on a member.
	Name *Name
}

// label is a name's text, in a form that compares as one word.
type label = unique.Handle[string]

// Name is that of a member at one place in records.
type Name struct {
	label label
	// number lets a Player find what it knows of the name without hashing. It is 0 for a name that has none.
	number int
	// fleeting is set on a name that will not be seen again.
	fleeting bool
}

func newName(text string) *Name { return &Name{label: unique.Make(text)} }

func (n *Name) String() string { return n.label.Value() }

// OfInt returns an Int.
func OfInt(n int64) Value { return Value{Kind: Int, Int: n} }

// OfText returns a Text that shares the bytes.
func OfText(text []byte) Value {
	v := Spelled(Text, text)
	if cap(text) >= blockBytes {
		v.Scale = padded
	}

	return v
}

// Spelled returns a Text, Bytes or Number that shares the bytes.
func Spelled(kind Kind, text []byte) Value {
	return Value{Kind: kind, Int: int64(len(text)), references: references{data: unsafe.Pointer(unsafe.SliceData(text))}}
}

// OfItems returns a List or an Object that shares the items, and any room after them.
func OfItems(kind Kind, items []Value) Value {
	size := int64(len(items)) | int64(cap(items))<<32
	return Value{Kind: kind, Int: size, references: references{data: unsafe.Pointer(unsafe.SliceData(items))}}
}

// OfFloat returns a Float of 64 bits.
func OfFloat(f float64) Value { return Value{Kind: Float, Scale: 64, Int: int64(math.Float64bits(f))} }

// OfTime returns a Time.
func OfTime(ticks int64, unit batch.Unit) Value {
	return Value{Kind: Time, Scale: uint8(unit), Int: ticks}
}

// OfBool returns a Bool.
func OfBool(b bool) Value {
	if b {
		return Value{Kind: Bool, Int: 1}
	}

	return Value{Kind: Bool}
}

// Text returns that of a Text, Bytes or Number, and otherwise nil.
func (v Value) Text() []byte {
	if !v.IsText() && v.Kind != Number {
		return nil
	}

	return sliceAt[byte](v.data, int(v.Int), int(v.Int))
}

// Spells reports whether a value that is known to be a Text is this one.
func (v Value) Spells(text string) bool {
	return v.Int == int64(len(text)) && unsafe.String((*byte)(v.data), len(text)) == text
}

// Items returns a List's elements or an Object's members, and otherwise nil.
func (v Value) Items() []Value {
	if v.Kind < List {
		return nil
	}

	return sliceAt[Value](v.data, int(uint32(v.Int)), int(v.Int>>32))
}

// sliceAt is unsafe.Slice without its checks, which take a dozen instructions at each look at a field.
func sliceAt[T byte | Value](data unsafe.Pointer, length, capacity int) []T {
	type slice struct {
		data             unsafe.Pointer
		length, capacity int
	}

	return *(*[]T)(unsafe.Pointer(&slice{data, length, capacity}))
}

// Replace gives a member another value, and keeps its name.
func (v *Value) Replace(with Value) { *v = named(v.Name, with) }

func named(name *Name, v Value) Value {
	v.Name = name
	return v
}

// Float64 returns a Float's value.
func (v Value) Float64() float64 { return math.Float64frombits(uint64(v.Int)) }

// IsText reports whether Text holds the value.
func (v Value) IsText() bool { return v.Kind == Text || v.Kind == Bytes }

// IsNumber counts a Bool as a number, as ClickHouse does.
func (v Value) IsNumber() bool { return v.Kind >= Bool && v.Kind <= Float }

// Member returns an object's first member of a name, or nil.
func (v Value) Member(name string) *Value {
	items := v.Items()
	for i := range items {
		if items[i].Name.String() == name {
			return &items[i]
		}
	}

	return nil
}

func labelled(members []Value, name label) *Value {
	for i := range members {
		if members[i].Name.label == name {
			return &members[i]
		}
	}

	return nil
}

// Size estimates the bytes that the value takes in columns.
func (v Value) Size() int {
	size := 8 + len(v.Text())
	for _, item := range v.Items() {
		size += item.Size()
	}

	return size
}
