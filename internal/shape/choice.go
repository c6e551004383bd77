package shape

import "github.com/sinkd/sinkd/internal/shape/value"

// textChoice decides the leading routes with one look at a field, if each of them compares that field with a text.
type textChoice struct {
	field *value.Path
	// texts has one for each of those routes.
	texts []string
}

func newTextChoice(routes []*route) (c textChoice) {
	for _, r := range routes {
		if r.where == nil {
			break
		}

		field, text := r.where.EqualsText()
		if field == nil || c.field != nil && field.String() != c.field.String() {
			break
		}

		c.field, c.texts = field, append(c.texts, text)
	}

	return c
}

// decide returns the first route that may take a row, and whether it is sure to.
func (c *textChoice) decide(row *value.Value) (first int, takes bool) {
	if c.field == nil {
		return 0, false
	}

	v := c.field.Among(row.Items())
	if v == nil || v.Kind != value.Text {
		return 0, false
	}

	for i, text := range c.texts {
		if v.Spells(text) {
			return i, true
		}
	}

	return len(c.texts), false
}
