package expr_test

import (
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/test/harness"
)

func TestAMistakeHasAPlaceAndARemedy(t *testing.T) {
	for text, want := range map[string]string{
		"a = ":                 "at character 5, the expression is incomplete",
		"a = 1 b":              "at character 7",
		"a) OR (b":             "the brackets do not match",
		"'é' = lowr(a)":        "at character 7, there is no function lowr",
		`env = "prod"`:         "at character 7, double quotes are ambiguous",
		"a = NULL":             "write IS NULL",
		"at > now()":           "depends on the clock",
		"lower(a, b)":          "is given 2 arguments; give it 1",
		"match(a, '(')":        "missing closing )",
		"match(a, b)":          "a pattern must be constant",
		"a IN (SELECT 1)":      "IN needs values in brackets",
		"CAST(a AS String)":    "not supported",
		"_headers = 'a'":       "write _headers['name']",
		"":                     "at character 1",
		"a, b":                 "not supported",
		"splitByChar(a, ',')":  "the separator must be constant",
		"a = 'never closed":    "at character",
		"multiIf(a, 1, b, 2)":  "no result for when no condition holds",
		"x -> x":               "the operator -> is not supported",
		"a; SELECT 1":          "at character 2",
		"replaceAll(a, b, *)":  "* is not a value",
		"_headers[name] = 'a'": "a header's name must be constant",
	} {
		if _, err := expr.Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestValuesStayExactAndOutOfErrors(t *testing.T) {
	const record = `{"user":{"name":"SECRET","is_bot":false},"a.b":1,"max":9223372036854775807,"huge":18446744073709551615,"price":0.1,` +
		`"order":{"id":4},"type":"x","date":"d","key":"k","end":2,"items":[{"sku":"s"}],"at":"2026-01-31T23:30:00.5-05:00","far":1e999999999}`

	for text, want := range map[string]string{
		"price + 0.2":                      "0.3",
		"price * 3 = 0.3":                  "1",
		"huge + 1":                         "18446744073709551616",
		"huge > max":                       "1",
		"a.b + `order`.id + `end`":         "7",
		"concat(type, date, key)":          "xdk",
		"NOT user.is_bot":                  "true",
		"items[1].sku || user['name']":     "sSECRET",
		"missing.too IS NULL -- a comment": "1",
		"toStartOfHour(at)":                "2026-02-01 04:00:00",
		"max + 1":                          "!overflows",
		"far > 1":                          "!too large",
		"1 / 0":                            "!by zero",
		"user.name > 1":                    "!text cannot be compared with an integer",
		"toInt64(user.name)":               "!no integer",
		"toDate(user.name)":                "!where a time must",
		"user.name.first":                  "!list it in parse_json",
		"user.name AND 1":                  "!a condition is text",
	} {
		compiled, err := expr.Compile("toString(" + text + "\n)")
		harness.Must(t, err)

		got, err := compiled.Eval(newScope(t, record))

		reason, refused := strings.CutPrefix(want, "!")
		if refused && (err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%s: got the error %v, want %s", text, err, reason)
		}

		if !refused && (err != nil || string(got.Text()) != want) {
			t.Errorf("%s: got %s and %v, want %s", text, got.Text(), err, want)
		}
	}
}
