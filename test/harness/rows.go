package harness

import (
	"fmt"
	"slices"
	"strings"
)

// Null stands for NULL in the rows that a query returns.
const Null = `\N`

var unescape = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\b`, "\b", `\f`, "\f", `\v`, "\v", `\0`, "\x00")

func parseTabSeparated(text string) [][]string {
	var rows [][]string
	for line := range strings.Lines(text) {
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, value := range row {
			row[i] = unescape.Replace(value)
		}

		rows = append(rows, row)
	}

	return rows
}

// CompareRows returns nil if the rows are equal, and otherwise names the first that differs.
func CompareRows(got, want [][]string) error {
	for i := range min(len(got), len(want)) {
		if !slices.Equal(got[i], want[i]) {
			return fmt.Errorf("row %d is %.200q, want %.200q (%d rows, want %d)", i, got[i], want[i], len(got), len(want))
		}
	}

	if len(got) != len(want) {
		return fmt.Errorf("%d rows, want %d", len(got), len(want))
	}

	return nil
}
