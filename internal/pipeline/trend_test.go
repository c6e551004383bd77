package pipeline

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyAFewColumnsGetLabelsOfTheirOwn(t *testing.T) {
	var reasons refusalReasons

	expect := func(column, want string) {
		t.Helper()

		if got := reasons.label(column); got != want {
			t.Errorf("the label of %.20q is %.20q, want %q", column, got, want)
		}
	}

	expect("\xff", "(other)")
	expect(strings.Repeat("a", maxFieldLength+1), "(other)")

	for i := range 20 {
		column := fmt.Sprint("c", i)
		expect(column, column)
	}

	expect("c20", "(other)")
	expect("c0", "c0")
	expect("", "")
}
