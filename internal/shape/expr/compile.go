package expr

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
)

const subsetRemedy = "use the operators and functions that docs/shaping.md lists"

func constant(v value.Value) node { return func(*Scope) value.Value { return v } }

func (c *compiler) compile(tree parser.Expr) node {
	switch t := bare(tree).(type) {
	case *parser.StringLiteral:
		return constant(value.OfText([]byte(unescape(t.Literal))))
	case *parser.NumberLiteral:
		return c.number(t)
	case *parser.Ident:
		return c.name(t)
	case *parser.Path:
		return c.field(t, t.Fields...)
	case *parser.UnaryExpr:
		return c.unary(t)
	case *parser.BinaryOperation:
		return c.binary(t)
	case *parser.IsNullExpr:
		return c.call("isNull", t.Pos(), t.Expr)
	case *parser.IsNotNullExpr:
		return c.call("isNotNull", t.Pos(), t.Expr)
	case *parser.BetweenClause:
		return c.between(t)
	case *parser.TernaryOperation:
		return c.call("if", t.Pos(), t.Condition, t.TrueExpr, t.FalseExpr)
	case *parser.CaseExpr:
		return c.cases(t)
	case *parser.ExtractExpr:
		return c.call("extract", t.Pos(), t.Parameters...)
	case *parser.FunctionExpr:
		if t.Params.ColumnArgList == nil && !t.Params.Items.HasDistinct {
			return c.call(t.Name.Name, t.Pos(), t.Params.Items.Items...)
		}
	case *parser.ArrayParamList:
		return lenient(makeList, c.compileAll(t.Items.Items)...)
	case *parser.ObjectParams:
		if len(t.Params.Items.Items) == 1 {
			return c.subscript(t.Object, t.Params.Items.Items[0])
		}
	case *parser.IndexOperation:
		if name, ok := t.Index.(*parser.Ident); ok {
			return strict(element, c.compile(t.Object), constant(value.OfText([]byte(name.Name))))
		}
	}

	return c.refuse(bare(tree).Pos(), "this kind of expression is not supported", subsetRemedy)
}

func (c *compiler) compileAll(trees []parser.Expr) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.compile(tree)
	}

	return nodes
}

func (c *compiler) number(t *parser.NumberLiteral) node {
	if n, err := strconv.ParseInt(t.Literal, 0, 64); err == nil && t.Base == 16 {
		return constant(value.OfInt(n))
	}

	exact, ok := parseExact(t.Literal)
	if !ok {
		return c.refuse(t.Pos(), t.Literal+" is not a number that sinkd can hold", "write it in decimal digits")
	}

	return constant(fromExact(exact))
}

var escapes = map[byte]byte{
	'a': '\a', 'b': '\b', 'e': 0x1b, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v', '0': 0,
	'\\': '\\', '\'': '\'', '"': '"', '`': '`', '/': '/', '=': '=',
}

// unescape keeps the backslash of an escape that it does not know, as ClickHouse does for the sake of patterns.
func unescape(literal string) string {
	var text []byte

	for i := 0; i < len(literal); i++ {
		c := literal[i]

		switch {
		case c == '\'':
			i++ // the second of a pair
		case c != '\\' || i+1 == len(literal):
		case literal[i+1] == 'x' && i+4 <= len(literal):
			if code, err := strconv.ParseUint(literal[i+2:i+4], 16, 8); err == nil {
				c, i = byte(code), i+3
			}
		default:
			if meant, known := escapes[literal[i+1]]; known {
				c, i = meant, i+1
			}
		}

		text = append(text, c)
	}

	return string(text)
}

func (s *Scope) ofString(text string) value.Value {
	start := len(s.Bytes)
	s.Bytes = append(s.Bytes, text...)

	return s.TextSince(start)
}

func textOrNull(text []byte) value.Value {
	if text == nil {
		return null
	}

	return value.OfText(text)
}

// kafkaNames are what Kafka and the registry know of a record.
var kafkaNames = map[string]node{
	"_topic":     func(s *Scope) value.Value { return s.ofString(s.Topic) },
	"_partition": func(s *Scope) value.Value { return value.OfInt(int64(s.Partition)) },
	"_offset":    func(s *Scope) value.Value { return value.OfInt(s.Record.Offset) },
	"_key":       func(s *Scope) value.Value { return textOrNull(s.Record.Key) },
	"_schema":    func(s *Scope) value.Value { return textOrNull(s.Schema) },
	"_timestamp": func(s *Scope) value.Value {
		if s.Record.Timestamp < 0 {
			return null
		}

		return value.OfTime(s.Record.Timestamp, batch.Millis)
	},
}

const headersName = "_headers"

var words = map[string]value.Value{"null": null, "true": value.OfBool(true), "false": value.OfBool(false)}

func (c *compiler) name(t *parser.Ident) node {
	if t.QuoteType == parser.BackTicks {
		return c.field(t, t)
	}

	if word, ok := words[strings.ToLower(t.Name)]; ok {
		return constant(word)
	}

	if known := kafkaNames[t.Name]; known != nil {
		c.namesKafka = true
		return known
	}

	return c.field(t, t)
}

func (c *compiler) field(tree parser.Expr, steps ...*parser.Ident) node {
	var names []string

	for _, step := range steps {
		switch {
		case step.QuoteType == parser.DoubleQuote:
			// It would be a field, most likely a missing one, and a filter would then drop every record.
			return c.refuse(step.Pos()-1, "double quotes are ambiguous", "put text in 'single quotes', or a field's name in `backticks`")
		case step.Name == "*":
			return c.refuse(step.Pos(), "* is not a value", syntaxRemedy)
		case step.Name == headersName && step.QuoteType != parser.BackTicks:
			return c.refuse(step.Pos(), "_headers needs the name of a header", "write _headers['name']")
		}

		names = append(names, strings.Split(step.Name, ".")...)
	}

	// A part that is compiled twice keeps the path that Expr.Fields lists.
	path := cmp.Or(c.fields[tree], value.NewPath(names...))
	c.fields[tree] = path

	return func(s *Scope) value.Value {
		if v := path.Among(s.Row.Items()); v != nil {
			return *v
		}

		return *s.get(path)
	}
}

func (c *compiler) subscript(object, index parser.Expr) node {
	if name, ok := object.(*parser.Ident); !ok || name.Name != headersName || name.QuoteType == parser.BackTicks {
		return strict(element, c.compile(object), c.compile(index))
	}

	wanted := c.literal(index, "a header's name")
	c.namesKafka = true

	return func(s *Scope) (last value.Value) {
		s.Record.EachHeader(func(name, text []byte) bool {
			if string(name) == wanted {
				last = textOrNull(text)
			}

			return true
		})

		return last
	}
}

// literal returns an argument that must be constant text.
func (c *compiler) literal(tree parser.Expr, what string) string {
	text, ok := bare(tree).(*parser.StringLiteral)
	if !ok {
		c.refuse(tree.Pos(), what+" must be constant", "write it in 'single quotes'")
		return ""
	}

	return unescape(text.Literal)
}

func (c *compiler) unary(t *parser.UnaryExpr) node {
	operand := c.compile(t.Expr)

	switch strings.ToUpper(string(t.Kind)) {
	case "NOT":
		return not(operand)
	case "-":
		return strict(negate, operand)
	case "+":
		return operand
	default:
		return c.refuse(t.Pos(), fmt.Sprintf("%s is not supported", t.Kind), subsetRemedy)
	}
}

func (c *compiler) binary(t *parser.BinaryOperation) node {
	operator, negated := strings.CutPrefix(strings.ToUpper(string(t.Operation)), "NOT ")

	compiled := c.operation(operator, t.LeftExpr, t.RightExpr)
	if negated || t.HasNot {
		return not(compiled)
	}

	return compiled
}

func (c *compiler) operation(operator string, left, right parser.Expr) node {
	switch operator {
	case "AND":
		return connective(false, c.compile(left), c.compile(right))
	case "OR":
		return connective(true, c.compile(left), c.compile(right))
	case "IN":
		return in(c.compile(left), c.members(right))
	case "LIKE", "ILIKE":
		return c.like(left, right, operator == "ILIKE")
	case "REGEXP":
		return c.call("match", left.Pos(), left, right)
	case "||":
		return c.call("concat", left.Pos(), left, right)
	}

	if accepts, ok := comparisons[operator]; ok {
		if isNullWord(left) || isNullWord(right) {
			return c.refuse(right.Pos(), "a comparison with NULL never holds", "write IS NULL or IS NOT NULL")
		}

		return comparison(accepts, c.compile(left), c.compile(right))
	}

	if apply := arithmetic[operator]; apply != nil {
		return strict(apply, c.compile(left), c.compile(right))
	}

	return c.refuse(left.End(), fmt.Sprintf("the operator %s is not supported", operator), subsetRemedy)
}

func isNullWord(tree parser.Expr) bool {
	name, ok := bare(tree).(*parser.Ident)
	return ok && name.QuoteType != parser.BackTicks && strings.EqualFold(name.Name, "null")
}

func (c *compiler) members(tree parser.Expr) []node {
	switch t := tree.(type) {
	case *parser.ParamExprList:
		return c.compileAll(t.Items.Items)
	case *parser.ArrayParamList:
		return c.compileAll(t.Items.Items)
	default:
		return []node{c.refuse(tree.Pos(), "IN needs values in brackets", "write IN ('a', 'b'), or has(list, value) for a field that is a list")}
	}
}

func (c *compiler) between(t *parser.BetweenClause) node {
	within := connective(false, c.operation(">=", t.Expr, t.Between), c.operation("<=", t.Expr, t.And))
	if t.Not {
		return not(within)
	}

	return within
}

func (c *compiler) cases(t *parser.CaseExpr) node {
	var branches []node

	for _, when := range t.Whens {
		if t.Expr == nil {
			branches = append(branches, c.compile(when.When), c.compile(when.Then))
		} else {
			branches = append(branches, c.operation("=", t.Expr, when.When), c.compile(when.Then))
		}
	}

	if t.Else == nil {
		return choose(append(branches, constant(null)))
	}

	return choose(append(branches, c.compile(t.Else)))
}
