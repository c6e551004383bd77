package display

import (
	"testing"
	"time"
)

func TestDisplay(t *testing.T) {
	for _, c := range [][2]string{
		{Text("\x1b[2J\r\n\t\u009b\u202e\xff"), `\x1b[2J\r\n\t\u009b\u202e\xff`},
		{Text(`"crème" \ 漆器 �`), `"crème" \ 漆器 �`},
		{Count(999), "999"}, {Count(1234567), "1,234,567"}, {Count(-123456), "-123,456"},
		{Plural(1, "row"), "1 row"}, {Plural(1000, "row"), "1,000 rows"},
		{Duration(-time.Second), "0s"}, {Duration(61400 * time.Millisecond), "1m1s"}, {Duration(26*time.Hour + 10*time.Minute + time.Second), "26h10m"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
