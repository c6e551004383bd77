package batch

import (
	"encoding/binary"
	"math"
)

// call names a method of Appender. Those from callNumber on take bytes.
type call byte

const (
	callNull call = iota
	callBool
	callInt
	callFloat
	callDecimal
	callTime
	callClock
	callBeginList
	callElement
	callEndList
	callBeginObject
	callEndObject
	callNumber
	callText
	callBytes
	callMember
)

// tape records the calls that make up a list or an object, so that each value in it keeps its kind when it is played.
type tape struct {
	cell
	// calls has, for each, its name, a small argument, a varint, and as many bytes as that says if the call takes any.
	calls []byte
}

func (t *tape) restart(begin call) error {
	t.calls = t.calls[:0]
	return t.add(begin, 0, 0)
}

func (t *tape) add(c call, small int, n int64) error {
	t.calls = binary.AppendVarint(append(t.calls, byte(c), byte(small)), n)
	return nil
}

func (t *tape) addBytes(c call, v []byte) error {
	err := t.add(c, 0, int64(len(v)))
	t.calls = append(t.calls, v...)

	return err
}

func (t *tape) Null() error       { return t.add(callNull, 0, 0) }
func (t *tape) Int(v int64) error { return t.add(callInt, 0, v) }
func (t *tape) Float(v float64, bits int) error {
	return t.add(callFloat, bits, int64(math.Float64bits(v)))
}
func (t *tape) Decimal(v int64, scale int) error   { return t.add(callDecimal, scale, v) }
func (t *tape) Time(ticks int64, unit Unit) error  { return t.add(callTime, int(unit), ticks) }
func (t *tape) Clock(ticks int64, unit Unit) error { return t.add(callClock, int(unit), ticks) }
func (t *tape) Number(text []byte) error           { return t.addBytes(callNumber, text) }
func (t *tape) Text(v []byte) error                { return t.addBytes(callText, v) }
func (t *tape) Bytes(v []byte) error               { return t.addBytes(callBytes, v) }
func (t *tape) BeginList() error                   { return t.add(callBeginList, 0, 0) }
func (t *tape) Element() (Appender, error)         { return t, t.add(callElement, 0, 0) }
func (t *tape) EndList() error                     { return t.add(callEndList, 0, 0) }
func (t *tape) BeginObject() error                 { return t.add(callBeginObject, 0, 0) }
func (t *tape) EndObject() error                   { return t.add(callEndObject, 0, 0) }

func (t *tape) Bool(v bool) error {
	if v {
		return t.add(callBool, 0, 1)
	}

	return t.add(callBool, 0, 0)
}

func (t *tape) Member(name []byte) (Appender, bool, error) {
	// A format with a schema does not repeat names, so a short record can fill a long tape.
	if err := t.charge(len(name)); err != nil {
		return nil, false, err
	}

	return t, false, t.addBytes(callMember, name)
}

// play makes the recorded calls.
func (t *tape) play(to Appender) (err error) {
	// open has the appenders of the lists and objects that have begun, and to is that of the next value.
	open := make([]Appender, 0, 8)

	for rest := t.calls; len(rest) > 0 && err == nil; {
		c, small := call(rest[0]), int(rest[1])
		n, size := binary.Varint(rest[2:])
		rest = rest[2+size:]

		var v []byte
		if c >= callNumber {
			v, rest = rest[:n], rest[n:]
		}

		switch last := len(open) - 1; c {
		case callBeginList:
			open, err = append(open, to), to.BeginList()
		case callBeginObject:
			open, err = append(open, to), to.BeginObject()
		case callElement:
			to, err = open[last].Element()
		case callMember:
			to, _, err = open[last].Member(v)
		case callEndList:
			err = open[last].EndList()
			open = open[:last]
		case callEndObject:
			err = open[last].EndObject()
			open = open[:last]
		default:
			err = c.giveScalar(to, small, n, v)
		}
	}

	return err
}

func (c call) giveScalar(to Appender, small int, n int64, v []byte) error {
	switch c {
	case callBool:
		return to.Bool(n != 0)
	case callInt:
		return to.Int(n)
	case callFloat:
		return to.Float(math.Float64frombits(uint64(n)), small)
	case callDecimal:
		return to.Decimal(n, small)
	case callTime:
		return to.Time(n, Unit(small))
	case callClock:
		return to.Clock(n, Unit(small))
	case callNumber:
		return to.Number(v)
	case callText:
		return to.Text(v)
	case callBytes:
		return to.Bytes(v)
	default:
		return to.Null()
	}
}
