package bind

import (
	"errors"
	"math"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// guard stands between one field and its column, and sends to the overflow what that does not take.
type guard struct {
	// What every value needs comes first, to share a cache line.
	*overflow
	column batch.Appender
	// filledIn is the last walk in which the column got a value. It is notOwner unless this is the column's first guard.
	filledIn uint64
	// isHomeless is set if the field has no column and will get none, so that its values go straight to the overflow.
	isHomeless bool
	// spreads is set if the members of an object have guards of their own. Any other value is kept or sent whole.
	spreads bool
	// protected is set if a value that does not fit refuses the record.
	protected bool
	// namesake is set if the column has exactly the field's name, which gives it the first claim.
	namesake bool

	// destination is where the open list or object is going, and into is what takes it.
	destination destination
	// object is this field's in the overflow, if that was opened in the present walk.
	openedIn uint64
	object   batch.Appender
	into     batch.Appender

	parent *guard
	name   []byte
	// spelledName is set once the field has been written to the overflow's document.
	spelledName []byte
	// spills counts its values in the overflow of stored rows.
	spills int
	rule   rule

	// owner is the column's first guard. It notes which other guard has filled the column, and in which walk.
	owner, borrower *guard
	borrowedIn      uint64

	batch.Refuser
	path string
	// members are those of the column if it is a Tuple, and columnKey starts their keys in overflow.owners.
	members   []schema.Field
	columnKey string
	both      tee
	redacted  *filter
}

// notOwner is after every walk, which keeps a guard off the quick way through claim.
const notOwner = math.MaxUint64

// guardMember returns the guard for a member of this guard's object, given its appender.
func (g *guard) guardMember(name []byte, column batch.Appender) batch.Appender {
	if column == batch.Discard {
		return column
	}

	if verbatim, ok := column.(batch.Verbatim); ok {
		member := &verbatimGuard{verbatim: verbatim}
		g.setUp(&member.guard, name, column)

		return member
	}

	member := new(homelessGuard)
	g.setUp(&member.guard, name, column)

	if member.isHomeless {
		return member
	}

	return &member.guard
}

func (g *guard) setUp(member *guard, name []byte, column batch.Appender) {
	t := g.row.target
	member.overflow, member.column, member.parent = g.overflow, column, g
	member.name, member.path = slices.Clone(name), join(g.path, string(name))
	member.rule = t.mapping.rule(member.path)
	unbound, isUnbound := column.(*unboundField)

	var field *schema.Field
	if !isUnbound {
		field = member.findField()
	}

	member.owner = member
	if field != nil {
		member.columnKey = g.columnKey + "\x00" + field.Name
		member.owner = g.ownerOf(member)
		member.namesake = field.Name == string(name) || field.Name == member.path
	}

	isKey := slices.ContainsFunc(member.rule.columns, t.isKey) || field != nil && g.members == nil && t.isKey(field.Name)

	if field != nil && field.Type.Kind == schema.Tuple && field.Type.Spelling == "" && hasNames(field.Type.Fields) {
		member.members = field.Type.Fields
	}

	member.spreads = !isKey && len(member.rule.columns) == 0 && (member.members != nil || isDotted(column))
	member.protected = isKey || t.requirement(member.path) >= 0 || member.rule.requiresBelow

	member.isHomeless = isUnbound && !member.protected && unbound.overflows() && !unbound.mayGetColumn()

	if member.owner != member || member.isHomeless {
		member.filledIn = notOwner
	}
}

// findField returns the column or the member of a Tuple that the field's name leads to, or nil.
func (g *guard) findField() *schema.Field {
	if members := g.parent.members; members != nil {
		if i := schema.Find(members, string(g.name)); i >= 0 {
			return &members[i]
		}

		return nil
	}

	t := g.row.target
	if i := t.column(g.path); i >= 0 && t.takesField(i, g.path) {
		return &t.columns[i]
	}

	return nil
}

func hasNames(members []schema.Field) bool { return len(members) > 0 && members[0].Name != "" }

func isDotted(column batch.Appender) bool {
	if required, ok := column.(*requiredField); ok {
		column = required.Appender
	}

	_, ok := column.(*dotted)

	return ok
}

// Gate implements format.Gated.
func (g *guard) Gate() (batch.Appender, format.Gate) {
	return g.column, format.Gate{Walk: &g.quickWalk, ShutIn: &g.filledIn}
}

// claim reports whether the value is to be offered to the column.
func (g *guard) claim() bool {
	if g.filledIn < g.quickWalk {
		g.filledIn = g.walk
		return true
	}

	return g.claimCarefully()
}

func (g *guard) claimCarefully() bool {
	if g.isHomeless || g.bypassed > 0 || len(g.detours) > 0 && g.detours[g.path] == toOverflow {
		return false
	}

	owner := g.owner
	if owner.filledIn != g.walk {
		owner.filledIn = g.walk

		if g != owner {
			owner.borrower, owner.borrowedIn = g, g.walk
		}

		return true
	}

	first := owner
	if owner.borrowedIn == g.walk {
		first = owner.borrower
	}

	if g.namesake && !first.namesake {
		g.detour(first.path, toOverflow)
	}

	return false
}

// settles reports whether the column's answer to a single value is final, so that nothing goes to the overflow.
func (g *guard) settles(err error) bool {
	return err == nil && g.loss == noLoss || g.settlesLoss(err)
}

func (g *guard) settlesLoss(err error) bool {
	if err != nil {
		excused := g.excuses(err)
		g.loss = noLoss

		return !excused
	}

	if g.protected && g.loss == noColumn {
		g.failRequired()
	}

	g.loss = noLoss

	return false
}

func (g *guard) failRequired() {
	g.fail(&batch.ValueError{
		Column: g.path, Reason: "the field is in schema.required or in the table's key, so it needs a column; add one",
	})
}

// excuses reports whether an error only means that the value belongs in the overflow.
func (g *guard) excuses(err error) bool {
	refused, ok := errors.AsType[*batch.ValueError](err)
	if !ok || g.protected || g.loss == rejected {
		return false
	}

	g.row.noteRefusal(refused)

	return true
}

func (g *guard) Null() error {
	if g.isHomeless {
		return nil
	}

	if g.claim() {
		if err := g.column.Null(); g.settles(err) {
			return err
		}
	}

	return g.spill().Null()
}

func (g *guard) Bool(v bool) error {
	if g.claim() {
		if err := g.column.Bool(v); g.settles(err) {
			return err
		}
	}

	return g.spill().Bool(v)
}

func (g *guard) Int(v int64) error {
	if g.claim() {
		if err := g.column.Int(v); g.settles(err) {
			return err
		}
	}

	return g.spill().Int(v)
}

func (g *guard) Float(v float64, bits int) error {
	if g.claim() {
		if err := g.column.Float(v, bits); g.settles(err) {
			return err
		}
	}

	return g.spill().Float(v, bits)
}

func (g *guard) Decimal(unscaled int64, scale int) error {
	if g.claim() {
		if err := g.column.Decimal(unscaled, scale); g.settles(err) {
			return err
		}
	}

	return g.spill().Decimal(unscaled, scale)
}

func (g *guard) Number(text []byte) error {
	if g.claim() {
		if err := g.column.Number(text); g.settles(err) {
			return err
		}
	}

	return g.spill().Number(text)
}

func (g *guard) Text(v []byte) error {
	if g.claim() {
		if err := g.column.Text(v); g.settles(err) {
			return err
		}
	}

	return g.spill().Text(v)
}

// MendSurrogates sends the whole value to the overflow if its column cannot hold half a surrogate pair.
func (g *guard) MendSurrogates(text []byte) ([]byte, error) {
	mended, err := batch.MendSurrogates(g.column, text)
	if err == nil || !g.excuses(err) {
		return mended, err
	}

	g.detour(g.path, toOverflow)

	return text, nil
}

func (g *guard) Bytes(v []byte) error {
	if g.claim() {
		if err := g.column.Bytes(v); g.settles(err) {
			return err
		}
	}

	return g.spill().Bytes(v)
}

func (g *guard) Time(ticks int64, unit batch.Unit) error {
	if g.claim() {
		if err := g.column.Time(ticks, unit); g.settles(err) {
			return err
		}
	}

	return g.spill().Time(ticks, unit)
}

func (g *guard) Clock(ticks int64, unit batch.Unit) error {
	if g.claim() {
		if err := g.column.Clock(ticks, unit); g.settles(err) {
			return err
		}
	}

	return g.spill().Clock(ticks, unit)
}

func (g *guard) BeginList() error                 { return g.beginWhole(batch.Appender.BeginList) }
func (g *guard) EndList() error                   { return g.endWhole(g.into.EndList()) }
func (g *guard) Element() (batch.Appender, error) { return g.into.Element() }

func (g *guard) BeginObject() error {
	if !g.spreads {
		return g.beginWhole(batch.Appender.BeginObject)
	}

	if g.claim() {
		g.destination = toColumn
		return g.column.BeginObject()
	}

	// The walker keeps the guards of the members, so it is they that must pass their columns by.
	g.destination = toOverflow
	g.bypassed++
	g.updateQuickWalk()

	return nil
}

func (g *guard) Member(name []byte) (batch.Appender, bool, error) {
	if !g.spreads {
		member, _, err := g.into.Member(name)
		return member, false, err
	}

	member, stable, err := g.column.Member(name)
	if err != nil {
		return nil, false, err
	}

	return g.guardMember(name, member), stable, nil
}

func (g *guard) EndObject() error {
	if !g.spreads {
		return g.endWhole(g.into.EndObject())
	}

	if g.destination == toOverflow {
		g.bypassed--
		g.updateQuickWalk()
	} else if err := g.column.EndObject(); err != nil {
		return err
	}

	return g.closeObject()
}

// beginWhole opens a list or an object that goes to one place as a whole.
func (g *guard) beginWhole(begin func(batch.Appender) error) error {
	g.destination = g.chooseDestination()
	if g.destination != toOverflow {
		g.open = g

		// Where settings give the value to several columns, one may have begun it, which only a new walk undoes.
		err := begin(g.column)
		if err != nil && (g.rule.above || len(g.rule.columns) > 0 || !g.excuses(err)) {
			return err
		}

		if err != nil {
			g.destination, g.open = toOverflow, nil
		}
	}

	if g.destination == toColumn {
		g.into = g.column
		return nil
	}

	spill := g.spill()

	g.into = spill
	if g.destination == toBoth {
		g.both.first, g.both.second = g.column, spill
		g.into = &g.both
	}

	return begin(spill)
}

func (g *guard) chooseDestination() destination {
	unbound, isUnbound := g.column.(*unboundField)
	switch {
	case !g.claim():
		return toOverflow
	case isUnbound && unbound.overflows() && unbound.wantsColumn():
		// The field must see its value, to tell whether that calls for a column.
		return toBoth
	case isUnbound && unbound.overflows(), g.detourAll && !isUnbound && !g.protected:
		return toOverflow
	case len(g.detours) > 0:
		return g.detours[g.path]
	default:
		return toColumn
	}
}

func (g *guard) endWhole(err error) error {
	if err != nil {
		return err
	}

	_, isUnbound := g.column.(*unboundField)
	switch {
	case g.loss == noLoss || isUnbound:
	case g.loss == noColumn && !g.protected:
		g.detour(g.path, toOverflow)
	default:
		g.detour(g.path, toBoth)
	}

	g.loss, g.open = noLoss, nil

	return nil
}

// verbatimGuard lets a String or JSON column keep the text of a list or an object as it came.
type verbatimGuard struct {
	guard
	verbatim batch.Verbatim
	walker   *json.Walker
}

func (g *verbatimGuard) JSON(text []byte) error {
	if g.claim() {
		if err := g.verbatim.JSON(text); g.settles(err) {
			return err
		}
	}

	if g.walker == nil {
		g.walker = &json.Walker{Scanner: json.Scanner{MaxDepth: maxCheckedDepth}}
	}

	return g.walker.Walk(text, g.spill())
}
