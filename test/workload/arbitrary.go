package workload

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Arbitrary writes JSON in which a key's kind of value varies, and many keys never come again.
type Arbitrary struct {
	*rand.Rand
	freshKeys int
}

// NewArbitrary returns a seeded source.
func NewArbitrary(seed uint64) *Arbitrary { return &Arbitrary{Rand: rand.New(rand.NewPCG(seed, 15))} }

// Object returns an object that starts with the given members. Its other keys are awkward, new, or a letter from a to f.
func (a *Arbitrary) Object(members ...string) string { return a.object(3, members...) }

// Value returns a value of any kind, most often a single one.
func (a *Arbitrary) Value() string { return a.value(a.pick([]string{"", "b", "f"}), 2) }

var (
	commonKeys   = []string{"a", "b", "c", "d", "e", "f"}
	awkwardKeys  = []string{"", "null", "x.y", "_rest", "_row_exists", "_offset", "é `'\"\\", "\x00"}
	awkwardTexts = []string{
		"", "OK", "007", "9E2", "true", "1955-05-05", "a\"\\\n\x00é😀", `{"a":1}`, "42", "1.10", "no", "Nan", "d41d8cd98f00b204e9800998ecf8427e",
	}
	awkwardNums = []string{
		"0", "1", "-1", "2026", "3.0", "2.5", "1e3", "9007199254740993", "18446744073709551616", "0.1234567890123456789012", "1e400",
		"1e-99", "1" + strings.Repeat("0", 80),
	}
)

func (a *Arbitrary) pick(from []string) string { return from[a.IntN(len(from))] }

func quoted(text string) string {
	spelled, _ := json.Marshal(text) // a string cannot fail
	return string(spelled)
}

// value mostly has the kind that its key suggests, so that columns are made and used.
func (a *Arbitrary) value(key string, depth int) string {
	kind := slices.Index(commonKeys, key)
	if kind < 0 || a.IntN(4) == 0 {
		kind = a.IntN(8)
	}

	switch {
	case kind == 0:
		return fmt.Sprint(a.IntN(1000))
	case kind == 1:
		return quoted(a.pick(awkwardTexts))
	case kind == 2:
		return fmt.Sprint(a.IntN(2) == 0)
	case kind == 3 && depth > 0:
		return a.object(depth - 1)
	case kind == 4 && depth > 0:
		elementKey := a.pick([]string{"a", "d"})

		elements := make([]string, a.IntN(3))
		for i := range elements {
			elements[i] = a.value(elementKey, depth-1)
		}

		return "[" + strings.Join(elements, ",") + "]"
	case kind == 7:
		return "null"
	default:
		return a.pick(awkwardNums)
	}
}

func (a *Arbitrary) object(depth int, members ...string) string {
	keys := map[string]bool{}
	for range a.IntN(6) {
		key := a.pick(commonKeys)
		switch a.IntN(8) {
		case 0:
			key = a.pick(awkwardKeys)
		case 1:
			a.freshKeys++
			key = fmt.Sprint("k", a.freshKeys)
		}

		if !keys[key] {
			keys[key], members = true, append(members, quoted(key)+":"+a.value(key, depth))
		}
	}

	return "{" + strings.Join(members, ",") + "}"
}
