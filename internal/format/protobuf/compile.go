package protobuf

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// message is one use of a message type. Each use keeps its own binders; only recursion shares one.
type message struct {
	fields []field
	// small and large give a field's index plus one by its number.
	small []int32
	large map[uint64]int32
	// byTag gives the same by a tag of one byte, for the fields that scan takes by its fast path.
	byTag [256]uint8
	// slots counts the fields and then the oneofs.
	slots       int
	firstBinder int
	// give is set for a well-known type, which is one value and not an object.
	give giver
	// leaf is set for a well-known type of a few plain scalars, which needs no frame of slots.
	leaf bool
	path string
}

// form is how many values a field has.
type form uint8

const (
	single form = iota
	list
	mapping
)

// absence is what a single field that is not on the wire stands for.
type absence uint8

const (
	zero absence = iota
	null
	preset
	required
)

type field struct {
	kind   protoreflect.Kind
	wire   protowire.Type
	form   form
	absent absence
	// plain is set if the last occurrence is all that counts.
	plain bool
	// oneof is the slot that says which member of the field's oneof is set, or 0.
	oneof   int32
	message *message
	enum    *enum
	preset  func(batch.Appender) error
	path    string
}

const (
	// maxFields stops a short schema whose types each use the one before twice.
	maxFields     = 100_000
	bytesPerField = 400
	smallNumbers  = 256
	leafSlots     = 4
)

var scalars = map[protoreflect.Kind]struct {
	wire protowire.Type
	typ  schema.Type
}{
	protoreflect.BoolKind:     {protowire.VarintType, schema.Type{Kind: schema.Bool}},
	protoreflect.EnumKind:     {protowire.VarintType, logical.Symbol},
	protoreflect.Int32Kind:    {protowire.VarintType, schema.Type{Kind: schema.Int, Size: 4}},
	protoreflect.Sint32Kind:   {protowire.VarintType, schema.Type{Kind: schema.Int, Size: 4}},
	protoreflect.Uint32Kind:   {protowire.VarintType, schema.Type{Kind: schema.UInt, Size: 4}},
	protoreflect.Int64Kind:    {protowire.VarintType, logical.Int64},
	protoreflect.Sint64Kind:   {protowire.VarintType, logical.Int64},
	protoreflect.Uint64Kind:   {protowire.VarintType, logical.UInt64},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, schema.Type{Kind: schema.Int, Size: 4}},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, schema.Type{Kind: schema.UInt, Size: 4}},
	protoreflect.FloatKind:    {protowire.Fixed32Type, schema.Type{Kind: schema.Float, Size: 4}},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, logical.Int64},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, logical.UInt64},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, schema.Type{Kind: schema.Float, Size: 8}},
	protoreflect.StringKind:   {protowire.BytesType, logical.Text},
	protoreflect.BytesKind:    {protowire.BytesType, logical.Binary},
	protoreflect.MessageKind:  {wire: protowire.BytesType},
	protoreflect.GroupKind:    {wire: protowire.StartGroupType},
}

type compiler struct {
	*shape
	open  map[protoreflect.FullName]*message // the messages that enclose the current place
	enums map[protoreflect.FullName]*enum
}

func compile(origin string, descriptor protoreflect.MessageDescriptor, maxDepth int) (*shape, error) {
	c := compiler{
		shape: &shape{name: string(descriptor.FullName()), maxDepth: maxDepth},
		open:  map[protoreflect.FullName]*message{}, enums: map[protoreflect.FullName]*enum{},
	}

	root, t, err := c.message(descriptor, "")
	c.root = root

	if t.Kind == schema.Tuple {
		c.schema = schema.New("protobuf "+origin+" "+c.name, t.Fields)
	}

	return c.shape, err
}

func (c *compiler) message(descriptor protoreflect.MessageDescriptor, path string) (*message, schema.Type, error) {
	known, isKnown := wellKnown(descriptor)

	if enclosing := c.open[descriptor.FullName()]; enclosing != nil {
		return enclosing, logical.Text, nil
	}

	source := descriptor.Fields()
	m := &message{
		fields: make([]field, source.Len()), large: map[uint64]int32{}, slots: source.Len() + descriptor.Oneofs().Len(),
		firstBinder: len(c.names), give: known.give, path: path,
	}

	for i := range m.fields {
		c.names = append(c.names, []byte(source.Get(i).Name()))
		m.number(uint64(source.Get(i).Number()), int32(i+1))
	}

	if len(c.names) > maxFields {
		return nil, schema.Type{}, fmt.Errorf("%s has more than %d fields once its messages are written out", c.name, maxFields)
	}

	c.open[descriptor.FullName()] = m
	defer delete(c.open, descriptor.FullName())

	members := make([]schema.Field, len(m.fields))
	for i := range m.fields {
		var err error
		if members[i], err = c.field(&m.fields[i], source.Get(i), path); err != nil {
			return nil, schema.Type{}, err
		}

		f := &m.fields[i]
		tag := protowire.EncodeTag(source.Get(i).Number(), f.wire)
		if tag < 0x80 && i < 0xff && f.form == single && f.oneof == 0 && f.wire <= protowire.BytesType {
			m.byTag[tag] = uint8(i + 1)
		}
	}

	m.leaf = isKnown && m.slots <= leafSlots && !slices.ContainsFunc(m.fields, func(f field) bool { return !f.plain })

	switch {
	case isKnown && known.typ != nil:
		return m, *known.typ, nil
	case isKnown:
		return m, members[0].Type, nil
	case len(members) == 0 && path != "":
		return m, logical.Text, nil // no sink has an empty Tuple
	}

	return m, schema.Type{Kind: schema.Tuple, Fields: members}, nil
}

func (m *message) number(number uint64, position int32) {
	if number >= smallNumbers {
		m.large[number] = position
		return
	}

	for uint64(len(m.small)) <= number {
		m.small = append(m.small, 0)
	}

	m.small[number] = position
}

func (c *compiler) field(f *field, descriptor protoreflect.FieldDescriptor, parentPath string) (schema.Field, error) {
	f.kind, f.path = descriptor.Kind(), strings.TrimPrefix(parentPath+"."+string(descriptor.Name()), ".")
	f.wire = scalars[f.kind].wire
	member := schema.Field{Name: string(descriptor.Name()), Type: scalars[f.kind].typ}

	if descriptor.Enum() != nil {
		f.enum = c.enum(descriptor.Enum())
	}

	if descriptor.Message() != nil {
		var err error
		if f.message, member.Type, err = c.message(descriptor.Message(), f.path); err != nil {
			return member, err
		}

		member.Type = withDeclaredScale(member.Type, descriptor)
	}

	if oneof := descriptor.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = int32(descriptor.ContainingMessage().Fields().Len() + oneof.Index())
	}

	switch {
	case descriptor.Cardinality() != protoreflect.Repeated:
		f.plain = f.message == nil && f.oneof == 0
		setAbsence(f, descriptor, &member)
	case f.message != nil && isMapEntry(descriptor.Message()) && member.Type.Kind == schema.Tuple:
		f.form, member.Type = mapping, schema.MapOf(member.Type.Fields[0].Type, member.Type.Fields[1].Type)
	default:
		f.form, member.Type = list, schema.ArrayOf(member.Type)
	}

	return member, nil
}

func setAbsence(f *field, descriptor protoreflect.FieldDescriptor, member *schema.Field) {
	switch {
	case isMapEntry(descriptor.ContainingMessage()):
		if f.enum != nil {
			f.absent, f.preset = preset, presetOf(descriptor)
		}
	case descriptor.Cardinality() == protoreflect.Required:
		f.absent = required
	case descriptor.HasDefault() && f.oneof == 0, !descriptor.HasPresence() && f.enum != nil:
		// Rows from before the field was added get the same from the column.
		f.absent, f.preset = preset, presetOf(descriptor)
		logical.SetDefault(member, f.preset)
	case descriptor.HasPresence():
		f.absent, member.Type.Nullable = null, true
	}
}

// presetOf returns what gives a field's default value.
func presetOf(descriptor protoreflect.FieldDescriptor) func(batch.Appender) error {
	switch v := descriptor.Default().Interface().(type) {
	case bool:
		return func(into batch.Appender) error { return into.Bool(v) }
	case float32:
		return func(into batch.Appender) error { return into.Float(float64(v), 32) }
	case float64:
		return func(into batch.Appender) error { return into.Float(v, 64) }
	case []byte:
		return func(into batch.Appender) error { return into.Bytes(v) }
	case string:
		return textPreset(v)
	case protoreflect.EnumNumber:
		return textPreset(string(descriptor.Enum().Values().ByNumber(v).Name()))
	case int32, int64:
		n := descriptor.Default().Int()
		return func(into batch.Appender) error { return into.Int(n) }
	default:
		if n := int64(descriptor.Default().Uint()); n >= 0 {
			return func(into batch.Appender) error { return into.Int(n) }
		}

		text := fmt.Append(nil, v)
		return func(into batch.Appender) error { return into.Number(text) }
	}
}

func textPreset(v string) func(batch.Appender) error {
	text := []byte(v)
	return func(into batch.Appender) error { return into.Text(text) }
}

// enum has the names of an enumeration's numbers; the first name, where a number has several.
type enum struct {
	small [][]byte
	large map[int32][]byte
}

func (c *compiler) enum(descriptor protoreflect.EnumDescriptor) *enum {
	if e := c.enums[descriptor.FullName()]; e != nil {
		return e
	}

	values := descriptor.Values()
	e := &enum{small: make([][]byte, values.Len()), large: map[int32][]byte{}}
	for i := values.Len() - 1; i >= 0; i-- {
		number, name := int32(values.Get(i).Number()), []byte(values.Get(i).Name())
		if uint(number) < uint(len(e.small)) {
			e.small[number] = name
		} else {
			e.large[number] = name
		}
	}

	c.enums[descriptor.FullName()] = e

	return e
}

func (e *enum) name(number int32) []byte {
	if uint(number) < uint(len(e.small)) {
		return e.small[number]
	}

	return e.large[number]
}
