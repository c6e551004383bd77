package logging

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
)

// escaper spells out the characters that a terminal would obey or hide, and that zap lets through.
// Logs quote records, which may hold any. It uses JSON's escapes, so a line still parses to the same text.
type escaper struct{ out io.Writer }

func (e escaper) Write(line []byte) (int, error) {
	hidden := func(r rune) bool { return r > '~' && !strconv.IsGraphic(r) }
	if !bytes.ContainsFunc(line, hidden) {
		return e.out.Write(line)
	}

	var text bytes.Buffer
	for _, r := range string(line) {
		if !hidden(r) {
			text.WriteRune(r)
			continue
		}

		for _, codeUnit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, codeUnit)
		}
	}

	_, err := e.out.Write(text.Bytes())

	return len(line), err
}
