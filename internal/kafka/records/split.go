package records

import (
	"cmp"
	"errors"
	"slices"
)

// Aborted is a transaction whose records must not be read.
type Aborted struct{ ProducerID, FirstOffset int64 }

// A segment is the work of one decoder: large enough to hide the hand-over, small enough to stay in cache.
const (
	segmentBytes   = 256 << 10
	segmentRecords = 1024
)

// splitter gathers batches into segments.
type splitter struct {
	segments []Segment
	current  Segment
	count    int // the records in current
	until    int64

	// aborted are the transactions that have yet to start, and aborting the producers of those that have.
	aborted  []Aborted
	aborting map[int64]bool
	// converted is the bytes that messages of the older formats have expanded to.
	converted int
}

// Split cuts what a fetch returned for offsets [from, until) into consecutive segments, which keep data alive.
// They may end before data does. A damaged batch becomes the last segment, and fails when that is read.
func Split(p Partition, data []byte, from, until int64, aborted []Aborted) []Segment {
	slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })

	s := splitter{current: Segment{Partition: p, From: from, To: from}, until: until, aborted: aborted}

	for s.current.To < until && len(data) > formatAt && s.converted < maxWholeBytes {
		size := max(recordBatch(data).size(), formatAt+1)
		if size > len(data) {
			break // brokers cut the last batch short
		}

		b := recordBatch(data[:size])
		data = data[size:]

		var fault error
		switch {
		case b[formatAt] < 2:
			fault = s.addLegacy(b)
		case b.intact():
			s.add(b)
		default:
			fault = errors.New("fails its checksum")
		}

		// It may have been a transaction's marker, so what follows is left to a fetch that lists the aborted ones anew.
		if fault != nil && s.addDamaged(b, data, fault) {
			break
		}

		if s.current.Size >= segmentBytes || s.count >= segmentRecords {
			s.endSegment()
		}
	}

	s.endSegment()

	return s.segments
}

func (s *splitter) endSegment() {
	if s.current.To > s.current.From {
		s.segments = append(s.segments, s.current)
	}

	s.current, s.count = Segment{Partition: s.current.Partition, From: s.current.To, To: s.current.To}, 0
}

func (s *splitter) add(b recordBatch) {
	wanted := s.isCommittedData(b)

	if b.end() <= s.current.To {
		return
	}

	large := wanted && expandedSize(b[headerSize:], b.codec()) > maxWholeBytes
	if large || b.epoch() != s.current.Mark.Epoch {
		s.endSegment()
	}

	s.current.To, s.current.Mark, s.current.large = min(b.end(), s.until), b.mark(), large

	if wanted {
		s.hold(b)
	}

	if large {
		s.endSegment()
	}
}

func (s *splitter) hold(b recordBatch) {
	s.current.batches = append(s.current.batches, b)
	s.current.Size += len(b)
	s.count += b.count()
}

// isCommittedData must see every batch, in order, to follow the transactions.
func (s *splitter) isCommittedData(b recordBatch) bool {
	for len(s.aborted) > 0 && s.aborted[0].FirstOffset < b.end() {
		if s.aborting == nil {
			s.aborting = map[int64]bool{}
		}

		s.aborting[s.aborted[0].ProducerID] = true
		s.aborted = s.aborted[1:]
	}

	if b.isAbortMarker() {
		delete(s.aborting, b.producerID())
	}

	aborted := b.has(transactional) && s.aborting[b.producerID()]

	return !aborted && !b.has(control)
}

// addDamaged reports false if the batch lies wholly before the offsets that are wanted.
// Its own header cannot be trusted to say where it ends, and an end that is too far would lose the records after it.
func (s *splitter) addDamaged(b, rest recordBatch, fault error) bool {
	end := s.current.To + 1
	switch {
	case startsIntact(rest):
		end = rest.baseOffset()
	case b[formatAt] < 2:
		end = max(end, b.baseOffset()+1)
	case len(b) >= headerSize:
		end = max(end, min(b.end(), b.baseOffset()+int64(b.count())))
	}

	if end <= s.current.To {
		return false
	}

	s.endSegment()
	s.current.To = min(end, s.until)
	s.current.unreadable = s.current.damaged(s.current.From, end, fault)

	return true
}

func startsIntact(data recordBatch) bool {
	return len(data) >= headerSize && data.size() >= headerSize && data.size() <= len(data) && data[:data.size()].intact()
}
