package value

import (
	"fmt"
	"strings"
)

// Path leads to a field. Records may spell a.b as an object within an object, or as one name with a dot in it.
type Path struct {
	// whole is the path as one name.
	whole *Name
	// first and rest are nil if the path has one step.
	first *Name
	rest  *Path
}

// NewPath takes the names from the outermost in. There must be at least one.
func NewPath(names ...string) *Path {
	p := &Path{whole: &Name{text: strings.Join(names, ".")}}
	if len(names) > 1 {
		p.first, p.rest = &Name{text: names[0]}, NewPath(names[1:]...)
	}

	return p
}

// ParsePath takes names joined by dots.
func ParsePath(text string) *Path { return NewPath(strings.Split(text, ".")...) }

func (p *Path) String() string { return p.whole.text }

// Get returns the field's value, which is null if the field is missing.
func (p *Path) Get(object *Value) (Value, error) {
	if member := object.Member(p.whole.text); member != nil {
		return *member, nil
	}

	if p.first == nil {
		return Value{}, nil
	}

	switch inner := object.Member(p.first.text); {
	case inner == nil || inner.Kind == Null:
		return Value{}, nil
	case inner.Kind != Object:
		return Value{}, p.notAnObject(inner.Kind)
	default:
		return p.rest.Get(inner)
	}
}

// Put gives the field a value wherever the object has it, so that nothing of an earlier one is left; or else it adds the field.
// The object's own items must be the caller's to change. Those of the objects within it are copied.
func (p *Path) Put(arena *Arena, object *Value, v Value) error {
	found := false

	for i := range object.Items {
		member := &object.Items[i]
		name := member.Name

		switch {
		case name.text == p.whole.text:
			*member = v
		case p.first != nil && name.text == p.first.text:
			if err := p.putWithin(arena, member, v); err != nil {
				return err
			}
		default:
			continue
		}

		member.Name, found = name, true
	}

	if found {
		return nil
	}

	added := v
	added.Name = p.whole

	if p.first != nil {
		added = Value{Name: p.first}
		if err := p.putWithin(arena, &added, v); err != nil {
			return err
		}
	}

	object.Items = append(object.Items, added)

	return nil
}

func (p *Path) putWithin(arena *Arena, inner *Value, v Value) error {
	switch {
	case inner.Kind == Null && v.Kind == Null:
		return nil
	case inner.Kind != Null && inner.Kind != Object:
		return p.notAnObject(inner.Kind)
	}

	inner.Kind, inner.Items = Object, arena.Items(inner.Items, 1)

	return p.rest.Put(arena, inner, v)
}

func (p *Path) notAnObject(kind Kind) error {
	remedy := ""

	switch kind {
	case Text:
		remedy = "; if it holds JSON, list it in parse_json"
	case List:
		remedy = "; explode it to reach the fields of its elements"
	default:
	}

	return fmt.Errorf("%s is %s, so it has no field %s%s", p.first.text, kind, p.rest, remedy)
}
