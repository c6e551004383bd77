package cdc

import (
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// This file makes a table follow its lineage: the renames, drops and changes of type that it needs.

// droppedSuffix marks a column that the source dropped, and whose name has gone to another.
const droppedSuffix = "_dropped"

func (t *Target) fateOf(column schema.Field) fate {
	o := originOf(column)
	f := t.lineage.follow(o)
	if f.droppedBy == 0 && o.name != column.Name && strings.HasSuffix(strings.TrimRight(column.Name, "_"), droppedSuffix) {
		// Retention has removed the statement that dropped it, and it must not pass for its namesake.
		return fate{name: column.Name}
	}

	return f
}

// fromSource reports whether a column takes the source's field of its name.
func (t *Target) fromSource(column schema.Field) bool {
	return column.Role == "" && !column.Computed() && t.mapping.Fields[column.Name] == ""
}

// hasColumnBeyond reports whether the table has a column that the source is thought to have, and that is not among the names.
func (t *Target) hasColumnBeyond(names []string) bool {
	return slices.ContainsFunc(t.columns, func(column schema.Field) bool {
		return t.fromSource(column) && column.Origin != "" && !containsName(names, column.Name) && t.fateOf(column).droppedBy == 0
	})
}

// wantedName is the name for a column with that fate. One that was dropped and is kept makes way for a namesake.
func (t *Target) wantedName(f fate) string {
	if f.droppedBy > 0 && t.lineage.inUse(f.name) {
		return f.name + droppedSuffix
	}

	return f.name
}

// nameOf returns the name under which a row at some position stores a field, or false if it is not stored.
func (t *Target) nameOf(field string, at mirror.Point) (string, bool) {
	if renamed := t.mapping.Renames[field]; renamed != "" && t.isEngineColumn(field) {
		return renamed, true
	}

	if len(t.lineage.steps) == 0 || slices.Contains(t.mapping.Exclude, field) {
		return field, true
	}

	f := t.lineage.follow(origin{field, at})
	holds := func(column schema.Field) bool { return t.fromSource(column) && t.fateOf(column).is(f) }

	name := t.wantedName(f)
	if i := t.named(name); i >= 0 && holds(t.columns[i]) {
		return name, true
	}

	if i := slices.IndexFunc(t.columns, holds); i >= 0 {
		return t.columns[i].Name, true
	}

	for i := t.named(name); i >= 0 && t.fromSource(t.columns[i]); i = t.named(name) {
		name += "_"
	}

	return name, f.droppedBy == 0 || !t.applyDrops
}

// move is a column that should have another name.
type move struct {
	column int
	name   string
}

// moves returns the renames that are due, and those that cannot be made.
func (t *Target) moves() (due, stuck []move) {
	if len(t.lineage.steps) == 0 {
		return nil, nil
	}

	for i, column := range t.columns {
		f := t.fateOf(column)
		m := move{i, t.wantedName(f)}
		for f.droppedBy > 0 && t.named(m.name) >= 0 && t.named(m.name) != i {
			m.name += "_"
		}

		// A column keeps a name that an operator gave it.
		keptAtSource := f.droppedBy == 0 && f.name == originOf(column).name
		byHand := keptAtSource && !strings.HasSuffix(column.Name, parkedSuffix) && !t.lineage.mentions(column.Name)
		switch {
		case !t.fromSource(column) || m.name == column.Name || byHand:
		case column.Key || t.dialect.Allows(t.rename(m)) != nil:
			stuck = append(stuck, m)
		default:
			due = append(due, m)
		}
	}

	// A rename is stuck if its new name belongs to a column that stays, which may leave further ones stuck.
	for {
		i := slices.IndexFunc(due, func(m move) bool {
			holder := t.named(m.name)
			return holder >= 0 && !slices.ContainsFunc(due, func(other move) bool { return other.column == holder })
		})
		if i < 0 {
			return due, stuck
		}

		stuck = append(stuck, due[i])
		due = slices.Delete(due, i, i+1)
	}
}

// parkedSuffix marks a column that has stepped aside so that two can swap their names.
const parkedSuffix = "_sinkd_renaming"

func (t *Target) rename(m move) ddl.Change {
	from := t.columns[m.column]
	to, f := from, t.fateOf(from)

	// From here on the column is known by its new name, also once retention has removed the statements.
	to.Name = m.name

	if to.Origin == "" || f.droppedBy == 0 {
		to.Origin = origin{f.name, t.lineage.steps[len(t.lineage.steps)-1].at}.String()
	}

	// Readers that know nothing of the source's log can still place older rows, unless the name has gone to another column.
	if f.droppedBy == 0 && !t.lineage.inUse(from.Name) && !slices.Contains(to.Aliases, from.Name) {
		to.Aliases = append(slices.Clone(to.Aliases), from.Name)
	}

	return ddl.Change{Kind: ddl.Rename, From: from, To: to}
}

// Pending returns the next change that brings the table up to the source's renames and drops, or nil if it is.
func (t *Target) Pending() []ddl.Change {
	if t.fault != nil || t.version < 0 {
		return nil
	}

	for _, column := range t.columns {
		if t.applyDrops && t.fromSource(column) && !column.Key && t.fateOf(column).droppedBy > 0 {
			return []ddl.Change{{Kind: ddl.Drop, From: column}}
		}
	}

	due, _ := t.moves()
	if len(due) == 0 {
		return nil
	}

	if i := slices.IndexFunc(due, func(m move) bool { return t.named(m.name) < 0 }); i >= 0 {
		return []ddl.Change{t.rename(due[i])}
	}

	// Each wanted name is taken by another of these columns, so one must step aside.
	return []ddl.Change{t.rename(move{due[0].column, due[0].name + parkedSuffix})}
}

// retypes follows the source where it has changed a column to text or to a float, which the table's
// type does not widen to by itself. Neither is ever changed back, so instances agree.
func (t *Target) retypes(fields []schema.Field) []ddl.Change {
	for _, field := range fields {
		i := t.named(field.Name)
		if kind := field.Type.Kind; i < 0 || kind != schema.String && kind != schema.Float || kind == t.columns[i].Type.Kind {
			continue
		}

		if slices.Contains(t.rewritten, field.Name) {
			continue
		}

		column := t.columns[i]
		_, holds := ddl.Join(column.Type, field.Type, ddl.AnyGrowth)

		// No handling mode sends an integer or a UUID as plain text, so that needs no statement to vouch for it.
		evident := field.Type.Kind == schema.String && slices.Contains([]schema.Kind{schema.Int, schema.UUID}, column.Type.Kind)
		if holds || !evident && !t.lineage.wasRetyped(t.fateOf(column)) || column.Key || !t.fromSource(column) ||
			t.mapping.Columns[column.Name] != "" || !t.Managed {
			continue
		}

		change := ddl.Change{Kind: ddl.Widen, From: column, To: column}
		field.Type.Nullable = field.Type.Nullable || column.Type.Nullable
		change.To.Type = t.dialect.Storable(field.Type)

		if t.dialect.Allows(change) == nil {
			return []ddl.Change{change}
		}
	}

	return nil
}
