package cdc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Lineage is what the source has done to one table's columns. The table is kept at the end of it,
// and each row's fields are carried forward from the row's own position, so no order of arrival matters.
type Lineage struct {
	// Known is set if there is a schema-change topic.
	Known bool
	steps []step
}

// step is one statement's effect on a table. Its parts all name columns as they were before it.
type step struct {
	at mirror.Point
	// seen is when the connector read the statement, in Unix milliseconds.
	seen                    int64
	renamed                 [][2]string
	dropped, added, retyped []string
	// columns are all that the table has afterwards, if the message said.
	columns []string
}

// isAfter reports whether the statement took effect after a change. MySQL may give the time
// when it began, and goes on changing rows for as long as it runs, which is at most until it was seen.
func (s *step) isAfter(change mirror.Point) bool {
	at := s.at
	if at.Time != 0 && at.Position != 0 && change.Position != 0 {
		at.Time = max(at.Time, min(change.Time, s.seen))
	}

	return change.Before(at)
}

// Equal reports whether two lineages of one table are the same. A lineage only grows.
func (l Lineage) Equal(other Lineage) bool {
	return l.Known == other.Known && len(l.steps) == len(other.steps)
}

// MySQL compares the names of columns without regard to case.
func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (s *step) renames(side int, name string) int {
	return slices.IndexFunc(s.renamed, func(pair [2]string) bool { return strings.EqualFold(pair[side], name) })
}

// epoch is the same for two positions if the same renames and drops come after them.
func (l Lineage) epoch(at mirror.Point) (epoch int) {
	for i := range l.steps {
		if s := &l.steps[i]; len(s.renamed)+len(s.dropped) > 0 && s.isAfter(at) {
			epoch++
		}
	}

	if epoch > 0 && at == (mirror.Point{}) {
		return -1
	}

	return epoch
}

// mentions reports whether the source is known to have had a column.
func (l Lineage) mentions(name string) bool {
	return slices.ContainsFunc(l.steps, func(s step) bool {
		return containsName(s.columns, name) || containsName(s.added, name) || s.renames(1, name) >= 0
	})
}

// Explains reports whether the source's statements account for a column's name going away.
func (l Lineage) Explains(name string) bool {
	return strings.HasSuffix(name, parkedSuffix) ||
		slices.ContainsFunc(l.steps, func(s step) bool { return containsName(s.dropped, name) || s.renames(0, name) >= 0 })
}

// inUse reports whether the source may have a column of that name now.
func (l Lineage) inUse(name string) bool {
	for _, s := range slices.Backward(l.steps) {
		switch {
		case containsName(s.columns, name), containsName(s.added, name), s.renames(1, name) >= 0:
			return true
		case containsName(s.dropped, name), s.renames(0, name) >= 0:
			return false
		}
	}

	return true
}

// origin names a source column: by what it was called at some position.
type origin struct {
	name string
	at   mirror.Point
}

// String is stored with a column, and can never change.
func (o origin) String() string { return fmt.Sprintf("%d %d %s", o.at.Position, o.at.Time, o.name) }

func originOf(column schema.Field) origin {
	var o origin
	parts := strings.SplitN(column.Origin, " ", 3)
	if _, err := fmt.Sscan(column.Origin, &o.at.Position, &o.at.Time); err != nil || len(parts) < 3 {
		return origin{name: column.Name}
	}

	o.name = parts[2]

	return o
}

// fate is a source column's last name, and the number of the step that dropped it, if one did.
type fate struct {
	name      string
	droppedBy int
}

func (f fate) is(other fate) bool {
	return f.droppedBy == other.droppedBy && strings.EqualFold(f.name, other.name)
}

func (l Lineage) follow(o origin) fate {
	// With no position to go by, a name that the source uses is taken for today's column.
	if o.at == (mirror.Point{}) && l.inUse(o.name) {
		return fate{name: o.name}
	}

	return l.through(o.name, func(n int) bool {
		return l.steps[n].isAfter(o.at) || l.steps[n].at == (mirror.Point{}) && !l.inUse(o.name)
	})
}

// through takes a name through the steps that apply to it.
func (l Lineage) through(name string, applies func(step int) bool) fate {
	for n := range l.steps {
		if !applies(n) {
			continue
		}

		s := &l.steps[n]
		if i := s.renames(0, name); i >= 0 {
			name = s.renamed[i][1]
		} else if containsName(s.dropped, name) {
			return fate{name, n + 1}
		}
	}

	return fate{name: name}
}

// wasRetyped reports whether the source has changed the type of the column with that fate, under any of its names.
func (l Lineage) wasRetyped(f fate) bool {
	for first, s := range l.steps {
		if slices.ContainsFunc(s.retyped, func(name string) bool { return l.through(name, func(n int) bool { return n >= first }).is(f) }) {
			return true
		}
	}

	return false
}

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
	if renamed := t.mapping.Renames[field]; renamed != "" && t.isEngines(field) {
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
		byHand := f.droppedBy == 0 && f.name == originOf(column).name && !strings.HasSuffix(column.Name, parkedSuffix) && !t.lineage.mentions(column.Name)
		switch {
		case !t.fromSource(column) || m.name == column.Name || byHand:
		case column.Key || t.dialect.Allows(t.rename(m)) != nil:
			stuck = append(stuck, m)
		default:
			due = append(due, m)
		}
	}

	for {
		i := slices.IndexFunc(due, func(m move) bool {
			holder := t.named(m.name)
			return holder >= 0 && !slices.ContainsFunc(due, func(other move) bool { return other.column == holder })
		})
		if i < 0 {
			return due, stuck
		}

		stuck, due = append(stuck, due[i]), slices.Delete(due, i, i+1)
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
