// Package expr evaluates a subset of ClickHouse's SQL on records.
//
// An expression gives what ClickHouse would, or fails. Its errors name kinds of value and never a value, which may be masked.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// Scope is all that an expression can see. It serves one goroutine.
type Scope struct {
	value.Arena
	// Row is an object.
	Row       *value.Value
	Record    *records.Record
	Topic     string
	Partition int32
	// Schema is the name of the record's schema, or nil.
	Schema []byte
	// Zone is that of times that name none, and the one in which days begin.
	Zone *time.Location

	// arguments is a stack of those of the calls in progress.
	arguments []value.Value
	// err is the first failure of the evaluation. After it, values mean nothing.
	err error
}

var null value.Value

func (s *Scope) fail(format string, args ...any) value.Value {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}

	return null
}

func (s *Scope) get(field *value.Path) *value.Value {
	found, err := field.Get(s.Row)
	if err != nil {
		s.fail("%w", err)
	}

	return found
}

// node is a compiled part of an expression.
type node func(*Scope) value.Value

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	root  node
	holds condition
	// tests is nil unless the expression is no more than those.
	tests []fieldTest
	// Prefix is constant text with which every result starts. It may be empty.
	Prefix string
	// Fields are those that the expression names. NamesKafka is set if it also uses what Kafka knows of the record.
	Fields     []*value.Path
	NamesKafka bool
}

// Null is the expression NULL.
var Null = &Expr{root: constant(null), holds: func(*Scope) bool { return false }}

// Eval returns a value that lives in the scope's arena.
func (e *Expr) Eval(s *Scope) (value.Value, error) {
	s.err = nil
	result := e.root(s)

	return result, s.err
}

// Error is a mistake in an expression.
type Error struct {
	// Place counts characters from 1.
	Place         int
	Cause, Remedy string
	// UnknownFunction is the name, if that is the mistake.
	UnknownFunction string
}

func (e *Error) Error() string {
	return fmt.Sprintf("at character %d, %s; %s", e.Place, e.Cause, e.Remedy)
}

// The parser takes only statements. The line break ends any comment.
const before, after = "SELECT (", "\n)"

const syntaxRemedy = "write one expression in ClickHouse's SQL, with text in 'single quotes' and a field that is named like a keyword in `backticks`"

// Compile returns an expression, or an *Error.
func Compile(text string) (*Expr, error) {
	c := &compiler{text: text, fields: map[parser.Expr]*value.Path{}}

	tree := c.parse()

	if c.mistake != nil {
		return nil, c.mistake
	}

	root := c.compile(tree)

	if c.mistake != nil {
		return nil, c.mistake
	}

	fields := slices.SortedFunc(maps.Values(c.fields), func(a, b *value.Path) int { return strings.Compare(a.String(), b.String()) })

	return &Expr{
		root: root, holds: c.condition(tree), tests: c.fieldTests(tree), Prefix: prefixOf(tree), Fields: fields, NamesKafka: c.namesKafka,
	}, nil
}

// compiler keeps the first mistake, and goes on with nodes that will never run.
type compiler struct {
	text    string
	mistake *Error

	// fields has the parts of the expression that have turned out to name one.
	fields     map[parser.Expr]*value.Path
	namesKafka bool
}

func (c *compiler) refuse(at parser.Pos, cause, remedy string) node {
	if c.mistake == nil {
		offset := min(max(int(at)-len(before), 0), len(c.text))
		c.mistake = &Error{Place: utf8.RuneCountInString(c.text[:offset]) + 1, Cause: cause, Remedy: remedy}
	}

	return constant(null)
}

func (c *compiler) parse() parser.Expr {
	statement := before + c.text + after
	end := parser.Pos(len(statement) - 1)

	statements, err := parser.NewParser(statement).ParseStmts()
	if err != nil {
		at := end
		if syntax, ok := errors.AsType[*parser.ParseError](err); ok {
			at = syntax.Pos
		}

		c.refuse(at, c.unexpected(at), syntaxRemedy)

		return nil
	}

	// A bracket of the text's own may have closed ours.
	if query, ok := statements[0].(*parser.SelectQuery); ok {
		if group, ok := query.SelectItems[0].Expr.(*parser.ParamExprList); ok && group.RightParenPos == end {
			return group
		}
	}

	c.refuse(end, "the brackets do not match", syntaxRemedy)

	return nil
}

func (c *compiler) unexpected(at parser.Pos) string {
	words := strings.Fields(c.text[min(max(int(at)-len(before), 0), len(c.text)):])
	if len(words) == 0 {
		return "the expression is incomplete, or a bracket or a quote does not match"
	}

	return fmt.Sprintf("%q is not expected", words[0])
}

// bare takes off the brackets and wrappers around an expression.
func bare(tree parser.Expr) parser.Expr {
	switch t := tree.(type) {
	case *parser.ColumnExpr:
		if t.Alias == nil {
			return bare(t.Expr)
		}
	case *parser.ParamExprList:
		if t.ColumnArgList == nil && len(t.Items.Items) == 1 {
			return bare(t.Items.Items[0])
		}
	}

	return tree
}

func prefixOf(tree parser.Expr) string {
	switch t := bare(tree).(type) {
	case *parser.StringLiteral:
		return unescape(t.Literal)
	case *parser.FunctionExpr:
		if strings.EqualFold(t.Name.Name, "concat") && len(t.Params.Items.Items) > 0 {
			return prefixOf(t.Params.Items.Items[0])
		}
	case *parser.BinaryOperation:
		if t.Operation == parser.TokenKindConcat {
			return prefixOf(t.LeftExpr)
		}
	}

	return ""
}
