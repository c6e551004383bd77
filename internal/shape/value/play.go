package value

import (
	"bytes"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Player gives trees to an appender, as a format's walker would have. It serves one goroutine.
type Player struct {
	// numbered has the binders of recorded names, and configured those of the names in paths.
	numbered   []numberedBinder
	configured map[*Name]*batch.Binder
}

type numberedBinder struct {
	name *Name
	batch.Binder
}

// Play gives one value.
func (p *Player) Play(v *Value, into batch.Appender) error {
	switch v.Kind {
	case Bool:
		return into.Bool(v.Int != 0)
	case Int:
		return into.Int(v.Int)
	case Decimal:
		return into.Decimal(v.Int, int(v.Scale))
	case Number:
		return into.Number(v.Text())
	case Float:
		return into.Float(v.Float64(), int(v.Scale))
	case Text:
		if v.isShortASCII() {
			return into.Text((*[blockBytes]byte)(v.data)[:v.Int])
		}

		return playText(v.Text(), into)
	case Bytes:
		return into.Bytes(v.Text())
	case Time:
		return into.Time(v.Int, batch.Unit(v.Scale))
	case Clock:
		return into.Clock(v.Int, batch.Unit(v.Scale))
	case List:
		return p.list(v.Items(), into)
	case Object:
		return p.object(v.Items(), into)
	default:
		return into.Null()
	}
}

// playText does what a walker would have done had it seen the column, and not a recorder.
func playText(text []byte, into batch.Appender) error {
	const surrogateStart = 0xed

	if bytes.IndexByte(text, surrogateStart) < 0 {
		return into.Text(text)
	}

	mended, err := batch.MendSurrogates(into, text)
	if err != nil {
		return err
	}

	return into.Text(mended)
}

func (p *Player) list(elements []Value, into batch.Appender) error {
	if err := into.BeginList(); err != nil {
		return err
	}

	for i := range elements {
		element, err := into.Element()
		if err != nil {
			return err
		}

		if err := p.Play(&elements[i], element); err != nil {
			return err
		}
	}

	return into.EndList()
}

func (p *Player) object(members []Value, into batch.Appender) error {
	if err := into.BeginObject(); err != nil {
		return err
	}

	for i := range members {
		if err := p.member(&members[i], into); err != nil {
			return err
		}
	}

	return into.EndObject()
}

func (p *Player) member(v *Value, object batch.Appender) error {
	into, err := p.binder(v.Name).Bind(object)
	if err != nil {
		return err
	}

	return p.Play(v, into)
}

func (p *Player) binder(name *Name) *batch.Binder {
	if name.number < len(p.numbered) && p.numbered[name.number].name == name {
		return &p.numbered[name.number].Binder
	}

	return p.lookUp(name)
}

func (p *Player) lookUp(name *Name) *batch.Binder {
	switch {
	case name.fleeting:
		return &batch.Binder{Name: []byte(name.String())}
	case name.number > 0:
		missing := max(name.number+1-len(p.numbered), 0)
		p.numbered = append(p.numbered, make([]numberedBinder, missing)...)
		p.numbered[name.number] = numberedBinder{name, batch.Binder{Name: []byte(name.String())}}

		return &p.numbered[name.number].Binder
	case p.configured == nil:
		p.configured = map[*Name]*batch.Binder{}
	}

	if p.configured[name] == nil {
		p.configured[name] = &batch.Binder{Name: []byte(name.String())}
	}

	return p.configured[name]
}
