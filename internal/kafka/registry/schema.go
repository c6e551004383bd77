// Package registry finds the schema id of a message, and reads that schema through Confluent's or Apicurio's REST API.
package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/sinkd/sinkd/internal/format"
)

// Type is a schema's language, as the registry spells it.
type Type string

// The types.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"
	JSON     Type = "JSON"
)

// Schema is a registered schema with all that it refers to. Treat it as read-only.
type Schema struct {
	Key  Key
	Type Type
	Text string
	// Imports are the schemas that it refers to at any remove, each once and after its own.
	Imports []Import
}

// Key is equal for two schemas that have the same id and the same texts, whichever topics they were asked for.
type Key struct {
	ID     ID
	digest [sha256.Size]byte
}

// Import is a schema that another refers to by Name: a type's in Avro, a file's in Protobuf.
type Import struct{ Name, Text string }

// Size returns the length of all the schema's texts.
func (s *Schema) Size() int {
	size := len(s.Text)
	for _, imported := range s.Imports {
		size += len(imported.Text)
	}

	return size
}

// Expect returns an error unless the schema is of the wanted type.
func (s *Schema) Expect(want Type) error {
	if s.Type == want {
		return nil
	}

	return fmt.Errorf("schema %s is %s, not %s; read this topic with format: %s", s.Key.ID, s.Type, want, strings.ToLower(string(s.Type)))
}

// entry is one schema as either API gives it.
type entry struct {
	kind       Type
	text       string
	references []link
}

// link leads to a schema that another refers to.
type link struct {
	name string
	// target describes it to an operator.
	target string
	// path is where it lies, or "" if what lies there can change.
	path string
	load func(context.Context) (*entry, error)
}

// lookup is an id in the context that the registry finds for a subject.
type lookup struct {
	id      ID
	subject string
}

const maxImports = 1000

// Schema returns the schema that a message's id stands for. An error is a *format.OutageError unless the record is at fault.
func (c *Client) Schema(ctx context.Context, id ID, from *format.Origin) (*Schema, error) {
	// A registry answers such an id as it does a wrong path, which would look like an outage.
	if id.Number > math.MaxInt32 {
		return nil, fmt.Errorf("%s is not a schema id; check that the producer uses Confluent's or Apicurio's framing", id)
	}

	wanted := lookup{id: id}
	if id.Kind == ShortID {
		wanted.subject = subjectOf(from)
	}

	return c.schemas.Get(ctx, wanted, func(ctx context.Context) (*Schema, int, error) {
		s, err := c.fetchPatiently(ctx, wanted, from)
		if err != nil {
			return nil, 0, err
		}

		return s, s.Size(), nil
	})
}

// subjectOf returns the subject under which serializers register a message's schema by default.
func subjectOf(from *format.Origin) string {
	switch {
	case from.Topic == "":
		return ""
	case from.IsKey:
		return from.Topic + "-key"
	default:
		return from.Topic + "-value"
	}
}

// notFoundError is the registry's word that it lacks a schema, which a node that lags may yet take back.
type notFoundError struct{ verdict error }

func (e notFoundError) Error() string { return e.verdict.Error() }
func (e notFoundError) Unwrap() error { return e.verdict }

// fetch asks for a schema and its references. With anySubject, the id need not be registered under the subject.
func (c *Client) fetch(ctx context.Context, wanted lookup, anySubject bool) (*Schema, error) {
	root, err := c.byID(ctx, wanted, anySubject)
	if errors.Is(err, errNotRegistered) {
		verdict := fmt.Errorf("schema registry %s has no schema %s; check that the producer uses this registry", c.address, wanted.id)
		return nil, notFoundError{verdict}
	}

	if err != nil {
		return nil, err
	}

	s := &Schema{Type: root.kind, Text: root.text}
	if err := c.addImports(ctx, s, root.references, map[string]bool{}); err != nil {
		return nil, fmt.Errorf("schema %s: %w", wanted.id, err)
	}

	s.Key = Key{ID: wanted.id, digest: sha256.Sum256(fmt.Appendf(nil, "%q %q", s.Text, s.Imports))}

	return s, nil
}

// byID chooses the API that numbers schemas as the id does.
func (c *Client) byID(ctx context.Context, wanted lookup, anySubject bool) (*entry, error) {
	numbering := c.apicurio.numbering(wanted.id.Kind)
	if numbering == "" {
		return c.confluentByID(ctx, wanted, anySubject)
	}

	found, err := c.apicurioByID(ctx, numbering, wanted.id)
	if !c.apicurio.certain && isRefusal(err) {
		// A registry that is not Apicurio has only one numbering.
		return c.confluentByID(ctx, wanted, anySubject)
	}

	return found, err
}

func (c *Client) addImports(ctx context.Context, s *Schema, references []link, seen map[string]bool) error {
	for _, reference := range references {
		if seen[reference.name] {
			continue
		}

		seen[reference.name] = true
		if len(seen) > maxImports {
			return fmt.Errorf("it refers to more than %d schemas", maxImports)
		}

		imported, err := c.follow(ctx, reference)
		if err != nil {
			return err
		}

		if err := c.addImports(ctx, s, imported.references, seen); err != nil {
			return err
		}

		s.Imports = append(s.Imports, Import{Name: reference.name, Text: imported.text})
	}

	return nil
}

func (c *Client) follow(ctx context.Context, reference link) (*entry, error) {
	load := func(ctx context.Context) (*entry, int, error) {
		found, err := reference.load(ctx)
		if errors.Is(err, errNotRegistered) {
			err = notFoundError{c.outage(true, "it lacks %s, which is referred to; register it again", reference.target)}
		}

		if err != nil {
			return nil, 0, err
		}

		return found, len(found.text), nil
	}

	if reference.path == "" {
		found, _, err := load(ctx)
		return found, err
	}

	return c.references.Get(ctx, reference.path, load)
}
