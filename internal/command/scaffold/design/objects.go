package design

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/sinkd/sinkd/internal/display"
)

var (
	// dataKey matches keys that no programmer would give a field, such as ids, dates, paths and addresses.
	dataKey = regexp.MustCompile(`^\d|\d\d|[/:@ ].`)
	// mapName matches the names that objects with free keys commonly have.
	mapName = regexp.MustCompile(`(?i)(labels|tags|headers|annotations|attributes)$`)
)

// keysAreData reports whether the objects' keys are values, so that a column for each would never end.
func (f *field) keysAreData() bool {
	const manyKeys, severalKeys = 32, 8

	if len(f.members) == 0 {
		return false
	}

	entries := 0
	for _, member := range f.members {
		entries += member.count()
	}

	// fill is the share of all keys that one object has.
	fill := float64(entries) / float64(f.objects*len(f.members))
	dataKeys := countIf(f.members, func(member *field) bool { return dataKey.MatchString(member.name) })

	nested := countIf(f.members, func(member *field) bool { return member.objects+member.lists > 0 })

	switch {
	case len(f.members) >= severalKeys && 2*dataKeys > len(f.members):
		return fill < 0.5
	case nested > 0 && nested < len(f.members):
		return false // records of several kinds also have many keys, but their values are not alike
	case len(f.members) >= manyKeys && fill < 0.1:
		return true
	default:
		return mapName.MatchString(f.name) && nested == 0 && fill < 1
	}
}

func (d *designer) mapChoice(f *field) choice {
	values := new(field)
	for _, member := range f.members {
		values.absorb(member)
	}

	// One value that does not fit would send the whole map to the overflow.
	element := nullable("String")
	if len(values.numbers) > 0 && len(values.numbers) == values.count() {
		element = numberChoice(values.numbers).typ
	} else if values.bools > 0 && values.bools == values.count() {
		element = nullable("Bool")
	}

	reason := fmt.Sprintf("its keys are data: %s in %s", display.Plural(len(f.members), "key"), display.Plural(f.objects, "object"))

	return choice{typ: "Map(String, " + element + ")", codec: codecPlain, reason: reason}
}

// innermost returns the field of the values inside any lists, and how many lists deep they are.
func (f *field) innermost() (inner *field, depth int) {
	for f.element != nil && f.mostly(f.lists) {
		f = f.element
		depth++
	}

	return f, depth
}

// width returns how many columns the field would be stored in, as each member of a Tuple is one.
func (f *field) width() int {
	inner, _ := f.innermost()
	if !inner.mostly(inner.objects) || inner.keysAreData() {
		return min(f.count(), 1)
	}

	total := 0
	for _, member := range inner.members {
		total += member.width()
	}

	return total
}

// maxWidth leaves room under the default of schema.max_columns for fields that come later.
const maxWidth = 400

// tooWide picks the fields to keep as JSON text so that the others fit: first those with the most columns for the fewest records.
func tooWide(fields []*field) map[*field]bool {
	total := 0

	widths := map[*field]int{}

	for _, f := range fields {
		widths[f] = f.width()
		total += widths[f]
	}

	cost := func(f *field) float64 { return float64(widths[f]-1) / float64(max(f.count(), 1)) }
	costliest := slices.SortedStableFunc(slices.Values(fields), func(a, b *field) int { return cmp.Compare(cost(b), cost(a)) })

	picked := map[*field]bool{}
	for _, f := range costliest {
		if total > maxWidth && widths[f] > 1 {
			picked[f] = true
			total -= widths[f] - 1
		}
	}

	return picked
}
