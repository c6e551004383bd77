package expr

import (
	"bytes"
	"crypto/sha256"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/AfterShip/clickhouse-sql-parser/parser"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// maxText bounds what a replacement may make of a text.
const maxText = 64 << 20

func (s *Scope) text(v *value.Value) []byte {
	if !v.IsText() {
		s.fail("%s stands where text must; convert it with toString", v.Kind)
	}

	return v.Text()
}

// concatenation has a quick way for fields and literals.
func (c *compiler) concatenation(trees []parser.Expr) node {
	general := strict(concat, c.compileAll(trees)...)
	pieces := make([]value.Piece, len(trees))

	for i, tree := range trees {
		literal, isLiteral := bare(tree).(*parser.StringLiteral)

		switch field := c.fields[bare(tree)]; {
		case isLiteral:
			pieces[i] = value.Literal(unescape(literal.Literal))
		case field != nil:
			pieces[i].Field = field
		default:
			return general
		}
	}

	return func(s *Scope) value.Value {
		if joined, ok := s.JoinShort(pieces, s.Row); ok {
			return joined
		}

		return general(s)
	}
}

func concat(s *Scope, args []value.Value) value.Value {
	start := len(s.Bytes)

	for i := range args {
		if args[i].IsText() {
			s.Bytes = append(s.Bytes, args[i].Text()...)
		} else {
			s.Bytes = s.spell(s.Bytes, &args[i])
		}
	}

	return s.TextSince(start)
}

// spell appends a value as ClickHouse's toString writes it.
func (s *Scope) spell(out []byte, v *value.Value) []byte {
	switch {
	case v.IsText():
		return append(out, v.Text()...)
	case v.Kind == value.Bool && v.Scale != asDigit:
		return strconv.AppendBool(out, v.Int != 0)
	case isWhole(v):
		return strconv.AppendInt(out, v.Int, 10)
	case v.Kind == value.Float:
		return appendFloat(out, v.Float64(), int(v.Scale))
	case v.IsNumber():
		return append(out, s.exact(v).String()...)
	case v.Kind == value.Time:
		return s.instant(v).AppendFormat(out, layouts[v.Scale])
	default:
		s.fail("%s cannot be turned into text", v.Kind)
		return out
	}
}

var exponentSpelling = strings.NewReplacer("e+0", "e", "e+", "e", "e-0", "e-", "+Inf", "inf", "Inf", "inf", "NaN", "nan")

func appendFloat(out []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(out, f, 'f', -1, bits)
	}

	return append(out, exponentSpelling.Replace(strconv.FormatFloat(f, 'e', -1, bits))...)
}

// shiftLetters changes the case of ASCII letters only.
func shiftLetters(from, to byte) operation {
	return func(s *Scope, args []value.Value) value.Value {
		text := s.Copy(s.text(&args[0]))
		for i, c := range text {
			if c-from < 26 {
				text[i] = c - from + to
			}
		}

		return value.OfText(text)
	}
}

func trim(s *Scope, args []value.Value) value.Value {
	return value.OfText(bytes.Trim(s.text(&args[0]), " "))
}

// bounds returns the part of size items that substring's arguments name. They count from 1, or back from the end.
func (s *Scope) bounds(size int, args []value.Value) (from, to int64) {
	const far = 1 << 40

	end := int64(size)
	from, to = min(max(s.integer(&args[1]), -far), far), end

	switch {
	case from == 0:
		return 0, 0
	case from > 0:
		from--
	default:
		from += end
	}

	if len(args) == 3 {
		count := min(max(s.integer(&args[2]), -far), far)

		to = from + count
		if count < 0 {
			to = end + count
		}
	}

	from = min(max(from, 0), end)

	return from, min(max(to, from), end)
}

func substring(s *Scope, args []value.Value) value.Value {
	text := s.text(&args[0])
	from, to := s.bounds(len(text), args)

	return value.OfText(text[from:to])
}

func (s *Scope) validText(v *value.Value) []byte {
	if !utf8.Valid(s.text(v)) {
		s.fail("a text is not UTF-8")
	}

	return v.Text()
}

func substringUTF8(s *Scope, args []value.Value) value.Value {
	characters := bytes.Runes(s.validText(&args[0]))

	// Unlike substring, this counts its length from the first character if it is told to start before that.
	if size := int64(len(characters)); s.integer(&args[1]) < -size {
		args[1] = value.OfInt(1)
	}

	from, to := s.bounds(len(characters), args)

	return value.OfText([]byte(string(characters[from:to])))
}

func length(s *Scope, args []value.Value) value.Value {
	if args[0].Kind == value.List || args[0].Kind == value.Object {
		return value.OfInt(int64(len(args[0].Items())))
	}

	return value.OfInt(int64(len(s.text(&args[0]))))
}

func lengthUTF8(s *Scope, args []value.Value) value.Value {
	return value.OfInt(int64(utf8.RuneCount(s.validText(&args[0]))))
}

func emptiness(wanted bool) operation {
	return func(s *Scope, args []value.Value) value.Value { return verdict((length(s, args).Int == 0) == wanted) }
}

func textTest(test func(text, part []byte) bool) operation {
	return func(s *Scope, args []value.Value) value.Value {
		return verdict(test(s.text(&args[0]), s.text(&args[1])))
	}
}

func position(s *Scope, args []value.Value) value.Value {
	return value.OfInt(int64(bytes.Index(s.text(&args[0]), s.text(&args[1])) + 1))
}

const textTooLong = "a replacement makes a text too long"

func replaceAll(s *Scope, args []value.Value) value.Value {
	text, old, replacement := s.text(&args[0]), s.text(&args[1]), s.text(&args[2])

	switch {
	case len(old) == 0:
		return value.OfText(text)
	case bytes.Count(text, old)*len(replacement) > maxText:
		return s.fail(textTooLong)
	default:
		return value.OfText(bytes.ReplaceAll(text, old, replacement))
	}
}

func toHex(s *Scope, args []value.Value) value.Value {
	const digits = "0123456789ABCDEF"

	start := len(s.Bytes)

	for _, c := range s.text(&args[0]) {
		s.Bytes = append(s.Bytes, digits[c>>4], digits[c&15])
	}

	return s.TextSince(start)
}

func toSHA256(s *Scope, args []value.Value) value.Value {
	sum := sha256.Sum256(s.text(&args[0]))
	return value.Spelled(value.Bytes, s.Copy(sum[:]))
}
