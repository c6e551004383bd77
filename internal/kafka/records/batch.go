package records

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recordBatch is one whole batch in message format 2.
type recordBatch []byte

// Where a batch's header has its fields. Messages of the older formats have their offset, length and format in the same places.
const (
	lengthAt        = 8
	epochAt         = 12
	formatAt        = 16
	checksumAt      = 17
	checkedFrom     = 21
	attributesAt    = 22
	lastDeltaAt     = 23
	baseTimestampAt = 27
	maxTimestampAt  = 35
	producerIDAt    = 43
	countAt         = 57
	headerSize      = 61
)

// The bits of a batch's attributes.
const (
	codecMask     = 0x07
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

func (b recordBatch) int64At(i int) int64  { return int64(binary.BigEndian.Uint64(b[i:])) }
func (b recordBatch) int32At(i int) int    { return int(int32(binary.BigEndian.Uint32(b[i:]))) }
func (b recordBatch) baseOffset() int64    { return b.int64At(0) }
func (b recordBatch) size() int            { return epochAt + b.int32At(lengthAt) }
func (b recordBatch) epoch() int32         { return int32(b.int32At(epochAt)) }
func (b recordBatch) has(bit byte) bool    { return b[attributesAt]&bit != 0 }
func (b recordBatch) end() int64           { return b.baseOffset() + int64(b.int32At(lastDeltaAt)) + 1 }
func (b recordBatch) baseTimestamp() int64 { return b.int64At(baseTimestampAt) }
func (b recordBatch) maxTimestamp() int64  { return b.int64At(maxTimestampAt) }
func (b recordBatch) producerID() int64    { return b.int64At(producerIDAt) }
func (b recordBatch) count() int           { return b.int32At(countAt) }

func (b recordBatch) codec() kgo.CompressionCodecType {
	return kgo.CompressionCodecType(b[attributesAt] & codecMask)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b recordBatch) intact() bool {
	return len(b) >= headerSize && b[formatAt] == 2 && crc32.Checksum(b[checkedFrom:], castagnoli) == binary.BigEndian.Uint32(b[checksumAt:])
}

func (b recordBatch) mark() Mark {
	mark := Mark{Epoch: b.epoch(), Offset: b.baseOffset(), Timestamp: b.baseTimestamp()}
	if b.has(logAppendTime) {
		mark.Timestamp = b.maxTimestamp()
	}

	return mark
}

func (b recordBatch) isAbortMarker() bool {
	if !b.has(control) || b.count() == 0 {
		return false
	}

	var marker Record
	ok := marker.parse(b[headerSize:]) > 0

	return ok && len(marker.Key) >= 4 && binary.BigEndian.Uint16(marker.Key[2:]) == 0
}
