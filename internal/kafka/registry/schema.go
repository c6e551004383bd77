// Package registry reads schemas from a registry that speaks Confluent's REST API.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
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
	Type Type
	Text string
	// Imports are the schemas that it refers to at any remove, each once and after its own.
	Imports []Import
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

// Reference names a version of a subject.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Document is a schema as the REST API sends it.
type Document struct {
	Type       Type        `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

const maxImports = 1000

// Schema returns the schema with an id, which must be of the wanted type. An
// error is a *format.OutageError unless the record that gave the id is at fault.
func (c *Client) Schema(ctx context.Context, id uint32, want Type) (*Schema, error) {
	// A registry answers such an id as it does a wrong path, which would look like an outage.
	if id > math.MaxInt32 {
		return nil, fmt.Errorf("%d is not a schema id; check that the producer uses Confluent's framing", id)
	}

	s, err := c.schemas.Get(ctx, id, func(ctx context.Context) (*Schema, int, error) {
		s, err := c.fetch(ctx, id)
		if err != nil {
			return nil, 0, err
		}

		return s, s.Size(), nil
	})
	if err == nil && s.Type != want {
		return nil, fmt.Errorf("schema %d is %s, not %s; read this topic with format: %s", id, s.Type, want, strings.ToLower(string(s.Type)))
	}

	return s, err
}

func (c *Client) fetch(ctx context.Context, id uint32) (*Schema, error) {
	doc, err := c.document(ctx, fmt.Sprintf("/schemas/ids/%d", id))
	if errors.Is(err, errNotRegistered) {
		return nil, fmt.Errorf("schema registry %s has no schema %d; check that the producer uses this registry", c.address, id)
	}

	if err != nil {
		return nil, err
	}

	s := &Schema{Type: cmp.Or(doc.Type, Avro), Text: doc.Text}
	if err := c.addImports(ctx, s, doc.References, map[string]bool{}); err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}

	return s, nil
}

func (c *Client) addImports(ctx context.Context, s *Schema, references []Reference, seen map[string]bool) error {
	for _, ref := range references {
		if seen[ref.Name] {
			continue
		}

		seen[ref.Name] = true
		if len(seen) > maxImports {
			return fmt.Errorf("it refers to more than %d schemas", maxImports)
		}

		doc, err := c.version(ctx, ref)
		if err != nil {
			return err
		}

		if err := c.addImports(ctx, s, doc.References, seen); err != nil {
			return err
		}

		s.Imports = append(s.Imports, Import{Name: ref.Name, Text: doc.Text})
	}

	return nil
}

func (c *Client) version(ctx context.Context, ref Reference) (*Document, error) {
	// Records outlive the soft deletion of their schemas.
	path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version)
	load := func(ctx context.Context) (*Document, int, error) {
		doc, err := c.document(ctx, path)
		if errors.Is(err, errNotRegistered) {
			err = &format.OutageError{Denied: true, Err: fmt.Errorf(
				"schema registry %s lacks version %d of subject %q, which is referred to; register it again", c.address, ref.Version, ref.Subject)}
		}

		if err != nil {
			return nil, 0, err
		}

		return doc, len(doc.Text), nil
	}

	if ref.Version < 0 { // the latest, which changes
		doc, _, err := load(ctx)
		return doc, err
	}

	return c.versions.Get(ctx, path, load)
}

func (c *Client) document(ctx context.Context, path string) (*Document, error) {
	var doc Document
	if err := c.get(ctx, path, &doc); err != nil {
		return nil, err
	}

	if doc.Text == "" {
		return nil, c.outage(false, "its answer to GET %s holds no schema; %s", path, checkURL)
	}

	return &doc, nil
}
