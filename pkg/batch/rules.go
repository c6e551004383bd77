package batch

import "time"

// Rules are the settings that conversions depend on. A path is a column's name, followed by those of any members within it.
type Rules struct {
	// Zone is that of text times that name none. If nil it is the column's, else UTC.
	Zone *time.Location
	// EpochUnits gives, by column, the unit of numbers that stand for times.
	EpochUnits map[string]Unit
	// DoubtDayNumbers refuses five digits in quotes for a time that has no unit, as spreadsheets count days from 1900.
	DoubtDayNumbers bool
	// TimeFormats are tried in order, before the spellings that need no format.
	TimeFormats []TimeFormat

	// Clamp stores the nearest value that a column holds in place of one beyond its range.
	Clamp bool
	// Round rounds a number, half away from zero, to the digits that its integer or Decimal column has.
	Round bool
	// NullValues are the texts that mean null in columns that do not hold text.
	NullValues []string
	// ReplaceBadText, if not nil, picks the paths at which bytes that are not UTF-8 become U+FFFD.
	ReplaceBadText func(path string) bool
	// OnAdjust, if not nil, hears of each value that one of the four settings above has changed.
	OnAdjust func(Adjustment)
	// EscapeSurrogates, if not nil, picks the String columns that take only objects, and keep half a surrogate pair as an escape.
	EscapeSurrogates func(path string) bool

	// Unknown returns the appender for a member that a Tuple lacks. If nil, such members are refused.
	Unknown func(path string) Appender
	// ByNameOnly, if not nil, picks the paths whose types nobody chose. A Tuple with named members takes
	// no list there, and a fraction is never rounded to an integer, as its column can still widen.
	ByNameOnly func(path string) bool
	// WantsFractions, if not nil, picks further paths at which a fraction is never rounded to an integer.
	WantsFractions func(path string) bool
	// FixedTypes is set if a column cannot be given another type, so that no refusal advises it.
	FixedTypes bool
	// SameKindOnly, if not nil, picks the paths at which text, numbers and booleans are not converted into each other.
	SameKindOnly func(path string) bool
	// OnInexact, if not nil, hears of each stored value that its column will not give back as it came,
	// such as a time that was cut or a number of which a float holds only the nearest.
	OnInexact func()
	// GuessedTypes is set if a column's type may be a guess. OnInexact then also hears of each converted value
	// that its column would spell another way, such as the text "1.10" in a float or the number 2026 in a time.
	GuessedTypes bool
	// AllText is set if the format has nothing but text, so that 1.10 and True are its way to write a number and a boolean.
	AllText bool
	// DecimalMark applies to the numbers that come as text.
	DecimalMark DecimalMark

	// MaxRowBytes, unless zero, bounds what the entries of one row's lists, maps and documents may take.
	MaxRowBytes int
}

// Adjustment is a way in which a setting changes a value.
type Adjustment uint8

// The adjustments.
const (
	clamped Adjustment = iota
	Rounded
	Nulled
	Replaced
)

func picks(choose func(path string) bool, path string) bool { return choose != nil && choose(path) }

func (c *cell) adjusted(how Adjustment) {
	if report := c.builder.rules.OnAdjust; report != nil {
		report(how)
	}
}

// mayClamp reports whether a value beyond the column's range may be clamped, and counts it if so.
func (c *cell) mayClamp() bool {
	if c.builder.rules.Clamp {
		c.builder.clamps = append(c.builder.clamps, c.builder.Len())
		c.adjusted(clamped)
	}

	return c.builder.rules.Clamp
}

// inexact need be called only if reportsInexact is set, which spares the work of finding out.
func (c *cell) inexact() {
	if report := c.builder.rules.OnInexact; report != nil {
		report()
	}
}

// respelled reports a converted value that its column will spell another way, if the column's type may be a guess.
func (c *cell) respelled() {
	if c.builder.rules.GuessedTypes {
		c.inexact()
	}
}
