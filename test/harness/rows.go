package harness

import "strings"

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
