package value

import (
	"errors"
	"math"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// maxNames bounds what an arena's recorders remember of a stream of ever-new keys.
const maxNames = 1 << 14

// ErrTooLarge is the refusal of a document that has more than Arena.MaxValues.
var ErrTooLarge = errors.New("the record has too many values to transform; raise limits.max_row_bytes")

// Recorder turns what one walker reads into trees.
type Recorder struct {
	arena      *Arena
	walker     format.Walker
	root       *place
	generation int
}

// NewRecorder returns a recorder whose trees are in the arena.
func (a *Arena) NewRecorder(walker format.Walker) *Recorder {
	return &Recorder{arena: a, walker: walker}
}

// Record returns a document's tree.
func (r *Recorder) Record(body []byte) (Value, error) {
	a := r.arena
	if r.root == nil || r.generation != a.generation {
		r.root, r.generation = &place{arena: a}, a.generation
	}

	a.open, a.starts = a.open[:0], a.starts[:0]

	if err := r.walker.Walk(body, r.root); err != nil {
		return Value{}, err
	}

	return a.open[0], nil
}

// place is the appender for the values at one path. It stays the same, so that a walker looks each name up once.
type place struct {
	batch.Refuser
	arena   *Arena
	name    *Name
	members map[string]*place
	element *place
}

func (p *place) add(kind Kind, scale int, n int64, text []byte) error {
	p.arena.open = append(p.arena.open, Value{Kind: kind, Scale: uint8(scale), Int: n, Text: text, Name: p.name})
	return nil
}

func (p *place) Null() error       { return p.add(Null, 0, 0, nil) }
func (p *place) Bool(v bool) error { return p.add(Bool, 0, OfBool(v).Int, nil) }
func (p *place) Int(v int64) error { return p.add(Int, 0, v, nil) }
func (p *place) Float(v float64, bits int) error {
	return p.add(Float, bits, int64(math.Float64bits(v)), nil)
}
func (p *place) Decimal(unscaled int64, scale int) error  { return p.add(Decimal, scale, unscaled, nil) }
func (p *place) Number(text []byte) error                 { return p.add(Number, 0, 0, p.arena.Copy(text)) }
func (p *place) Text(v []byte) error                      { return p.add(Text, 0, 0, p.arena.Copy(v)) }
func (p *place) Bytes(v []byte) error                     { return p.add(Bytes, 0, 0, p.arena.Copy(v)) }
func (p *place) Time(ticks int64, unit batch.Unit) error  { return p.add(Time, int(unit), ticks, nil) }
func (p *place) Clock(ticks int64, unit batch.Unit) error { return p.add(Clock, int(unit), ticks, nil) }
func (p *place) BeginList() error                         { return p.begin() }
func (p *place) EndList() error                           { return p.end(List) }
func (p *place) BeginObject() error                       { return p.begin() }
func (p *place) EndObject() error                         { return p.end(Object) }

func (p *place) begin() error {
	p.arena.starts = append(p.arena.starts, len(p.arena.open))
	return nil
}

func (p *place) end(kind Kind) error {
	a := p.arena
	last := len(a.starts) - 1
	start := a.starts[last]

	items := a.Items(a.open[start:], 0)
	a.open, a.starts = append(a.open[:start], Value{Kind: kind, Items: items, Name: p.name}), a.starts[:last]

	return a.checkSize()
}

func (a *Arena) checkSize() error {
	if len(a.open)+len(a.values) > a.MaxValues {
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

func (p *place) Member(name []byte) (batch.Appender, bool, error) {
	if member := p.members[string(name)]; member != nil {
		return member, true, nil
	}

	a := p.arena
	member := &place{arena: a, name: &Name{text: string(name)}}

	if a.names >= maxNames {
		member.name.fleeting = true
		return member, false, a.checkSize()
	}

	if p.members == nil {
		p.members = map[string]*place{}
	}

	a.names++
	member.name.number, p.members[member.name.text] = a.names, member

	return member, true, nil
}
