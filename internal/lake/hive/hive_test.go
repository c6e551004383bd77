package hive

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestSegmentsAreSafeAndTellValuesApart(t *testing.T) {
	pieces := rapid.SampledFrom([]string{".", "..", "/", "%", "~", "=", "é", "\xff", "\x00", ".parquet", "null", Default, "x", " "})
	rapid.Check(t, func(t *rapid.T) {
		value, limit := strings.Join(rapid.SliceOfN(pieces, 1, 30).Draw(t, "pieces"), ""), rapid.IntRange(31, 255).Draw(t, "limit")
		segment := Segment([]byte(value), limit)
		if len(segment) > limit || !utf8.ValidString(segment) || strings.ContainsAny(segment, "/=\x00 ") ||
			segment[0] == '.' || strings.HasSuffix(segment, ".parquet") || segment == Default {
			t.Fatalf("%q is unsafe", segment)
		}

		head, _, cut := strings.Cut(segment, "~")
		decoded, err := url.PathUnescape(head)
		if err != nil || !strings.HasPrefix(value, decoded) || !cut && decoded != value || segment == Segment([]byte(value+"x"), limit) {
			t.Fatalf("%q does not stand for %q", segment, value)
		}
	})
}

func TestBadKeysAreRefusedWithTheRemedy(t *testing.T) {
	for entries, want := range map[string]string{
		"":                    "write a column",
		"dt=":                 "write a column",
		"dt=day(a":            "write a column",
		"dt=day()":            "write a column",
		"w=week(at)":          "use year, month, day or hour",
		"_dt=day(at)":         "readers skip",
		"a/b":                 "name=a/b",
		"at=day(at)":          "would hide the column",
		"a,A":                 "also named",
		"a,b,c,d,e,f,g,h,i,j": "keep to 8",
	} {
		if _, err := ParseKeys(strings.Split(entries, ",")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", entries, err, want)
		}
	}
}
