package clickhouse

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

type tokenKind uint8

const (
	symbol tokenKind = iota
	word
	quotedName
	quotedText
)

// token is a piece of SQL as the server prints it, which is without comments.
type token struct {
	kind tokenKind
	// value has quotes and escapes undone.
	value      string
	start, end int
	// depth counts the brackets around the token; a bracket is outside itself.
	depth int
}

func (t token) is(text string) bool { return t.kind <= word && t.value == text }
func (t token) isName() bool        { return t.kind == word || t.kind == quotedName }

func isWordByte(c byte) bool {
	return c == '_' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

func tokenize(sql string) (tokens []token) {
	depth := 0
	for i := 0; i < len(sql); {
		t := token{start: i, end: i + 1, value: sql[i : i+1], depth: depth}
		switch c := sql[i]; {
		case c <= ' ':
			i++
			continue
		case c == '\'':
			t.kind = quotedText
			t.value, t.end = unquote(sql, i)
		case c == '`' || c == '"':
			t.kind = quotedName
			t.value, t.end = unquote(sql, i)
		case isWordByte(c):
			for t.end < len(sql) && isWordByte(sql[t.end]) {
				t.end++
			}

			t.kind, t.value = word, sql[i:t.end]
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
			t.depth--
		}

		tokens, i = append(tokens, t), t.end
	}

	return tokens
}

// unquote reads the quoted text at start, undoing the escapes that the server prints.
func unquote(sql string, start int) (text string, end int) {
	var out []byte
	for end = start + 1; end < len(sql) && sql[end] != sql[start]; end++ {
		c := sql[end]
		if c == '\\' && end+1 < len(sql) {
			end++
			c = sql[end]
			if i := strings.IndexByte("bfnrt0", c); i >= 0 {
				c = "\b\f\n\r\t\x00"[i]
			}
		}

		out = append(out, c)
	}

	return string(out), min(end+1, len(sql))
}

// listAt splits the list whose opening bracket is the first token at its commas.
func listAt(tokens []token) (items [][]token) {
	if len(tokens) == 0 || !tokens[0].is("(") {
		return nil
	}

	start, depth := 1, tokens[0].depth
	for i := 1; i < len(tokens); i++ {
		closes := tokens[i].depth == depth
		if (closes || tokens[i].depth == depth+1 && tokens[i].is(",")) && i > start {
			items, start = append(items, tokens[start:i]), i+1
		}

		if closes {
			break
		}
	}

	return items
}

// after returns the tokens that follow a keyword outside all brackets, or nil.
func after(tokens []token, keyword string) []token {
	for i, t := range tokens {
		if t.depth == 0 && t.is(keyword) {
			return tokens[i+1:]
		}
	}

	return nil
}

func textOf(sql string, tokens []token) string { return sql[tokens[0].start:tokens[len(tokens)-1].end] }

// qualifiedName reads the database.table that the tokens start with.
func qualifiedName(tokens []token) (tableName, bool) {
	if len(tokens) < 3 || !tokens[0].isName() || !tokens[1].is(".") || !tokens[2].isName() {
		return tableName{}, false
	}

	return tableName{tokens[0].value, tokens[2].value}, true
}

// namesIn yields what may be columns in an expression, and for a.b both a and a.b.
func namesIn(expression string) iter.Seq[string] {
	return func(yield func(string) bool) {
		tokens, path := tokenize(expression), ""
		for i, t := range tokens {
			if !t.isName() || i+1 < len(tokens) && tokens[i+1].is("(") {
				continue
			}

			if i > 1 && tokens[i-1].is(".") && tokens[i-2].isName() {
				path += "." + t.value
			} else {
				path = t.value
			}

			if !yield(path) {
				return
			}
		}
	}
}

var numberLiteral = regexp.MustCompile(`^-?\d+(\.\d*)?(e[-+]?\d+)?$`)

func textLiteral(expression string) (text string, ok bool) {
	if tokens := tokenize(expression); len(tokens) == 1 && tokens[0].kind == quotedText {
		return tokens[0].value, true
	}

	return "", false
}

// columnsAt returns where the list of columns opens in a CREATE statement, or 0 if there is none.
func columnsAt(tokens []token) int {
	return max(slices.IndexFunc(tokens, func(t token) bool { return t.is("(") }), 0)
}

// wholeNames returns the plain columns in a bracketed list. The server keeps redundant brackets.
func wholeNames(list []token) (names []string) {
	for _, part := range listAt(list) {
		if len(part) == 1 && part[0].isName() {
			names = append(names, part[0].value)
		} else if isOneList(part) {
			names = append(names, wholeNames(part)...)
		}
	}

	return names
}

// isOneList is true of (a, b), and not of (a) + (b).
func isOneList(tokens []token) bool {
	isOutside := func(t token) bool { return t.depth == tokens[0].depth }
	return len(listAt(tokens)) > 0 && !slices.ContainsFunc(tokens[1:len(tokens)-1], isOutside)
}
