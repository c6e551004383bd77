package protobuf

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/pkg/batch"
)

// everything has each kind of field in each form.
func everything(syntax string) string {
	var fields, oneof strings.Builder
	kinds := strings.Fields("int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes float double E M")

	label := map[string]string{"proto2": "optional"}[syntax]
	for i, kind := range kinds {
		fmt.Fprintf(&fields, "%s %s a%d = %d; optional %[2]s b%[3]d = %[5]d; repeated %[2]s c%[3]d = %[6]d;", label, kind, i, 1+i, 21+i, 41+i)
		fmt.Fprintf(&fields, "map<%s, %s> d%d = %d;", kinds[i%12], kind, i, 1000+i)
		fmt.Fprintf(&oneof, "%s e%d = %d;", kind, i, 61+i)
	}

	if syntax == "proto2" {
		fields.WriteString(`optional sint64 f = 90 [default = -7]; optional group G = 91 { optional M m = 1; repeated int32 n = 2; }`)
	}

	return messageOf(syntax, fields.String()+"oneof o {"+oneof.String()+"}")
}

// randomWire writes fields in any order and any number of times, packed or not, among unknown ones.
func randomWire(r *rand.Rand, m protoreflect.MessageDescriptor, depth int) (b []byte) {
	fields := m.Fields()
	favourites := []int{r.IntN(fields.Len()), r.IntN(fields.Len()), fields.Len() - 1}
	for range r.IntN(24 >> depth) {
		f := fields.Get([]int{r.IntN(fields.Len()), favourites[r.IntN(3)]}[r.IntN(2)])
		switch wire := scalars[f.Kind()].wire; {
		case r.IntN(20) == 0:
			b = append(b, "\x98\x06\x01\xa2\x06\x01x\xab\x06\x0d1234\xac\x06"...)
		case f.IsList() && f.Message() == nil && wire != protowire.BytesType && r.IntN(2) == 0:
			b = protowire.AppendBytes(protowire.AppendTag(b, f.Number(), protowire.BytesType), randomValue(r, randomValue(r, nil, f, depth), f, depth))
		default:
			b = randomValue(r, protowire.AppendTag(b, f.Number(), wire), f, depth)
		}
	}

	return b
}

func randomValue(r *rand.Rand, b []byte, f protoreflect.FieldDescriptor, depth int) []byte {
	bits := []uint64{r.Uint64N(3), r.Uint64() >> r.IntN(64), -r.Uint64N(10)}[r.IntN(3)]
	switch wire := scalars[f.Kind()].wire; {
	case f.Kind() == protoreflect.GroupKind:
		return protowire.AppendTag(append(b, randomWire(r, f.Message(), depth+1)...), f.Number(), protowire.EndGroupType)
	case f.Message() != nil:
		return protowire.AppendBytes(b, randomWire(r, f.Message(), depth+1))
	case wire == protowire.BytesType:
		return protowire.AppendString(b, string([]rune("aé\"\n")[:r.IntN(5)]))
	case wire == protowire.Fixed32Type:
		return protowire.AppendFixed32(b, uint32(bits))
	case wire == protowire.Fixed64Type:
		return protowire.AppendFixed64(b, bits)
	}

	return protowire.AppendVarint(b, bits)
}

// expected returns what a String column should make of a message that the library decoded.
func expected(m protoreflect.Message) map[string]any {
	tree := map[string]any{}
	for i := range m.Descriptor().Fields().Len() {
		f := m.Descriptor().Fields().Get(i)
		var value any
		switch {
		case f.IsMap():
			entries := map[string]any{}
			m.Get(f).Map().Range(func(key protoreflect.MapKey, v protoreflect.Value) bool {
				entries[key.String()] = expectedValue(f.MapValue(), v)
				return true
			})

			value = entries
		case f.IsList():
			items := []any{}
			for j := range m.Get(f).List().Len() {
				items = append(items, expectedValue(f, m.Get(f).List().Get(j)))
			}

			value = items
		case m.Has(f) || !f.HasPresence() || f.HasDefault():
			value = expectedValue(f, m.Get(f))
		}

		tree[string(f.Name())] = value
	}

	return tree
}

func expectedValue(f protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch {
	case f.Message() != nil:
		return expected(v.Message())
	case f.Enum() != nil:
		if known := f.Enum().Values().ByNumber(v.Enum()); known != nil {
			return known.Name()
		}

		return fmt.Sprint(v.Enum())
	case f.Kind() == protoreflect.BytesKind:
		return append([]byte{}, v.Bytes()...)
	case f.Kind() == protoreflect.FloatKind || f.Kind() == protoreflect.DoubleKind:
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return fmt.Sprint(v.Float())
		}
	}

	return v.Interface()
}

func parseJSON(t *testing.T, text string) (tree any) {
	// The two writers differ in how they pad an exponent.
	decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "e-0", "e-")))
	decoder.UseNumber()

	if err := decoder.Decode(&tree); err != nil {
		t.Fatal(text, err)
	}

	return tree
}

// compare holds the walker to the library, and reports whether both accepted the body.
func compare(t *testing.T, walker format.Walker, descriptor protoreflect.MessageDescriptor, body []byte) bool {
	got, err := formattest.Text(walker, body)

	decoded := dynamicpb.NewMessage(descriptor)
	if err != nil || !utf8.ValidString(got) || proto.Unmarshal(body, decoded) != nil {
		return false
	}

	want, _ := json.Marshal(expected(decoded))
	if !reflect.DeepEqual(parseJSON(t, got), parseJSON(t, string(want))) {
		sorted, _ := json.Marshal(parseJSON(t, got))
		t.Fatalf("% x\n got %s\nwant %s", body, sorted, want)
	}

	return true
}

func TestProtobufAgreesWithTheLibrarysDecoder(t *testing.T) {
	for _, syntax := range []string{"proto3", "proto2"} {
		shape, descriptor := mustCompile(t, everything(syntax))
		walker := shape.NewWalker()
		for seed := range uint64(400) {
			body := randomWire(rand.New(rand.NewPCG(seed, 0)), descriptor, 0)
			if !compare(t, walker, descriptor, body) {
				t.Fatalf("%s, seed %d is refused: %v", syntax, seed, walker.Walk(body, batch.Discard))
			}

			if _, err := formattest.Values(shape, body, batch.Rules{}); err != nil {
				t.Fatalf("%s, seed %d: the schema's own types refuse it: %v", syntax, seed, err)
			}
		}
	}
}

func FuzzProtobufWalker(f *testing.F) {
	shape, descriptor := mustCompile(f, everything("proto2"))
	for seed := range uint64(20) {
		f.Add(randomWire(rand.New(rand.NewPCG(seed, 0)), descriptor, 1))
	}

	walker := shape.NewWalker()
	f.Fuzz(func(t *testing.T, body []byte) { compare(t, walker, descriptor, body) })
}
