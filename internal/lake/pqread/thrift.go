package pqread

import "encoding/binary"

// The types of Thrift's compact protocol.
const (
	thriftTrue = iota + 1
	thriftFalse
	thriftByte
	thriftInt16
	thriftInt32
	thriftInt64
	thriftDouble
	thriftBinary
	thriftList
	thriftSet
	thriftMap
	thriftStruct
)

// structLength returns the length of the Thrift struct that data starts with, if all of it is there.
// It goes before the library's decoder, which would follow any nesting until the stack overflowed.
func structLength(data []byte) (int, bool) {
	const maxNesting = 32

	c := cursor{rest: data}
	c.skipValue(thriftStruct, maxNesting)

	return len(data) - len(c.rest), !c.failed
}

// A cursor reads bytes that cannot be trusted. Past their end it gives zeros, and has failed.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) take(n uint64) (taken []byte) {
	if n > uint64(len(c.rest)) {
		c.fail()
		return nil
	}

	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

func (c *cursor) byte() byte {
	if taken := c.take(1); taken != nil {
		return taken[0]
	}

	return 0
}

func (c *cursor) uvarint() uint64 {
	v, n := binary.Uvarint(c.rest)
	if n <= 0 {
		c.fail()
		return 0
	}

	c.rest = c.rest[n:]

	return v
}

func (c *cursor) varint() int64 {
	v := c.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// prefixed takes the bytes that follow a length of four bytes.
func (c *cursor) prefixed() []byte {
	if length := c.take(4); length != nil {
		return c.take(uint64(binary.LittleEndian.Uint32(length)))
	}

	return nil
}

func (c *cursor) skipValue(kind byte, depth int) {
	if depth == 0 {
		c.fail()
		return
	}

	switch kind {
	case thriftTrue, thriftFalse, thriftByte:
		c.take(1)
	case thriftInt16, thriftInt32, thriftInt64:
		c.uvarint()
	case thriftDouble:
		c.take(8)
	case thriftBinary:
		c.take(c.uvarint())
	case thriftList, thriftSet:
		head := c.byte()
		n := uint64(head >> 4)
		if n == 15 {
			n = c.uvarint()
		}

		for ; n > 0 && !c.failed; n-- {
			c.skipValue(head&15, depth-1)
		}
	case thriftStruct:
		for head := c.byte(); head != 0; head = c.byte() {
			if head>>4 == 0 {
				c.uvarint()
			}

			if head&15 != thriftTrue && head&15 != thriftFalse {
				c.skipValue(head&15, depth-1)
			}
		}

	default: // Parquet has no maps
		c.fail()
	}
}
