package cdc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Lineage is what the source has done to one table's columns. The table is kept at the end of it,
// and each row's fields are carried forward from the row's own position, so no order of arrival matters.
type Lineage struct {
	// hasTopic is set if there is a schema-change topic.
	hasTopic bool
	// Undecoded names the first message of that topic that could not be decoded, and so may be a missing step.
	Undecoded error

	steps []step
	// census is nil if the lineage was not read from Kafka.
	census *sourceCensus
}

// The two names in each of a step's renames.
const oldName, newName = 0, 1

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
	return l.hasTopic == other.hasTopic && len(l.steps) == len(other.steps) && (l.Undecoded == nil) == (other.Undecoded == nil)
}

// MySQL compares the names of columns without regard to case.
func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// renames returns the index of the rename that has a name on one side, or -1.
func (s *step) renames(side int, name string) int {
	return slices.IndexFunc(s.renamed, func(pair [2]string) bool { return strings.EqualFold(pair[side], name) })
}

// epoch counts the statements after a position that rename or drop a column. Rows of one epoch name their fields alike.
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
		return containsName(s.columns, name) || containsName(s.added, name) || s.renames(newName, name) >= 0
	})
}

// Explains reports whether the source's statements account for a column's name going away.
func (l Lineage) Explains(name string) bool {
	return strings.HasSuffix(name, parkedSuffix) ||
		slices.ContainsFunc(l.steps, func(s step) bool { return containsName(s.dropped, name) || s.renames(oldName, name) >= 0 })
}

// inUse reports whether the source may have a column of that name now.
func (l Lineage) inUse(name string) bool {
	for _, s := range slices.Backward(l.steps) {
		switch {
		case containsName(s.columns, name), containsName(s.added, name), s.renames(newName, name) >= 0:
			return true
		case containsName(s.dropped, name), s.renames(oldName, name) >= 0:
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

// follow returns what has become of a source column by now.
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
		if i := s.renames(oldName, name); i >= 0 {
			name = s.renamed[i][newName]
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
