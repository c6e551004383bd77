package value

import (
	"fmt"
	"strings"
)

// Path leads to a field. Records may spell any of its dots as an object within an object, or as part of a name.
type Path struct {
	// spellings are the members that the path can start at, from its first name alone to all of them joined.
	spellings []spelling
	// only is set if the path is one name.
	only label
	slot slot
}

type spelling struct {
	head *Name
	// rest is nil if head is the whole path.
	rest *Path
}

// NewPath takes the names from the outermost in. There must be at least one.
func NewPath(names ...string) *Path {
	// suffixes[i] is the path of names[i:].
	suffixes := make([]*Path, len(names)+1)

	for start := len(names) - 1; start >= 0; start-- {
		p := &Path{slot: noSlot}
		for end := start + 1; end <= len(names); end++ {
			p.spellings = append(p.spellings, spelling{newName(strings.Join(names[start:end], ".")), suffixes[end]})
		}

		if len(p.spellings) == 1 {
			p.only = p.spellings[0].head.label
		}

		suffixes[start] = p
	}

	return suffixes[0]
}

// ParsePath takes names joined by dots.
func ParsePath(text string) *Path { return NewPath(strings.Split(text, ".")...) }

func (p *Path) String() string { return p.spellings[len(p.spellings)-1].head.String() }

// Heads returns the names of the members that the path can start at, the shortest first.
func (p *Path) Heads() (names []string) {
	for _, s := range p.spellings {
		names = append(names, s.head.String())
	}

	return names
}

var missing Value

// Get returns the field's value, which is null if the field is missing, and must not be changed.
func (p *Path) Get(object *Value) (*Value, error) {
	if member := p.Among(object.Items()); member != nil {
		return member, nil
	}

	return p.getWithin(object)
}

// Among is the quick part of Get, which is inlined. It returns nil unless the path is one name, and one of the members has it.
func (p *Path) Among(members []Value) *Value {
	if p.slot.isFilled(members) {
		return &members[p.slot.index]
	}

	return labelled(members, p.only)
}

func (p *Path) getWithin(object *Value) (*Value, error) {
	for i := len(p.spellings) - 1; i >= 0; i-- {
		s := &p.spellings[i]
		member := labelled(object.Items(), s.head.label)

		switch {
		case member == nil || member.Kind == Null:
			continue
		case s.rest == nil:
			return member, nil
		case member.Kind != Object:
			return &missing, s.notAnObject(member.Kind)
		}

		if found, err := s.rest.Get(member); found.Kind != Null || err != nil {
			return found, err
		}
	}

	return &missing, nil
}

// GetOnly is Get for a field that is to be made over from its own value. Put would give a second value the first one's result.
func (p *Path) GetOnly(object *Value) (*Value, error) {
	if p.count(object) > 1 {
		return &missing, fmt.Errorf("%s comes twice in the record; have the producer send it once", p)
	}

	return p.Get(object)
}

// count returns how many values an object has for the field, in all spellings.
func (p *Path) count(object *Value) (count int) {
	members := object.Items()

	for _, s := range p.spellings {
		for i := range members {
			switch {
			case members[i].Name.label != s.head.label:
			case s.rest == nil:
				count++
			case members[i].Kind == Object:
				count += s.rest.count(&members[i])
			}
		}
	}

	return count
}

// roomToGrow is how many members can be added to an object before its items are copied again.
const roomToGrow = 4

// Put gives the field a value wherever the object has it, so that nothing of an earlier one is left; or else it adds the field.
// The object's own items must be the caller's to change. Those of the objects within it are copied.
func (p *Path) Put(arena *Arena, object *Value, v Value) error {
	if members := object.Items(); p.slot.isFilled(members) {
		members[p.slot.index].Replace(v)
		return nil
	}

	return p.putBySpelling(arena, object, v)
}

func (p *Path) putBySpelling(arena *Arena, object *Value, v Value) error {
	members, found := object.Items(), false

	for i := range members {
		for _, s := range p.spellings {
			if members[i].Name.label != s.head.label {
				continue
			}

			if s.rest == nil {
				members[i].Replace(v)
			} else if err := s.putWithin(arena, &members[i], v); err != nil {
				return err
			}

			found = true
		}
	}

	if found {
		return nil
	}

	if len(members) == cap(members) {
		members = arena.Items(members, roomToGrow)
	}

	members = append(members, Value{references: references{Name: p.spellings[0].head}})
	object.Replace(OfItems(Object, members))

	return p.Put(arena, object, v)
}

func (s spelling) putWithin(arena *Arena, member *Value, v Value) error {
	switch {
	case member.Kind == Null && v.Kind == Null:
		return nil
	case member.Kind != Null && member.Kind != Object:
		return s.notAnObject(member.Kind)
	}

	member.Replace(OfItems(Object, arena.Items(member.Items(), 1)))

	return s.rest.Put(arena, member, v)
}

func (s spelling) notAnObject(kind Kind) error {
	remedy := ""

	switch kind {
	case Text:
		remedy = "; if it holds JSON, list it in parse_json"
	case List:
		remedy = "; explode it to reach the fields of its elements"
	default:
	}

	return fmt.Errorf("%s is %s, so it has no field %s%s", s.head.String(), kind, s.rest, remedy)
}
