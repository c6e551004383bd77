package avro

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/avro"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

var timestampUnits = map[string]batch.Unit{
	"date": batch.Days, "timestamp-millis": batch.Millis, "timestamp-micros": batch.Micros, "timestamp-nanos": batch.Nanos,
	"local-timestamp-millis": batch.Millis, "local-timestamp-micros": batch.Micros, "local-timestamp-nanos": batch.Nanos,
}

// meaningOf reads a type's logicalType, and the properties that Kafka Connect's converter adds.
func meaningOf(source *avro.SchemaNode, physical schema.Type, path string) (logical.Meaning, error) {
	annotation := logical.Annotation{Field: path, Parameters: map[string]string{}}
	annotation.Name, _ = source.Props["connect.name"].(string)

	parameters, _ := source.Props["connect.parameters"].(map[string]any)
	for key, value := range parameters {
		annotation.Parameters[key] = fmt.Sprint(value)
	}

	if source.Type == "int" {
		switch source.Props["connect.type"] {
		case "int8":
			physical.Size = 1
		case "int16":
			physical.Size = 2
		}
	}

	// As the specification asks, a logical type that is unknown or misplaced is ignored.
	if source.LogicalType == "" || !source.OkLogicalType() {
		return annotation.Resolve(physical)
	}

	if source.LogicalType == "decimal" {
		m := logical.Decimal(path, source.Precision, source.Scale)
		if source.Scale == 0 && annotation.IsUnsigned64() {
			m.Type = logical.UInt64
		}

		return m, nil
	}

	if m, err := annotation.Resolve(physical); err == nil && m.Convert != nil {
		return m, nil
	}

	return standardMeaning(source, physical, path), nil
}

func standardMeaning(source *avro.SchemaNode, physical schema.Type, path string) logical.Meaning {
	if unit, ok := timestampUnits[source.LogicalType]; ok {
		return logical.Timestamp(path, unit)
	}

	switch source.LogicalType {
	case "time-millis":
		return logical.TimeOfDay(path, batch.Millis)
	case "time-micros":
		return logical.TimeOfDay(path, batch.Micros)
	case "uuid":
		if source.Type == "string" {
			return logical.Meaning{Type: logical.UUID}
		}

		return logical.Meaning{Type: logical.UUID, Convert: logical.WrapperFunc(newFixedUUID)}
	case "duration":
		t := schema.Type{Kind: schema.Tuple}
		for _, name := range durationParts {
			t.Fields = append(t.Fields, schema.Field{Name: name, Type: schema.Type{Kind: schema.UInt, Size: 4}})
		}

		return logical.Meaning{Type: t, Convert: logical.WrapperFunc(newDuration)}
	case "big-decimal":
		return logical.Meaning{Type: logical.Text, Convert: logical.WrapperFunc(func(into batch.Appender) batch.Appender {
			return &bigDecimal{Appender: into, field: path}
		})}
	}

	return logical.Meaning{Type: physical}
}

// fixedUUID spells sixteen bytes, so that a String column gets the same as from a uuid on a string.
type fixedUUID struct {
	batch.Appender
	text [36]byte
}

func newFixedUUID(into batch.Appender) batch.Appender { return &fixedUUID{Appender: into} }

func (u *fixedUUID) Bytes(v []byte) error {
	const digits = "0123456789abcdef"

	text := u.text[:0]
	for i, b := range v {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			text = append(text, '-')
		}

		text = append(text, digits[b>>4], digits[b&15])
	}

	return u.Text(text)
}

var durationParts = [...]string{"months", "days", "milliseconds"}

type duration struct {
	batch.Appender
	binders [len(durationParts)]batch.Binder
}

func newDuration(into batch.Appender) batch.Appender {
	d := &duration{Appender: into}
	for i, name := range durationParts {
		d.binders[i].Name = []byte(name)
	}

	return d
}

func (d *duration) Bytes(v []byte) error {
	if err := d.BeginObject(); err != nil {
		return err
	}

	for i := range d.binders {
		member, err := d.binders[i].Bind(d.Appender)
		if err == nil {
			err = member.Int(int64(binary.LittleEndian.Uint32(v[4*i:])))
		}

		if err != nil {
			return err
		}
	}

	return d.EndObject()
}

// bigDecimal reads bytes that hold, in Avro's own encoding, the unscaled bytes and then the scale.
type bigDecimal struct {
	batch.Appender
	field   string
	scratch logical.Scratch
}

func (d *bigDecimal) Bytes(v []byte) error {
	if unscaled, at := sized(v, 0); at >= 0 {
		if scale, end := long(v, at); end == len(v) && scale == int64(int32(scale)) {
			return d.scratch.Decimal(d.Appender, d.field, unscaled, int(scale))
		}
	}

	return &batch.ValueError{Column: d.field, Reason: "its bytes are not a big-decimal"}
}
