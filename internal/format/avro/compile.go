package avro

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/pkg/schema"
)

// op is how a value is encoded.
type op uint8

const (
	opNull op = iota
	opBool
	opInt
	opLong
	opFloat
	opDouble
	opString
	opBytes
	// opRest is bytes with no length, up to the end of the message.
	opRest
	opFixed
	opEnum
	opArray
	opMap
	opRecord
	// opUnion gives the branch's value; opTagged gives an object whose one member is named for the branch.
	opUnion
	opTagged
)

// node is one place in a schema. A named type gets a node for each of its
// uses, so that each keeps its own binders; only recursion shares one.
type node struct {
	op      op
	convert logical.Wrapper
	// site is the index of the walker's conversion, if convert is set.
	site int
	// children are a record's fields, a union's branches, or the item of an array or map.
	children []*node
	// firstBinder is the binder of the first child, which the others' follow.
	firstBinder int
	size        int
	symbols     [][]byte
	path        string
}

const (
	// maxNodes stops a short schema whose types each use the one before twice.
	maxNodes     = 100_000
	bytesPerNode = 400
)

var primitives = map[string]struct {
	op  op
	typ schema.Type
}{
	"null":    {opNull, schema.Type{Kind: schema.String, Nullable: true}},
	"boolean": {opBool, schema.Type{Kind: schema.Bool}},
	"int":     {opInt, schema.Type{Kind: schema.Int, Size: 4}},
	"long":    {opLong, logical.Int64},
	"float":   {opFloat, schema.Type{Kind: schema.Float, Size: 4}},
	"double":  {opDouble, schema.Type{Kind: schema.Float, Size: 8}},
	"string":  {opString, logical.Text},
	"bytes":   {opBytes, logical.Binary},
}

type compiler struct {
	*shape
	defined definitions
	open    map[*avro.SchemaNode]*node // the records that enclose the current place
	// pending defaults are worked out at the end, when the nodes that they need are whole.
	pending []pendingDefault
}

func compile(origin string, source *registry.Schema, maxDepth int) (*shape, error) {
	root, err := parse(source)
	if err != nil {
		return nil, err
	}

	c := compiler{shape: &shape{maxDepth: maxDepth}, defined: definitions{}, open: map[*avro.SchemaNode]*node{}}
	c.defined.collect(root)

	var t schema.Type
	if c.root, t, err = c.compile(root, "", ""); err != nil {
		return nil, err
	}

	c.setDefaults()

	// Avro's names are narrower than Connect's, so the converter keeps the original beside it.
	c.name, _ = root.Props["connect.name"].(string)
	if c.name == "" {
		c.name = fullName(root)
	}

	if t.Kind == schema.Tuple {
		c.schema = schema.New(strings.TrimSpace("avro "+origin+" "+c.name), t.Fields)
	}

	return c.shape, nil
}

func (c *compiler) compile(source *avro.SchemaNode, namespace, path string) (*node, schema.Type, error) {
	source = c.defined.resolve(source, namespace)
	if enclosing := c.open[source]; enclosing != nil {
		return enclosing, logical.Text, nil
	}

	c.nodes++
	if c.nodes > maxNodes {
		return nil, schema.Type{}, fmt.Errorf("it has more than %d fields once its named types are written out", maxNodes)
	}

	n := &node{path: path}
	physical, err := c.physical(n, source, namespace)
	if err != nil {
		return nil, physical, err
	}

	meaning, err := meaningOf(source, physical, path)
	n.convert = meaning.Convert
	if n.convert != nil {
		n.site = c.sites
		c.sites++
	}

	return n, meaning.Type, err
}

func (c *compiler) physical(n *node, source *avro.SchemaNode, namespace string) (schema.Type, error) {
	if primitive, ok := primitives[source.Type]; ok {
		n.op = primitive.op
		return primitive.typ, nil
	}

	switch source.Type {
	case "fixed":
		n.op, n.size = opFixed, source.Size
		if n.size == 0 || n.size > 256 {
			return logical.Binary, nil // ClickHouse wants a setting for a longer FixedString
		}

		return schema.Type{Kind: schema.FixedString, Size: n.size, Content: schema.Binary}, nil
	case "enum":
		n.op = opEnum

		for _, symbol := range source.Symbols {
			n.symbols = append(n.symbols, []byte(symbol))
		}

		c.nodes += len(n.symbols) / 8 // a symbol takes about an eighth of a node's memory

		return logical.Symbol, nil
	case "array":
		item, t, err := c.compile(source.Items, namespace, n.path)
		n.op, n.children = opArray, []*node{item}

		return schema.ArrayOf(t), err
	case "map":
		value, t, err := c.compile(source.Values, namespace, n.path)
		n.op, n.children = opMap, []*node{value}

		return schema.MapOf(logical.Text, t), err
	case "record", "error":
		return c.record(n, source)
	case "union":
		return c.union(n, source, namespace)
	}

	return schema.Type{}, fmt.Errorf("type %q is not defined", source.Type)
}

func (c *compiler) addBinders(n *node, names []string) {
	n.firstBinder = len(c.names)
	for _, name := range names {
		c.names = append(c.names, []byte(name))
	}
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func (c *compiler) record(n *node, source *avro.SchemaNode) (schema.Type, error) {
	n.op = opRecord

	c.open[source] = n
	defer delete(c.open, source)

	namespace, _ := splitName(fullName(source))

	fields := make([]schema.Field, len(source.Fields))

	names := make([]string, len(source.Fields))

	for i := range source.Fields {
		field := &source.Fields[i]
		child, t, err := c.compile(&field.Type, namespace, join(n.path, field.Name))
		if err != nil {
			return t, err
		}

		n.children = append(n.children, child)
		names[i] = field.Name

		fields[i] = schema.Field{Name: field.Name, Type: t, Aliases: field.Aliases}
		if field.Default != nil {
			c.pending = append(c.pending, pendingDefault{&fields[i], child, field.Default})
		}
	}

	c.addBinders(n, names)

	if len(fields) == 0 && n.path != "" {
		return logical.Text, nil // no sink has an empty Tuple
	}

	return schema.Type{Kind: schema.Tuple, Fields: fields}, nil
}

func (c *compiler) union(n *node, source *avro.SchemaNode, namespace string) (schema.Type, error) {
	n.op = opUnion
	names := c.branchNames(source, namespace)
	var members []schema.Field

	var nullable, nested bool // nested is set if a branch is no scalar
	for i := range source.Branches {
		branch, t, err := c.compile(&source.Branches[i], namespace, n.path)
		if err != nil {
			return t, err
		}

		n.children = append(n.children, branch)

		if branch.op == opNull {
			nullable = true
			continue
		}

		nested = nested || len(t.Fields) > 0 || branch.op == opRecord && branch.convert == nil
		t.Nullable = true
		members = append(members, schema.Field{Name: names[i], Type: t})
	}

	t := logical.Text
	switch {
	case len(members) == 1:
		t = members[0].Type
	case nested:
		n.op, t = opTagged, schema.Type{Kind: schema.Tuple, Fields: members}
		c.addBinders(n, names)
	case len(members) > 1:
		t = commonType(members)
	}

	t.Nullable = nullable

	return t, nil
}

// branchNames names each branch for its type: briefly, unless two would then share a name.
func (c *compiler) branchNames(union *avro.SchemaNode, namespace string) []string {
	full := make([]string, len(union.Branches))
	short := make([]string, len(union.Branches))

	uses := map[string]int{}

	for i := range union.Branches {
		branch := c.defined.resolve(&union.Branches[i], namespace)
		full[i] = branch.Type
		if isNamed(branch) {
			full[i] = fullName(branch)
		}

		_, short[i] = splitName(full[i])
		uses[short[i]]++
	}

	for i, name := range short {
		if uses[name] > 1 {
			short[i] = strings.ReplaceAll(full[i], ".", "_")
		}
	}

	return short
}

// commonType returns a type that holds every value of several scalars exactly.
func commonType(members []schema.Field) schema.Type {
	allIntegers, allFitFloat, anyBinary := true, true, false
	for _, member := range members {
		t := member.Type
		allIntegers = allIntegers && t.Kind == schema.Int
		allFitFloat = allFitFloat && (t.Kind == schema.Float || t.Kind == schema.Int && t.Size < 8)
		anyBinary = anyBinary || t.Content == schema.Binary
	}

	switch {
	case allIntegers:
		return logical.Int64
	case allFitFloat:
		return schema.Type{Kind: schema.Float, Size: 8}
	case anyBinary:
		return logical.Binary
	default:
		return logical.Text
	}
}
