package scaffold

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/config"
)

// isBundle reports whether a record is a list of JSON objects, or several of them one after another.
func isBundle(body []byte) bool {
	var list []object
	if json.Unmarshal(body, &list) == nil {
		return len(list) > 0
	}

	var first, second object

	documents := json.NewDecoder(bytes.NewReader(body))

	return documents.Decode(&first) == nil && documents.Decode(&second) == nil
}

func isText(body []byte) bool {
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return len(body) > 0 && utf8.Valid(body) && !bytes.ContainsFunc(body, isControl)
}

// examineText takes records for CSV if all of their rows have the same number of values, and for lines of text if not.
func (f *findings) examineText(bodies [][]byte) {
	for _, delimiter := range "\t;,|" {
		if f.examineCSV(bodies, delimiter) {
			return
		}
	}

	several := 0

	for _, body := range bodies {
		if bytes.Contains(bytes.TrimSpace(body), []byte("\n")) {
			several++
		}
	}

	f.format, f.split = config.FormatText, 2*several > len(bodies)
}

func (f *findings) examineCSV(bodies [][]byte, delimiter rune) (isCSV bool) {
	var first []string

	several, hasHeader := false, true

	for _, body := range bodies {
		reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
		reader.Comma, reader.FieldsPerRecord = delimiter, len(first)

		rows, err := reader.ReadAll()
		if err != nil || len(rows) == 0 {
			return false
		}

		if first == nil {
			first = rows[0]
		}

		several = several || len(rows) > 1
		hasHeader = hasHeader && len(rows) > 1 && slices.Equal(rows[0], first) && !slices.ContainsFunc(first, isNoName)
	}

	// Many a line of a log has one comma.
	if len(first) < 2 || len(first) == 2 && !hasHeader {
		return false
	}

	f.format, f.split, f.csv.Delimiter = config.FormatCSV, several, string(delimiter)

	if !hasHeader {
		for i := range first {
			f.csv.Columns = append(f.csv.Columns, fmt.Sprint("c", i+1))
		}
	}

	return true
}

func isNoName(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return text == "" || err == nil
}
