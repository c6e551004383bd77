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

// varint reads a zigzag varint. On bad input, and for any i past the end, it returns an index past the end.
func varint(data []byte, i int) (int64, int) {
	if i+1 < len(data) {
		if first := uint64(data[i]); first < 0x80 {
			return int64(first>>1) ^ -int64(first&1), i + 1
		} else if second := uint64(data[i+1]); second < 0x80 {
			return int64((first&0x7f|second<<7)>>1) ^ -int64(first&1), i + 2
		}
	}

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
func (r *Record) parse(data []byte) (rest []byte, ok bool) {
	body, end := field(data, 0)
	var i int
	r.Timestamp, i = varint(body, 1)
	r.Offset, i = varint(body, i)
	r.Key, i = field(body, i)

	r.Value, i = field(body, i)
	if i > len(body) {
		return nil, false
	}

	r.headers = body[i:]

	return data[end:], true
}
