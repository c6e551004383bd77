package protobuf

import (
	"bytes"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// Google's common types, which serializers import without registering them.
	_ "google.golang.org/genproto/googleapis/api/annotations"
	_ "google.golang.org/genproto/googleapis/rpc/code"
	_ "google.golang.org/genproto/googleapis/rpc/status"
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

// builtin holds Confluent's own files.
//
//go:embed builtin
var builtin embed.FS

const confluentFieldMeta = "confluent.field_meta"

// findBuiltin finds an import that need not be given. The compiler itself has those of google/protobuf.
func findBuiltin(name string) (protocompile.SearchResult, error) {
	if text, err := builtin.ReadFile("builtin/" + name); err == nil {
		return protocompile.SearchResult{Source: bytes.NewReader(text)}, nil
	}

	file, err := protoregistry.GlobalFiles.FindFileByPath(name)
	if err == nil && strings.HasPrefix(name, "google/") && file.Package() != "google.protobuf" {
		return protocompile.SearchResult{Proto: protodesc.ToFileDescriptorProto(file)}, nil
	}

	return protocompile.SearchResult{}, fmt.Errorf("%s is not among the schema's references, or not to be found from schema.file", name)
}

// builtinFileOf returns the built-in file that declares a name, or "".
func builtinFileOf(name string) string {
	switch name {
	case confluentFieldMeta:
		return "confluent/meta.proto"
	case confluentDecimal:
		return "confluent/type/decimal.proto"
	}

	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if err != nil || !strings.HasPrefix(name, "google.") {
		return ""
	}

	return descriptor.ParentFile().Path()
}

// parseLeniently accepts what registries accept and a compiler does not: options and built-in types that are used with no import.
func parseLeniently(name, text string) (protocompile.SearchResult, error) {
	handler := reporter.NewHandler(nil)

	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}

	result, err := parser.ResultFromAST(tree, true, handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}

	file := result.FileDescriptorProto()
	eachMessage(file.ProtoReflect(), func(m protoreflect.Message) {
		if field, ok := m.Interface().(*descriptorpb.FieldDescriptorProto); ok && field.TypeName != nil {
			importBuiltin(file, field.TypeName)
		}

		dropCustomOptions(file, m)
	})

	return protocompile.SearchResult{ParseResult: result}, nil
}

// eachMessage visits a message and then those within it.
func eachMessage(m protoreflect.Message, visit func(protoreflect.Message)) {
	visit(m)

	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				eachMessage(value.List().Get(i).Message(), visit)
			}
		default:
			eachMessage(value.Message(), visit)
		}

		return true
	})
}

// importBuiltin imports a name's file, if that is built in.
func importBuiltin(file *descriptorpb.FileDescriptorProto, name *string) {
	full := strings.TrimPrefix(*name, ".")

	path := builtinFileOf(full)
	if path == "" || path == file.GetName() {
		return
	}

	// In a package such as io.confluent.demo, the bare name would be looked for under io.
	*name = "." + full

	if !slices.Contains(file.Dependency, path) {
		file.Dependency = append(file.Dependency, path)
	}
}

// dropCustomOptions keeps, if m is a set of options, only those that can bear on a value.
func dropCustomOptions(file *descriptorpb.FileDescriptorProto, m protoreflect.Message) {
	field := m.Descriptor().Fields().ByName("uninterpreted_option")
	if field == nil || !m.Has(field) {
		return
	}

	options, kept := m.Mutable(field).List(), 0
	for i := range options.Len() {
		name := options.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption).GetName()[0]
		if name.GetIsExtension() && strings.TrimPrefix(name.GetNamePart(), ".") != confluentFieldMeta {
			continue
		}

		importBuiltin(file, name.NamePart)
		options.Set(kept, options.Get(i))
		kept++
	}

	options.Truncate(kept)
}
