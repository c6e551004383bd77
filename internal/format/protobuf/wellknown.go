package protobuf

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// giver gives a scanned message as the one value that it stands for.
type giver func(w *walker, m *message, slots []slot, into batch.Appender) error

type knownType struct {
	give giver
	// typ is nil for a wrapper, which has the type of its field.
	typ *schema.Type
}

const confluentDecimal = "confluent.type.Decimal"

// wellKnown recognises a message by its name and its fields, since a registry may hold anything under a name.
func wellKnown(m protoreflect.MessageDescriptor) (knownType, bool) {
	signature := string(m.FullName())
	if !strings.HasPrefix(signature, "google.") && signature != confluentDecimal {
		return knownType{}, false
	}

	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)

		signature += " "
		if f.Cardinality() == protoreflect.Repeated {
			signature += "[]"
		}

		signature += f.Kind().String()
		if f.ContainingOneof() != nil {
			signature += "?"
		}
	}

	anyValue := schema.Type{Kind: schema.String, Nullable: true}
	switch strings.TrimPrefix(signature, "google.protobuf.") {
	case "Timestamp int64 int32":
		return knownType{giveTimestamp, new(logical.InstantType(batch.Nanos))}, true
	case "Duration int64 int32":
		return knownType{giveDuration, &logical.Int64}, true
	case "DoubleValue double", "FloatValue float", "Int64Value int64", "UInt64Value uint64", "Int32Value int32",
		"UInt32Value uint32", "BoolValue bool", "StringValue string", "BytesValue bytes", "FieldMask []string":
		return knownType{give: giveOnlyField}, true
	case "Struct []message", "ListValue []message", "google.type.Decimal string":
		return knownType{giveOnlyField, &logical.Text}, true
	case "Value enum? double? string? bool? message? message?":
		// Depth is counted in the two containers, so they must be what they should.
		object, list := m.Fields().Get(4).Message(), m.Fields().Get(5).Message()
		if m.Oneofs().Len() == 1 && object.Name() == "Struct" && list.Name() == "ListValue" {
			return knownType{giveValue, &anyValue}, true
		}
	case "google.type.Date int32 int32 int32":
		return knownType{giveDate, &logical.Date}, true
	case "google.type.TimeOfDay int32 int32 int32 int32":
		return knownType{giveTimeOfDay, &logical.Text}, true
	case confluentDecimal + " bytes uint32 int32":
		return knownType{giveDecimal, &logical.Text}, true
	}

	return knownType{}, false
}

// withDeclaredScale gives a Confluent decimal the precision and scale in its field's confluent.field_meta option.
func withDeclaredScale(t schema.Type, f protoreflect.FieldDescriptor) schema.Type {
	if f.Message().FullName() != confluentDecimal || t.Kind != schema.String || f.Options() == nil {
		return t
	}

	f.Options().ProtoReflect().Range(func(option protoreflect.FieldDescriptor, meta protoreflect.Value) bool {
		if option.FullName() != confluentFieldMeta || option.Message() == nil || option.IsList() {
			return true
		}

		numbers := map[string]int{}
		if params := option.Message().Fields().ByName("params"); params != nil && params.IsMap() {
			meta.Message().Get(params).Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				if n, err := strconv.ParseInt(value.String(), 10, 32); err == nil {
					numbers[key.String()] = int(n)
				}

				return true
			})
		}

		if scale, ok := numbers["scale"]; ok {
			t = logical.DecimalType(numbers["precision"], scale)
		}

		return false
	})

	return t
}

func int32Of(s slot) int64 { return int64(int32(s.value)) }

func giveOnlyField(w *walker, m *message, slots []slot, into batch.Appender) error {
	return w.field(&m.fields[0], slots[0], into)
}

func giveValue(w *walker, m *message, slots []slot, into batch.Appender) error {
	// The first member is null_value, and a Value with none set is taken for that too.
	if chosen := slots[len(m.fields)].head - 1; chosen > 0 {
		return w.field(&m.fields[chosen], slots[chosen], into)
	}

	return into.Null()
}

func giveTimestamp(w *walker, m *message, slots []slot, into batch.Appender) error {
	nanos := int32Of(slots[1])
	if uint64(nanos) >= 1e9 {
		return w.malformed(m.path, fmt.Sprintf("a Timestamp has %d nanoseconds", nanos))
	}

	return w.scratch.Instant(into, int64(slots[0].value), nanos)
}

func giveDuration(w *walker, m *message, slots []slot, into batch.Appender) error {
	const maxSeconds = math.MaxInt64/1_000_000_000 - 1

	seconds, nanos := int64(slots[0].value), int32Of(slots[1])
	switch {
	case max(nanos, -nanos) >= 1e9 || seconds > 0 && nanos < 0 || seconds < 0 && nanos > 0:
		return w.malformed(m.path, fmt.Sprintf("a Duration has %d seconds and %d nanoseconds", seconds, nanos))
	case seconds >= -maxSeconds && seconds <= maxSeconds:
		return into.Clock(seconds*1e9+nanos, batch.Nanos)
	}

	w.text = fmt.Appendf(w.text[:0], "%d%09d", seconds, max(nanos, -nanos))

	return into.Number(w.text)
}

func giveDate(_ *walker, _ *message, slots []slot, into batch.Appender) error {
	days, ok := logical.EpochDay(int32Of(slots[0]), int32Of(slots[1]), int32Of(slots[2]))
	if !ok {
		return logical.Infinity(into, false)
	}

	return into.Time(days, batch.Days)
}

func giveTimeOfDay(w *walker, m *message, slots []slot, into batch.Appender) error {
	hours, minutes, seconds, nanos := int32Of(slots[0]), int32Of(slots[1]), int32Of(slots[2]), int32Of(slots[3])
	if uint64(hours) > 24 || uint64(minutes) > 59 || uint64(seconds) > 60 || uint64(nanos) >= 1e9 {
		return w.malformed(m.path, fmt.Sprintf("%d:%d:%d and %d ns is not a time of day", hours, minutes, seconds, nanos))
	}

	return into.Clock((hours*3600+minutes*60+seconds)*1e9+nanos, batch.Nanos)
}

func giveDecimal(w *walker, m *message, slots []slot, into batch.Appender) error {
	if unscaled := w.bytes(slots[0].value); len(unscaled) > 0 {
		return w.scratch.Decimal(into, m.path, unscaled, int(int32Of(slots[2])))
	}

	return into.Int(0)
}
