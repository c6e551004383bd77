package bind

import (
	"errors"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// overflow builds, for each row, the JSON object of the values that found no place in the columns.
//
// A single value that its column refuses goes there at once. A list is refused only when part of it has
// been read, so the record is then walked again, with a detour that sends the whole list there.
type overflow struct {
	row *Row
	// root stands for the record, and its object is the overflow column.
	root guard
	// document takes all that is within the root's object. It is nil until that has had a member, and if the column is no text.
	document spelledDocument
	// owners has the first guard of each column, or member of a Tuple. Several fields can lead to one, which takes one value a row.
	owners map[string]*guard

	// walk counts the walks, so that what was noted in an earlier one needs no clearing.
	walk uint64
	// quickWalk is walk, or zero while some value may have to pass its column by.
	quickWalk uint64
	// loss is what has happened to the value that a guard is passing on.
	loss loss
	// open is the guard whose column is taking a list, or an object as a whole.
	open *guard
	// bypassed counts the open objects that are not going to their columns.
	bypassed int
	// spilled are the guards that have written to the overflow in this walk.
	spilled []*guard
	// counted are those that have done so in stored rows.
	counted []*guard
	// failure makes the record bad, unless the table is changed for it.
	failure error

	// detours has, by path, where a value of this record must go. needsRewalk is set when one is added.
	detours     map[string]destination
	needsRewalk bool
	// detourAll sends every list of this record to the overflow.
	detourAll bool
	// rewalking is set from the second walk of a record on.
	rewalking bool
	// rows counts those that have spilled anything since takeCounts.
	rows int
}

// spelledDocument is the inside of a String or JSON column, to which text that is JSON already can be added as it is.
type spelledDocument interface {
	batch.Appender
	SpellName(name []byte) []byte
	SpelledMember(name []byte, nameSize int, value []byte) error
}

// loss is how far a value fell short of being stored, from least to worst.
type loss uint8

const (
	noLoss loss = iota
	// inexact means that the column holds something near the value.
	inexact
	// noColumn means that the value, or a part of it, has no column.
	noColumn
	// rejected means that the settings forbid the record.
	rejected
)

type destination uint8

const (
	toColumn destination = iota
	toBoth
	toOverflow
)

// maxWalks bounds the work on a record with many lists that do not fit.
const maxWalks = 16

// errUnfinished is for a caller that has walked a record without Row.Walk, which would have walked it again.
var errUnfinished = errors.New("the record must be walked again for its overflow")

func newOverflow(row *Row, column int) *overflow {
	o := &overflow{row: row, owners: map[string]*guard{}, detours: map[string]destination{}}
	o.root = guard{overflow: o, object: row.Builder.Column(column)}

	return o
}

func (o *overflow) note(l loss) { o.loss = max(o.loss, l) }

func (o *overflow) beginWalk() {
	if !o.rewalking && len(o.detours) > 0 {
		clear(o.detours)
	}

	o.walk++
	o.loss, o.open, o.bypassed, o.spilled, o.failure, o.needsRewalk = noLoss, nil, 0, o.spilled[:0], nil, false
	o.updateQuickWalk()
}

func (o *overflow) updateQuickWalk() {
	o.quickWalk = o.walk
	if o.bypassed > 0 || len(o.detours) > 0 {
		o.quickWalk = 0
	}
}

// walkUntilPlaced calls walk until no value needs a new detour.
func (o *overflow) walkUntilPlaced(walk func() error) error {
	err := walk()
	for walks := 1; o.mustRewalk(err); walks++ {
		o.rewalking, o.detourAll = true, walks >= maxWalks
		o.row.Builder.Rollback()

		// A list that takes a detour no longer shows what the table lacks.
		earlier := o.row.Seen
		err = walk()
		o.row.Seen.keepNeeds(earlier)
	}

	o.rewalking, o.detourAll = false, false

	return err
}

func (o *overflow) mustRewalk(err error) bool {
	if err == nil {
		return o.needsRewalk
	}

	if o.open == nil || !o.open.excuses(err) {
		return false
	}

	o.detour(o.open.path, toOverflow)

	return true
}

func (o *overflow) detour(path string, to destination) {
	if o.detours[path] < to {
		o.detours[path], o.needsRewalk = to, true
		o.updateQuickWalk()
	}
}

func (o *overflow) fail(err error) {
	if o.failure == nil {
		o.failure = err
	}
}

// finish closes the row's object, if anything was written to it.
func (o *overflow) finish() error {
	switch {
	case o.needsRewalk:
		return errUnfinished
	case o.failure != nil:
		return o.failure
	default:
		return o.root.closeObject()
	}
}

func (o *overflow) countSpills() {
	if len(o.spilled) > 0 {
		o.rows++
	}

	for _, g := range o.spilled {
		if g.spills == 0 {
			o.counted = append(o.counted, g)
		}

		g.spills++
	}
}

func (o *overflow) takeCounts(into *Counts) {
	into.OverflowedRows += o.rows
	o.rows = 0

	for _, g := range o.counted {
		into.Overflowed += g.spills
		into.countField(g.path, g.spills)
		g.spills = 0
	}

	clear(o.counted)
	o.counted = o.counted[:0]
}

// ownerOf returns the first guard of a guard's column, which may be that one.
func (o *overflow) ownerOf(g *guard) *guard {
	if o.owners[g.columnKey] == nil {
		o.owners[g.columnKey] = g
	}

	return o.owners[g.columnKey]
}

// entry adds the guard's field to the overflow, within the objects that hold it, and returns the appender of its value.
func (g *guard) entry() batch.Appender {
	value, _, err := g.parent.openObject().Member(g.name)
	if err != nil {
		g.fail(err)
		return batch.Discard
	}

	if g.spelledName == nil {
		if document, ok := value.(spelledDocument); ok {
			g.document, g.spelledName = document, document.SpellName(g.name)
		}
	}

	return value
}

// spelledEntry is entry, and as much of the value as is given, for a guard that has had one.
func (g *guard) spelledEntry(value []byte) (added bool) {
	if g.parent.openedIn != g.walk {
		g.parent.openObject()
	}

	if g.failure != nil {
		return false
	}

	g.failure = g.document.SpelledMember(g.spelledName, len(g.name), value)

	return g.failure == nil
}

var openingBrace = []byte("{")

// openObject returns the guard's object in the overflow. None is written for an object whose members all have places.
func (g *guard) openObject() batch.Appender {
	if g.openedIn == g.walk {
		return g.object
	}

	g.openedIn = g.walk

	if g.spelledName != nil && g.spelledEntry(openingBrace) {
		g.object = g.document
		return g.object
	}

	if g.parent != nil {
		g.object = g.entry()
	}

	if err := g.object.BeginObject(); err != nil {
		g.fail(err)
	}

	return g.object
}

func (g *guard) closeObject() error {
	if g.openedIn != g.walk {
		return nil
	}

	g.openedIn = 0

	return g.object.EndObject()
}

// homelessGuard stands for a field that has no column and will get none.
type homelessGuard struct{ guard }

// Gate has the walker come to UsualJSON.
func (g *homelessGuard) Gate() (batch.Appender, format.Gate) { return g, format.Gate{} }

// UsualJSON spills a string with no escapes or an integer, both of which the overflow spells as JSON did.
func (g *homelessGuard) UsualJSON(text []byte) (stored bool) {
	if g.spelledName == nil || g.rule.excludesBelow || !g.spelledEntry(text) {
		return false
	}

	g.noteSpill()

	return true
}

func (g *guard) noteSpill() {
	g.spilled = append(g.spilled, g)
	g.row.Seen.Unsure = true
}

// spill is entry for a whole value, which it counts and keeps the excluded fields out of.
func (g *guard) spill() batch.Appender {
	g.noteSpill()

	value := g.entry()
	if !g.rule.excludesBelow {
		return value
	}

	if g.redacted == nil || g.redacted.Appender != value {
		g.redacted = &filter{Appender: value, row: g.row, path: g.path, rule: g.rule, excludesOnly: true}
	}

	return g.redacted
}
