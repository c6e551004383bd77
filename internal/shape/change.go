package shape

import (
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
)

// Change is the row of a change event, which may lack some of its fields.
type Change struct {
	Shape format.Shape
	Body  []byte
	// KeyOnly is set if the row has at most its key. It is then never filtered out.
	KeyOnly bool
	// Unchanged are the fields whose values the event leaves out.
	Unchanged []string
}

// EachOfChange is Each for a record that is open already.
func (s *Shaper) EachOfChange(p records.Partition, r *records.Record, change Change, visit func(*Row) error) (err error) {
	s.begin(p, r, visit)

	t := s.program.transform

	s.visited.Unchanged = nil

	switch {
	case change.KeyOnly:
		t = s.program.keyTransform
	case len(change.Unchanged) > 0:
		if t, s.visited.Unchanged, err = t.without(change.Unchanged); err != nil {
			return err
		}
	}

	return s.end(s.shapeDocument(change.Shape, change.Body, t))
}

// Visited returns how many rows of the last record have been visited.
func (s *Shaper) Visited() int { return s.rows }

// forKeys returns the part of a transform that masks a key. In a history, the mask may be another field.
func (t *transform) forKeys(isHistory bool) *transform {
	return &transform{parse: t.parse, set: t.set, onlyReplaces: true, derives: isHistory}
}

// without returns the transform for a row that leaves some fields unchanged, and the fields that are unchanged after it.
// What is computed from unchanged fields alone is unchanged too.
func (t *transform) without(unchanged []string) (_ *transform, after []string, _ error) {
	isUnchanged := func(field *value.Path) bool { return slices.Contains(unchanged, rootOf(field)) }

	if t.explode != nil && isUnchanged(t.explode) {
		return nil, nil, needsUnchanged("explode", t.explode)
	}

	if t.where != nil {
		if i := slices.IndexFunc(t.where.Fields, isUnchanged); i >= 0 {
			return nil, nil, needsUnchanged("where", t.where.Fields[i])
		}
	}

	reduced := &transform{explode: t.explode, where: t.where}
	after = slices.Clone(unchanged)

	// Neither the placeholder nor a value that was to be replaced may reach the table.
	keep := func(field *value.Path) {
		reduced.set = append(reduced.set, assignment{value.NewPath(rootOf(field)), expr.Null})
		after = append(after, rootOf(field))
	}

	for _, field := range t.parse {
		if isUnchanged(field) {
			keep(field)
		} else {
			reduced.parse = append(reduced.parse, field)
		}
	}

	for _, a := range t.set {
		inputs := a.inputs()
		first := slices.IndexFunc(inputs, isUnchanged)

		hasOthers := a.to.NamesKafka || slices.ContainsFunc(inputs, func(field *value.Path) bool { return !isUnchanged(field) })

		switch {
		case first < 0:
			reduced.set = append(reduced.set, a)
			after = slices.DeleteFunc(after, func(name string) bool { return name == a.field.String() })
		case hasOthers:
			reduced.setErr = needsUnchanged("set "+a.field.String(), inputs[first])
		default:
			keep(a.field)
		}
	}

	slices.Sort(after)

	return reduced, slices.Compact(after), nil
}

func rootOf(field *value.Path) string { return field.Heads()[0] }

// inputs returns the fields that decide the assigned one's column. Those include any object that it is within.
func (a assignment) inputs() []*value.Path {
	if rootOf(a.field) == a.field.String() {
		return a.to.Fields
	}

	return append(slices.Clone(a.to.Fields), a.field)
}

func needsUnchanged(step string, field *value.Path) error {
	return fmt.Errorf("%s: it needs %s, which the change leaves out as unchanged; "+
		"give the source table REPLICA IDENTITY FULL, and take a snapshot of the row", step, rootOf(field))
}
