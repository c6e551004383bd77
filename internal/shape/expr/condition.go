package expr

import (
	"cmp"
	"strings"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// condition is a node of which only one thing matters: whether it holds. Filters and routes
// run for every record, and the usual ones can be decided so without making a value.
type condition func(*Scope) bool

func (c *compiler) condition(tree parser.Expr) condition {
	switch left, operator, right := operands(tree); operator {
	case "AND":
		first, second := c.condition(left), c.condition(right)
		return func(s *Scope) bool { return first(s) && second(s) }
	case "OR":
		first, second := c.condition(left), c.condition(right)
		return func(s *Scope) bool { return first(s) || second(s) }
	}

	general := c.compile(tree)

	return func(s *Scope) bool { return s.isTrue(general(s)) }
}

// operands gives no operator unless the tree is a plain binary operation.
func operands(tree parser.Expr) (left parser.Expr, operator string, right parser.Expr) {
	t, ok := bare(tree).(*parser.BinaryOperation)
	if !ok || t.HasNot {
		return nil, "", nil
	}

	return bare(t.LeftExpr), strings.ToUpper(string(t.Operation)), bare(t.RightExpr)
}

// fieldTest compares a field with an integer, or asks whether it is some text.
type fieldTest struct {
	field    *value.Path
	accepts  order
	constant value.Value
	// text is the constant's.
	text string
}

// fieldTests returns nil unless the tree is one such comparison, or several that AND joins.
func (c *compiler) fieldTests(tree parser.Expr) []fieldTest {
	left, operator, right := operands(tree)

	if operator == "AND" {
		first, second := c.fieldTests(left), c.fieldTests(right)
		if first == nil || second == nil {
			return nil
		}

		return append(first, second...)
	}

	accepts, compares := comparisons[operator]

	switch right.(type) {
	case *parser.StringLiteral, *parser.NumberLiteral:
		if field := c.fields[left]; compares && field != nil {
			constant := c.compile(right)(nil)

			if constant.Kind == value.Int || constant.Kind == value.Text && (accepts == equal || accepts == ^equal) {
				return []fieldTest{{field, accepts, constant, string(constant.Text())}}
			}
		}
	}

	return nil
}

// EqualsText returns the two sides of an expression that only asks whether a field is some text. For any other, the field is nil.
func (e *Expr) EqualsText() (field *value.Path, text string) {
	if len(e.tests) != 1 || e.tests[0].accepts != equal || e.tests[0].constant.Kind != value.Text {
		return nil, ""
	}

	return e.tests[0].field, e.tests[0].text
}

// Holds evaluates a condition. One that is null does not hold.
func (e *Expr) Holds(s *Scope) (holds bool, err error) {
	if e.tests == nil {
		return e.evaluate(s)
	}

	for i := range e.tests {
		t := &e.tests[i]

		v := t.field.Among(s.Row.Items())
		if v == nil || v.Kind != t.constant.Kind {
			return e.evaluate(s)
		}

		found := equal

		switch {
		case v.Kind == value.Int:
			found = orderOf(cmp.Compare(v.Int, t.constant.Int))
		case !v.Spells(t.text):
			found = ^equal
		}

		if found&t.accepts == 0 {
			return false, nil
		}
	}

	return true, nil
}

func (e *Expr) evaluate(s *Scope) (holds bool, err error) {
	s.err = nil
	holds = e.holds(s)

	return holds, s.err
}
