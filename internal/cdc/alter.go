package cdc

import (
	"slices"
	"strings"
)

// word is a token of MySQL's SQL. A comma or a bracket is a word too.
type word struct {
	text   string
	quoted bool
}

func (w word) is(keywords ...string) bool { return !w.quoted && containsName(keywords, w.text) }

func isNameByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

func splitWords(sql string) (words []word) {
	for sql != "" {
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "/*!"):
			// The server runs what is in such a comment.
			sql = strings.TrimLeft(sql[3:], "0123456789")
		case strings.HasPrefix(sql, "*/"):
			sql = sql[2:]
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case c == '#' || strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case c == '`' || c == '"' || c == '\'':
			w := word{quoted: true}
			w.text, sql = unquote(sql)
			words = append(words, w)
		default:
			end := 1
			for isNameByte(c) && end < len(sql) && isNameByte(sql[end]) {
				end++
			}

			words = append(words, word{text: sql[:end]})
			sql = sql[end:]
		}
	}

	return words
}

// unquote reads the quoted name or text that sql starts with.
func unquote(sql string) (text, rest string) {
	var out []byte
	quote := sql[0]

	for i := 1; i < len(sql); i++ {
		isBackslash := sql[i] == '\\' && quote != '`'
		isDoubledQuote := sql[i] == quote && i+1 < len(sql) && sql[i+1] == quote

		if (isBackslash || isDoubledQuote) && i+1 < len(sql) {
			i++
		} else if sql[i] == quote {
			return string(out), sql[i+1:]
		}

		out = append(out, sql[i])
	}

	return string(out), ""
}

// splitClauses splits at the commas that are outside all brackets.
func splitClauses(words []word) (clauses [][]word) {
	start, depth := 0, 0
	for i, w := range words {
		switch {
		case w.is("("):
			depth++
		case w.is(")"):
			depth--
		case w.is(",", ";") && depth == 0:
			clauses = append(clauses, words[start:i])
			start = i + 1
		}
	}

	return append(clauses, words[start:])
}

// skip drops the leading words that are among the keywords.
func skip(words []word, keywords ...string) []word {
	for len(words) > 0 && words[0].is(keywords...) {
		words = words[1:]
	}

	return words
}

// parseAlter reads what an ALTER TABLE does to columns. Only names are taken from the text, which is never run.
func parseAlter(sql string) (database, table string, s step) {
	words := splitWords(sql)
	if len(words) == 0 || !words[0].is("ALTER") {
		return "", "", s
	}

	words = skip(words[1:], "ONLINE", "IGNORE")
	if len(words) == 0 || !words[0].is("TABLE") {
		return "", "", s
	}

	words = skip(words[1:], "IF", "EXISTS")
	if len(words) > 2 && words[1].is(".") {
		database, words = words[0].text, words[2:]
	}

	if len(words) == 0 {
		return "", "", s
	}

	for _, clause := range splitClauses(words[1:]) {
		if len(clause) > 1 {
			s.readClause(clause[0], clause[1:])
		}
	}

	return database, words[0].text, s
}

// notColumns are the reserved words that start the other things which ADD and DROP take.
var notColumns = []string{"INDEX", "KEY", "PRIMARY", "FOREIGN", "UNIQUE", "FULLTEXT", "SPATIAL", "CONSTRAINT", "CHECK", "PARTITION"}

func (s *step) readClause(verb word, rest []word) {
	explicit := rest[0].is("COLUMN")

	rest = skip(skip(rest, "COLUMN"), "IF", "NOT", "EXISTS")
	if len(rest) == 0 || rest[0].is(notColumns...) {
		return
	}

	name := rest[0].text
	switch {
	case verb.is("ADD") && rest[0].is("("):
		for _, definition := range splitClauses(rest[1:]) {
			if len(definition) > 0 && !definition[0].is(notColumns...) {
				s.added = append(s.added, definition[0].text)
			}
		}
	case verb.is("ADD"):
		s.added = append(s.added, name)
	case verb.is("DROP") && (len(rest) == 1 || rest[1].is("RESTRICT", "CASCADE")):
		s.dropped = append(s.dropped, name)
	case verb.is("MODIFY"):
		s.retyped = append(s.retyped, name)
	case verb.is("CHANGE") && len(rest) > 1:
		s.retyped = append(s.retyped, name)
		s.rename(name, rest[1].text)
	case verb.is("RENAME") && explicit && len(rest) > 2 && rest[1].is("TO"):
		s.rename(name, rest[2].text)
	}
}

func (s *step) rename(from, to string) {
	if pair := [2]string{from, to}; from != to && !slices.Contains(s.renamed, pair) {
		s.renamed = append(s.renamed, pair)
	}
}
