package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error lists what is wrong with a configuration, one problem a line. It never quotes a secret.
type Error struct {
	File     string
	Problems []Problem
}

// Problem is one mistake.
type Problem struct {
	Line   int    // 0 when the mistake is not in the file's text
	Key    string // such as pipelines[0].batch.max_rows; empty for the file as a whole
	Cause  string
	Remedy string
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		where := e.File
		if p.Line > 0 {
			where += fmt.Sprintf(", line %d", p.Line)
		}

		if p.Key != "" {
			where += ": " + p.Key
		}

		lines[i] = fmt.Sprintf("%s: %s; %s", where, p.Cause, p.Remedy)
	}

	return strings.Join(lines, "\n")
}

// report gathers problems, and remembers the line of each key that the file sets.
type report struct {
	lines    map[string]int
	problems []Problem
}

func (r *report) addAt(line int, key, cause, remedy string) {
	r.problems = append(r.problems, Problem{Line: line, Key: key, Cause: cause, Remedy: remedy})
}

// add reports a problem on the line of key or, if the file lacks it, of its nearest parent.
func (r *report) add(key, cause, remedy string) {
	at := key
	for !r.has(at) && at != "" {
		at = at[:max(0, strings.LastIndexAny(at, ".["))]
	}

	r.addAt(r.lines[at], key, cause, remedy)
}

// addError reports another package's error, with the remedy that follows its semicolon, if it has one.
func (r *report) addError(key string, err error, remedy string) {
	cause, ownRemedy, _ := strings.Cut(err.Error(), "; ")
	r.add(key, cause, cmp.Or(ownRemedy, remedy))
}

func (r *report) has(key string) bool { return r.lines[key] > 0 }

func (r *report) err(file string) error {
	if len(r.problems) == 0 {
		return nil
	}

	slices.SortStableFunc(r.problems, func(a, b Problem) int { return a.Line - b.Line })
	return &Error{File: file, Problems: r.problems}
}

// Nearest returns the candidate that word is most likely a misspelling of, or "" if none is near.
func Nearest(word string, candidates []string) (best string) {
	word = normalize(word)
	bestDistance := max(1, len(word)/3) + 1

	for _, candidate := range candidates {
		if d := distance(word, normalize(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}

	return best
}

// distance counts edits. Letters in the wrong order count as one, and so does a name that is cut short, as "user" for "username".
func distance(word, name string) int {
	const minPart = 4

	edits := levenshtein.ComputeDistance(word, name)
	reordered := slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(name))))

	cutShort := len(word) >= minPart && (strings.HasPrefix(name, word) || strings.HasSuffix(name, word))

	if reordered || cutShort {
		return min(edits, 1)
	}

	return edits
}

var separators = strings.NewReplacer("_", "", "-", "")

// normalize drops the differences of case and separator between spellings of one name.
func normalize(s string) string { return separators.Replace(strings.ToLower(s)) }

func child(parent, key string) string {
	if parent == "" {
		return key
	}

	return parent + "." + key
}

func element(parent string, i int) string { return fmt.Sprintf("%s[%d]", parent, i) }
