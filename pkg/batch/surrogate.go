package batch

import (
	"bytes"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/schema"
)

// MendSurrogates returns what to give an appender in place of text that may hold halves of surrogate pairs, each as the
// three bytes that its number would have in UTF-8. A column that would keep the text refuses it, or has them replaced
// under Rules.ReplaceBadText. Any other appender can be given the text as it is.
func MendSurrogates(into Appender, text []byte) ([]byte, error) {
	c := into.refuser().textCell
	if c == nil || indexSurrogate(text) < 0 {
		return text, nil
	}

	if !picks(c.builder.rules.ReplaceBadText, c.Refuser.Column) {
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

func indexSurrogate(text []byte) int {
	for i := 0; ; i++ {
		next := bytes.IndexByte(text[i:], 0xed)
		if next < 0 {
			return -1
		}

		i += next
		if i+2 < len(text) && text[i+1] >= 0xa0 {
			return i
		}
	}
}

// keepsText reports whether a column stores the text that it is given, as a value or as a map's key.
func keepsText(kind schema.Kind) bool {
	return kind == schema.String || kind == schema.FixedString || kind == schema.JSON || kind == schema.Map
}
