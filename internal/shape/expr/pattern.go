package expr

import (
	"regexp"
	"strings"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// regexp compiles a pattern in which, as in ClickHouse, a dot matches a line break too.
func (c *compiler) regexp(pattern string, at parser.Pos) *regexp.Regexp {
	compiled, err := regexp.Compile("(?s)" + pattern)
	if err != nil {
		c.refuse(at, strings.Replace(err.Error(), "(?s)", "", 1), "write a regular expression in RE2's syntax")
		return regexp.MustCompile("")
	}

	return compiled
}

func (c *compiler) pattern(tree parser.Expr) *regexp.Regexp {
	return c.regexp(c.literal(tree, "a pattern"), tree.Pos())
}

func matches(pattern *regexp.Regexp, text node) node {
	return strict(func(s *Scope, args []value.Value) value.Value { return verdict(pattern.Match(s.text(&args[0]))) }, text)
}

func (c *compiler) match(args []parser.Expr) node {
	return matches(c.pattern(args[1]), c.compile(args[0]))
}

func (c *compiler) like(text, pattern parser.Expr, anyCase bool) node {
	var translated strings.Builder
	if anyCase {
		translated.WriteString("(?i)")
	}

	translated.WriteString("^")

	characters := []rune(c.literal(pattern, "a pattern"))
	for i := 0; i < len(characters); i++ {
		switch character := characters[i]; {
		case character == '%':
			translated.WriteString(".*")
		case character == '_':
			translated.WriteString(".")
		case character == '\\' && i+1 < len(characters) && strings.ContainsRune(`%_\`, characters[i+1]):
			i++
			translated.WriteString(regexp.QuoteMeta(string(characters[i])))
		default:
			translated.WriteString(regexp.QuoteMeta(string(character)))
		}
	}

	return matches(c.regexp(translated.String()+"$", pattern.Pos()), c.compile(text))
}

// group returns what a group of a match holds, which is nothing if there was no match or the group took no part in it.
func group(text []byte, match []int, n int) []byte {
	if match == nil || match[2*n] < 0 {
		return nil
	}

	return text[match[2*n]:match[2*n+1]]
}

// extract gives the first group of the first match, or all of it if the pattern has no group.
func (c *compiler) extract(args []parser.Expr) node {
	pattern := c.pattern(args[1])
	wanted := min(pattern.NumSubexp(), 1)

	return strict(func(s *Scope, args []value.Value) value.Value {
		text := s.text(&args[0])
		return value.OfText(group(text, pattern.FindSubmatchIndex(text), wanted))
	}, c.compile(args[0]))
}

func (c *compiler) replaceRegexpAll(args []parser.Expr) node {
	pattern := c.pattern(args[1])
	template := c.template(args[2], pattern.NumSubexp())

	return strict(func(s *Scope, args []value.Value) value.Value {
		text, start, done := s.text(&args[0]), len(s.Bytes), 0
		if len(text) == 0 {
			return value.OfText(nil)
		}

		for _, match := range pattern.FindAllSubmatchIndex(text, -1) {
			// Engines disagree on where such matches are.
			if match[0] == match[1] {
				return s.fail("the pattern of replaceRegexpAll matches where there is no character; write + in place of *")
			}

			s.Bytes = pattern.Expand(append(s.Bytes, text[done:match[0]]...), template, text, match)
			done = match[1]

			if len(s.Bytes)-start > maxText {
				return s.fail(textTooLong)
			}
		}

		s.Bytes = append(s.Bytes, text[done:]...)

		return s.TextSince(start)
	}, c.compile(args[0]))
}

var templatePart = regexp.MustCompile(`\\[\d\\]|\$`)

// template turns a replacement that names groups as \1 into one for regexp.Expand.
func (c *compiler) template(tree parser.Expr, groups int) []byte {
	return []byte(templatePart.ReplaceAllStringFunc(c.literal(tree, "a replacement"), func(part string) string {
		switch {
		case part == "$":
			return "$$"
		case part == `\\`:
			return `\`
		case int(part[1]-'0') > groups:
			c.refuse(tree.Pos(), "the pattern has no group "+part[1:], "put brackets around that part of the pattern")
		}

		return "${" + part[1:] + "}"
	}))
}
