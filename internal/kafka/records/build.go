package records

import "encoding/binary"

// Header is one of a record's headers. A nil Value is null.
type Header struct{ Name, Value []byte }

// WithHeaders returns the record with these headers in place of its own.
func (r *Record) WithHeaders(headers []Header) Record {
	changed := *r
	changed.headers = binary.AppendVarint(nil, int64(len(headers)))
	for _, header := range headers {
		changed.headers = appendField(appendField(changed.headers, header.Name), header.Value)
	}

	return changed
}

func appendField(data, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(data, -1)
	}

	return append(binary.AppendVarint(data, int64(len(value))), value...)
}

// NewSegment copies one or more records, whose offsets must rise, into a segment that covers just them.
func NewSegment(p Partition, list ...Record) Segment {
	s := Segment{Partition: p, From: list[0].Offset, To: list[len(list)-1].Offset + 1}
	for i := range list {
		// A batch each, since the offsets within one cannot be far apart.
		b := newBatch(&list[i])
		s.batches, s.Size = append(s.batches, b), s.Size+len(b)
	}

	return s
}

// newBatch fills in only what Segment.Each reads.
func newBatch(r *Record) recordBatch {
	body := []byte{0, 0, 0} // no attributes, and the batch's own timestamp and offset
	body = append(appendField(appendField(body, r.Key), r.Value), r.headers...)
	if len(r.headers) == 0 {
		body = append(body, 0)
	}

	b := appendField(make([]byte, headerSize), body)
	binary.BigEndian.PutUint64(b, uint64(r.Offset))
	binary.BigEndian.PutUint64(b[baseTimestampAt:], uint64(r.Timestamp))
	binary.BigEndian.PutUint32(b[countAt:], 1)

	return b
}
