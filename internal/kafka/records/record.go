package records

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// Record is one Kafka record. A nil Key or Value is null.
type Record struct {
	Offset int64
	// Timestamp is in milliseconds, or -1 if the record has none.
	Timestamp  int64
	Key, Value []byte
	headers    []byte
}

// Clone returns a copy that outlives the call that lent r.
func (r *Record) Clone() Record {
	return Record{r.Offset, r.Timestamp, bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.headers)}
}

// Size returns the bytes of the record's key, value and headers.
func (r *Record) Size() int { return len(r.Key) + len(r.Value) + len(r.headers) }

// HasHeaders reports whether the record has any header.
func (r *Record) HasHeaders() bool { return len(r.headers) > 1 } // the first byte is their count

// Headers yields each header's name and value, in order.
func (r *Record) Headers() iter.Seq2[[]byte, []byte] { return r.EachHeader }

// EachHeader is Headers for the hot path: it allocates nothing.
func (r *Record) EachHeader(yield func(name, value []byte) bool) {
	count, i := varint(r.headers, 0)
	for ; count > 0; count-- {
		var name, value []byte
		name, i = field(r.headers, i)

		value, i = field(r.headers, i)
		if i > len(r.headers) || !yield(name, value) {
			return
		}
	}
}

// shortVarint reads a varint of one or two bytes, as nearly all are. For a longer one, size is 0. It is small enough to be inlined.
func shortVarint(data []byte, i int) (zigzag, size int) {
	first, second := int(data[i]), int(data[i+1])
	if first < 0x80 {
		return first, 1
	}

	goesOn := second >> 7

	return first&0x7f | second<<7, 2 - 2*goesOn
}

// varint reads a zigzag varint. On bad input, and for any i past the end, it returns an index past the end.
func varint(data []byte, i int) (int64, int) {
	v, n := binary.Varint(data[min(i, len(data)):])
	if n <= 0 {
		return 0, len(data) + 1
	}

	return v, i + n
}

func field(data []byte, i int) ([]byte, int) {
	size, i := varint(data, i)
	switch {
	case size < 0:
		return nil, i
	case size > int64(len(data)-i):
		return nil, len(data) + 1
	default:
		return data[i : i+int(size)], i + int(size)
	}
}

// parse reads the first record of data, leaving its offset and timestamp as deltas.
// It returns the record's size, or 0 if the record is malformed.
func (r *Record) parse(data []byte) int {
	if size := r.parseShort(data); size > 0 {
		return size
	}

	return r.parseAny(data)
}

func (r *Record) parseAny(data []byte) (size int) {
	body, end := field(data, 0)
	var i int
	r.Timestamp, i = varint(body, 1)
	r.Offset, i = varint(body, i)
	r.Key, i = field(body, i)

	r.Value, i = field(body, i)
	if i > len(body) {
		return 0
	}

	r.headers = body[i:]

	return end
}

// parseShort is parse for the usual record, which has a value, and no varint of more than two bytes. It returns 0 for any other.
func (r *Record) parseShort(data []byte) (size int) {
	const maxHead = 9 // four varints and the attributes

	if len(data) < maxHead {
		return 0
	}

	length, lengthSize := shortVarint(data, 0)
	timestamp, timestampSize := shortVarint(data, lengthSize+1)
	offset, offsetSize := shortVarint(data, lengthSize+1+timestampSize)
	keyLength, keyLengthSize := shortVarint(data, lengthSize+1+timestampSize+offsetSize)

	keyStart := lengthSize + 1 + timestampSize + offsetSize + keyLengthSize
	keyEnd, end := keyStart+keyLength>>1, lengthSize+length>>1

	// In zigzag, the odd numbers are negative, and 1 is the -1 of a null key.
	if lengthSize*timestampSize*offsetSize*keyLengthSize == 0 || (length|offset)&1 != 0 || keyLength&1 != 0 && keyLength != 1 ||
		end > len(data) || keyEnd+2 > end {
		return 0
	}

	valueLength, valueLengthSize := shortVarint(data, keyEnd)

	valueStart := keyEnd + valueLengthSize
	valueEnd := valueStart + valueLength>>1

	if valueLengthSize == 0 || valueLength&1 != 0 || valueEnd > end {
		return 0
	}

	r.Timestamp, r.Offset = int64((timestamp>>1)^-(timestamp&1)), int64(offset>>1)

	r.Key, r.Value, r.headers = data[keyStart:keyEnd], data[valueStart:valueEnd], data[valueEnd:end]

	if keyLength == 1 {
		r.Key = nil
	}

	return end
}
