// Package schema is the type model that formats and sinks share. Types are
// spelled with ClickHouse's names, whichever sink stores them.
package schema

import (
	"strconv"
	"strings"
)

// Kind is the family of a [Type].
type Kind uint8

// The kinds. Their numeric values are not stored anywhere.
const (
	// Nothing is the type of a value that was only ever seen null.
	Nothing Kind = iota
	Bool
	Int
	UInt
	Float
	Decimal
	String
	FixedString
	UUID
	Date
	Date32
	DateTime
	DateTime64
	Enum
	IPv4
	IPv6
	Array
	Map
	Tuple
	JSON
	// Unsupported is a column type that records cannot fill.
	Unsupported
	// Variant holds a value of one of the types in its Fields, or null.
	Variant
	// Dynamic holds a value of any type, or null.
	Dynamic
	// Clock is a time of day or a duration: ClickHouse's Time and Time64.
	Clock
)

// Content says what the bytes of a String are.
type Content uint8

const (
	// AnyBytes is text that is stored as it comes.
	AnyBytes Content = iota
	// UTF8 is text that must be valid UTF-8.
	UTF8
	// Binary is not text at all.
	Binary
)

// Label is one value of an Enum.
type Label struct {
	Name  string
	Value int16
}

// Type describes the values of a field. Treat its slices as read-only.
type Type struct {
	Kind Kind
	// Nullable may be set on any kind; a sink drops it where it has no such null.
	Nullable       bool
	LowCardinality bool
	// FullRange makes Date32 and DateTime64 hold the years 1 to 9999 rather than 1900 to 2299.
	FullRange bool
	Content   Content
	// Size is the width in bytes of an Int, UInt, Float, Enum, Clock or FixedString.
	Size int
	// Precision is the number of digits in a Decimal.
	Precision int
	// Scale is the number of digits after the point in a Decimal, DateTime64 or Clock.
	Scale int
	// Zone is the time zone that a DateTime or DateTime64 declares, if any.
	Zone string
	// Labels are an Enum's values, in ascending order.
	Labels []Label
	// Fields are the element of an Array, the key and value of a Map, the alternatives
	// of a Variant, or the members of a Tuple. Only members have names, and they need not.
	Fields []Field
	// Spelling is the full name of a type that the other fields do not spell, such as Point or an Unsupported one.
	Spelling string
}

// ArrayOf returns the type of a list of elem.
func ArrayOf(elem Type) Type { return Type{Kind: Array, Fields: []Field{{Type: elem}}} }

// MapOf returns the type of a map.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Field{{Type: key}, {Type: value}}}
}

// Width returns the bytes that one value takes, or 0 if values differ in length or are nested.
func (t Type) Width() int {
	switch t.Kind {
	case Bool:
		return 1
	case Int, UInt, Float, Enum, Clock, FixedString:
		return t.Size
	case Date:
		return 2
	case Date32, DateTime, IPv4:
		return 4
	case DateTime64:
		return 8
	case UUID, IPv6:
		return 16
	case Decimal:
		return decimalWidth(t.Precision)
	default:
		return 0
	}
}

func decimalWidth(precision int) int {
	switch {
	case precision <= 9:
		return 4
	case precision <= 18:
		return 8
	case precision <= 38:
		return 16
	default:
		return 32
	}
}

// String spells the type as ClickHouse does. Content and FullRange have no spelling.
func (t Type) String() string {
	name := t.bareName()
	if t.Nullable {
		name = "Nullable(" + name + ")"
	}

	if t.LowCardinality {
		name = "LowCardinality(" + name + ")"
	}

	return name
}

var plainNames = map[Kind]string{
	Nothing: "Nothing", Bool: "Bool", String: "String", UUID: "UUID", Date: "Date", Date32: "Date32",
	DateTime: "DateTime", DateTime64: "DateTime64", IPv4: "IPv4", IPv6: "IPv6", JSON: "JSON",
	Int: "Int", UInt: "UInt", Float: "Float", Decimal: "Decimal", FixedString: "FixedString",
	Enum: "Enum", Array: "Array", Map: "Map", Tuple: "Tuple",
}

func (t Type) bareName() string {
	if t.Spelling != "" {
		return t.Spelling
	}

	name := plainNames[t.Kind]
	var args []string
	switch t.Kind {
	case Int, UInt, Float, Enum:
		name += strconv.Itoa(t.Size * 8)
	case Decimal:
		args = []string{strconv.Itoa(t.Precision), strconv.Itoa(t.Scale)}
	case FixedString:
		args = []string{strconv.Itoa(t.Size)}
	case DateTime64:
		args = []string{strconv.Itoa(t.Scale)}
	default:
	}

	if t.Zone != "" {
		args = append(args, QuoteText(t.Zone))
	}

	for _, label := range t.Labels {
		args = append(args, QuoteText(label.Name)+" = "+strconv.Itoa(int(label.Value)))
	}

	for _, field := range t.Fields {
		if field.Name == "" {
			args = append(args, field.Type.String())
		} else {
			args = append(args, QuoteName(field.Name)+" "+field.Type.String())
		}
	}

	if len(args) == 0 && t.Kind != Tuple {
		return name
	}

	return name + "(" + strings.Join(args, ", ") + ")"
}

// QuoteName makes any name safe to use as an SQL identifier.
func QuoteName(name string) string { return quote(name, '`') }

// QuoteText makes any bytes safe to use as an SQL string literal.
func QuoteText(text string) string { return quote(text, '\'') }

func quote(s string, mark byte) string {
	const hex = "0123456789ABCDEF"

	out := append(make([]byte, 0, len(s)+2), mark)
	for i := range len(s) {
		switch c := s[i]; {
		case c == mark || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = append(out, '\\', 'x', hex[c>>4], hex[c&15])
		default:
			out = append(out, c)
		}
	}

	return string(append(out, mark))
}
