package json

import "slices"

// Picker finds some scalar members of an object. It does less than a Walker, as it calls no appender and keeps no place.
type Picker struct {
	Scanner
	names []string
	// guesses are the keys of the last object, in their order.
	guesses []guess
	found   []Picked
}

type guess struct {
	spelling
	// name is an index into Picker.names, or -1.
	name int
}

// Picked is a member that a Picker has found.
type Picked struct {
	// Name is an index into the picker's names.
	Name       int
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

	var seen uint64

	for i, place, count := 1, 0, 0; ; i, place = i+1, place+1 {
		if place >= len(p.guesses) || !p.guesses[place].startsAt(data, i) || p.guesses[place].differsLater(data, i) {
			if !p.guessAgain(data, i, place) {
				return nil, false
			}
		}

		name, member := p.guesses[place].name, &p.found[count]
		start := i + p.guesses[place].size

		if byteAt(data, start) == '"' {
			member.Kind, i = PlainText, closingQuote(data, start+1)+1
			if i > len(data) || byteAt(data, i-1) != '"' {
				i = 0
			}
		} else {
			member.Kind = ShortInteger
			member.Int, i = usualInteger(data, start)
		}

		if i == 0 {
			member.Kind, start = OtherScalar, Space(data, start)

			i, ok = p.skipOther(data, start, name >= 0)
			if !ok {
				return nil, false
			}
		}

		if name >= 0 {
			bit := uint64(1) << (name & 63)
			if seen&bit != 0 {
				return nil, false
			}

			member.Name, member.Start, member.End = name, start, i
			seen, count = seen|bit, count+1

			if count == len(p.found) {
				return p.found, true
			}
		}

		if i >= len(data) || byteAt(data, i) != ',' {
			i = Space(data, i)
			if At(data, i) != ',' {
				return p.found[:count], At(data, i) == '}' && End(data, i+1) == nil
			}
		}
	}
}

// guessAgain reads the key at data[i], and expects it at the same place next time.
func (p *Picker) guessAgain(data []byte, i, place int) (ok bool) {
	name, next, err := p.Key(data, Space(data, i))
	if err != nil || place == maxGuesses || next-i > memoryPerKey {
		return false
	}

	if place == len(p.guesses) {
		p.guesses = append(p.guesses, guess{})
	}

	p.guesses[place].spell(data[i:next])
	p.guesses[place].name = slices.Index(p.names, string(name))

	return true
}

func (p *Picker) skipOther(data []byte, i int, isWanted bool) (end int, ok bool) {
	if first := At(data, i); isWanted && (first == '{' || first == '[') {
		return 0, false
	}

	end, err := p.Skip(data, i, 1)

	return end, err == nil
}
