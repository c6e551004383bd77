package value

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Most texts are short, and lie within something larger. Those are moved as blocks of one size, which needs no call.

const blockBytes = 32

// padded is the Scale of a Text from whose start a whole block may be read.
const padded = 1

type block [2][blockBytes / 2]byte

// fitsBlock reports whether the value is a Text that its block holds whole.
func (v *Value) fitsBlock() bool { return v.Kind == Text && v.Scale == padded && v.Int <= blockBytes }

// isShortASCII may be false for a text that is, since it also sees the bytes that follow.
func (v *Value) isShortASCII() bool {
	const highBits = 0x8080808080808080

	if !v.fitsBlock() {
		return false
	}

	le, b := binary.LittleEndian, (*[blockBytes]byte)(v.data)

	return (le.Uint64(b[:])|le.Uint64(b[8:])|le.Uint64(b[16:])|le.Uint64(b[24:]))&highBits == 0
}

// Piece is a part of a text that is to be joined: a field, or else a literal.
type Piece struct {
	Field   *Path
	literal Value
}

// Literal returns a piece that is always this text.
func Literal(text string) Piece {
	return Piece{literal: OfText(slices.Grow([]byte(text), blockBytes))}
}

// JoinShort joins some pieces of a row. It gives up unless each is a short text.
func (a *Arena) JoinShort(pieces []Piece, row *Value) (joined Value, ok bool) {
	if room := (len(pieces) + 1) * blockBytes; cap(a.Bytes)-len(a.Bytes) < room {
		a.Bytes = slices.Grow(a.Bytes, room)
	}

	members := row.Items()
	start, size := unsafe.Add(unsafe.Pointer(unsafe.SliceData(a.Bytes)), len(a.Bytes)), 0

	for i := range pieces {
		v := &pieces[i].literal
		if field := pieces[i].Field; field != nil {
			v = field.Among(members)
		}

		if v == nil || !v.fitsBlock() {
			return Value{}, false
		}

		to, from := (*block)(unsafe.Add(start, size)), (*block)(v.data)
		to[0] = from[0]
		to[1] = from[1]
		size += int(v.Int)
	}

	a.Bytes = a.Bytes[:len(a.Bytes)+size]

	return paddedText(start, size), true
}

func paddedText(start unsafe.Pointer, size int) Value {
	return Value{Kind: Text, Scale: padded, Int: int64(size), references: references{data: start}}
}

// textWithin is OfText of body[start:end], for a body whose capacity has a block from there on.
func textWithin(body []byte, start, end int) Value {
	return paddedText(unsafe.Add(unsafe.Pointer(unsafe.SliceData(body)), start), end-start)
}
