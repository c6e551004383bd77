package pqread

import (
	"encoding/binary"
	"fmt"

	"github.com/parquet-go/parquet-go/format"
)

var errShortPage = damaged("a page has fewer values than it claims")

// bitsAt returns value i of those that are packed, lowest bit first, at a width of up to 64. Missing bytes are zero.
func bitsAt(packed []byte, i, width int) uint64 {
	at, shift := i*width/8, i*width%8
	var window [9]byte

	bytes := window[:]
	if at+len(window) <= len(packed) {
		bytes = packed[at:]
	} else {
		copy(window[:], packed[min(at, len(packed)):])
	}

	return (binary.LittleEndian.Uint64(bytes)>>shift | uint64(bytes[8])<<(64-shift)) & (1<<width - 1)
}

// decodeHybrid fills dst from runs that are repeated or bit-packed.
func decodeHybrid[T uint8 | uint32](dst []T, src []byte, width int) error {
	if width > 32 {
		return damaged("a page has values of %d bits", width)
	}

	for c := (cursor{rest: src}); len(dst) > 0; {
		head := c.uvarint()
		n := int(min(head>>1, uint64(len(dst))))
		if head&1 == 0 {
			v := T(bitsAt(c.take(uint64(width+7)/8), 0, width))
			for i := range dst[:n] {
				dst[i] = v
			}
		} else {
			n = min(8*n, len(dst))
			packed := c.rest
			c.take(uint64(n*width+7) / 8)

			for i := range dst[:n] {
				dst[i] = T(bitsAt(packed, i, width))
			}
		}

		dst = dst[n:]

		if c.failed {
			return errShortPage
		}
	}

	return nil
}

// decodeDeltas fills dst with integers of 4 or 8 bytes, and returns what follows them in src.
func decodeDeltas(dst, src []byte, size int) ([]byte, error) {
	const maxBlock = 1 << 24

	c := cursor{rest: src}
	block, parts, count, last := c.uvarint(), c.uvarint(), c.uvarint(), c.varint()
	if c.failed || block > maxBlock || parts == 0 || block < parts || block/parts%8 != 0 || count != uint64(len(dst)/size) {
		return nil, damaged("a page of deltas has a bad header")
	}

	put := func() {
		if size == 4 {
			binary.LittleEndian.PutUint32(dst, uint32(last))
		} else {
			binary.LittleEndian.PutUint64(dst, uint64(last))
		}

		dst = dst[size:]
	}

	if len(dst) > 0 {
		put()
	}

	for perPart := int(block / parts); len(dst) > 0 && !c.failed; {
		least := c.varint()
		for _, width := range c.take(parts) {
			n, packed := min(perPart, len(dst)/size), c.rest
			if n == 0 {
				break
			}

			if width > 64 || (n*int(width)+7)/8 > len(packed) {
				return nil, errShortPage
			}

			c.take(uint64(min(perPart*int(width)/8, len(packed))))

			for i := range n {
				last += least + int64(bitsAt(packed, i, int(width)))
				put()
			}
		}
	}

	if c.failed {
		return nil, errShortPage
	}

	return c.rest, nil
}

// decodeValues makes a page's n values ready: as indexes, or in the plain encoding with a byte for each boolean.
func (c *column) decodeValues(encoding format.Encoding, src []byte, n int) (err error) {
	c.values, c.indexes, c.indexed = nil, nil, false

	isBool, isInteger := c.physical == format.Boolean, c.physical == format.Int32 || c.physical == format.Int64
	switch {
	case n == 0:
		return nil
	case encoding == format.Plain && !isBool:
		c.values = src
		return nil
	case encoding == format.RLEDictionary || encoding == format.PlainDictionary: //nolint:staticcheck // older files have it
		return c.decodeIndexes(src, n)
	case encoding == format.DeltaByteArray && !isInteger, encoding == format.DeltaLengthByteArray && c.width == 0:
		return c.decodeDeltaBytes(src, n, encoding == format.DeltaByteArray)
	}

	if err = resize(c.memory, &c.decoded, n*c.width, 1); err != nil {
		return err
	}

	c.values = c.decoded
	switch {
	case encoding == format.Plain:
		if len(src) < (n+7)/8 {
			return errShortPage
		}

		for i := range c.values {
			c.values[i] = src[i/8] >> (i % 8) & 1
		}
	case encoding == format.RLE && isBool:
		err = decodeHybrid(c.values, (&cursor{rest: src}).prefixed(), 1)
	case encoding == format.DeltaBinaryPacked && isInteger:
		_, err = decodeDeltas(c.values, src, c.width)
	case encoding == format.ByteStreamSplit && c.width > 0:
		if len(src) != len(c.values) {
			return errShortPage
		}

		for part := range c.width {
			for i, b := range src[part*n : (part+1)*n] {
				c.values[i*c.width+part] = b
			}
		}
	default:
		return unknownEncoding(encoding)
	}

	return err
}

func unknownEncoding(encoding format.Encoding) error {
	return fmt.Errorf("sinkd cannot read the encoding %s here; unless the file is damaged, write it again without that", encoding)
}

func (c *column) decodeIndexes(src []byte, n int) error {
	if len(src) == 0 {
		return errShortPage
	}

	if err := resize(c.memory, &c.indexBuffer, n, 4); err != nil {
		return err
	}

	c.indexes, c.indexed = c.indexBuffer, true

	return decodeHybrid(c.indexes, src[1:], int(src[0]))
}

// decodeDeltaBytes reads byte arrays whose lengths come first, and which may share a prefix with the one before.
func (c *column) decodeDeltaBytes(src []byte, n int, prefixed bool) error {
	err := resize(c.memory, &c.lengths, 8*n, 1)
	if err != nil {
		return err
	}

	prefixes, suffixes := c.lengths[:4*n], c.lengths[4*n:]
	clear(prefixes)

	if prefixed {
		if src, err = decodeDeltas(prefixes, src, 4); err != nil {
			return err
		}
	}

	if src, err = decodeDeltas(suffixes, src, 4); err != nil {
		return err
	}

	lengths := func(i int) (prefix, suffix int) {
		return int(binary.LittleEndian.Uint32(prefixes[4*i:])), int(binary.LittleEndian.Uint32(suffixes[4*i:]))
	}

	total, left, previous := 4*n, len(src), 0
	for i := range n {
		prefix, suffix := lengths(i)
		left -= suffix
		if left < 0 || prefix > previous || c.width > 0 && prefix+suffix != c.width {
			return damaged("a page of deltas has bad lengths")
		}

		previous = prefix + suffix
		total += previous
	}

	if err := resize(c.memory, &c.decoded, total, 1); err != nil {
		return err
	}

	out, start := c.decoded[:0], 0
	for i := range n {
		prefix, suffix := lengths(i)
		if c.width == 0 {
			out = binary.LittleEndian.AppendUint32(out, uint32(prefix+suffix))
		}

		shared := out[start : start+prefix]
		start = len(out)
		out = append(append(out, shared...), src[:suffix]...)
		src = src[suffix:]
	}

	c.values = out

	return nil
}
