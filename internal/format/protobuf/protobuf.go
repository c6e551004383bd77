// Package protobuf reads Protocol Buffers, framed for a schema registry or bare with a .proto file.
package protobuf

import (
	"context"
	"fmt"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/schema"
)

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

func (u unframed) Open(_ context.Context, message []byte, _ *format.Origin) (format.Shape, []byte, error) {
	if u.shape.isDelimited(message) {
		return nil, nil, errDelimited
	}

	return u.shape, message, nil
}

// shape is a compiled message. It never changes: each walker has its own binders, by the indexes in the messages.
type shape struct {
	name     string
	schema   *schema.Schema
	root     *message
	names    [][]byte // one for each binder
	maxDepth int
	remedy   string // for a message that does not fit the schema
}

func (s *shape) Name() string             { return s.name }
func (s *shape) Schema() *schema.Schema   { return s.schema }
func (s *shape) NewWalker() format.Walker { return s.newWalker() }
