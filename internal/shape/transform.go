package shape

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/text"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// transform is a config.Transform, compiled. Its pointers are nil for the steps that it lacks.
type transform struct {
	parsesWhole bool
	parse       []*value.Path
	explode     *value.Path
	where       *expr.Expr
	set         []assignment
	// setErr refuses the rows that where lets through.
	setErr error
	// onlyReplaces leaves out the assignments to fields that the row lacks. derives keeps those whose inputs it has.
	onlyReplaces, derives bool
}

type assignment struct {
	field *value.Path
	to    *expr.Expr
}

func (c *compiler) transform(cfg config.Transform) *transform {
	t := &transform{where: c.expression(cfg.Where)}

	for _, field := range cfg.ParseJSON {
		if field == config.WholeRecord {
			t.parsesWhole = true
		} else {
			t.parse = append(t.parse, c.path(field))
		}
	}

	if cfg.Explode != "" {
		t.explode = c.path(cfg.Explode)
	}

	for _, field := range slices.Sorted(maps.Keys(cfg.Set)) {
		t.set = append(t.set, assignment{c.path(field), c.expression(cfg.Set[field])})
	}

	// Each row of a list repeats the fields around it, which are best read once. Only a whole tree shows if a parsed field comes twice.
	c.needsWholeTree = c.needsWholeTree || len(cfg.ParseJSON) > 0 || t.explode != nil

	return t
}

// apply transforms the tree at hand, and calls next each time that it has become a row that is kept.
func (s *Shaper) apply(t *transform, next func() error) error {
	document := &s.row.Tree

	if t.parsesWhole {
		if err := s.parseWhole(document); err != nil {
			return fmt.Errorf("parse_json: the record %w", err)
		}
	}

	if document.Kind != value.Object {
		return notAnObject(document.Kind)
	}

	for _, field := range t.parse {
		if err := s.parseField(field, document); err != nil {
			return fmt.Errorf("parse_json: %w", err)
		}
	}

	if t.explode != nil {
		return s.explode(t, document, next)
	}

	return s.finish(t, document, next)
}

func (s *Shaper) explode(t *transform, document *value.Value, next func() error) error {
	elements, err := elementsOf(t.explode, document)
	if err != nil {
		return fmt.Errorf("explode: %w", err)
	}

	members, mark := document.Items(), s.scope.Mark()

	for i := range elements {
		s.scope.Rewind(mark)

		*document = value.OfItems(value.Object, s.scope.Items(members, 1+len(t.set)))

		if err := t.explode.Put(&s.scope.Arena, document, elements[i]); err != nil {
			return fmt.Errorf("explode: %w", err)
		}

		if err := s.finish(t, document, next); err != nil {
			return err
		}
	}

	return nil
}

// oneNull stands in for a list that is empty or missing, so that its record does not vanish.
var oneNull = []value.Value{{}}

func elementsOf(path *value.Path, document *value.Value) ([]value.Value, error) {
	switch list, err := path.GetOnly(document); {
	case err != nil:
		return nil, err
	case list.Kind != value.List && list.Kind != value.Null:
		return nil, fmt.Errorf("%s is %s, not a list", path, list.Kind)
	case len(list.Items()) == 0:
		return oneNull, nil
	default:
		return list.Items(), nil
	}
}

// finish takes the steps that follow explode.
func (s *Shaper) finish(t *transform, row *value.Value, next func() error) error {
	kept, err := s.keeps(t, row)
	if kept {
		return next()
	}

	if err == nil {
		s.filtered = true
		s.index++
	}

	return err
}

// keeps makes a row the scope's, and applies where and set to it. It reports false if the row is filtered out or refused.
func (s *Shaper) keeps(t *transform, row *value.Value) (kept bool, err error) {
	s.scope.Row = row

	if t.where != nil {
		if kept, err = t.where.Holds(&s.scope); err != nil {
			return false, fmt.Errorf("where: %w", err)
		} else if !kept {
			return false, nil
		}
	}

	switch {
	case t.setErr != nil:
		err = t.setErr
	case t.onlyReplaces:
		err = s.assign(t.replacementsFor(row), row)
	case len(t.set) == 1:
		err = s.assignOne(&t.set[0], row)
	case len(t.set) > 1:
		err = s.assign(t.set, row)
	}

	return err == nil, err
}

func (t *transform) replacementsFor(row *value.Value) []assignment {
	isMissing := func(field *value.Path) bool {
		found, err := field.Get(row)
		return found.Kind == value.Null && err == nil
	}

	return slices.DeleteFunc(slices.Clone(t.set), func(a assignment) bool {
		isDerived := t.derives && len(a.to.Fields) > 0 && !slices.ContainsFunc(a.to.Fields, isMissing)
		return isMissing(a.field) && !isDerived
	})
}

func (s *Shaper) assignOne(a *assignment, row *value.Value) error {
	result, err := a.to.Eval(&s.scope)
	if err == nil {
		err = a.field.Put(&s.scope.Arena, row, result)
	}

	if err != nil {
		return a.explain(err)
	}

	return nil
}

func (a *assignment) explain(err error) error { return fmt.Errorf("set %s: %w", a.field, err) }

// assign changes the row only once it has all the results, so that every expression sees the row as it came.
func (s *Shaper) assign(set []assignment, row *value.Value) error {
	if len(s.results) < len(set) {
		s.results = make([]value.Value, len(set))
	}

	results := s.results

	for i := range set {
		result, err := set[i].to.Eval(&s.scope)
		if err != nil {
			return set[i].explain(err)
		}

		results[i] = result
	}

	for i := range set {
		if err := set[i].field.Put(&s.scope.Arena, row, results[i]); err != nil {
			return set[i].explain(err)
		}
	}

	return nil
}

func (s *Shaper) parseField(field *value.Path, document *value.Value) error {
	found, err := field.GetOnly(document)
	if err != nil || !found.IsText() {
		return err
	}

	parsed, err := s.parse(field, found.Text())
	if err != nil {
		return fmt.Errorf("%s %w", field, err)
	}

	return field.Put(&s.scope.Arena, document, parsed)
}

func notAnObject(kind value.Kind) error {
	switch kind {
	case value.List:
		return errors.New("the record is a list, and a row must be an object; set split: true")
	case value.Text:
		return errors.New(`the record is text, and a row must be an object; if the text is JSON, set transform.parse_json: ["."]`)
	default:
		return fmt.Errorf("the record is %s, and a row must be an object", kind)
	}
}

func (s *Shaper) parseWhole(document *value.Value) (err error) {
	if _, isText := s.program.format.(text.Plain); isText && len(document.Items()) == 1 {
		*document = document.Items()[0]
	}

	if document.IsText() {
		*document, err = s.parse(nil, document.Text())
	}

	return err
}

var errNotJSON = errors.New("holds text that is not JSON, or is nested deeper than limits.max_depth")

// parse takes empty text for null. Each field has a walker of its own, as walkers guess from the last document what comes next.
func (s *Shaper) parse(field *value.Path, text []byte) (value.Value, error) {
	if len(text) == 0 {
		return value.Value{}, nil
	}

	if s.parsers[field] == nil {
		s.parsers[field] = s.scope.NewRecorder((&json.Bare{MaxDepth: s.program.limits.MaxDepth}).NewWalker())
	}

	parsed, err := s.parsers[field].Record(text)

	switch {
	case errors.Is(err, value.ErrTooLarge):
		return value.Value{}, fmt.Errorf("is too large: %w", err)
	case err != nil:
		return value.Value{}, errNotJSON
	default:
		return parsed, nil
	}
}
