package firstrun

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// expectEveryValue finds each value of each record in its row or in that row's overflow, with no help from sinkd.
// The records are in the order that load took them. lifted maps a nested field to the column that it was moved to.
func (u *user) expectEveryValue(table string, records []string, lifted map[string]string) {
	u.t.Helper()
	u.expectValuesIn(u.rowsAsJSON(table, "_offset, _partition"), records, lifted)
}

func (u *user) rowsAsJSON(table, order string) []string {
	u.t.Helper()

	text, err := u.db.Server.Text(u.db.Name, "SELECT * FROM "+table+" ORDER BY "+order+
		" SETTINGS date_time_output_format = 'iso', output_format_json_quote_64bit_integers = 0 FORMAT JSONEachRow")
	harness.Must(u.t, err)

	return strings.Split(strings.TrimSpace(text), "\n")
}

// expectValuesIn takes rows as JSON, in the order of their records.
func (u *user) expectValuesIn(rows, records []string, lifted map[string]string) {
	u.t.Helper()

	if len(rows) != len(records) {
		u.t.Fatalf("%d rows for %d records", len(rows), len(records))
	}

	for i, record := range records {
		row := parse(rows[i])
		c := comparison{row: row, lifted: lifted}

		if lost := c.lost("", parse(record), row, member(row, "_rest")); lost != "" {
			u.t.Fatalf("record %d lost %s", i, lost)
		}
	}
}

// parse returns nil for text that is not JSON.
func parse(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()

	if decoder.Decode(&value) != nil {
		return nil
	}

	return value
}

// unwrap opens a list or an object that is stored as JSON text.
func unwrap(value any) any {
	if text, ok := value.(string); ok {
		return parse(text)
	}

	return value
}

func member(value any, name string) any {
	object, _ := unwrap(value).(map[string]any)
	return object[name]
}

func element(value any, i int) any {
	if list, _ := unwrap(value).([]any); i < len(list) {
		return list[i]
	}

	return nil
}

type comparison struct {
	row    any
	lifted map[string]string
}

// lost describes the first value under sent that is in neither place, or returns "".
func (c comparison) lost(path string, sent, stored, overflowed any) string {
	if column, ok := c.lifted[strings.TrimPrefix(path, ".")]; ok {
		stored = member(c.row, column)
	}

	switch sent := sent.(type) {
	case map[string]any:
		stored, overflowed = unwrap(stored), unwrap(overflowed)
		for name, value := range sent {
			if lost := c.lost(path+"."+name, value, member(stored, name), member(overflowed, name)); lost != "" {
				return lost
			}
		}
	case []any:
		for i, value := range sent {
			if lost := c.lost(path, value, element(stored, i), element(overflowed, i)); lost != "" {
				return lost
			}
		}
	default:
		if !same(sent, stored) && !same(sent, overflowed) {
			return fmt.Sprintf("%s = %v: its column has %v, and the overflow %v", path, sent, stored, overflowed)
		}
	}

	return ""
}

// same takes two spellings of one number, or of one instant, for the same value. Text must keep its spelling unless it is a time.
func same(sent, stored any) bool {
	a, b := fmt.Sprint(sent), fmt.Sprint(stored)
	if a == b {
		return true
	}

	storedTime, err := time.Parse(time.RFC3339Nano, b)
	isTime := err == nil

	if _, isNumber := sent.(json.Number); !isNumber {
		if len(a) == len(time.DateOnly) {
			a += "T00:00:00Z"
		}

		sentTime, err := time.Parse(time.RFC3339Nano, a)

		return isTime && err == nil && sentTime.Equal(storedTime)
	}

	number, _ := new(big.Rat).SetString(a)
	if isTime {
		nanos := storedTime.UnixNano()
		isEpoch := number.Cmp(big.NewRat(nanos, 1e9)) == 0 || number.Cmp(big.NewRat(nanos, 1e6)) == 0

		return isEpoch && storedTime.Year() >= 1990
	}

	other, ok := new(big.Rat).SetString(b)

	return ok && number.Cmp(other) == 0
}
