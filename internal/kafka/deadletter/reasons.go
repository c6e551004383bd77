package deadletter

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
)

// Reason counts the letters whose errors differ only in the values that they quote.
type Reason struct {
	Pipeline string `json:"pipeline"`
	// Reason has "..." for each quoted text and N for each number.
	Reason    string `json:"reason"`
	Column    string `json:"column,omitempty"`
	Letters   int64  `json:"letters"`
	Replayed  int64  `json:"replayed"`
	Discarded int64  `json:"discarded"`
	// The first such letter.
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

var (
	quotedValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\.\.\.)?|'(?:[^'\\]|\\.){1,2}'`)
	// A number in brackets, or in a name, is part of a type.
	numberValue = regexp.MustCompile(`\([^()]*\)|\B-?\b\d[\w.+-]*|\b\d[\w.+-]*`)
)

// Generalize takes out of a reason the values that it quotes.
func Generalize(reason string) string {
	return numberValue.ReplaceAllStringFunc(quotedValue.ReplaceAllString(reason, `"..."`), func(match string) string {
		if match[0] == '(' {
			return match
		}

		return "N"
	})
}

// Reasons groups letters. The zero value is empty.
type Reasons struct{ groups map[Reason]*Reason }

// Add counts a letter.
func (r *Reasons) Add(letter *Stored, journal *Journal) {
	key := Reason{Pipeline: letter.Pipeline, Reason: Generalize(letter.Error), Column: letter.Column}
	group := r.groups[key]
	if group == nil {
		group = new(key)

		if r.groups == nil {
			r.groups = map[Reason]*Reason{}
		}

		group.Topic, group.Partition, group.Offset = letter.Partition.Topic, letter.Partition.Index, letter.Record.Offset
		r.groups[key] = group
	}

	group.Letters++

	if journal.Replayed(letter.ID()) {
		group.Replayed++
	} else if journal.Discarded(letter.ID()) != nil {
		group.Discarded++
	}
}

// Sorted returns the groups, largest first.
func (r *Reasons) Sorted() []*Reason {
	return slices.SortedFunc(maps.Values(r.groups), func(a, b *Reason) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Reason, b.Reason))
	})
}
