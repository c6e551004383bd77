// Package logical gives meaning to the values that schemas annotate: a number
// that is a time, bytes that are a decimal. Each conversion is an appender in
// front of the real one, so every format shares it, at any depth.
package logical

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The types that several formats use.
var (
	Text   = schema.Type{Kind: schema.String}
	Binary = schema.Type{Kind: schema.String, Content: schema.Binary}
	// Symbol holds an enumeration. Unlike an Enum it needs no change when symbols come, go or move.
	Symbol = schema.Type{Kind: schema.String, LowCardinality: true}
	Date   = schema.Type{Kind: schema.Date32}
	UUID   = schema.Type{Kind: schema.UUID}
	Int64  = schema.Type{Kind: schema.Int, Size: 8}
	UInt64 = schema.Type{Kind: schema.UInt, Size: 8}
)

// Meaning is the type of an annotated value, and the conversion that gives it.
type Meaning struct {
	Type schema.Type
	// Convert is nil if the value is right as it is.
	Convert Wrapper
}

// Annotation is what Kafka Connect says of a value beyond its physical type.
type Annotation struct {
	// Field names the value in errors.
	Field      string
	Name       string
	Parameters map[string]string
}

const (
	connectPrefix = "org.apache.kafka.connect.data."
	timePrefix    = "io.debezium.time."
	dataPrefix    = "io.debezium.data."
)

// Resolve returns the meaning of a value of a physical type. An annotation that
// is unknown, or does not suit the type, leaves the value as it is.
func (a Annotation) Resolve(physical schema.Type) (Meaning, error) {
	var m Meaning
	var known bool
	switch {
	case physical.Kind == schema.Int:
		m, known = a.ofInteger(physical)
	case physical.Kind == schema.Tuple:
		m, known = a.ofStruct(physical)
	case physical.Content == schema.Binary && a.Name == connectPrefix+"Decimal":
		return a.decimal()
	case physical.Content == schema.Binary && a.Name == dataPrefix+"Bits":
		length, err := strconv.Atoi(a.Parameters["length"])
		m, known = Meaning{UInt64, WrapperFunc(newBits)}, err == nil && length > 0 && length <= 64
	case physical.Kind == schema.String && physical.Content != schema.Binary:
		m, known = a.ofText()
	}

	if !known {
		m = Meaning{Type: physical}
	}

	return m, nil
}

// IsUnsigned64 reports whether the source's column is MySQL's BIGINT UNSIGNED.
func (a Annotation) IsUnsigned64() bool {
	source := strings.ToUpper(a.Parameters["__debezium.source.column.type"])
	return strings.HasPrefix(source, "BIGINT UNSIGNED")
}

func (a Annotation) ofInteger(physical schema.Type) (Meaning, bool) {
	switch a.Name {
	case connectPrefix + "Date", timePrefix + "Date":
		return Meaning{Date, ticksOf(a.Field, sourceDate, batch.Days)}, true
	case connectPrefix + "Time", timePrefix + "Time":
		return TimeOfDay(a.Field, batch.Millis), true
	case timePrefix + "MicroTime":
		return TimeOfDay(a.Field, batch.Micros), true
	case timePrefix + "NanoTime":
		return TimeOfDay(a.Field, batch.Nanos), true
	case connectPrefix + "Timestamp", timePrefix + "Timestamp":
		return Timestamp(a.Field, batch.Millis), true
	case timePrefix + "MicroTimestamp":
		return Timestamp(a.Field, batch.Micros), true
	case timePrefix + "NanoTimestamp":
		return Meaning{InstantType(batch.Nanos), ticksOf(a.Field, sourceNanos, batch.Nanos)}, true
	case timePrefix + "MicroDuration":
		return Meaning{Int64, ticksOf(a.Field, clock, batch.Micros)}, true
	case timePrefix + "NanoDuration":
		return Meaning{Int64, ticksOf(a.Field, clock, batch.Nanos)}, true
	}

	return Meaning{UInt64, ticksOf(a.Field, unsigned, 0)}, physical.Size == 8 && a.IsUnsigned64()
}

func (a Annotation) ofText() (Meaning, bool) {
	switch a.Name {
	case timePrefix + "ZonedTimestamp", timePrefix + "IsoTimestamp":
		return Meaning{a.instantType(), WrapperFunc(newISOInstant)}, true
	case timePrefix + "IsoDate":
		return Meaning{Date, WrapperFunc(newISOInstant)}, true
	case timePrefix + "IsoTime":
		return Meaning{Text, WrapperFunc(newISOTime)}, true
	case dataPrefix + "Uuid":
		return Meaning{Type: UUID}, true
	case dataPrefix + "Enum":
		return Meaning{Type: Symbol}, true
	}

	return Meaning{}, false
}

func (a Annotation) ofStruct(physical schema.Type) (Meaning, bool) {
	// A member that is not understood would be lost in the conversion.
	if slices.ContainsFunc(physical.Fields, func(f schema.Field) bool { return partNamed(f.Name) < 0 }) {
		return Meaning{}, false
	}

	switch a.Name {
	case dataPrefix + "VariableScaleDecimal":
		return Meaning{Text, structOf(a.Field, (*structured).decimal)}, true
	case timePrefix + "StructuredDate":
		return Meaning{Date, structOf(a.Field, (*structured).date)}, true
	case timePrefix + "StructuredTimestamp", timePrefix + "StructuredZonedTimestamp":
		return Meaning{a.instantType(), structOf(a.Field, (*structured).timestamp)}, true
	case timePrefix + "StructuredTime":
		return Meaning{Text, structOf(a.Field, (*structured).time)}, true
	case timePrefix + "StructuredZonedTime":
		return Meaning{Text, structOf(a.Field, (*structured).zonedTime)}, true
	case timePrefix + "StructuredDuration":
		return Meaning{Text, structOf(a.Field, (*structured).duration)}, true
	}

	return Meaning{}, false
}

// instantType is for names that give no unit. Microseconds are the finest that
// PostgreSQL and MySQL have, and nanoseconds would end the range in 2262.
func (a Annotation) instantType() schema.Type {
	if digits, _ := strconv.Atoi(a.Parameters["__debezium.source.column.scale"]); digits > 6 {
		return InstantType(batch.Nanos)
	}

	return InstantType(batch.Micros)
}

func (a Annotation) decimal() (Meaning, error) {
	scale, err := strconv.ParseInt(a.Parameters["scale"], 10, 32)
	if err != nil {
		return Meaning{}, fmt.Errorf("field %s is a Decimal with no whole number as its scale parameter", a.Field)
	}

	precision, _ := strconv.ParseInt(a.Parameters["connect.decimal.precision"], 10, 32)
	m := Decimal(a.Field, int(precision), int(scale))
	if scale == 0 && a.IsUnsigned64() {
		m.Type = UInt64
	}

	return m, nil
}

// InstantType returns the type of times counted in a unit from Millis to Nanos.
// Its zone makes a wall-clock time read the same on every server.
func InstantType(unit batch.Unit) schema.Type {
	return schema.Type{Kind: schema.DateTime64, Scale: 3 * int(unit-batch.Seconds), Zone: "UTC"}
}

// Timestamp is an integer that counts from 1970.
func Timestamp(field string, unit batch.Unit) Meaning {
	if unit == batch.Days {
		return Meaning{Date, ticksOf(field, instant, unit)}
	}

	return Meaning{InstantType(unit), ticksOf(field, instant, unit)}
}

// TimeOfDay is an integer that counts from midnight.
func TimeOfDay(field string, unit batch.Unit) Meaning {
	return Meaning{Text, ticksOf(field, clock, unit)}
}

// Decimal is bytes that hold an unscaled number in big-endian two's complement.
func Decimal(field string, precision, scale int) Meaning {
	return Meaning{DecimalType(precision, scale), WrapperFunc(func(into batch.Appender) batch.Appender {
		return &decimal{Appender: into, field: field, scale: scale}
	})}
}

// DecimalType returns the narrowest type for such decimals. A precision of 0 is not known.
func DecimalType(precision, scale int) schema.Type {
	const usualPrecision, maxPrecision = 38, 76

	if precision <= 0 {
		precision = usualPrecision
		if scale > usualPrecision/2 {
			precision = maxPrecision
		}
	}

	if scale < 0 {
		precision, scale = precision-scale, 0
	}

	precision = max(precision, scale)
	if precision > maxPrecision {
		return Text
	}

	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
}
