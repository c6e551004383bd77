package pqread

import (
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/pkg/batch"
)

// An annotation is an element's logical type, or the older converted type, in one form.
type annotation struct {
	kind meaning
	// size is an integer's bits or a decimal's digits.
	size, scale int32
	unit        batch.Unit
}

type meaning uint8

const (
	asStored meaning = iota
	asText
	asList
	asMap
	asDecimal
	asDate
	asClock
	asInstant
	asWallClock
	asSigned
	asUnsigned
	asNull
	asUUID
	asHalfFloat
)

var convertedTypes = map[deprecated.ConvertedType]annotation{
	deprecated.UTF8: {kind: asText}, deprecated.Enum: {kind: asText}, deprecated.Json: {kind: asText},
	deprecated.List: {kind: asList}, deprecated.Map: {kind: asMap}, deprecated.MapKeyValue: {kind: asMap},
	deprecated.Date:            {kind: asDate},
	deprecated.TimeMillis:      {kind: asClock, unit: batch.Millis},
	deprecated.TimeMicros:      {kind: asClock, unit: batch.Micros},
	deprecated.TimestampMillis: {kind: asInstant, unit: batch.Millis},
	deprecated.TimestampMicros: {kind: asInstant, unit: batch.Micros},
	deprecated.Int8:            {kind: asSigned, size: 8},
	deprecated.Int16:           {kind: asSigned, size: 16},
	deprecated.Uint8:           {kind: asUnsigned, size: 8},
	deprecated.Uint16:          {kind: asUnsigned, size: 16},
	deprecated.Uint32:          {kind: asUnsigned, size: 32},
	deprecated.Uint64:          {kind: asUnsigned, size: 64},
}

func annotationOf(e *format.SchemaElement) annotation {
	switch t := e.LogicalType.Value.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return annotation{kind: asText}
	case *format.ListType:
		return annotation{kind: asList}
	case *format.MapType:
		return annotation{kind: asMap}
	case *format.DecimalType:
		return annotation{kind: asDecimal, size: t.Precision, scale: t.Scale}
	case *format.DateType:
		return annotation{kind: asDate}
	case *format.TimeType:
		return annotation{kind: asClock, unit: unitOf(t.Unit)}
	case *format.TimestampType:
		if t.IsAdjustedToUTC {
			return annotation{kind: asInstant, unit: unitOf(t.Unit)}
		}

		return annotation{kind: asWallClock, unit: unitOf(t.Unit)}
	case *format.IntType:
		if t.IsSigned {
			return annotation{kind: asSigned, size: int32(t.BitWidth)}
		}

		return annotation{kind: asUnsigned, size: int32(t.BitWidth)}
	case *format.NullType:
		return annotation{kind: asNull}
	case *format.UUIDType:
		return annotation{kind: asUUID}
	case *format.Float16Type:
		return annotation{kind: asHalfFloat}
	}

	switch converted, ok := e.ConvertedType.Get(); {
	case !ok:
		return annotation{}
	case converted == deprecated.Decimal:
		return annotation{kind: asDecimal, size: e.Precision.V, scale: e.Scale.V}
	default:
		return convertedTypes[converted]
	}
}

// unitOf returns 0 for a unit that is not known.
func unitOf(unit format.TimeUnit) batch.Unit {
	if unit.Value == nil {
		return 0
	}

	switch unit.Value.Duration() {
	case time.Millisecond:
		return batch.Millis
	case time.Microsecond:
		return batch.Micros
	default:
		return batch.Nanos
	}
}
