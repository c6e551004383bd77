package json

import "slices"

// Picker reads an object as far as the last of some scalar members. It does less than a Walker, as it calls no appender and keeps no place.
type Picker struct {
	Scanner
	names []string
	// guesses are the keys of the last object, in their order.
	guesses []guess
	// wanted are those of them that have one of the names.
	wanted []Wanted
	// changes counts the guesses that have been made.
	changes int
}

// guess is a key, spelled from the brace or comma before it.
type guess struct {
	spelling
	// found counts the wanted members up to and including this one.
	found    int
	isWanted bool
}

// Wanted says where in a head one of a picker's names is. Both fields are indexes.
type Wanted struct{ Name, Member int }

// Head is the first members of an object.
type Head struct {
	Members []Member
	order   order
}

// order is equal for two heads only if the keys of one start with those of the other.
type order struct {
	picker *Picker
	changes int
}

// Member is a value that a Picker has read.
type Member struct {
	Start, End int
	Kind       MemberKind
	Int        int64
}

// MemberKind says how to get a member's value.
type MemberKind uint8

const (
	// PlainText is a string with no escape, whose text lies between its quotes.
	PlainText MemberKind = iota
	// ShortInteger is in Member.Int.
	ShortInteger
	// Other is for a Scanner to read. It is a scalar if the member is wanted.
	Other
)

const (
	// MaxPicked is the most names that a Picker takes.
	MaxPicked = 64
	// maxGuesses bounds the members that a Picker reads.
	maxGuesses = 1024
)

// NewPicker takes at least one name.
func NewPicker(names []string, maxDepth int) *Picker {
	return &Picker{Scanner: Scanner{MaxDepth: maxDepth}, names: names}
}

// Pick reads a head into the room that it has, and returns the wanted members in their order. That list is valid until the next call.
// It gives up at anything unusual, for a Walker to read or refuse: a wanted member that comes twice or is no scalar, or a mistake.
func (p *Picker) Pick(data []byte, head *Head) (wanted []Wanted, ok bool) {
	if len(data) == 0 || data[0] != '{' || !hasSlack(data) || p.MaxDepth < 1 {
		return nil, false
	}

	head.Members = head.Members[:0]
	end := p.pickUsual(data, 0, head)

	for p.found(head) < len(p.names) {
		if len(head.Members) > 0 {
			end = Space(data, end)
			if At(data, end) != ',' {
				break
			}
		}

		end = p.pickAny(data, end, head)
		if end == 0 {
			return nil, false
		}

		end = p.pickUsual(data, end, head)
	}

	head.order = order{p, p.changes}
	wanted = p.wanted[:p.found(head)]

	return wanted, len(wanted) == len(p.names) || At(data, end) == '}' && End(data, end+1) == nil
}

// found counts the wanted members of the head that is being read.
func (p *Picker) found(head *Head) int {
	if len(head.Members) == 0 {
		return 0
	}

	return p.guesses[len(head.Members)-1].found
}

// The functions below take the index of the brace or comma before a member, and return the index after the last value that they read.

// pickUsual reads members for as long as their keys are those guessed, and their values are plain texts or short integers.
func (p *Picker) pickUsual(data []byte, end int, head *Head) int {
	n, guesses := len(head.Members), p.guesses
	members := slices.Grow(head.Members, len(guesses)-n)[:len(guesses)]

	for ; n < len(guesses); n++ {
		g, m := &guesses[n], &members[n]
		if !g.startsAt(data, end) || g.differsLater(data, end) {
			break
		}

		m.Start = end + g.size

		if byteAt(data, m.Start) == '"' {
			quote := closingQuote(data, m.Start+1)
			if quote >= len(data) || byteAt(data, quote) != '"' {
				break
			}

			m.Kind, m.End = PlainText, quote+1
		} else {
			m.Kind = ShortInteger

			m.Int, m.End = usualInteger(data, m.Start)
			if m.End == 0 {
				break
			}
		}

		end = m.End
	}

	head.Members = members[:n]

	return end
}

// pickAny reads one member, or returns 0 to give up.
func (p *Picker) pickAny(data []byte, i int, head *Head) (end int) {
	place := len(head.Members)

	isGuessed := place < len(p.guesses) && p.guesses[place].isAt(data, i)
	if !isGuessed && !p.guessAnew(data, i, place) {
		return 0
	}

	g := &p.guesses[place]

	start := Space(data, i+g.size)
	if first := At(data, start); g.isWanted && (first == '{' || first == '[') {
		return 0
	}

	end, err := p.Skip(data, start, 1)
	if err != nil {
		return 0
	}

	head.Members = append(head.Members, Member{Start: start, End: end, Kind: Other})

	return end
}

// guessAnew replaces a wrong guess, and drops those after it.
func (p *Picker) guessAnew(data []byte, i, place int) (ok bool) {
	name, next, err := p.Key(data, Space(data, i+1))
	if err != nil || place == maxGuesses || next-i > memoryPerKey {
		return false
	}

	p.changes++
	p.guesses = p.guesses[:place]
	p.wanted = slices.DeleteFunc(p.wanted, func(w Wanted) bool { return w.Member >= place })

	index := slices.Index(p.names, string(name))
	if slices.ContainsFunc(p.wanted, func(earlier Wanted) bool { return earlier.Name == index }) {
		return false
	}

	if index >= 0 {
		p.wanted = append(p.wanted, Wanted{Name: index, Member: place})
	}

	// Growing within the capacity keeps the buffers of earlier spellings.
	p.guesses = slices.Grow(p.guesses, 1)[:place+1]

	g := &p.guesses[place]
	g.found, g.isWanted = len(p.wanted), index >= 0
	g.spell(data[i:next])

	return true
}
