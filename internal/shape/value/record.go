package value

import (
	"errors"
	"math"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxNames bounds what an arena's recorders remember of a stream of ever-new keys.
const maxNames = 1 << 14

// ErrTooLarge is the refusal of a document that has more than Arena.MaxValues.
var ErrTooLarge = errors.New("the record has too many values to transform; raise limits.max_row_bytes")

// errEnough ends a walk that has given all the selected members.
var errEnough = errors.New("no more of the document is needed")

// Recorder turns what one walker reads into trees.
type Recorder struct {
	arena      *Arena
	walker     format.Walker
	root       batch.Appender
	generation int
	// selected is nil if the trees are whole.
	selected *Selection
	// picking is nil unless it can serve.
	picking *picking
}

// NewRecorder returns a recorder whose trees are in the arena.
func (a *Arena) NewRecorder(walker format.Walker) *Recorder {
	return &Recorder{arena: a, walker: walker}
}

// Select limits the trees to some members of the document, and ends each walk once it has met them all.
func (r *Recorder) Select(members *Selection) { r.selected = members }

// Document is what a recorder has read of a body.
type Document struct {
	// Tree may share the body's bytes. Its root's items are the caller's to change.
	Tree Value
	// Head is empty unless the tree was picked.
	Head json.Head
}

// WalkAgain walks the body that the document was read from, with a walker of its shape.
func (d *Document) WalkAgain(walker format.Walker, body []byte, into batch.Appender) error {
	if walker, isJSON := walker.(*json.Walker); isJSON {
		return walker.WalkPicked(body, &d.Head, into)
	}

	return walker.Walk(body, into)
}

// Record returns a body's tree.
func (r *Recorder) Record(body []byte) (Value, error) {
	var document Document

	err := r.Read(body, &document)

	return document.Tree, err
}

// Read is Record for a body that will be walked again.
func (r *Recorder) Read(body []byte, into *Document) error {
	a := r.arena
	if r.root == nil || r.generation != a.generation {
		r.startGeneration()
	}

	a.open, a.body = a.open[:0], body

	if r.picking != nil && r.picking.read(a, body, into) {
		return nil
	}

	a.open, a.starts, into.Head.Members = a.open[:0], a.starts[:0], into.Head.Members[:0]

	switch err := r.walker.Walk(body, r.root); {
	case err == nil:
		into.Tree = a.open[0]
	case err == errEnough: //nolint:errorlint // walkers return an appender's error as it is
		into.Tree = OfItems(Object, a.Items(a.open, 0))
	default:
		return err
	}

	return nil
}

func (r *Recorder) startGeneration() {
	root := &place{arena: r.arena}
	r.root, r.generation = root, r.arena.generation

	if r.selected != nil {
		r.root, r.picking = &selectingRoot{place: root, names: r.selected.Names}, r.newPicking()
	}
}

// selectingRoot is the root of trees that have only some members.
type selectingRoot struct {
	*place
	names []string
}

func (s *selectingRoot) BeginObject() error {
	if len(s.names) == 0 {
		return errEnough
	}

	s.arena.awaited = 1<<min(len(s.names), 64) - 1

	return s.begin()
}

func (s *selectingRoot) Member(name []byte) (batch.Appender, bool, error) {
	i := slices.Index(s.names, string(name))
	if i < 0 {
		return batch.Discard, true, nil
	}

	member, stable, err := s.member(name)

	// With more names than bits, every walk goes to the end.
	if len(s.names) <= 64 {
		member.bit = 1 << i
	}

	return member, stable, err
}

// place is the appender for the values at one path. It stays the same, so that a walker looks each name up once.
type place struct {
	batch.Refuser
	arena   *Arena
	name    *Name
	members map[string]*place
	element *place
	// bit is the place's own in Arena.awaited, or 0.
	bit uint64
}

func (p *place) add(v Value) error {
	v.Name = p.name
	p.arena.open = append(p.arena.open, v)

	return p.noteArrival()
}

func (p *place) noteArrival() error {
	p.arena.awaited &^= p.bit
	if p.bit != 0 && p.arena.awaited == 0 {
		return errEnough
	}

	return nil
}

func (p *place) Null() error              { return p.add(Value{}) }
func (p *place) Bool(v bool) error        { return p.add(OfBool(v)) }
func (p *place) Int(v int64) error        { return p.add(OfInt(v)) }
func (p *place) Number(text []byte) error { return p.add(Spelled(Number, p.arena.Copy(text))) }
func (p *place) Text(v []byte) error      { return p.add(OfText(p.arena.keep(v))) }
func (p *place) Bytes(v []byte) error     { return p.add(Spelled(Bytes, p.arena.keep(v))) }

func (p *place) Float(v float64, bits int) error {
	return p.add(Value{Kind: Float, Scale: uint8(bits), Int: int64(math.Float64bits(v))})
}

func (p *place) Decimal(unscaled int64, scale int) error {
	return p.add(Value{Kind: Decimal, Scale: uint8(scale), Int: unscaled})
}

func (p *place) Clock(ticks int64, unit batch.Unit) error {
	return p.add(Value{Kind: Clock, Scale: uint8(unit), Int: ticks})
}

func (p *place) Time(ticks int64, unit batch.Unit) error { return p.add(OfTime(ticks, unit)) }
func (p *place) BeginList() error                        { return p.begin() }
func (p *place) EndList() error                          { return p.end(List) }
func (p *place) BeginObject() error                      { return p.begin() }
func (p *place) EndObject() error                        { return p.end(Object) }

func (p *place) begin() error {
	p.arena.starts = append(p.arena.starts, len(p.arena.open))
	return nil
}

func (p *place) end(kind Kind) error {
	a := p.arena
	last := len(a.starts) - 1
	start := a.starts[last]

	whole := OfItems(kind, a.Items(a.open[start:], 0))
	whole.Name = p.name
	a.open, a.starts = append(a.open[:start], whole), a.starts[:last]

	if err := a.checkSize(); err != nil {
		return err
	}

	return p.noteArrival()
}

func (a *Arena) checkSize() error {
	if len(a.open)+len(a.values)-a.earlier > a.MaxValues {
		return ErrTooLarge
	}

	return nil
}

func (p *place) Element() (batch.Appender, error) {
	if p.element == nil {
		p.element = &place{arena: p.arena}
	}

	return p.element, p.arena.checkSize()
}

func (p *place) Member(name []byte) (batch.Appender, bool, error) { return p.member(name) }

func (p *place) member(name []byte) (_ *place, stable bool, _ error) {
	if member := p.members[string(name)]; member != nil {
		return member, true, nil
	}

	a := p.arena
	member := &place{arena: a, name: newName(string(name))}

	if a.names >= maxNames {
		member.name.fleeting = true
		return member, false, a.checkSize()
	}

	if p.members == nil {
		p.members = map[string]*place{}
	}

	a.names++
	member.name.number, p.members[member.name.String()] = a.names, member

	return member, true, nil
}
