// Package avro reads Avro's binary encoding, framed for a schema registry or bare with a schema file.
package avro

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/pkg/schema"
)

// New returns the format of messages that carry the id of a schema in a registry.
func New(client *registry.Client, maxDepth int) format.Format {
	return &framed{client: client, maxDepth: maxDepth}
}

// FromFile returns the format of unframed messages, all written with the schema in a file.
func FromFile(path string, maxDepth int) (format.Format, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("schema.file: %w", err)
	}

	s, err := compile(path, &registry.Schema{Text: string(bytes.TrimPrefix(text, []byte("\ufeff")))}, maxDepth)
	if err != nil {
		return nil, fmt.Errorf("schema.file: %s is not a usable Avro schema: %w", path, err)
	}

	s.remedy = "check that schema.file is the very schema that the producer writes with; for records with a schema id, use schema_registry in its place"

	return unframed{s}, nil
}

type unframed struct{ shape *shape }

func (u unframed) NewReader() format.Reader { return u }

func (u unframed) Open(_ context.Context, message []byte, _ *format.Origin) (format.Shape, []byte, error) {
	return u.shape, message, nil
}

type framed struct {
	client   *registry.Client
	maxDepth int
	shapes   schemacache.Cache[registry.Key, *shape]
}

func (f *framed) NewReader() format.Reader { return registry.NewReader(f) }

func (f *framed) Unframe(message []byte, from *format.Origin) (registry.Frame, error) {
	return registry.Unframe(message, from)
}

func (f *framed) Shape(ctx context.Context, frame registry.Frame, from *format.Origin) (format.Shape, error) {
	source, err := f.client.Schema(ctx, frame.ID, from)
	if err != nil {
		return nil, err
	}

	if err := source.Expect(registry.Avro); err != nil {
		return nil, err
	}

	return f.shapes.Get(ctx, source.Key, func(context.Context) (*shape, int, error) {
		s, err := compile(frame.ID.String(), source, f.maxDepth)
		if err != nil {
			return nil, 0, fmt.Errorf("schema %s is not a usable Avro schema: %w", frame.ID, err)
		}

		if s.root.op == opBytes {
			s.root.op = opRest // as Confluent's serializer writes a message that is only bytes
		}

		s.remedy = fmt.Sprintf("check that the producer wrote it with schema %s of this registry", frame.ID)

		return s, source.Size() + s.nodes*bytesPerNode, nil
	})
}

// shape is a compiled schema. It never changes: each walker has its own binders and conversions, by the indexes in the nodes.
type shape struct {
	name     string
	schema   *schema.Schema
	root     *node
	names    [][]byte // one for each binder
	sites    int      // the number of nodes that convert
	nodes    int
	maxDepth int
	remedy   string // for a message that does not fit the schema
}

func (s *shape) Name() string             { return s.name }
func (s *shape) Schema() *schema.Schema   { return s.schema }
func (s *shape) NewWalker() format.Walker { return s.newWalker() }
