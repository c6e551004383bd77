// Package protobuf reads Protocol Buffers, framed for a schema registry or bare with a .proto file.
package protobuf

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/pkg/schema"
)

// New returns the format of messages that start with the id of a schema in a
// registry. If only is not empty, messages of any other name are refused.
func New(client *registry.Client, only string, maxDepth int) format.Format {
	return &framed{client: client, only: only, maxDepth: maxDepth}
}

// FromFile returns the format of unframed messages of one type, whose name may be left out if the file has no other.
func FromFile(path, name string, maxDepth int) (format.Format, error) {
	file, err := parseFile(path)
	if err != nil {
		return nil, fmt.Errorf("schema.file: %w", err)
	}

	descriptor, err := findMessage(file, name)
	if err != nil {
		return nil, fmt.Errorf("schema.message: %s %w", path, err)
	}

	s, err := compile(path, descriptor, maxDepth)
	if err != nil {
		return nil, fmt.Errorf("schema.file: %s: %w", path, err)
	}

	s.remedy = "check schema.file and schema.message; for records with a schema id, use schema_registry in their place"

	return unframed{s}, nil
}

type unframed struct{ shape *shape }

func (u unframed) NewReader() format.Reader { return u }

func (u unframed) Open(_ context.Context, message []byte) (format.Shape, []byte, error) {
	return u.shape, message, nil
}

type framed struct {
	client   *registry.Client
	only     string
	maxDepth int
	files    schemacache.Cache[uint32, protoreflect.FileDescriptor]
	shapes   schemacache.Cache[messageKey, *shape]
}

// messageKey names a message by its file's id and the indexes that lead to it.
type messageKey struct {
	id    uint32
	depth uint32
	path  [12]uint16
}

var errIndexes = errors.New("the record's schema id is not followed by message indexes; check that the producer uses Confluent's Protobuf framing")

// unframe reads the id, then a count and that many indexes. A count of 0 stands for the file's first message.
func unframe(message []byte) (key messageKey, body []byte, err error) {
	if key.id, body, err = registry.Unframe(message); err != nil {
		return key, nil, err
	}

	count, size := binary.Varint(body)
	if size <= 0 || uint64(count) > uint64(len(key.path)) {
		return key, nil, errIndexes
	}

	key.depth, body = uint32(max(count, 1)), body[size:]
	for i := range count {
		index, size := binary.Varint(body)
		if size <= 0 || index != int64(uint16(index)) {
			return key, nil, errIndexes
		}

		key.path[i], body = uint16(index), body[size:]
	}

	return key, body, nil
}

func (f *framed) NewReader() format.Reader { return &reader{framed: f} }

func (f *framed) file(ctx context.Context, id uint32) (protoreflect.FileDescriptor, error) {
	return f.files.Get(ctx, id, func(ctx context.Context) (protoreflect.FileDescriptor, int, error) {
		source, err := f.client.Schema(ctx, id, registry.Protobuf)
		if err != nil {
			return nil, 0, err
		}

		file, err := parseRegistered(ctx, source)
		if err != nil {
			return nil, 0, fmt.Errorf("schema %d is not a usable Protobuf schema: %w", id, err)
		}

		return file, weightPerByte * source.Size(), nil
	})
}

func (f *framed) shape(ctx context.Context, key messageKey) (*shape, error) {
	return f.shapes.Get(ctx, key, func(ctx context.Context) (*shape, int, error) {
		file, err := f.file(ctx, key.id)
		if err != nil {
			return nil, 0, err
		}

		descriptor := messageAt(file, key.path[:key.depth])
		if descriptor == nil {
			return nil, 0, fmt.Errorf("schema %d has no message at the indexes %d; check that the producer uses this registry", key.id, key.path[:key.depth])
		}

		if f.only != "" && !isCalled(descriptor, f.only) {
			return nil, 0, fmt.Errorf("the record is a %s, and schema.message is %s; remove that key to take any message", descriptor.FullName(), f.only)
		}

		s, err := compile(fmt.Sprint(key.id), descriptor, f.maxDepth)
		if err != nil {
			return nil, 0, fmt.Errorf("schema %d: %w", key.id, err)
		}

		s.remedy = fmt.Sprintf("check that the producer wrote it with schema %d of this registry", key.id)

		return s, len(s.names) * bytesPerField, nil
	})
}

type reader struct {
	*framed
	recent schemacache.Recent[messageKey, *shape]
	// last is the shape of the records that start with frame.
	last  *shape
	frame []byte
}

func (r *reader) Open(ctx context.Context, message []byte) (format.Shape, []byte, error) {
	if r.last != nil && bytes.HasPrefix(message, r.frame) {
		return r.last, message[len(r.frame):], nil
	}

	key, body, err := unframe(message)
	if err != nil {
		return nil, nil, err
	}

	s, ok := r.recent.Get(key)
	if !ok {
		if s, err = r.shape(ctx, key); err != nil {
			return nil, nil, err
		}

		r.recent.Put(key, s)
	}

	r.last, r.frame = s, append(r.frame[:0], message[:len(message)-len(body)]...)

	return s, body, nil
}

// shape is a compiled message. What a walk changes is kept in the walker, under indexes given out here.
type shape struct {
	name     string
	schema   *schema.Schema
	root     *message
	names    [][]byte // one for each binder
	maxDepth int
	remedy   string
}

func (s *shape) Name() string             { return s.name }
func (s *shape) Schema() *schema.Schema   { return s.schema }
func (s *shape) NewWalker() format.Walker { return s.newWalker() }
