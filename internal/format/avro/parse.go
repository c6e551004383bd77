package avro

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// parse returns a schema's tree, with the types that it imports spliced in.
func parse(source *registry.Schema) (*avro.SchemaNode, error) {
	var known avro.SchemaCache
	for _, imported := range source.Imports {
		if _, err := parseInto(&known, imported.Text); err != nil {
			return nil, fmt.Errorf("reference %s: %w", imported.Name, err)
		}
	}

	parsed, err := parseInto(&known, source.Text)
	if err != nil {
		return nil, err
	}

	return parsed.Root(), nil
}

// parseInto is as lenient as registries are: they hold names outside the
// specification, and null as the default of types that have no null.
func parseInto(known *avro.SchemaCache, text string) (*avro.Schema, error) {
	parsed, err := known.Parse(text, avro.WithLaxNames(nil))
	if err == nil || !json.Valid([]byte(text)) {
		return parsed, err
	}

	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()

	var tree any
	if decoder.Decode(&tree) != nil {
		return nil, err
	}

	dropNullDefaults(tree)
	cleaned, _ := json.Marshal(tree) // it was JSON a moment ago

	return known.Parse(string(cleaned), avro.WithLaxNames(nil))
}

func dropNullDefaults(tree any) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			dropNullDefaults(item)
		}
	case map[string]any:
		if tree["default"] == nil {
			delete(tree, "default")
		}

		for _, key := range []string{"type", "fields", "items", "values"} {
			dropNullDefaults(tree[key])
		}
	}
}

func isNamed(n *avro.SchemaNode) bool {
	return n.Type == "record" || n.Type == "error" || n.Type == "enum" || n.Type == "fixed"
}

func fullName(n *avro.SchemaNode) string {
	if n.Namespace == "" || strings.Contains(n.Name, ".") {
		return n.Name
	}

	return n.Namespace + "." + n.Name
}

// splitName returns a full name's namespace and last part.
func splitName(full string) (namespace, short string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// definitions holds a schema's named types by full name.
type definitions map[string]*avro.SchemaNode

func (d definitions) collect(n *avro.SchemaNode) {
	if n == nil {
		return
	}

	if isNamed(n) {
		d[fullName(n)] = n
	}

	for i := range n.Fields {
		d.collect(&n.Fields[i].Type)
	}

	for i := range n.Branches {
		d.collect(&n.Branches[i])
	}

	d.collect(n.Items)
	d.collect(n.Values)
}

// resolve returns the definition that n refers to from within a namespace, or n if it is one.
func (d definitions) resolve(n *avro.SchemaNode, namespace string) *avro.SchemaNode {
	if _, primitive := primitives[n.Type]; primitive || isNamed(n) || n.Items != nil || n.Values != nil || n.Branches != nil {
		return n
	}

	if found := d[namespace+"."+n.Type]; found != nil && !strings.Contains(n.Type, ".") {
		return found
	}

	if found := d[strings.TrimPrefix(n.Type, ".")]; found != nil {
		return found
	}

	return n
}
