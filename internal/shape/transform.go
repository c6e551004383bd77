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
			t.parse = append(t.parse, value.ParsePath(field))
		}
	}

	if cfg.Explode != "" {
		t.explode = value.ParsePath(cfg.Explode)
	}

	for _, field := range slices.Sorted(maps.Keys(cfg.Set)) {
		t.set = append(t.set, assignment{value.ParsePath(field), c.expression(cfg.Set[field])})
	}

	return t
}

// apply transforms a document, and hands each row that is left to next.
func (s *Shaper) apply(t *transform, document value.Value, next func(value.Value) error) (err error) {
	if document, err = s.parseFields(t, document); err != nil {
		return err
	}

	if t.explode == nil {
		return s.finish(t, document, next)
	}

	elements, err := elementsOf(t.explode, &document)
	if err != nil {
		return fmt.Errorf("explode: %w", err)
	}

	mark := s.scope.Mark()

	for _, element := range elements {
		s.scope.Rewind(mark)

		row := s.editable(document, 1)
		if err := t.explode.Put(&s.scope.Arena, &row, element); err != nil {
			return fmt.Errorf("explode: %w", err)
		}

		if err := s.finish(t, row, next); err != nil {
			return err
		}
	}

	return nil
}

// oneNull stands in for a list that is empty or missing, so that its record does not vanish.
var oneNull = []value.Value{{}}

func elementsOf(path *value.Path, document *value.Value) ([]value.Value, error) {
	switch list, err := path.Get(document); {
	case err != nil:
		return nil, err
	case list.Kind != value.List && list.Kind != value.Null:
		return nil, fmt.Errorf("%s is %s, not a list", path, list.Kind)
	case len(list.Items) == 0:
		return oneNull, nil
	default:
		return list.Items, nil
	}
}

// editable returns a copy of an object that value.Path.Put may change.
func (s *Shaper) editable(object value.Value, room int) value.Value {
	object.Items = s.scope.Items(object.Items, room)
	return object
}

// finish takes the steps that follow explode. Every expression sees the row as it came.
func (s *Shaper) finish(t *transform, row value.Value, next func(value.Value) error) error {
	s.scope.Row = row

	if t.where != nil {
		holds, err := t.where.Holds(&s.scope)
		if err != nil {
			return fmt.Errorf("where: %w", err)
		}

		if !holds {
			s.filtered = true
			s.index++

			return nil
		}
	}

	if len(t.set) > 0 {
		row = s.editable(row, len(t.set))
	}

	for _, a := range t.set {
		result, err := a.to.Eval(&s.scope)
		if err == nil {
			err = a.field.Put(&s.scope.Arena, &row, result)
		}

		if err != nil {
			return fmt.Errorf("set %s: %w", a.field, err)
		}
	}

	return next(row)
}

func (s *Shaper) parseFields(t *transform, document value.Value) (_ value.Value, err error) {
	if t.parsesWhole {
		if document, err = s.parseWhole(document); err != nil {
			return document, fmt.Errorf("parse_json: the record %w", err)
		}
	}

	if document.Kind != value.Object {
		return document, notAnObject(document.Kind)
	}

	for _, path := range t.parse {
		field, err := path.Get(&document)
		if err != nil {
			return document, fmt.Errorf("parse_json: %w", err)
		}

		if !field.IsText() {
			continue
		}

		if field, err = s.parse(path, field.Text); err != nil {
			return document, fmt.Errorf("parse_json: %s %w", path, err)
		}

		document = s.editable(document, 1)
		if err := path.Put(&s.scope.Arena, &document, field); err != nil {
			return document, fmt.Errorf("parse_json: %w", err)
		}
	}

	return document, nil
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

func (s *Shaper) parseWhole(document value.Value) (value.Value, error) {
	if _, isText := s.program.format.(text.Plain); isText && len(document.Items) == 1 {
		document = document.Items[0]
	}

	if !document.IsText() {
		return document, nil
	}

	return s.parse(nil, document.Text)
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
		return parsed, fmt.Errorf("is too large: %w", err)
	case err != nil:
		return parsed, errNotJSON
	default:
		return parsed, nil
	}
}
