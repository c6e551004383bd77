package csv

import (
	"bytes"
	"errors"
	"slices"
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
	// afterSpace is set if spaces before it were taken for part of the delimiter.
	afterSpace bool
}

// isNull takes \N as MySQL and ClickHouse write it.
func (c cell) isNull() bool { return !c.quoted && (len(c.text) == 0 || string(c.text) == `\N`) }

func endsLine(c byte) bool { return c == '\n' || c == '\r' }

// spacing is what stands between the values of a record.
type spacing struct {
	delimiter byte
	// padded is set if spaces follow the delimiter, as in a, b, c.
	padded bool
}

// spacingOf takes a record for padded if a space follows each delimiter of its first row, other than those before a quote.
func spacingOf(record []byte, delimiter byte, scratch []cell) spacing {
	padded := spacing{delimiter, true}

	cells, _, err := scanRow(scratch[:0], record, padded)
	if err != nil || len(cells) < 2 || delimiter == ' ' {
		return spacing{delimiter: delimiter}
	}

	hasSpace := slices.ContainsFunc(cells, func(c cell) bool { return c.afterSpace })
	lacksSpace := slices.ContainsFunc(cells[1:], func(c cell) bool { return !c.afterSpace && !c.quoted })

	return spacing{delimiter, hasSpace && !lacksSpace}
}

// isBlank reports whether a cell has nothing but spaces, and no quotes.
func (c cell) isBlank() bool { return !c.quoted && len(bytes.TrimSpace(c.text)) == 0 }

// scanRow appends the cells of the row that data starts with, and returns the row's length without its line break.
func scanRow(cells []cell, data []byte, between spacing) (_ []cell, length int, err error) {
	delimiter := between.delimiter

	for i := 0; ; i++ {
		afterSpace := false
		for between.padded && i > 0 && i < len(data) && data[i] == ' ' {
			i, afterSpace = i+1, true
		}

		start := i

		if i < len(data) && data[i] == '"' {
			if i, err = closingQuote(data, i+1); err != nil {
				return nil, 0, err
			}

			cells = append(cells, cell{text: data[start+1 : i], quoted: true, afterSpace: afterSpace})
			i++
		} else {
			for i < len(data) && data[i] != delimiter && !endsLine(data[i]) {
				i++
			}

			if i > start && data[start] == ' ' && bytes.HasPrefix(bytes.TrimLeft(data[start:i], " "), []byte{'"'}) {
				return nil, 0, errBeforeQuote
			}

			cells = append(cells, cell{text: data[start:i], afterSpace: afterSpace})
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
