package protobuf

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// New returns the format of messages that carry the id of a schema in a
// registry. If only is not empty, messages of any other name are refused.
func New(client *registry.Client, only string, maxDepth int) format.Format {
	return &framed{client: client, only: only, maxDepth: maxDepth}
}

type framed struct {
	client   *registry.Client
	only     string
	maxDepth int
	files    schemacache.Cache[registry.Key, protoreflect.FileDescriptor]
	shapes   schemacache.Cache[messageKey, *shape]
}

type messageKey struct {
	file registry.Key
	name protoreflect.FullName
}

func (f *framed) NewReader() format.Reader { return registry.NewReader(f) }

// Unframe also takes off what says which of the file's messages this is: Confluent's indexes, or Apicurio's name.
func (f *framed) Unframe(message []byte, from *format.Origin) (registry.Frame, error) {
	frame, err := registry.Unframe(message, from)
	if err != nil {
		return frame, err
	}

	// No message starts with a zero byte, so the header is left over from a record that this one was made from.
	if frame.InHeader && len(message) > 0 && message[0] == 0 {
		frame, err = registry.CutPrefix(message)
		if err != nil {
			return frame, err
		}
	}

	if len(frame.Indexes) > 0 || len(frame.Name) > 0 {
		return frame, nil
	}

	frame.Name, frame.Body = cutName(frame.Body)
	if frame.Name != nil || frame.InHeader {
		return frame, nil
	}

	// Apicurio's serializer can be told to write neither. A tag is at least 8, and the indexes' count is less.
	if frame.ID.Kind == registry.LongID && (len(frame.Body) == 0 || frame.Body[0] >= 8) {
		frame.Unmarked = true
		return frame, nil
	}

	var path indexPath
	size, err := path.read(frame.Body)
	frame.Indexes, frame.Body = frame.Body[:size], frame.Body[size:]

	return frame, err
}

// cutName takes off the message that Apicurio writes first, after its length. Its only field is the name.
func cutName(body []byte) (name, rest []byte) {
	const nameTag, overhead = 0x0a, 2

	size, start := varint(body, 0)
	if start < 0 || size <= overhead || size > uint64(len(body)-start) {
		return nil, body
	}

	field, rest := body[start:][:size], body[start+int(size):]
	if field[0] != nameTag || uint64(field[1]) != size-overhead {
		return nil, body
	}

	name = field[overhead:]
	for _, c := range name {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		if !isLetter && !isDigit && c != '_' && c != '.' {
			return nil, body
		}
	}

	return name, rest
}

// indexPath leads from a file to one of its messages, through those that enclose it.
type indexPath struct {
	indexes [12]uint16
	depth   int
}

var errIndexes = errors.New("the record's schema id is not followed by message indexes; " +
	"check that the producer uses Confluent's or Apicurio's Protobuf framing")

// read takes a count and that many indexes, and returns their length. A count of 0 stands for the file's first message.
func (p *indexPath) read(data []byte) (size int, err error) {
	count, size := binary.Varint(data)
	if size <= 0 || uint64(count) > uint64(len(p.indexes)) {
		return 0, errIndexes
	}

	for i := range count {
		index, length := binary.Varint(data[size:])
		if length <= 0 || index != int64(uint16(index)) {
			return 0, errIndexes
		}

		p.indexes[i] = uint16(index)
		size += length
	}

	p.depth = int(max(count, 1))

	return size, nil
}

func (f *framed) Shape(ctx context.Context, frame registry.Frame, from *format.Origin) (format.Shape, error) {
	source, err := f.client.Schema(ctx, frame.ID, from)
	if err != nil {
		return nil, err
	}

	file, err := f.file(ctx, source)
	if err != nil {
		return nil, err
	}

	descriptor, err := chooseMessage(file, frame)
	if err != nil {
		return nil, err
	}

	if f.only != "" && !isCalled(descriptor, f.only) {
		return nil, fmt.Errorf("the record is a %s, and schema.message is %s; remove that key to take any message", descriptor.FullName(), f.only)
	}

	return f.shapes.Get(ctx, messageKey{source.Key, descriptor.FullName()}, func(context.Context) (*shape, int, error) {
		s, err := compile(frame.ID.String(), descriptor, f.maxDepth)
		if err != nil {
			return nil, 0, fmt.Errorf("schema %s: %w", frame.ID, err)
		}

		s.remedy = fmt.Sprintf("check that the producer wrote it with schema %s of this registry", frame.ID)

		return s, len(s.names) * bytesPerField, nil
	})
}

func (f *framed) file(ctx context.Context, source *registry.Schema) (protoreflect.FileDescriptor, error) {
	if err := source.Expect(registry.Protobuf); err != nil {
		return nil, err
	}

	return f.files.Get(ctx, source.Key, func(ctx context.Context) (protoreflect.FileDescriptor, int, error) {
		file, err := parseRegistered(ctx, source)
		if err != nil {
			return nil, 0, fmt.Errorf("schema %s is not a usable Protobuf schema: %w", source.Key.ID, err)
		}

		return file, weightPerByte * source.Size(), nil
	})
}

// chooseMessage returns the message that a frame names, or the file's first if it names none.
func chooseMessage(file protoreflect.FileDescriptor, frame registry.Frame) (protoreflect.MessageDescriptor, error) {
	const remedy = "check that the producer uses this registry"

	if len(frame.Indexes) == 0 && len(frame.Name) > 0 {
		// Apicurio leaves out the package and the enclosing messages.
		for _, m := range allDeclared(file) {
			if string(m.Name()) == string(frame.Name) || isCalled(m, string(frame.Name)) {
				return m, nil
			}
		}

		return nil, fmt.Errorf("schema %s has no message called %.100q; %s", frame.ID, frame.Name, remedy)
	}

	path := indexPath{depth: 1}
	if len(frame.Indexes) > 0 {
		if _, err := path.read(frame.Indexes); err != nil {
			return nil, err
		}
	}

	indexes := path.indexes[:path.depth]
	if m := messageAt(file, indexes); m != nil {
		return m, nil
	}

	return nil, fmt.Errorf("schema %s has no message at the indexes %d; %s", frame.ID, indexes, remedy)
}
