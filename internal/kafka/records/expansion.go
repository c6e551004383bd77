package records

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxWholeBytes is the most that a batch may expand to and still be decompressed at once.
	maxWholeBytes = 4 << 20
	// unknownSize is the size of data whose headers make no sense. Reading it in pieces finds out safely what it holds.
	unknownSize = math.MaxInt32
)

// expandedSize returns the most memory that decompressing data takes. It reads only the codec's headers.
func expandedSize(data []byte, codec kgo.CompressionCodecType) int {
	switch codec {
	case kgo.CodecGzip:
		return gzipSize(data)
	case kgo.CodecSnappy:
		return snappySize(data)
	case kgo.CodecLz4:
		return lz4Size(data)
	case kgo.CodecZstd:
		size, _ := zstdSize(data)
		return size
	default:
		return 0
	}
}

// gzipSize believes the trailer, which counts only the last member of several.
func gzipSize(data []byte) int {
	if len(data) < 4 {
		return unknownSize
	}

	return max(len(data), int(binary.LittleEndian.Uint32(data[len(data)-4:])))
}

func lz4Size(frame []byte) int {
	const maxRatio = 255

	size := 0
	usual := eachLZ4Block(frame, func(block []byte, _ bool, maxSize int) bool {
		size += max(len(block), min(len(block)*maxRatio, maxSize))
		return true
	})
	if !usual {
		return unknownSize
	}

	return size
}

func snappySize(data []byte) int {
	size := 0
	for blocks := newSnappyBlocks(data); len(blocks.rest) > 0; {
		blockSize, err := s2.DecodedLen(blocks.next())
		if err != nil {
			return unknownSize
		}

		size += blockSize
	}

	return size
}

// snappyBlocks walks the blocks of Java's framing, or the single block that other producers write.
type snappyBlocks struct {
	rest   []byte
	framed bool
}

func newSnappyBlocks(data []byte) snappyBlocks {
	const magic, frameHeaderSize = "\x82SNAPPY\x00", 16
	if len(data) > frameHeaderSize && bytes.HasPrefix(data, []byte(magic)) {
		return snappyBlocks{rest: data[frameHeaderSize:], framed: true}
	}

	return snappyBlocks{rest: data}
}

// next returns nil, which is no valid block, if the framing is damaged.
func (s *snappyBlocks) next() []byte {
	data := s.rest
	s.rest = nil

	if !s.framed {
		return data
	}

	if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
		return nil
	}

	end := 4 + int(binary.BigEndian.Uint32(data))
	s.rest = data[end:]

	return data[4:end]
}

// zstdSize also returns how far back the data may refer, which is what decompressing it in pieces must remember.
func zstdSize(data []byte) (size, window int) {
	for len(data) > 0 {
		var header zstd.Header

		blocks, err := header.DecodeAndStrip(data)
		if err != nil || header.Skippable {
			return unknownSize, window
		}

		var frameSize int
		frameSize, data = skipZstdBlocks(blocks)

		// Kafka's Java producer does not state the size.
		if header.HasFCS {
			frameSize = int(min(header.FrameContentSize, unknownSize))
		}

		if header.HasCheckSum {
			data = data[min(4, len(data)):]
		}

		if header.SingleSegment {
			header.WindowSize = uint64(frameSize)
		}

		size, window = size+frameSize, max(window, int(min(header.WindowSize, unknownSize)))
	}

	return size, window
}

// skipZstdBlocks returns the most that a frame's blocks expand to, and what follows them.
func skipZstdBlocks(data []byte) (size int, rest []byte) {
	const blockHeaderSize, maxBlockSize, repeatedByte, compressed = 3, 128 << 10, 1, 2

	for len(data) >= blockHeaderSize {
		header := int(data[0]) | int(data[1])<<8 | int(data[2])<<16
		last, kind, length := header&1 == 1, header>>1&3, header>>3

		expanded := length
		switch kind {
		case repeatedByte:
			length = 1
		case compressed:
			expanded = maxBlockSize
		}

		size, data = size+expanded, data[min(blockHeaderSize+length, len(data)):]
		if last {
			return size, data
		}
	}

	return unknownSize, nil
}
