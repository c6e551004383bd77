package json_test

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
)

// tree builds what encoding/json builds. Its members are stable, so that the walker guesses keys.
type tree struct {
	batch.Refuser
	set     func(any)
	object  map[string]any
	list    []any
	members map[string]*tree
	element *tree
}

func (t *tree) put(v any) error       { t.set(v); return nil }
func (t *tree) Null() error           { return t.put(nil) }
func (t *tree) Bool(v bool) error     { return t.put(v) }
func (t *tree) Text(v []byte) error   { return t.put(string(v)) }
func (t *tree) Number(v []byte) error { return t.put(stdjson.Number(v)) }
func (t *tree) Int(v int64) error     { return t.put(stdjson.Number(fmt.Sprint(v))) }
func (t *tree) BeginList() error      { t.list = []any{}; return nil }
func (t *tree) EndList() error        { return t.put(t.list) }
func (t *tree) BeginObject() error    { t.object = map[string]any{}; return nil }
func (t *tree) EndObject() error      { return t.put(t.object) }
func (t *tree) Decimal(v int64, scale int) error {
	sign, digits := "", fmt.Sprintf("%0*d", scale+1, max(v, -v))
	if v < 0 {
		sign = "-"
	}

	return t.put(stdjson.Number(sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]))
}

func (t *tree) Element() (batch.Appender, error) {
	if t.element == nil {
		t.element = &tree{set: func(v any) { t.list = append(t.list, v) }}
	}

	return t.element, nil
}

func (t *tree) Member(name []byte) (batch.Appender, bool, error) {
	key := string(name)

	if t.members == nil {
		t.members = map[string]*tree{}
	}

	if t.members[key] == nil {
		t.members[key] = &tree{set: func(v any) { t.object[key] = v }}
	}

	return t.members[key], true, nil
}

type reader struct {
	walker format.Walker
	root   tree
	value  any
}

func newReader() *reader {
	r := &reader{walker: (&json.Bare{MaxDepth: 10000}).NewWalker()}
	r.root.set = func(v any) { r.value = v }

	return r
}

// irregular matches where the two may differ: encoding/json refuses NaN and Infinity, and replaces half a surrogate pair.
var irregular = regexp.MustCompile(`NaN|Infinity|\\u[dD][89a-fA-F]`)

// agree also allows that bytes which are not UTF-8 are kept, where encoding/json replaces them.
func (r *reader) agree(t *testing.T, data []byte) {
	t.Helper()

	err := r.walker.Walk(data, &r.root)

	if irregular.Match(bytes.ReplaceAll(data, []byte(`\ud83d\ude00`), nil)) {
		return
	}

	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	skipErr := (&json.Bare{MaxDepth: 10000}).NewWalker().Walk(data, batch.Discard)
	if valid := stdjson.Valid(data); valid != (err == nil) || valid && skipErr != nil || !valid && skipErr == nil && !bytes.HasPrefix(data, []byte("\xef")) {
		t.Fatalf("%q: valid is %t, but got %v and, skipping, %v", data, valid, err, skipErr)
	}

	if err != nil || !utf8.Valid(data) {
		return
	}

	var want any
	decoder := stdjson.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()

	if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(r.value, want) {
		t.Fatalf("%q\n got %#v\nwant %#v (%v)", data, r.value, want, err)
	}
}

var (
	scalars = strings.Fields(`null true false 0 -0 -0.0 7 07 9081726 90817263 -12 0.5 -0.001 1.50 1e5 2E-3 1.5e+300 9223372036854775807 9223372036854775808
		-9223372036854775808 18446744073709551616 0.1234567890123456789 123456789.1234567891 "" "a" "seven77" "eight888" "é😀"
		"a\"b\\c\/\b\f\n\r\t" "\u00e9\ud83d\ude00\u0000" "a-text-of-more-than-sixteen-bytes\n" "!#[]{}"`)
	keys   = strings.Fields(`"a" "b" "ab" "" "\u0061" "thirteen_byte" "fourteen_bytes" "a_long_key_that_differs_late_1" "a_long_key_that_differs_late_2"`)
	spaces = []string{"", "", "", "", " ", "\n\t", "\r\n  "}
)

func randomValue(random *rand.Rand, depth int) string {
	pick := func(from []string) string { return from[random.IntN(len(from))] }

	kind := random.IntN(4 + 3*depth)
	if kind > 3 {
		return pick(spaces) + pick(scalars) + pick(spaces)
	}

	parts := make([]string, random.IntN(6))
	for i := range parts {
		parts[i] = randomValue(random, depth+1)
		if kind > 0 {
			parts[i] = pick(spaces) + pick(keys) + pick(spaces) + ":" + parts[i]
		}
	}

	if kind == 0 {
		return "[" + strings.Join(parts, ",") + pick(spaces) + "]"
	}

	return "{" + strings.Join(parts, ",") + pick(spaces) + "}"
}

func TestWalkerAgreesWithEncodingJSON(t *testing.T) {
	const mischief = "\"\\,:{}[]0-.eu \x00\x1f\x7f\xffn"
	random, r := rand.New(rand.NewPCG(1, 2)), newReader()
	for range 4000 {
		data := []byte(randomValue(random, 0))
		r.agree(t, data)
		r.agree(t, data[:random.IntN(len(data))])
		data[random.IntN(len(data))] = mischief[random.IntN(len(mischief))]
		r.agree(t, data)
	}
}

func FuzzWalker(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add([]byte(randomValue(random, 0)), []byte(randomValue(random, 0)))
	}

	// The first document sets up the guesses that the second meets.
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := newReader()
		r.agree(t, first)
		r.agree(t, second)
	})
}

func TestErrorsNameThePlace(t *testing.T) {
	for text, want := range map[string]string{
		``: "it ends where a value should be", `{"a":1}{"a":2}`: "byte 7", `{"a":Nan}`: `byte 5 is "N"`, `{"a":1,}`: "a quoted name",
		`{"a":"\ud80"}`: "an escape", `{"a":01}`: "leading zero", `[[[[1]]]]`: "limits.max_depth", "{\"a\":\"\n\"}": "closing quote",
	} {
		for _, into := range []batch.Appender{&newReader().root, batch.Discard} {
			if err := (&json.Bare{MaxDepth: 3}).NewWalker().Walk([]byte(text), into); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %v, want %q", text, err, want)
			}
		}
	}
}

// lookups counts the calls that guessing and remembering keys should save.
type lookups struct {
	batch.Appender
	count int
}

func (l *lookups) Member([]byte) (batch.Appender, bool, error) {
	l.count++
	return batch.Discard, true, nil
}

func TestKeysAreBoundOnceAndMemoryIsBounded(t *testing.T) {
	walker, into := (&json.Bare{MaxDepth: 3}).NewWalker(), &lookups{Appender: batch.Discard}
	walk := func(text string) {
		if err := walker.Walk([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}

	for range 100 {
		walk(`{"a":1,"b":2}`)
		walk(`{"b":1, "a":2}`)
	}

	if into.count != 2 {
		t.Errorf("%d lookups for two keys", into.count)
	}

	for i := range 20000 {
		walk(fmt.Sprintf(`{"key%d":1}`, i))
	}

	into.count = 0
	walk(`{"a":1}`)

	if into.count != 1 {
		t.Error("the walker still holds its first keys after 20,000 others")
	}
}
