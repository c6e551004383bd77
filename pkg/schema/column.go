package schema

import (
	"errors"
	"fmt"
	"strings"
)

// ParseColumn reads what follows a column's name in CREATE TABLE: a type, then optionally DEFAULT and CODEC.
func ParseColumn(definition string) (Field, error) {
	field, err := parseColumn(definition)
	if err != nil {
		return Field{}, fmt.Errorf("type %q: %w", definition, err)
	}

	return field, nil
}

func parseColumn(definition string) (field Field, err error) {
	typeName, rest := cutClause(definition)
	if field.Type, err = parseType(typeName); err != nil {
		return field, err
	}

	for rest != "" {
		keyword := keywordAt(rest)
		var body string

		body, rest = cutClause(rest[len(keyword):])
		inner, opened := strings.CutPrefix(body, "(")

		switch {
		case keyword == "DEFAULT" && body != "" && field.Default == "":
			field.DefaultKind, field.Default = Default, body
		case keyword == "CODEC" && opened && field.Codec == "":
			codecs, err := splitArguments(inner)
			if err != nil {
				return field, err
			}

			field.Codec = strings.Join(codecs, ", ")
		default:
			return field, errors.New("a type may be followed by one DEFAULT with an expression, and one CODEC with its list in parentheses")
		}
	}

	return field, nil
}

// cutClause cuts text before its first keyword that is outside quotes and parentheses.
func cutClause(text string) (clause, rest string) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\'' || c == '`' || c == '"':
			if _, after, err := unquote(text[i:]); err == nil {
				i = len(text) - len(after) - 1
			}
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c <= ' ' && depth == 0 && keywordAt(text[i+1:]) != "":
			return strings.TrimSpace(text[:i]), text[i+1:]
		}
	}

	return strings.TrimSpace(text), ""
}

func keywordAt(text string) string {
	end := strings.IndexFunc(text+" ", func(r rune) bool { return !isNameRune(r) })

	word := strings.ToUpper(text[:end])
	if word != "DEFAULT" && word != "CODEC" {
		return ""
	}

	return word
}
