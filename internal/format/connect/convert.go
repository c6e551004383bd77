package connect

import (
	"encoding/base64"
	"strconv"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

// structure converts some members of an object. The rest go straight to their own appenders.
type structure struct {
	index    map[string]int
	converts []logical.Wrapper
}

func (s *structure) Wrap(into batch.Appender) batch.Appender {
	return &object{Appender: into, structure: s, sites: make([]logical.Site, len(s.converts))}
}

type object struct {
	batch.Appender
	*structure
	sites []logical.Site
}

func (o *object) Member(name []byte) (batch.Appender, bool, error) {
	member, stable, err := o.Appender.Member(name)
	if i, ok := o.index[string(name)]; ok && err == nil {
		member = o.sites[i].For(member, o.converts[i])
	}

	return member, stable, err
}

// inner converts the values inside a list or a map, if they need it.
type inner struct {
	convert logical.Wrapper
	site    logical.Site
}

func (n *inner) wrap(into batch.Appender, err error) (batch.Appender, error) {
	if err != nil || n.convert == nil {
		return into, err
	}

	return n.site.For(into, n.convert), nil
}

type list struct {
	batch.Appender
	item inner
}

func listOf(item logical.Wrapper) logical.Wrapper {
	if item == nil {
		return nil
	}

	return logical.WrapperFunc(func(into batch.Appender) batch.Appender { return &list{Appender: into, item: inner{convert: item}} })
}

func (l *list) Element() (batch.Appender, error) { return l.item.wrap(l.Appender.Element()) }

// mapping takes both spellings of a map: an object, or a list of [key, value] pairs.
type mapping struct {
	batch.Appender
	value inner
	pair  keyedPair
}

func mapOf(path string, value logical.Wrapper) logical.Wrapper {
	return logical.WrapperFunc(func(into batch.Appender) batch.Appender {
		m := &mapping{Appender: into, value: inner{convert: value}}
		m.pair = keyedPair{Refuser: logical.NewRefuser(path, "a map's entry"), parent: m}
		m.pair.key.Refuser = logical.NewRefuser(path, "a map's key")

		return m
	})
}

// Member is never stable, since a walker would then keep every key that it met.
func (m *mapping) Member(name []byte) (batch.Appender, bool, error) {
	member, _, err := m.Appender.Member(name)
	member, err = m.value.wrap(member, err)

	return member, false, err
}

func (m *mapping) BeginList() error                 { return m.BeginObject() }
func (m *mapping) Element() (batch.Appender, error) { return &m.pair, nil }
func (m *mapping) EndList() error                   { return m.EndObject() }

func notAPair(path string) error {
	return &batch.ValueError{Column: path, Reason: "a map's entry is not a list of a key and a value"}
}

// keyedPair makes a pair a member of its map.
type keyedPair struct {
	logical.Refuser
	parent *mapping
	key    keyText
	seen   int
}

func (p *keyedPair) BeginList() error {
	p.seen = 0
	return nil
}

func (p *keyedPair) Element() (batch.Appender, error) {
	p.seen++
	switch p.seen {
	case 1:
		return &p.key, nil
	case 2:
		member, _, err := p.parent.Member(p.key.text)
		return member, err
	}

	return nil, notAPair(p.Column)
}

func (p *keyedPair) EndList() error {
	if p.seen != 2 {
		return notAPair(p.Column)
	}

	return nil
}

type keyText struct {
	logical.Refuser
	text []byte
}

func (k *keyText) Text(v []byte) error {
	k.text = append(k.text[:0], v...)
	return nil
}

func (k *keyText) Number(text []byte) error { return k.Text(text) }

func (k *keyText) Int(v int64) error {
	k.text = strconv.AppendInt(k.text[:0], v, 10)
	return nil
}

var entryNames = [2]string{"key", "value"}

// entry makes a pair an object, for a map whose keys no Map column can hold.
type entry struct {
	batch.Appender
	path    string
	binders [2]batch.Binder
	parts   [2]inner
	seen    int
}

func entryOf(path string, key, value logical.Wrapper) logical.Wrapper {
	return logical.WrapperFunc(func(into batch.Appender) batch.Appender {
		return &entry{
			Appender: into, path: path, parts: [2]inner{{convert: key}, {convert: value}},
			binders: [2]batch.Binder{{Name: []byte(entryNames[0])}, {Name: []byte(entryNames[1])}},
		}
	})
}

func (e *entry) BeginList() error {
	e.seen = 0
	return e.BeginObject()
}

func (e *entry) Element() (batch.Appender, error) {
	if e.seen == 2 {
		return nil, notAPair(e.path)
	}

	e.seen++
	return e.parts[e.seen-1].wrap(e.binders[e.seen-1].Bind(e.Appender))
}

func (e *entry) EndList() error {
	if e.seen != 2 {
		return notAPair(e.path)
	}

	return e.EndObject()
}

// base64Text decodes text. A number passes, which is how decimal.format=NUMERIC spells a Decimal.
type base64Text struct {
	batch.Appender
	path    string
	decoded []byte
}

func base64Of(path string) logical.Wrapper {
	return logical.WrapperFunc(func(into batch.Appender) batch.Appender { return &base64Text{Appender: into, path: path} })
}

func (b *base64Text) Text(v []byte) error {
	var err error
	if b.decoded, err = base64.StdEncoding.AppendDecode(b.decoded[:0], v); err == nil {
		return b.Bytes(b.decoded)
	}

	if string(v) == logical.Placeholder {
		return b.Appender.Text(v)
	}

	return &batch.ValueError{Column: b.path, Reason: "its text is not base64, as its schema says it is"}
}
