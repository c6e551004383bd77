package json

import (
	"encoding/binary"
	"unicode/utf8"
	"unsafe"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// way is how the usual values of a key get to their column. Any other value is given to the key's appender.
type way uint8

const (
	byAppender way = iota
	asText
	asInteger
	asBool
	asUsualText
	asUsualJSON
	skipped
)

// target is a way, and the column that texts and integers go to. A width is that of an integer, or of the last usual text.
type target struct {
	way                way
	width              uint8
	column             *batch.Column
	minValue, maxValue int64
}

// An appender offers a way by having one of these methods. pkg/batch describes the first four.
// One that embeds such an appender inherits the way, and must override it if it treats the usual values differently.

type textColumn interface {
	TextColumn() (column *batch.Column, needsUTF8 bool)
}

type integerColumn interface {
	IntegerColumn() (column *batch.Column, width int, minValue, maxValue int64)
}

type boolColumn interface {
	BoolColumn() *batch.Column
}

type usualTextOf interface {
	UsualText(text []byte) (stored bool)
}

type usualJSONOf interface {
	// UsualJSON is given a string with no escapes, or an integer, as it is spelled.
	UsualJSON(text []byte) (stored bool)
}

// bind joins a key to its appender, and finds the quickest way there.
func (k *key) bind(member batch.Appender) {
	k.member, k.way, k.gate = member, byAppender, format.Gate{}

	if gated, ok := member.(format.Gated); ok {
		member, k.gate = gated.Gate()
	}

	switch member := member.(type) {
	case textColumn:
		column, needsUTF8 := member.TextColumn()

		k.way, k.column, k.doubtfulBits = asText, column, 0
		if needsUTF8 {
			k.doubtfulBits = highBits
		}
	case integerColumn:
		if column, width, minValue, maxValue := member.IntegerColumn(); column != nil {
			k.way, k.column, k.width, k.minValue, k.maxValue = asInteger, column, uint8(width), minValue, maxValue
		}
	case boolColumn:
		k.way, k.column = asBool, member.BoolColumn()
	case usualTextOf:
		k.way, k.usualText = asUsualText, member
	case usualJSONOf:
		k.way, k.usualJSON = asUsualJSON, member
	}

	if k.member == batch.Discard {
		k.way = skipped
	}
}

// members reads the value of k, which starts at data[i], and then each member whose key is the one guessed.
// It returns the last of those keys, and where its value ends. The data must have slack.
func (w *Walker) members(data []byte, i int, k *key, recent *[256]*key, depth int) (last *key, end int, err error) {
	for {
		end = 0

		if k.gate.IsOpen() {
			switch k.way {
			case asText:
				end = k.putText(data, i)
			case asInteger:
				end = k.putInteger(data, i)
			case asBool:
				end = k.putBool(data, i)
			case asUsualText:
				end = k.putUsualText(data, i)
			case asUsualJSON:
				end = k.putUsualJSON(data, i)
			case skipped:
				end = skipUsual(data, i)
			case byAppender:
			}
		}

		if end == 0 {
			if end, err = w.anyValue(data, i, k, depth); err != nil {
				return nil, 0, err
			}
		} else {
			k.gate.Shut()
		}

		if end >= len(data) || byteAt(data, end) != ',' {
			return k, end, nil
		}

		next := k.next
		if recent != nil {
			next = recent[slotOf(data, end+1)]
		}

		if next == nil || !next.startsAt(data, end+1) || next.differsLater(data, end+1) {
			return k, end, nil
		}

		k, i = next, end+1+next.size
	}
}

// anyValue is value with fewer calls for strings and numbers.
func (w *Walker) anyValue(data []byte, i int, k *key, depth int) (end int, err error) {
	switch first := byteAt(data, i); {
	case first == '"':
		end = closingQuote(data, i+1)
		if end < len(data) && byteAt(data, end) == '"' {
			return end + 1, k.member.Text(data[i+1 : end])
		}
	case first-'0' <= 9:
		if point := i + digitsAt(data, i)&7; byteAt(data, point) == '.' {
			if unscaled, end := usualDecimal(data, i, point); end != 0 {
				return end, k.member.Decimal(unscaled, end-point-1)
			}
		} else if value, end := usualInteger(data, i); end != 0 {
			return end, k.member.Int(value)
		}

		return Number(data, i, k.member)
	}

	return w.value(data, Space(data, i), k.member, &k.place, depth)
}

// The put methods take the index of a value, and return the index after it. They return 0 for a value that they leave alone.

func (k *key) putText(data []byte, i int) (end int) {
	start := i + 1

	end = firstSpecial(data, start, k.doubtfulBits)
	if byteAt(data, end) >= utf8.RuneSelf {
		end = closingQuoteOfUTF8(data, end)
	}

	if byteAt(data, i) != '"' || end >= len(data) || byteAt(data, end) != '"' {
		return 0
	}

	if c := k.column; takesShortText(c, end-start) {
		copyShortText(c, data, start)
		endText(c, end-start)
	} else {
		appendText(c, data[start:end])
	}

	return end + 1
}

// A text of up to shortText bytes is copied with no call, and no branch on its length. Each step is small enough to be inlined.
const shortText = 32

func takesShortText(c *batch.Column, size int) bool {
	return size <= shortText && cap(c.Data)-len(c.Data) >= shortText && len(c.Ends) < cap(c.Ends)
}

func copyShortText(c *batch.Column, data []byte, start int) {
	to := (*[2][shortText / 2]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(c.Data)), len(c.Data)))
	from := (*[2][shortText / 2]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), start))
	to[0] = from[0]
	to[1] = from[1]
}

func endText(c *batch.Column, size int) {
	texts, end := len(c.Ends), len(c.Data)+size

	c.Data = c.Data[:end]
	c.Ends = c.Ends[:texts+1]
	c.Ends[texts] = uint32(end)
	c.Len++
}

func appendText(c *batch.Column, text []byte) {
	c.Data = append(c.Data, text...)
	c.Ends = append(c.Ends, uint32(len(c.Data)))
	c.Len++
}

func (k *key) putInteger(data []byte, i int) (end int) {
	value, end := usualInteger(data, i)
	if end == 0 || !k.takesInteger(value) {
		return 0
	}

	k.storeInteger(value)

	return end
}

func (t *target) takesInteger(value int64) bool {
	return value >= t.minValue && value <= t.maxValue && cap(t.column.Data)-len(t.column.Data) >= 8
}

func (t *target) storeInteger(value int64) {
	c := t.column

	binary.LittleEndian.PutUint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(c.Data)), len(c.Data)))[:], uint64(value))
	c.Data = c.Data[:len(c.Data)+int(t.width)]
	c.Len++
}

func (k *key) putBool(data []byte, i int) (end int) {
	const wordTrue, wordFalse = 't' | 'r'<<8 | 'u'<<16 | 'e'<<24, 'f' | 'a'<<8 | 'l'<<16 | 's'<<24 | 'e'<<32

	// Of the two first letters, only t has this bit.
	word := wordAt(data, i)
	value := word >> 4 & 1
	end = i + len("false") - int(value)

	// The shift drops the bytes that follow the five of false, or the four of true.
	wrongBits := (word ^ [2]uint64{wordFalse, wordTrue}[value]) << (24 + 8*value)

	c := k.column
	if wrongBits != 0 || end >= len(data) || len(c.Data) == cap(c.Data) {
		return 0
	}

	c.Data = append(c.Data, byte(value))
	c.Len++

	return end
}

// putUsualText guesses that a text is as long as the last one, which saves looking for its end.
// A wrong guess may take in quotes or escapes, which UsualText never stores.
func (k *key) putUsualText(data []byte, i int) (end int) {
	start := i + 1

	end = start + int(k.width)
	if end >= len(data) || byteAt(data, end) != '"' {
		end = closingQuote(data, start)
		k.width = uint8(end - start)
	}

	if byteAt(data, i) != '"' || end >= len(data) || byteAt(data, end) != '"' || !k.usualText.UsualText(data[start:end]) {
		return 0
	}

	return end + 1
}

func (k *key) putUsualJSON(data []byte, i int) (end int) {
	end = skipUsual(data, i)
	if end == 0 || !k.usualJSON.UsualJSON(data[i:end]) {
		return 0
	}

	return end
}
