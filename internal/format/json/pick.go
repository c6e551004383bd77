package json

import (
	"slices"
	"unsafe"
)

// Picker reads an object as far as the last of some scalar members. It does less than a Walker, as it calls no appender and keeps no place.
type Picker struct {
	Scanner
	names []string
	// guesses are the keys of the last object, in their order.
	guesses []guess
	// wanted are those of them that have one of the names.
	wanted []Wanted
	// byName is wanted in the order of the names, once it has them all.
	byName []Wanted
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
	picker  *Picker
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
	return &Picker{Scanner: Scanner{MaxDepth: maxDepth}, names: names, byName: make([]Wanted, len(names))}
}

// Pick reads a head into the room that it has, and returns the wanted members: in the order of the names, if it has found them all.
// That list is valid until the next call. It gives up at anything unusual, for a Walker to read or refuse:
// a wanted member that comes twice or is no scalar, or a mistake.
func (p *Picker) Pick(data []byte, head *Head) (wanted []Wanted, ok bool) {
	if len(data) == 0 || data[0] != '{' || !hasSlack(data) || p.MaxDepth < 1 {
		return nil, false
	}

	members := slices.Grow(head.Members[:0], len(p.guesses))

	count, end := pickUsual(data, 0, p.guesses, unsafe.SliceData(members))
	head.Members, wanted = members[:count], p.wanted

	if count < len(p.guesses) || len(wanted) < len(p.names) {
		wanted, ok = p.pickRest(data, end, head)
		if !ok {
			return nil, false
		}
	}

	head.order = order{p, p.changes}

	if len(wanted) == len(p.names) {
		return p.byName, true
	}

	return wanted, true
}

// pickRest goes on from the end of the head so far.
func (p *Picker) pickRest(data []byte, end int, head *Head) (wanted []Wanted, ok bool) {
	for {
		place := len(head.Members)

		if place > 0 {
			wanted, end = p.wanted[:p.guesses[place-1].found], Space(data, end)
			if len(wanted) == len(p.names) {
				return wanted, true
			}

			// A name is absent only if the whole document has been read.
			if At(data, end) != ',' {
				return wanted, At(data, end) == '}' && End(data, end+1) == nil
			}
		}

		member, ok := p.pickAny(data, end, place)
		if !ok {
			return nil, false
		}

		guesses := p.guesses[place+1:]
		head.Members = append(head.Members, member)
		members := slices.Grow(head.Members, len(guesses))

		var count int
		count, end = pickUsual(data, member.End, guesses, unsafe.SliceData(members[place+1:]))
		head.Members = members[:place+1+count]
	}
}

// pickAny reads the member that follows the brace or comma at data[i].
func (p *Picker) pickAny(data []byte, i, place int) (_ Member, ok bool) {
	isGuessed := place < len(p.guesses) && p.guesses[place].isAt(data, i)
	if !isGuessed && !p.guessAnew(data, i, place) {
		return Member{}, false
	}

	g := &p.guesses[place]
	start := Space(data, i+g.size)

	switch At(data, start) {
	case '"':
		if quote := closingQuote(data, start+1); At(data, quote) == '"' {
			return Member{Start: start, End: quote + 1, Kind: PlainText}, true
		}
	case '{', '[':
		if g.isWanted {
			return Member{}, false
		}
	default:
		if value, end := usualInteger(data, start); end != 0 {
			return Member{Start: start, End: end, Kind: ShortInteger, Int: value}, true
		}
	}

	end, err := p.Skip(data, start, 1)

	return Member{Start: start, End: end, Kind: Other}, err == nil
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
		p.byName[index] = Wanted{Name: index, Member: place}
		p.wanted = append(p.wanted, p.byName[index])
	}

	// Growing within the capacity keeps the buffers of earlier spellings.
	p.guesses = slices.Grow(p.guesses, 1)[:place+1]

	g := &p.guesses[place]
	g.found, g.isWanted = len(p.wanted), index >= 0
	g.spell(data[i:next])

	return true
}
