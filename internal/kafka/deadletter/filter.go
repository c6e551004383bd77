package deadletter

import (
	"strings"
	"time"
)

// Filter chooses the letters that meet all of its conditions. The zero value chooses all.
type Filter struct {
	// Reason is part of the letter's error, in any case, or of that error as Reasons spells it.
	Reason string
	Column string
	// Since and Until bound the record's timestamp. Until is the first moment that is left out.
	Since, Until time.Time
}

// Matches reports whether a letter is chosen.
func (f Filter) Matches(letter *Stored) bool {
	at := time.UnixMilli(letter.Record.Timestamp)

	switch {
	case f.Column != "" && letter.Column != f.Column:
		return false
	case !f.Since.IsZero() && at.Before(f.Since), !f.Until.IsZero() && !at.Before(f.Until):
		return false
	default:
		return f.Reason == "" || f.isIn(letter.Error) || f.isIn(Generalize(letter.Error))
	}
}

func (f Filter) isIn(reason string) bool {
	return strings.Contains(strings.ToLower(reason), strings.ToLower(f.Reason))
}
