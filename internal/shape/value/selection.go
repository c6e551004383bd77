package value

import "slices"

// Selection is the members of documents at which some paths start.
// A picked tree that has them all has each in a slot of its own, where those paths find it with no search.
type Selection struct {
	// Names are in the order of the slots.
	Names []string
	slots []slot
}

// slot is a member's place in picked trees, and the name that it has only there. Such trees have no member twice.
type slot struct {
	index int
	name  *Name
}

// Select tells the paths their slots, so nothing may be using them yet.
func Select(paths []*Path) *Selection {
	s := new(Selection)
	for _, p := range paths {
		s.Names = append(s.Names, p.Heads()...)
	}

	slices.Sort(s.Names)
	s.Names = slices.Compact(s.Names)

	for i, name := range s.Names {
		s.slots = append(s.slots, slot{i, newName(name)})
	}

	for _, p := range paths {
		if len(p.spellings) == 1 {
			p.slot = s.slotOf(p.String())
		}
	}

	return s
}

func (s *Selection) slotOf(name string) slot {
	if i, found := slices.BinarySearch(s.Names, name); found {
		return s.slots[i]
	}

	return noSlot
}

var noSlot = slot{index: -1}

// isFilled reports whether the members are those of a picked tree that has this one in its slot.
func (s slot) isFilled(members []Value) bool {
	return uint(s.index) < uint(len(members)) && members[s.index].Name == s.name
}
