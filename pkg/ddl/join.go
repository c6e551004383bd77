package ddl

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Growth is a set of the ways in which a type may widen.
type Growth uint8

const (
	// Members lets a Tuple gain members.
	Members Growth = 1 << iota
	// Nulls lets a type become nullable.
	Nulls
	// Precision lets a float or a time become finer. Without it, values are rounded or cut.
	Precision
	// Range lets a type hold values that it would refuse.
	Range
	// AnyGrowth is all of the above.
	AnyGrowth = Members | Nulls | Precision | Range
)

// Join returns the least type that holds the values of have and, as far as
// growth allows, those of want. It never narrows, and a repeat changes nothing.
// The result is false if some part of have has no such type; that part is left as it is.
func Join(have, want schema.Type, growth Growth) (schema.Type, bool) {
	have.Nullable = have.Nullable || want.Nullable && growth&Nulls != 0

	switch {
	case want.Kind == schema.Nothing || have.Kind == schema.Unsupported || have.Spelling != "" && have.Kind != schema.JSON:
		return have, true
	case have.Kind == schema.String:
		return have, have.Content != schema.UTF8 || want.Content != schema.Binary
	case have.Kind == schema.JSON:
		return have, slices.Contains([]schema.Kind{schema.JSON, schema.Map, schema.Tuple, schema.String}, want.Kind)
	case have.Kind == schema.Map && want.Kind == schema.Tuple:
		return have, true
	case have.Kind == want.Kind && (have.Kind == schema.Array || have.Kind == schema.Map || have.Kind == schema.Tuple):
		return widenParts(have, want, growth)
	}

	wider, needs, ok := widenScalar(have, want)
	if !ok || growth&needs == 0 {
		return have, ok
	}

	wider.Nullable = have.Nullable
	wider.LowCardinality = have.LowCardinality && wider.Kind == have.Kind

	return wider, true
}

func widenParts(have, want schema.Type, growth Growth) (schema.Type, bool) {
	have.Fields = slices.Clone(have.Fields)
	holds, byName := true, have.Kind == schema.Tuple && (len(have.Fields) == 0 || have.Fields[0].Name != "")
	for i, part := range want.Fields {
		if byName {
			i = match(have.Fields, want.Fields, part)
		}

		switch {
		case i >= len(have.Fields) || byName && part.Name == "":
			holds = false
		case i >= 0:
			var ok bool
			have.Fields[i].Type, ok = Join(have.Fields[i].Type, part.Type, growth)
			holds = holds && ok
		case growth&Members != 0 && part.Type.Kind != schema.Nothing:
			// A member cannot have a default, so older rows need null.
			part.Type.Nullable = true
			have.Fields = append(have.Fields, schema.Field{Name: part.Name, Type: part.Type})
		}
	}

	return have, holds
}

// widenScalar returns the join of two types, and the growth that moving to it takes.
func widenScalar(have, want schema.Type) (schema.Type, Growth, bool) {
	switch {
	case isExact(have) && isExact(want):
		wider, ok := joinExact(have, want)
		return wider, Range, ok
	case have.Kind == schema.Float && (want.Kind == schema.Float || isExact(want)):
		if want.Size > 2 && (want.Kind != schema.Float || want.Size == 8) {
			have.Size = 8
		}

		return have, Precision, true
	case want.Kind == schema.Float && isExact(have):
		if have.Size > 2 {
			want.Size = 8
		}

		return want, Range, have.Kind != schema.Decimal && have.Size <= 4
	case timeRank(have) > 0 && timeRank(want) > 0:
		return joinTimes(have, want)
	case have.Kind == schema.Enum && want.Kind == schema.Enum:
		wider, ok := joinEnums(have, want)
		return wider, Range, ok
	default:
		return have, 0, have.Kind == want.Kind && have.Size >= want.Size
	}
}

func isExact(t schema.Type) bool {
	return t.Kind == schema.Bool || t.Kind == schema.Int || t.Kind == schema.UInt || t.Kind == schema.Decimal
}

const maxDigits = 76

func wholeDigits(t schema.Type) int {
	if t.Kind == schema.Decimal {
		return t.Precision - t.Scale
	}

	if t.Kind == schema.UInt && t.Size == 8 {
		return 20
	}

	return map[int]int{0: 1, 1: 3, 2: 5, 4: 10, 8: 19, 16: 39, 32: 78}[t.Size]
}

func joinExact(a, b schema.Type) (schema.Type, bool) {
	switch {
	case b.Kind == schema.Bool:
		return a, true
	case a.Kind == schema.Decimal || b.Kind == schema.Decimal:
		scale := max(a.Scale, b.Scale)
		precision := max(wholeDigits(a), wholeDigits(b)) + scale

		return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}, precision <= maxDigits
	case a.Kind == b.Kind || a.Kind == schema.Bool:
		return schema.Type{Kind: b.Kind, Size: max(a.Size, b.Size)}, true
	case a.Kind == schema.UInt:
		a, b = b, a
	}

	size := max(a.Size, 2*b.Size)
	return schema.Type{Kind: schema.Int, Size: size}, size <= 32
}

func timeRank(t schema.Type) int {
	return 1 + slices.Index([]schema.Kind{schema.Date, schema.Date32, schema.DateTime, schema.DateTime64}, t.Kind)
}

func joinTimes(have, want schema.Type) (schema.Type, Growth, bool) {
	haveDate, wantDate := timeRank(have) <= 2, timeRank(want) <= 2
	switch {
	case have.Kind == want.Kind && have.Scale >= want.Scale, have.Kind == schema.Date32 && wantDate,
		have.Kind == schema.DateTime64 && want.Kind != schema.DateTime64:
		return have, 0, true
	case haveDate && wantDate:
		return schema.Type{Kind: schema.Date32}, Range, true
	case haveDate:
		return schema.Type{Kind: schema.DateTime64, Scale: want.Scale, Zone: "UTC"}, Precision, true
	case want.Scale > have.Scale:
		return schema.Type{Kind: schema.DateTime64, Scale: want.Scale, Zone: have.Zone}, Precision, true
	default:
		return schema.Type{Kind: schema.DateTime64, Zone: have.Zone}, Range, true
	}
}

// joinEnums numbers new labels after the old ones, whose numbers are stored data.
func joinEnums(have, want schema.Type) (schema.Type, bool) {
	have.Labels = slices.Clone(have.Labels)
	for _, label := range want.Labels {
		if slices.ContainsFunc(have.Labels, func(l schema.Label) bool { return l.Name == label.Name }) {
			continue
		}

		next := int(have.Labels[len(have.Labels)-1].Value) + 1
		if next >= 1<<15 {
			return have, false
		}

		if next >= 1<<7 {
			have.Size = 2
		}

		have.Labels = append(have.Labels, schema.Label{Name: label.Name, Value: int16(next)})
	}

	return have, true
}
