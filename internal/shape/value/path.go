package value

import (
	"fmt"
	"strings"
)

// Path leads to a field. Records may spell any of its dots as an object within an object, or as part of a name.
type Path struct {
	// spellings are the members that the path can start at, from its first name alone to all of them joined.
	spellings []spelling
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
		p := new(Path)
		for end := start + 1; end <= len(names); end++ {
			p.spellings = append(p.spellings, spelling{&Name{text: strings.Join(names[start:end], ".")}, suffixes[end]})
		}

		suffixes[start] = p
	}

	return suffixes[0]
}

// ParsePath takes names joined by dots.
func ParsePath(text string) *Path { return NewPath(strings.Split(text, ".")...) }

func (p *Path) String() string { return p.spellings[len(p.spellings)-1].head.text }

// Heads returns the names of the members that the path can start at, the shortest first.
func (p *Path) Heads() (names []string) {
	for _, s := range p.spellings {
		names = append(names, s.head.text)
	}

	return names
}

var missing Value

// Get returns the field's value, which is null if the field is missing, and must not be changed.
func (p *Path) Get(object *Value) (*Value, error) {
	if len(p.spellings) > 1 {
		return p.getWithin(object)
	}

	if member := object.Member(p.spellings[0].head.text); member != nil {
		return member, nil
	}

	return &missing, nil
}

func (p *Path) getWithin(object *Value) (*Value, error) {
	for i := len(p.spellings) - 1; i >= 0; i-- {
		s := &p.spellings[i]
		member := object.Member(s.head.text)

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

// roomToGrow is how many members can be added to an object before its items are copied again.
const roomToGrow = 4

// Put gives the field a value wherever the object has it, so that nothing of an earlier one is left; or else it adds the field.
// The object's own items must be the caller's to change. Those of the objects within it are copied.
func (p *Path) Put(arena *Arena, object, v *Value) error {
	found := false

	for i := range object.Items {
		member := &object.Items[i]

		for _, s := range p.spellings {
			if member.Name.text != s.head.text {
				continue
			}

			if err := s.put(arena, member, v); err != nil {
				return err
			}

			found = true
		}
	}

	if found {
		return nil
	}

	if len(object.Items) == cap(object.Items) {
		object.Items = arena.Items(object.Items, roomToGrow)
	}

	nested := p.spellings[0]
	object.Items = append(object.Items, Value{Name: nested.head})

	return nested.put(arena, &object.Items[len(object.Items)-1], v)
}

func (s spelling) put(arena *Arena, member, v *Value) error {
	switch {
	case s.rest == nil:
		name := member.Name
		*member = *v
		member.Name = name

		return nil
	case member.Kind == Null && v.Kind == Null:
		return nil
	case member.Kind != Null && member.Kind != Object:
		return s.notAnObject(member.Kind)
	}

	member.Kind, member.Items = Object, arena.Items(member.Items, 1)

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

	return fmt.Errorf("%s is %s, so it has no field %s%s", s.head.text, kind, s.rest, remedy)
}
