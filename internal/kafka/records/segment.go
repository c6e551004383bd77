// Package records reads Kafka's record batches. They stay compressed until a
// decoder is ready for them, and are then read in place, with no allocation.
package records

import (
	"cmp"
	"errors"
	"fmt"
)

// Partition names a partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Compare orders partitions by topic, then by index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Mark tells the log that some records came from apart from another log that has the same offsets.
// It is stored in commit metadata. The zero Mark says nothing.
type Mark struct {
	// Epoch is that of the leader who wrote the records, or -1. It shows whether a later leader has replaced them.
	Epoch int32 `json:"epoch"`
	// Offset and Timestamp are those of one record nearby, which a copy of the topic has too.
	Offset    int64 `json:"offset"`
	Timestamp int64 `json:"timestamp"`
}

// HasEpoch reports whether the leader's epoch is known.
func (m Mark) HasEpoch() bool { return m != Mark{} && m.Epoch >= 0 }

// Position is the first offset that has not been read, with the mark of what came just before it.
type Position struct {
	Offset int64
	Mark   Mark
}

// Segment is the records of a partition at offsets [From, To). There may be none. They are all of one leader's epoch.
type Segment struct {
	Partition Partition
	From, To  int64
	Mark      Mark
	// Size is the bytes that the segment holds.
	Size    int
	batches []recordBatch
	// buffer is nil unless the batches lie in one that can be reused.
	buffer *Buffer

	// unreadable is set in place of batches.
	unreadable *Error
	// large is set for one batch that expands to too much to be decompressed whole, and stream once Cut has begun on it.
	large  bool
	stream *stream
}

// Each lends the segment's records to visit in order, until that returns false.
// It fails only with an *Error that holds an *UnreadableError, after lending all records before that one.
func (s *Segment) Each(visit func(*Record) bool) error {
	return s.EachRun(func(run []Record) bool {
		for i := range run {
			if !visit(&run[i]) {
				return false
			}
		}

		return true
	})
}

// MaxRun is how many records are lent at once. They should stay in the processor's cache.
const MaxRun = 128

// EachRun is Each for several records at a time.
func (s *Segment) EachRun(visit func([]Record) bool) error {
	_, err := s.each(visit)
	return err
}

// each also reports whether visit wants more.
func (s *Segment) each(visit func([]Record) bool) (more bool, err error) {
	if s.From >= s.To {
		return true, nil
	}

	if s.unreadable != nil {
		return false, s.unreadable
	}

	scratch := takeScratch()
	defer scratch.release()

	for _, b := range s.batches {
		if b.end() <= s.From || b.count() == 0 {
			continue
		}

		if s.large {
			return s.eachInPieces(b, visit)
		}

		data, err := scratch.decompress(b[headerSize:], b.codec(), maxWholeBytes)
		switch {
		case errors.Is(err, errTooLarge):
			more, err = s.eachInPieces(b, visit)
		case err != nil:
			err = s.damaged(max(s.From, b.baseOffset()), b.end(), fmt.Errorf("cannot be decompressed: %w", err))
		default:
			more, err = s.eachInBatch(b, data, scratch.recordsFor(b), visit)
		}

		if err != nil || !more {
			return false, err
		}
	}

	return true, nil
}

// eachInBatch fills room with one run after another.
func (s *Segment) eachInBatch(b recordBatch, data []byte, room []Record, visit func([]Record) bool) (more bool, err error) {
	baseOffset, baseTimestamp, appendTime := b.baseOffset(), b.baseTimestamp(), b.has(logAppendTime)
	next, filled := baseOffset, 0

	for range b.count() {
		r := &room[filled]

		size := r.parse(data)
		if size == 0 {
			err = s.damaged(max(s.From, next), b.end(), errMalformed)
			break
		}

		data = data[size:]
		r.Offset += baseOffset
		next = r.Offset + 1

		r.Timestamp += baseTimestamp
		if appendTime {
			r.Timestamp = b.maxTimestamp()
		}

		if r.Offset >= s.To {
			break
		}

		if r.Offset >= s.From {
			filled++
		}

		if filled == len(room) {
			if !visit(room) {
				return false, nil
			}

			filled = 0
		}
	}

	if filled > 0 && !visit(room[:filled]) {
		return false, nil
	}

	return err == nil, err
}

func (s *Segment) eachInPieces(b recordBatch, visit func([]Record) bool) (more bool, err error) {
	rest := Segment{Partition: s.Partition, From: max(s.From, b.baseOffset()), To: min(s.To, b.end()), batches: []recordBatch{b}, large: true}
	for rest.From < rest.To {
		piece := rest.Cut(MaxRecordBytes)

		more, err = piece.each(visit)
		if err != nil || !more {
			return false, err
		}
	}

	return true, nil
}

var errMalformed = errors.New("is malformed")

// damaged is the error for what is left of a batch, the offsets [from, to).
func (s *Segment) damaged(from, to int64, fault error) *Error {
	to = max(min(to, s.To), from+1)
	return unreadable(s.Partition, from, to, fmt.Errorf("the record batch that holds offsets %d-%d %w", from, to-1, fault))
}
