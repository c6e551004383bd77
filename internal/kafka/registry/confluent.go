package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Document is a schema as Confluent's API sends it.
type Document struct {
	Subject    string      `json:"subject,omitempty"`
	Type       Type        `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// Reference names a version of a subject.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// confluentByID sends the subject, by which the registry finds the id's context.
func (c *Client) confluentByID(ctx context.Context, wanted lookup, anySubject bool) (*entry, error) {
	if wanted.id.Kind == GUID {
		return c.document(ctx, "/schemas/guids/"+wanted.id.String(), "")
	}

	path := "/schemas/ids/" + wanted.id.String()
	if wanted.subject == "" {
		return c.document(ctx, path, "")
	}

	found, err := c.document(ctx, path+"?subject="+url.QueryEscape(wanted.subject), "")

	// A producer may name its subjects otherwise. Some registries then refuse the subject, or say that they lack the id.
	switch {
	case errors.Is(err, errNotRegistered) && anySubject:
		return c.document(ctx, path, "")
	case errors.Is(err, errNotRegistered) || !isRefusal(err):
		return found, err
	}

	found, plainErr := c.document(ctx, path, "")
	if errors.Is(plainErr, errNotRegistered) {
		return nil, err // the schema may be in the context that was refused
	}

	return found, plainErr
}

// document reads a schema. Its references lie in its own context, which is parent's unless the answer says.
func (c *Client) document(ctx context.Context, path, parent string) (*entry, error) {
	body, err := c.get(ctx, c.address, path)
	if err != nil {
		return nil, err
	}

	var doc Document
	if json.Unmarshal(body, &doc) != nil || doc.Text == "" {
		return nil, c.outage(false, "its answer to GET %s is not a schema in JSON; %s", path, checkURL)
	}

	found := &entry{kind: cmp.Or(doc.Type, Avro), text: doc.Text}

	schemaContext := cmp.Or(contextOf(doc.Subject), contextOf(parent))

	for _, reference := range doc.References {
		if contextOf(reference.Subject) == "" {
			reference.Subject = schemaContext + reference.Subject
		}

		found.references = append(found.references, c.confluentLink(reference))
	}

	return found, nil
}

// contextOf returns the ":.context:" that a qualified subject starts with, or "".
func contextOf(subject string) string {
	rest, qualified := strings.CutPrefix(subject, ":.")
	name, _, closed := strings.Cut(rest, ":")
	if !qualified || !closed {
		return ""
	}

	return ":." + name + ":"
}

func (c *Client) confluentLink(reference Reference) link {
	// Records outlive the soft deletion of their schemas.
	path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(reference.Subject), reference.Version)
	l := link{
		name:   reference.Name,
		target: fmt.Sprintf("version %d of subject %q", reference.Version, reference.Subject),
		load:   func(ctx context.Context) (*entry, error) { return c.document(ctx, path, reference.Subject) },
	}

	// Version -1 is the latest.
	if reference.Version >= 0 {
		l.path = path
	}

	return l
}
