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
	if t, ok := bare(tree).(*parser.BinaryOperation); ok && !t.HasNot {
		if quick := c.binaryCondition(t); quick != nil {
			return quick
		}
	}

	general := c.compile(tree)

	return func(s *Scope) bool { return s.isTrue(general(s)) }
}

// binaryCondition returns nil unless the operation is AND, OR, or the comparison of a field with a constant.
func (c *compiler) binaryCondition(t *parser.BinaryOperation) condition {
	operator := strings.ToUpper(string(t.Operation))

	if operator == "AND" || operator == "OR" {
		left, right := c.condition(t.LeftExpr), c.condition(t.RightExpr)
		if operator == "AND" {
			return func(s *Scope) bool { return left(s) && right(s) }
		}

		return func(s *Scope) bool { return left(s) || right(s) }
	}

	accepts, compares := comparisons[operator]

	field := c.fields[bare(t.LeftExpr)]

	switch bare(t.RightExpr).(type) {
	case *parser.StringLiteral, *parser.NumberLiteral:
		if compares && field != nil {
			return fieldComparison(field, accepts, c.compile(t.RightExpr)(nil))
		}
	}

	return nil
}

func fieldComparison(field *value.Path, accepts order, constant value.Value) condition {
	isTextEquality := constant.Kind == value.Text && (accepts == equal || accepts == ^equal)

	return func(s *Scope) bool {
		switch v := s.get(field); {
		case v.Kind == value.Text && isTextEquality:
			return (string(v.Text) == string(constant.Text)) == (accepts == equal)
		case v.Kind == value.Int && constant.Kind == value.Int:
			return orderOf(cmp.Compare(v.Int, constant.Int))&accepts != 0
		default:
			return v.Kind != value.Null && s.compare(v, &constant)&accepts != 0
		}
	}
}
