package bind

import (
	"slices"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// admission cuts changes down to what the table can take, for a pipeline whose overflow holds the rest.
type admission struct {
	*Target
	// after are the columns as the changes admitted so far leave them, and room is how many more leaves they may have.
	after []schema.Field
	room  int
	// named are the new columns that the settings name, which have the first claim to their names.
	named []schema.Field
}

func (t *Target) admit(changes []ddl.Change) (admitted []ddl.Change) {
	a := admission{Target: t, after: t.columns}
	a.room = t.mapping.maxColumns - countLeaves(ddl.Apply(t.columns, t.ownColumns(t.columns)))

	// The columns that the settings name may be in the table's key, so room is set aside for them.
	isNamed := func(change ddl.Change) bool {
		_, pinned := t.mapping.pinned[change.To.Name]
		return change.Kind == ddl.Add && (pinned || t.requirement(change.To.Name) >= 0)
	}

	for _, change := range changes {
		if isNamed(change) {
			a.room -= leavesOf(change.To.Type)
			a.named = append(a.named, change.To)
		}
	}

	for _, change := range changes {
		// A name stays taken if its column cannot be renamed, as one of the table's key cannot.
		if change.Kind == ddl.Rename && change.From.Key || change.Kind == ddl.Add && t.isTaken(change.To.Name, a.after) {
			continue
		}

		if isNamed(change) && t.requirement(change.To.Name) < 0 && collides(change.To, a.after, isSubcolumn) {
			continue
		}

		if !isNamed(change) {
			change.To.Type = a.trim(change)
			a.room -= leavesOf(change.To.Type) - leavesOf(change.From.Type)
		}

		isEmpty := change.To.Type.Kind == schema.Nothing || change.Kind == ddl.Widen && sameType(change.From.Type, change.To.Type)
		if !isEmpty && t.dialect.Allows(change) == nil && a.keepsNamesApart(change, nil) {
			admitted, a.after = append(admitted, change), ddl.Apply(a.after, []ddl.Change{change})
		}
	}

	return admitted
}

// trim returns as much of a change's type as the table can take.
func (a *admission) trim(change ddl.Change) schema.Type {
	maxLeaves := leavesOf(change.From.Type) + max(a.room, 0)

	return grow(change.From.Type, change.To.Type, maxLeaves, func(candidate schema.Type) bool {
		change.To.Type = candidate

		return a.dialect.Allows(change) == nil && badName(change.To, isNotUTF8) == "" &&
			!collides(change.To, a.after, isSubcolumn) && !collides(change.To, a.named, isSubcolumn) && a.keepsNamesApart(change, a.named)
	})
}

// keepsNamesApart reports whether a portable table can take the change, and then still take sinkd's own columns and the later ones.
func (a *admission) keepsNamesApart(change ddl.Change, later []schema.Field) bool {
	if !a.Portable {
		return true
	}

	changes := []ddl.Change{change}
	after := ddl.Apply(a.after, changes)

	for _, column := range later {
		if !hasName(after, column.Name) {
			changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
		}
	}

	return a.checkPortableNames(a.after, append(changes, a.ownColumns(after)...)...) == nil
}

// grow returns want if that is acceptable, and otherwise have with as many of want's members as are.
// A list gains all of its members or none, since it is stored only if all have a place.
func grow(have, want schema.Type, maxLeaves int, accepts func(schema.Type) bool) schema.Type {
	switch {
	case sameType(have, want) || leavesOf(want) <= maxLeaves && accepts(want):
		return want
	case want.Kind != schema.Tuple || !hasNames(want.Fields):
		return have
	}

	for _, member := range want.Fields {
		room := maxLeaves - leavesOf(have)
		if room <= 0 {
			break
		}

		var old schema.Type
		if i := lake.IndexOf(have.Fields, member.Name); i >= 0 {
			old = have.Fields[i].Type
		}

		grown := grow(old, member.Type, leavesOf(old)+room, func(candidate schema.Type) bool {
			return accepts(withMember(want, have.Fields, member.Name, candidate))
		})
		if grown.Kind != schema.Nothing {
			have = withMember(want, have.Fields, member.Name, grown)
		}
	}

	return have
}

// withMember returns a tuple that has the given members, and one that is added or replaced.
func withMember(tuple schema.Type, members []schema.Field, name string, t schema.Type) schema.Type {
	tuple.Fields = slices.Clone(members)
	if i := lake.IndexOf(members, name); i >= 0 {
		tuple.Fields[i].Type = t
	} else {
		tuple.Fields = append(tuple.Fields, schema.Field{Name: name, Type: t})
	}

	return tuple
}

func leavesOf(t schema.Type) int {
	if t.Kind == schema.Nothing {
		return 0
	}

	return max(countLeaves(t.Fields), 1)
}

func sameType(a, b schema.Type) bool {
	return a.Kind == b.Kind && len(a.Fields) == len(b.Fields) && a.String() == b.String()
}
