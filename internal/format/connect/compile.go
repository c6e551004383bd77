package connect

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// weightPerByte estimates the memory of a compiled schema from the length of its text.
const weightPerByte = 6

// node is a schema as the converter writes it.
type node struct {
	Type       string                        `json:"type"`
	Optional   *bool                         `json:"optional"`
	Name       string                        `json:"name"`
	Parameters map[string]stdjson.RawMessage `json:"parameters"`
	Default    stdjson.RawMessage            `json:"default"`
	Field      string                        `json:"field"`
	Fields     []*node                       `json:"fields"`
	Items      *node                         `json:"items"`
	Keys       *node                         `json:"keys"`
	Values     *node                         `json:"values"`
}

// shape walks a payload as bare JSON, through appenders that convert the values that need it.
type shape struct {
	name    string
	schema  *schema.Schema
	bare    *json.Bare
	convert logical.Wrapper
}

func (s *shape) Name() string           { return s.name }
func (s *shape) Schema() *schema.Schema { return s.schema }

func (s *shape) NewWalker() format.Walker {
	if s.convert == nil {
		return s.bare.NewWalker()
	}

	return &walker{bare: s.bare.NewWalker(), convert: s.convert}
}

type walker struct {
	bare    format.Walker
	convert logical.Wrapper
	site    logical.Site
}

func (w *walker) Walk(body []byte, into batch.Appender) error {
	return w.bare.Walk(body, w.site.For(into, w.convert))
}

// compile returns nil for an object that does not claim to be a Connect schema.
func compile(text string, bare *json.Bare) (*shape, error) {
	var root node
	err := stdjson.Unmarshal([]byte(text), &root)

	// Other schema languages have "string" and "array" too, but none says "optional" of them.
	isStruct := root.Type == "struct" && len(root.Fields) > 0 && root.Fields[0] != nil && root.Fields[0].Field != ""
	if !isStruct && root.Optional == nil {
		return nil, nil
	}

	s := &shape{name: root.Name, bare: bare}
	var m logical.Meaning
	if err == nil {
		m, err = s.compile(&root, "")
	}

	if err != nil && !isStruct {
		return nil, nil
	}

	if err != nil {
		return nil, fmt.Errorf("the record's inline schema is not one that Kafka Connect would write: %w", err)
	}

	s.convert = m.Convert

	if m.Type.Kind == schema.Tuple {
		s.schema = schema.New(strings.TrimSpace(fmt.Sprintf("connect %016x %s", xxhash.Sum64String(text), s.name)), m.Type.Fields)
	}

	return s, nil
}

var primitives = map[string]schema.Type{
	"boolean": {Kind: schema.Bool}, "string": logical.Text,
	"int8": {Kind: schema.Int, Size: 1}, "int16": {Kind: schema.Int, Size: 2}, "int32": {Kind: schema.Int, Size: 4}, "int64": logical.Int64,
	"float": {Kind: schema.Float, Size: 4}, "float32": {Kind: schema.Float, Size: 4},
	"double": {Kind: schema.Float, Size: 8}, "float64": {Kind: schema.Float, Size: 8},
}

func (s *shape) compile(n *node, path string) (logical.Meaning, error) {
	if n == nil {
		return logical.Meaning{}, fmt.Errorf("field %s lacks its items, keys or values", path)
	}

	physical, err := s.physical(n, path)
	if err != nil {
		return physical, err
	}

	annotation := logical.Annotation{Field: path, Name: n.Name, Parameters: map[string]string{}}
	for key, value := range n.Parameters {
		annotation.Parameters[key] = strings.Trim(string(value), `"`)
	}

	m, err := annotation.Resolve(physical.Type)
	m.Type.Nullable = n.Optional != nil && *n.Optional
	m.Convert = chain(physical.Convert, m.Convert)

	return m, err
}

// chain returns the wrapper whose appenders convert by first, then by second. Either may be nil.
func chain(first, second logical.Wrapper) logical.Wrapper {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}

	return logical.WrapperFunc(func(into batch.Appender) batch.Appender { return first.Wrap(second.Wrap(into)) })
}

// physical returns a node's type, and what undoes the spelling that JSON forced on its values.
func (s *shape) physical(n *node, path string) (logical.Meaning, error) {
	if t, ok := primitives[n.Type]; ok {
		return logical.Meaning{Type: t}, nil
	}

	switch n.Type {
	case "bytes":
		return logical.Meaning{Type: logical.Binary, Convert: base64Of(path)}, nil
	case "array":
		item, err := s.compile(n.Items, path)
		return logical.Meaning{Type: schema.ArrayOf(item.Type), Convert: listOf(item.Convert)}, err
	case "map":
		return s.compileMap(n, path)
	case "struct":
		return s.compileStruct(n, path)
	}

	return logical.Meaning{}, fmt.Errorf("field %s has the unknown type %q", path, n.Type)
}

func (s *shape) compileMap(n *node, path string) (logical.Meaning, error) {
	key, err := s.compile(n.Keys, path)
	if err != nil {
		return key, err
	}

	value, err := s.compile(n.Values, path)
	switch {
	case n.Keys.Type == "string":
		return logical.Meaning{Type: schema.MapOf(logical.Text, value.Type), Convert: mapOf(path, value.Convert)}, err
	case key.Type.Kind == schema.Int && key.Convert == nil:
		key.Type.Nullable = false
		return logical.Meaning{Type: schema.MapOf(key.Type, value.Type), Convert: mapOf(path, value.Convert)}, err
	}

	entry := schema.Type{Kind: schema.Tuple, Fields: []schema.Field{{Name: entryNames[0], Type: key.Type}, {Name: entryNames[1], Type: value.Type}}}

	return logical.Meaning{Type: schema.ArrayOf(entry), Convert: listOf(entryOf(path, key.Convert, value.Convert))}, err
}

func (s *shape) compileStruct(n *node, path string) (logical.Meaning, error) {
	if len(n.Fields) == 0 && path != "" {
		return logical.Meaning{Type: logical.Text}, nil // no sink has an empty Tuple
	}

	fields := make([]schema.Field, len(n.Fields))

	members := &structure{index: map[string]int{}}

	for i, child := range n.Fields {
		if child == nil || child.Field == "" {
			return logical.Meaning{}, errors.New("a struct has a field with no name")
		}

		m, err := s.compile(child, strings.TrimPrefix(path+"."+child.Field, "."))
		if err != nil {
			return m, err
		}

		fields[i] = schema.Field{Name: child.Field, Type: m.Type}
		if len(child.Default) > 0 {
			logical.SetDefault(&fields[i], func(into batch.Appender) error {
				return (&shape{bare: s.bare, convert: m.Convert}).NewWalker().Walk(child.Default, into)
			})
		}

		if m.Convert != nil {
			members.index[child.Field] = len(members.converts)
			members.converts = append(members.converts, m.Convert)
		}
	}

	m := logical.Meaning{Type: schema.Type{Kind: schema.Tuple, Fields: fields}}
	if len(members.converts) > 0 {
		m.Convert = members
	}

	return m, nil
}
