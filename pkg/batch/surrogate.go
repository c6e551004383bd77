package batch

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/schema"
)

// MendSurrogates returns what to give an appender in place of text that may hold halves of surrogate pairs, each as the
// three bytes that its number would have in UTF-8. A column that would keep the text refuses it, or has them replaced
// under Rules.ReplaceBadText, or escapes them later under Rules.EscapeSurrogates. An appender that stands in front of
// columns can have a method MendSurrogates(text) of its own. Any other can be given the text as it is.
func MendSurrogates(into Appender, text []byte) ([]byte, error) {
	if mender, ok := into.(surrogateMender); ok {
		return mender.MendSurrogates(text)
	}

	c := into.refuser().textCell
	if c == nil || indexSurrogate(text) < 0 {
		return text, nil
	}

	if !picks(c.builder.rules.ReplaceBadText, c.Refuser.Column) {
		if picks(c.builder.rules.EscapeSurrogates, c.Refuser.Column) {
			return text, nil
		}

		return nil, c.fail("%s holds half of a surrogate pair, which no UTF-8 text can; set schema.on_bad_text to replace", excerpt(text))
	}

	c.adjusted(Replaced)

	mended := bytes.Clone(text)
	for rest := mended; ; {
		i := indexSurrogate(rest)
		if i < 0 {
			return mended, nil
		}

		rest = rest[i:]
		utf8.EncodeRune(rest, utf8.RuneError) // it has three bytes too
	}
}

type surrogateMender interface {
	MendSurrogates(text []byte) ([]byte, error)
}

// escapeSurrogates rewrites the JSON text in data[start:], with \uXXXX for each half of a surrogate pair.
func escapeSurrogates(data []byte, start int) []byte {
	if indexSurrogate(data[start:]) < 0 {
		return data
	}

	rest := bytes.Clone(data[start:])
	data = data[:start]

	for {
		i := indexSurrogate(rest)
		if i < 0 {
			return append(data, rest...)
		}

		half := 0xd000 | int(rest[i+1]&0x3f)<<6 | int(rest[i+2]&0x3f)
		data = fmt.Appendf(data, `%s\u%04x`, rest[:i], half)
		rest = rest[i+3:]
	}
}

// indexSurrogate returns where the first half of a surrogate pair is, or -1.
func indexSurrogate(text []byte) int {
	for i := 0; ; i++ {
		next := bytes.IndexByte(text[i:], 0xed)
		if next < 0 {
			return -1
		}

		i += next
		if i+2 < len(text) && text[i+1]&0xe0 == 0xa0 && text[i+2]&0xc0 == 0x80 {
			return i
		}
	}
}

// keepsText reports whether a column stores the text that it is given, as a value or as a map's key.
func keepsText(kind schema.Kind) bool {
	return slices.Contains([]schema.Kind{schema.String, schema.FixedString, schema.JSON, schema.Map, schema.Variant, schema.Dynamic}, kind)
}
