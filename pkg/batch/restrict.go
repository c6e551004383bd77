package batch

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// The appenders here stand in front of a column's own where a rule asks for it, so that other columns pay nothing.

// withRules applies Rules.SameKindOnly and Rules.NullValues.
func (c *cell) withRules(plain Appender) Appender {
	rules := &c.builder.rules
	if picks(rules.SameKindOnly, c.Refuser.Column) {
		plain = c.sameKindOnly(plain)
	}

	texts := c.nullValues()
	if len(texts) == 0 {
		return plain
	}

	watcher := &nullValueAppender{Appender: plain, cell: c, texts: texts}
	if verbatim, ok := plain.(Verbatim); ok {
		return &verbatimNullValueAppender{watcher, verbatim}
	}

	return watcher
}

// nullValues returns those of Rules.NullValues that the column cannot hold as text.
func (c *cell) nullValues() []string {
	if holdsText(schema.Field{Type: *c.typ}) {
		return nil
	}

	return slices.DeleteFunc(slices.Clone(c.builder.rules.NullValues), func(text string) bool {
		return slices.ContainsFunc(c.typ.Labels, func(label schema.Label) bool { return label.Name == text })
	})
}

func holdsText(field schema.Field) bool {
	kind := field.Type.Kind
	if kind == schema.Variant {
		return slices.ContainsFunc(field.Type.Fields, holdsText)
	}

	return kind == schema.String || kind == schema.FixedString || kind == schema.Dynamic
}

type nullValueAppender struct {
	Appender
	cell  *cell
	texts []string
}

func (a *nullValueAppender) Text(v []byte) error {
	for _, text := range a.texts {
		if text == string(v) {
			a.cell.adjusted(Nulled)
			return a.Null()
		}
	}

	return a.Appender.Text(v)
}

type verbatimNullValueAppender struct {
	*nullValueAppender
	verbatim Verbatim
}

func (a *verbatimNullValueAppender) JSON(text []byte) error { return a.verbatim.JSON(text) }

func (c *cell) sameKindOnly(plain Appender) Appender {
	// One error serves for all values, as a field that keeps changing its kind would otherwise be slow.
	refusal := c.fail("a value of another kind does not fit %s; name the column in schema.columns to convert it", c.Holds)

	switch plain := plain.(type) {
	case *exactAppender:
		return &exactOnly{plain, refusal}
	case *floatAppender:
		return &floatOnly{plain, refusal}
	case *boolAppender:
		return &boolOnly{plain, refusal}
	case *stringAppender:
		return &textOnly{plain, refusal}
	default:
		return plain
	}
}

type exactOnly struct {
	*exactAppender
	refusal error
}

func (a *exactOnly) Text([]byte) error { return a.refusal }
func (a *exactOnly) Bool(bool) error   { return a.refusal }

type floatOnly struct {
	*floatAppender
	refusal error
}

func (a *floatOnly) Text([]byte) error { return a.refusal }
func (a *floatOnly) Bool(bool) error   { return a.refusal }

type boolOnly struct {
	*boolAppender
	refusal error
}

func (a *boolOnly) Text([]byte) error        { return a.refusal }
func (a *boolOnly) Int(int64) error          { return a.refusal }
func (a *boolOnly) Decimal(int64, int) error { return a.refusal }

type textOnly struct {
	*stringAppender
	refusal error
}

func (a *textOnly) Bool(bool) error          { return a.refusal }
func (a *textOnly) Int(int64) error          { return a.refusal }
func (a *textOnly) Float(float64, int) error { return a.refusal }
func (a *textOnly) Decimal(int64, int) error { return a.refusal }
func (a *textOnly) Number([]byte) error      { return a.refusal }
func (a *textOnly) JSON([]byte) error        { return a.refusal }
func (a *textOnly) BeginList() error         { return a.refusal }
func (a *textOnly) BeginObject() error       { return a.refusal }
