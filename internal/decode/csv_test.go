package decode_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestCSVDecimalMarks(t *testing.T) {
	const refused = "!csv.decimal_mark"

	settings := []string{`decimal_mark: "."`, `decimal_mark: ","`, `delimiter: ","`, `delimiter: ";"`, `delimiter: tab`}

	for text, values := range map[string][]string{
		"1.000":     {"1", "1000", "1", refused, refused},
		"-12.500":   {"-12.5", "-12500", "-12.5", refused, refused},
		"1,000":     {"1000", "1", refused, refused, refused},
		"1.5":       {"1.5", refused, "1.5", "1.5", "1.5"},
		"0.125":     {"0.125", refused, "0.125", "0.125", "0.125"},
		"1,234.5":   {"1234.5", refused, "1234.5", "1234.5", "1234.5"},
		"12,5":      {refused, "12.5", refused, "12.5", "12.5"},
		"1.234,5":   {refused, "1234.5", refused, "1234.5", "1234.5"},
		"1.234.000": {refused, "1234000", refused, "1234000", "1234000"},
		"1 234":     {"1234", "1234", "1234", "1234", "1234"},
	} {
		for i, want := range values {
			for _, column := range []string{"Decimal(18, 3)", "Float64"} {
				keys := fmt.Sprintf("format: csv, csv: {columns: [n], %s}, schema: {columns: {n: %q}}", settings[i], column)
				got := newTable(t, "", keys).shapeOne(`"` + text + `"`)

				if n, err := strconv.ParseFloat(strings.TrimPrefix(got, "n="), 64); err == nil {
					got = "n=" + strconv.FormatFloat(n, 'f', -1, 64)
				}

				if isRefused := want == refused && strings.Contains(got, refused[1:]); !isRefused && got != "n="+want {
					t.Errorf("%s with %s: got %s, want %s", text, keys, got, want)
				}
			}
		}
	}

	expectShaped(t, `format: csv, csv: {columns: [n], delimiter: ";", decimal_mark: ","}, schema: {columns: {n: Float64}}, `+
		`transform: {set: {n: "toDecimal64(replaceAll(replaceAll(n, '.', ''), ',', '.'), 3)"}}`, "1,500", "n=1.5", "1.000,250", "n=1000.25")

	expectShaped(t, `format: csv, split: true, csv: {delimiter: ";"}`, "a;n\nx;1.000", "_index=0 a='x' n='1.000'")
}

func TestACSVRowIsNotTakenForAHeader(t *testing.T) {
	const keys, strange = "format: csv, split: true", "!names none of the table's columns"

	m := newTable(t, "", keys)
	m.expect("name,city\nAnn,Oslo", "name='Ann' city='Oslo'", "Bob,Rome\nCy,Lima", strange)
	m.expect("name,age\nDee,7", "name='Dee' age='7'", "Bob,Rome\nCy,Lima", strange)
	m.expectColumns("name ?(String), city ?(String), age ?(String)")

	newTable(t, "name String", keys).expect("Bob,Rome\nCy,Lima", strange)
	newTable(t, "name String", keys+", schema: {new_fields: add, columns: {Bob: String}}").expect("Bob\nCy", "Bob='Cy'")

	for _, value := range []string{"2026-01-31", "2026-01-31T12:00:00Z", "31.1.2026", `"1,5"`, "-.5", "1e3", "12:30", "bob@example.com", `\N`} {
		expectShaped(t, keys, "Bob,"+value+"\nCy,x", "!no header")
	}

	expectShaped(t, keys+`, schema: {columns: {"2026": String}}`, "1st,2026\nx,y", "1st='x' 2026='y' _index=0")
}

func TestCSVHeadersFollowTheSettingsCase(t *testing.T) {
	const keys, record = "format: csv, split: true, ", "Name,Email\nAnn,SECRET"

	expectShaped(t, keys+`transform: {set: {email: length(email)}}`, record, "Name='Ann' _index=0 email=6")
	expectShaped(t, keys+`schema: {exclude: [email]}`, record, "Name='Ann' _index=0")
	expectShaped(t, keys+`transform: {set: {EMAIL: length(Email)}}, schema: {exclude: [Email]}`, record, "EMAIL=6 Name='Ann' _index=0")
}
