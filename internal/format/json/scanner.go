package json

import (
	"fmt"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// Scanner reads the tokens of JSON, and the bare NaN and Infinity that Python adds. Its methods take the index of a
// token's first byte and return the index after the token.
type Scanner struct {
	MaxDepth  int
	unescaped []byte
	// irregular counts the tokens that other parsers refuse: NaN, the infinities, and halves of surrogate pairs.
	irregular int
}

// syntaxError says where text stops being JSON.
type syntaxError string

func (e syntaxError) Error() string { return "invalid JSON: " + string(e) }

// unexpected returns the error for finding something other than wanted at data[i].
func unexpected(data []byte, i int, wanted string) error {
	if i >= len(data) {
		return syntaxError("it ends where " + wanted + " should be")
	}

	return syntaxError(fmt.Sprintf("byte %d is %q where %s should be", i, data[i:i+1], wanted))
}

// Start returns the index of a document's first token.
func Start(data []byte) int {
	const byteOrderMark = "\xef\xbb\xbf"

	if len(data) >= 3 && string(data[:3]) == byteOrderMark {
		return Space(data, 3)
	}

	return Space(data, 0)
}

// End checks that only white space follows a document's last token.
func End(data []byte, i int) error {
	i = Space(data, i)
	if i < len(data) {
		return unexpected(data, i, "the end of the record")
	}

	return nil
}

// Space returns the index of the first byte from i on that is not white space.
func Space(data []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'

	for uint(i) < uint(len(data)) && data[i] <= ' ' && spaces>>data[i]&1 != 0 {
		i++
	}

	return i
}

// At returns data[i], or 0 past the end.
func At(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}

	return 0
}

// Scalar gives the string, number, boolean or null at data[i] to an appender.
func (s *Scanner) Scalar(data []byte, i int, into batch.Appender) (next int, err error) {
	rest := data[min(i, len(data)):]

	switch first := At(data, i); {
	case first == '"':
		text, next, err := s.stringFor(into, data, i)
		if err != nil {
			return 0, err
		}

		return next, into.Text(text)
	case len(rest) >= 4 && string(rest[:4]) == "null":
		return i + 4, into.Null()
	case len(rest) >= 4 && string(rest[:4]) == "true":
		return i + 4, into.Bool(true)
	case len(rest) >= 5 && string(rest[:5]) == "false":
		return i + 5, into.Bool(false)
	case first > '9' || first == '-' && At(data, i+1) == 'I':
		return s.nonFinite(data, i, into)
	default:
		return Number(data, i, into)
	}
}

// Key reads a member's name and its colon, and returns the index of the value.
func (s *Scanner) Key(data []byte, i int) (name []byte, next int, err error) {
	return s.keyFor(batch.Discard, data, i)
}

// keyFor is Key for a name that an object's appender will be given.
func (s *Scanner) keyFor(object batch.Appender, data []byte, i int) (name []byte, next int, err error) {
	if At(data, i) != '"' {
		return nil, 0, unexpected(data, i, "a quoted name")
	}

	if name, i, err = s.stringFor(object, data, i); err != nil {
		return nil, 0, err
	}

	i = Space(data, i)
	if At(data, i) != ':' {
		return nil, 0, unexpected(data, i, "a colon")
	}

	return name, Space(data, i+1), nil
}

// Enter steps into the object or list that opens at data[i], inside depth others. It reports whether anything is in it.
func (s *Scanner) Enter(data []byte, i, depth int) (more bool, next int, err error) {
	if depth >= s.MaxDepth {
		return false, 0, format.TooDeep(s.MaxDepth)
	}

	// In ASCII, each closing bracket is two after its opening one.
	next = Space(data, i+1)
	if At(data, next) == data[i]+2 {
		return false, next + 1, nil
	}

	return true, next, nil
}

// Next steps over the comma after a value, or over the closing bracket if there are no more.
func Next(data []byte, i int, closing byte) (more bool, next int, err error) {
	i = Space(data, i)
	switch At(data, i) {
	case ',':
		return true, Space(data, i+1), nil
	case closing:
		return false, i + 1, nil
	default:
		return false, 0, unexpected(data, i, "a comma or "+string(closing))
	}
}

// Skip checks the value at data[i], which is inside depth objects and lists.
func (s *Scanner) Skip(data []byte, i, depth int) (next int, err error) {
	opening := At(data, i)
	if opening != '{' && opening != '[' {
		return s.Scalar(data, i, batch.Discard)
	}

	more, i, err := s.Enter(data, i, depth)
	for more {
		if opening == '{' {
			if _, i, err = s.Key(data, i); err != nil {
				return 0, err
			}
		}

		if i, err = s.Skip(data, i, depth+1); err != nil {
			return 0, err
		}

		more, i, err = Next(data, i, opening+2)
	}

	return i, err
}
