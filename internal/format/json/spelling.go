package json

import "encoding/binary"

// spelling is a key as it was written, from the comma before it to its value.
type spelling struct {
	// The first 16 bytes as words, and the bits of them that count.
	words, masks [2]uint64
	size         int
	// rest has the bytes after those.
	rest []byte
}

const wordBytes = 16

func (s *spelling) spell(text []byte) {
	var head, mask [wordBytes]byte

	n := copy(head[:], text)
	copy(mask[:n], "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff")

	le := binary.LittleEndian
	s.words = [2]uint64{le.Uint64(head[:]), le.Uint64(head[8:])}
	s.masks = [2]uint64{le.Uint64(mask[:]), le.Uint64(mask[8:])}
	s.size, s.rest = len(text), append(s.rest[:0], text[n:]...)
}

// isAt reports whether data has the spelling at i.
func (s *spelling) isAt(data []byte, i int) bool {
	if hasSlack(data) {
		return s.startsAt(data, i) && !s.differsLater(data, i)
	}

	var head [wordBytes]byte

	copy(head[:], data[i:])

	return s.wordsAreAt(head[:], 0) && i+s.size < len(data) && !s.differsLater(data, i)
}

// startsAt and differsLater are the halves of isAt for data that has slack. Each is small enough to be inlined.
func (s *spelling) startsAt(data []byte, i int) bool {
	return i+s.size < len(data) && s.wordsAreAt(data, i)
}

func (s *spelling) differsLater(data []byte, i int) bool {
	return s.size > wordBytes && string(data[i+wordBytes:i+s.size]) != string(s.rest)
}

func (s *spelling) wordsAreAt(data []byte, i int) bool {
	return wordAt(data, i)&s.masks[0] == s.words[0] && wordAt(data, i+8)&s.masks[1] == s.words[1]
}
