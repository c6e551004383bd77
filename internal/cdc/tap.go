package cdc

import (
	"bytes"
	"strconv"

	"github.com/sinkd/sinkd/pkg/batch"
)

type scalarKind uint8

const (
	// notNoted stands for no value, and for the kinds of value that are not compared.
	notNoted scalarKind = iota
	nullScalar
	intScalar
	textScalar
	boolScalar
	bytesScalar
	numberScalar
	decimalScalar
	timeScalar
)

// scalar is a value as an appender was given it.
type scalar struct {
	kind   scalarKind
	number int64
	// scale is a decimal's, or a time's unit.
	scale int
	text  []byte
}

func (s *scalar) reset() { s.setNumber(notNoted, 0, 0) }

func (s *scalar) setNumber(kind scalarKind, number int64, scale int) {
	s.kind, s.number, s.scale, s.text = kind, number, scale, s.text[:0]
}

func (s *scalar) setText(kind scalarKind, text []byte) {
	s.setNumber(kind, 0, 0)
	s.text = append(s.text, text...)
}

// differs reports whether two values are surely not the same. Unless sameForm is set, text may be another spelling of a number.
func (s *scalar) differs(other *scalar, sameForm bool) bool {
	switch {
	case s.kind == notNoted || other.kind == notNoted:
		return false
	case s.kind == other.kind:
		return s.scale == other.scale && (s.number != other.number || !bytes.Equal(s.text, other.text))
	case s.kind == nullScalar || other.kind == nullScalar:
		return true
	case s.kind == textScalar && other.kind == intScalar:
		return other.differs(s, sameForm)
	case s.kind == intScalar && other.kind == textScalar:
		var digits [20]byte
		return sameForm && !bytes.Equal(strconv.AppendInt(digits[:0], s.number, 10), other.text)
	}

	return false
}

// tap notes a value on its way to another appender.
type tap struct {
	batch.Appender
	*scalar
}

// taps are made as they are asked for, and never move.
type taps []*tap

func (t *taps) at(i int) *tap {
	for len(*t) <= i {
		*t = append(*t, &tap{Appender: batch.Discard, scalar: new(scalar)})
	}

	return (*t)[i]
}

func (t *tap) Null() error {
	t.setNumber(nullScalar, 0, 0)
	return t.Appender.Null()
}

func (t *tap) Int(v int64) error {
	t.setNumber(intScalar, v, 0)
	return t.Appender.Int(v)
}

func (t *tap) Text(v []byte) error {
	t.setText(textScalar, v)
	return t.Appender.Text(v)
}

func (t *tap) Bool(v bool) error {
	t.setNumber(boolScalar, 0, 0)
	t.text = strconv.AppendBool(t.text, v)

	return t.Appender.Bool(v)
}

func (t *tap) Bytes(v []byte) error {
	t.setText(bytesScalar, v)
	return t.Appender.Bytes(v)
}

func (t *tap) Number(text []byte) error {
	t.setText(numberScalar, text)
	return t.Appender.Number(text)
}

func (t *tap) Decimal(unscaled int64, scale int) error {
	t.setNumber(decimalScalar, unscaled, scale)
	return t.Appender.Decimal(unscaled, scale)
}

func (t *tap) Time(ticks int64, unit batch.Unit) error {
	t.setNumber(timeScalar, ticks, int(unit))
	return t.Appender.Time(ticks, unit)
}

// Member is never stable, as a tap may be put in front of another appender.
func (t *tap) Member(name []byte) (batch.Appender, bool, error) {
	member, _, err := t.Appender.Member(name)
	return member, false, err
}
