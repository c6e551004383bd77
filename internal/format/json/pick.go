package json

import "slices"

// Picker finds some scalar members of an object. It does less than a Walker, as it calls no appender and keeps no place.
type Picker struct {
	Scanner
	names []string
	// guesses are the keys of the last object, in their order.
	guesses []guess
	found   []Picked
	// unwanted takes the other members, which spares a branch.
	unwanted Picked
}

type guess struct {
	spelling
	member *Picked
	// found counts the wanted members up to and including this one.
	found int
}

// Picked is a member that a Picker has found.
type Picked struct {
	// Name is an index into the picker's names.
	Name int
	// Start is set unless the kind is ShortInteger, and End only for PlainText.
	Start, End int
	Kind       PickedKind
	Int        int64
}

// PickedKind says how to get a picked value.
type PickedKind uint8

const (
	// PlainText is a string with no escape, whose text lies between its quotes.
	PlainText PickedKind = iota
	// ShortInteger is in Picked.Int.
	ShortInteger
	// OtherScalar is for Scanner.Scalar to read.
	OtherScalar
)

const (
	// MaxPicked is the most names that a Picker takes.
	MaxPicked = 64
	// maxGuesses bounds the members that a Picker reads.
	maxGuesses = 1024
)

// NewPicker takes at least one name.
func NewPicker(names []string, maxDepth int) *Picker {
	return &Picker{Scanner: Scanner{MaxDepth: maxDepth}, names: names, found: make([]Picked, len(names))}
}

// Pick returns the members in the order in which they come, and reads no further than the last. They are valid until the next call.
// It gives up at anything unusual, for a Walker to read or refuse: a wanted member that comes twice or is no scalar, or a mistake.
func (p *Picker) Pick(data []byte) (found []Picked, ok bool) {
	if len(data) == 0 || data[0] != '{' || !hasSlack(data) || p.MaxDepth < 1 {
		return nil, false
	}

	for i, place := 1, 0; ; i, place = i+1, place+1 {
		g := p.guessAt(place)
		if g == nil || !g.startsAt(data, i) || g.size > wordBytes {
			g = p.checkGuess(data, i, place)
			if g == nil {
				return nil, false
			}
		}

		member, start := g.member, i+g.size

		if byteAt(data, start) == '"' {
			i = closingQuote(data, start+1) + 1
			member.Kind, member.Start, member.End = PlainText, start, i

			if i > len(data) || byteAt(data, i-1) != '"' {
				i = 0
			}
		} else {
			member.Kind = ShortInteger
			member.Int, i = usualInteger(data, start)
		}

		if i == 0 {
			i = p.pickOther(data, start, member)
			if i == 0 {
				return nil, false
			}
		}

		if g.found == len(p.found) {
			return p.found, true
		}

		if i >= len(data) || byteAt(data, i) != ',' {
			i = Space(data, i)
			if At(data, i) != ',' {
				return p.found[:g.found], At(data, i) == '}' && End(data, i+1) == nil
			}
		}
	}
}

func (p *Picker) guessAt(place int) *guess {
	if uint(place) < uint(len(p.guesses)) {
		return &p.guesses[place]
	}

	return nil
}

// checkGuess returns the guess for the key at data[i], or nil to give up. A wrong one is replaced, and those after it are dropped.
func (p *Picker) checkGuess(data []byte, i, place int) *guess {
	if g := p.guessAt(place); g != nil && g.isAt(data, i) {
		return g
	}

	name, next, err := p.Key(data, Space(data, i))
	if err != nil || place == maxGuesses || next-i > memoryPerKey {
		return nil
	}

	member, found := &p.unwanted, 0
	if place > 0 {
		found = p.guesses[place-1].found
	}

	if wanted := slices.Index(p.names, string(name)); wanted >= 0 {
		if slices.ContainsFunc(p.found[:found], func(earlier Picked) bool { return earlier.Name == wanted }) {
			return nil
		}

		member = &p.found[found]
		member.Name = wanted
		found++
	}

	// Growing within the capacity keeps the buffers of earlier spellings.
	p.guesses = slices.Grow(p.guesses[:place], 1)[:place+1]

	g := &p.guesses[place]
	g.member, g.found = member, found
	g.spell(data[i:next])

	return g
}

// pickOther returns the end of a value that is neither plain text nor a short integer, or 0 to give up.
func (p *Picker) pickOther(data []byte, i int, member *Picked) (end int) {
	member.Kind, member.Start = OtherScalar, Space(data, i)

	if first := At(data, member.Start); member != &p.unwanted && (first == '{' || first == '[') {
		return 0
	}

	end, err := p.Skip(data, member.Start, 1)
	if err != nil {
		return 0
	}

	return end
}
