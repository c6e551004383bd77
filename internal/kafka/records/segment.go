// Package records reads Kafka's record batches. They stay compressed until a
// decoder is ready for them, and are then read in place, with no allocation.
package records

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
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

// Segment is the committed records of a partition at offsets [From, To). There may be none.
type Segment struct {
	Partition Partition
	From, To  int64
	// Size is the bytes that the segment holds.
	Size    int
	batches []recordBatch
}

// Aborted is a transaction whose records must not be read.
type Aborted struct{ ProducerID, FirstOffset int64 }

// recordBatch is one whole batch in message format 2.
type recordBatch []byte

const (
	headerSize    = 61
	codecMask     = 0x07
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

func (b recordBatch) int64At(i int) int64  { return int64(binary.BigEndian.Uint64(b[i:])) }
func (b recordBatch) int32At(i int) int    { return int(int32(binary.BigEndian.Uint32(b[i:]))) }
func (b recordBatch) baseOffset() int64    { return b.int64At(0) }
func (b recordBatch) attributes() byte     { return b[22] }
func (b recordBatch) end() int64           { return b.baseOffset() + int64(b.int32At(23)) + 1 }
func (b recordBatch) baseTimestamp() int64 { return b.int64At(27) }
func (b recordBatch) maxTimestamp() int64  { return b.int64At(35) }
func (b recordBatch) producerID() int64    { return b.int64At(43) }
func (b recordBatch) count() int           { return b.int32At(57) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b recordBatch) verify() error {
	if crc32.Checksum(b[21:], castagnoli) != binary.BigEndian.Uint32(b[17:]) {
		return fmt.Errorf("the record batch at offset %d fails its checksum", b.baseOffset())
	}

	return nil
}

// ErrOldFormat is a log that was written before Kafka 0.11.
var ErrOldFormat = errors.New("the records are in a message format older than Kafka 0.11's")

// A segment is the work of one decoder: large enough to hide the hand-over, small enough to stay in cache.
const (
	segmentBytes   = 256 << 10
	segmentRecords = 1024
)

// Split cuts what a fetch returned for offsets [from, until) into consecutive segments, which keep data alive.
func Split(p Partition, data []byte, from, until int64, aborted []Aborted) ([]Segment, error) {
	slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	var segments []Segment
	var aborting map[int64]bool

	current, count := Segment{Partition: p, From: from, To: from}, 0
	for current.To < until && len(data) > 16 {
		size := 12 + recordBatch(data).int32At(8)

		if data[16] < 2 {
			return nil, ErrOldFormat
		}

		if size < headerSize {
			return nil, fmt.Errorf("a record batch after offset %d has an impossible length", current.To)
		}

		if size > len(data) {
			break // brokers cut the last batch short
		}

		b := recordBatch(data[:size])
		data = data[size:]

		for ; len(aborted) > 0 && aborted[0].FirstOffset < b.end(); aborted = aborted[1:] {
			if aborting == nil {
				aborting = map[int64]bool{}
			}

			aborting[aborted[0].ProducerID] = true
		}

		if b.attributes()&control != 0 || b.attributes()&transactional != 0 && aborting[b.producerID()] || b.end() <= current.To {
			if err := b.verify(); err != nil {
				return nil, err
			}

			if b.isAbortMarker() {
				delete(aborting, b.producerID())
			}
		} else {
			current.batches, current.Size, count = append(current.batches, b), current.Size+size, count+b.count()
		}

		current.To = min(max(current.To, b.end()), until)
		if current.Size >= segmentBytes || count >= segmentRecords {
			segments = append(segments, current)
			current, count = Segment{Partition: p, From: current.To, To: current.To}, 0
		}
	}

	if current.To > current.From {
		segments = append(segments, current)
	}

	return segments, nil
}

func (b recordBatch) isAbortMarker() bool {
	if b.attributes()&control == 0 || b.count() == 0 {
		return false
	}

	var marker Record
	_, ok := marker.parse(b[headerSize:])

	return ok && len(marker.Key) >= 4 && binary.BigEndian.Uint16(marker.Key[2:]) == 0
}
