package csv

import (
	"bytes"
	"errors"
)

// encoding/csv does not say whether a value was quoted, which is all that tells empty text from null.

var (
	errOpenQuote   = errors.New("a quoted CSV value has no closing quote")
	errAfterQuote  = errors.New(`a quoted CSV value goes on after its closing quote; check csv.delimiter, and that a quote within a value is written ""`)
	errBeforeQuote = errors.New("a quoted CSV value has spaces before its opening quote")
)

// cell is one value of a row, without the quotes around it.
type cell struct {
	text   []byte
	quoted bool
}

// isNull takes \N as MySQL and ClickHouse write it.
func (c cell) isNull() bool { return !c.quoted && (len(c.text) == 0 || string(c.text) == `\N`) }

func endsLine(c byte) bool { return c == '\n' || c == '\r' }

// scanRow appends the cells of the row that data starts with, and returns the row's length without its line break.
func scanRow(cells []cell, data []byte, delimiter byte) (_ []cell, length int, err error) {
	for i := 0; ; i++ {
		start := i

		if i < len(data) && data[i] == '"' {
			if i, err = closingQuote(data, i+1); err != nil {
				return nil, 0, err
			}

			cells = append(cells, cell{text: data[start+1 : i], quoted: true})
			i++
		} else {
			for i < len(data) && data[i] != delimiter && !endsLine(data[i]) {
				i++
			}

			if i > start && data[start] == ' ' && bytes.HasPrefix(bytes.TrimLeft(data[start:i], " "), []byte{'"'}) {
				return nil, 0, errBeforeQuote
			}

			cells = append(cells, cell{text: data[start:i]})
		}

		if i == len(data) || endsLine(data[i]) {
			return cells, i, nil
		}

		if data[i] != delimiter {
			return nil, 0, errAfterQuote
		}
	}
}

func closingQuote(data []byte, i int) (int, error) {
	for {
		distance := bytes.IndexByte(data[i:], '"')
		if distance < 0 {
			return 0, errOpenQuote
		}

		i += distance
		if i+1 == len(data) || data[i+1] != '"' {
			return i, nil
		}

		i += 2
	}
}

// unquoted returns the cell's value.
func (c cell) unquoted() []byte {
	if !c.quoted || bytes.IndexByte(c.text, '"') < 0 {
		return c.text
	}

	return bytes.ReplaceAll(c.text, []byte(`""`), []byte(`"`))
}
