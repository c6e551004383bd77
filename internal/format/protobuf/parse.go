package protobuf

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// weightPerByte estimates the memory of a parsed file from the length of its text.
const weightPerByte = 40

// A schema that was registered from a descriptor may spell a map as the
// message behind it, which a compiler refuses. A reserved number marks it instead.
var explicitMapEntry = regexp.MustCompile(`option\s+map_entry\s*=\s*true\s*;`)

const mapEntryMark = protowire.MaxValidNumber

func isMapEntry(m protoreflect.MessageDescriptor) bool {
	fields := m.Fields()
	isMarked := m.ReservedRanges().Has(mapEntryMark) && !m.ReservedRanges().Has(mapEntryMark-1) // not "reserved n to max"

	return m.IsMapEntry() || isMarked && fields.Len() == 2 && isMapKey(fields.Get(0)) && fields.Get(1).Cardinality() != protoreflect.Repeated
}

func isMapKey(f protoreflect.FieldDescriptor) bool {
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind, protoreflect.EnumKind, protoreflect.BytesKind, protoreflect.FloatKind, protoreflect.DoubleKind:
		return false
	default:
		return f.Cardinality() != protoreflect.Repeated
	}
}

// readFunc returns the text of a file, if it has one of that name.
type readFunc func(name string) (text string, ok bool)

// parse compiles a file, taking it and its imports from read, and else from the built-in ones.
func parse(ctx context.Context, name string, read readFunc) (protoreflect.FileDescriptor, error) {
	file, err := compileFile(ctx, name, read, false)
	if err != nil {
		return compileFile(ctx, name, read, true)
	}

	return file, nil
}

func compileFile(ctx context.Context, name string, read readFunc, lenient bool) (protoreflect.FileDescriptor, error) {
	resolve := func(name string) (protocompile.SearchResult, error) {
		text, ok := read(name)
		if !ok {
			return findBuiltin(name)
		}

		text = explicitMapEntry.ReplaceAllString(text, fmt.Sprintf("reserved %d;", mapEntryMark))
		if lenient {
			return parseLeniently(name, text)
		}

		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}

	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(resolve))}
	files, err := compiler.Compile(ctx, name)
	if err != nil {
		return nil, err
	}

	return files[0], nil
}

func parseRegistered(ctx context.Context, source *registry.Schema) (protoreflect.FileDescriptor, error) {
	const root = "(schema)"

	texts := map[string]string{}
	for _, imported := range source.Imports {
		texts[imported.Name] = imported.Text
	}

	texts[root] = source.Text

	return parse(ctx, root, func(name string) (string, bool) {
		text, ok := texts[name]
		return text, ok
	})
}

// parseFile looks for imports beside the file and then in each folder above, since they are named from a tree's root.
func parseFile(path string) (protoreflect.FileDescriptor, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.ReadFile(path)
	}

	if err != nil {
		return nil, err
	}

	return parse(context.Background(), filepath.Base(path), func(name string) (string, bool) {
		for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
			text, err := os.ReadFile(filepath.Join(dir, name))
			if err == nil || dir == filepath.Dir(dir) {
				return string(text), err == nil
			}
		}
	})
}

// declared leaves out the messages that the compiler makes for maps.
func declared(messages protoreflect.MessageDescriptors) (found []protoreflect.MessageDescriptor) {
	for i := range messages.Len() {
		if m := messages.Get(i); !m.IsMapEntry() {
			found = append(found, m)
		}
	}

	return found
}

// allDeclared returns a file's messages at any depth, the outer ones first.
func allDeclared(file protoreflect.FileDescriptor) []protoreflect.MessageDescriptor {
	all := declared(file.Messages())
	for i := 0; i < len(all); i++ {
		all = append(all, declared(all[i].Messages())...)
	}

	return all
}

// messageAt follows message indexes, and returns nil if they lead nowhere. Clients
// count either the messages in the text or, failing that, those in its descriptor.
func messageAt(file protoreflect.FileDescriptor, path []uint16) (found protoreflect.MessageDescriptor) {
	messages := file.Messages()
	for _, index := range path {
		if inText := declared(messages); int(index) < len(inText) {
			found = inText[index]
		} else if int(index) < messages.Len() && !messages.Get(int(index)).IsMapEntry() {
			found = messages.Get(int(index))
		} else {
			return nil
		}

		messages = found.Messages()
	}

	return found
}

// isCalled takes a message's name with or without its package.
func isCalled(m protoreflect.MessageDescriptor, name string) bool {
	full := string(m.FullName())
	return full == strings.TrimPrefix(name, ".") || full == string(m.ParentFile().Package())+"."+name
}

func findMessage(file protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	if name == "" && file.Messages().Len() == 1 {
		return file.Messages().Get(0), nil
	}

	var names []string
	for _, m := range allDeclared(file) {
		if isCalled(m, name) {
			return m, nil
		}

		names = append(names, string(m.FullName()))
	}

	if len(names) == 0 {
		return nil, fmt.Errorf("declares no message; name the file that declares %q", name)
	}

	return nil, fmt.Errorf("declares %s; name one of them", strings.Join(names, ", "))
}
