package records

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// scratch is what one reader of a segment reuses from batch to batch.
type scratch struct {
	record       Record
	buffer       []byte
	decompressor kgo.Decompressor
}

var scratchPool = sync.Pool{New: func() any {
	s := new(scratch)
	s.decompressor = kgo.DefaultDecompressor(s)

	return s
}}

func takeScratch() *scratch {
	s, _ := scratchPool.Get().(*scratch)
	return s
}

func (s *scratch) release() {
	const keepAtMost = 16 << 20

	s.record = (Record{})

	if cap(s.buffer) > keepAtMost {
		s.buffer = nil
	}

	scratchPool.Put(s)
}

// GetDecompressBytes implements kgo.PoolDecompressBytes.
func (s *scratch) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return s.buffer }

// PutDecompressBytes implements kgo.PoolDecompressBytes.
func (s *scratch) PutDecompressBytes([]byte) {}

func (s *scratch) decompress(data []byte, codec byte) ([]byte, error) {
	switch kgo.CompressionCodecType(codec) {
	case kgo.CodecNone:
		return data, nil
	case kgo.CodecLz4:
		if s.decompressLZ4(data) {
			return s.buffer, nil
		}
	default:
	}

	var err error
	s.buffer, err = s.decompressor.Decompress(data, kgo.CompressionCodecType(codec))

	return s.buffer, err
}

// decompressLZ4 decodes the usual frame, of independent blocks, straight into
// the buffer. It saves the library's copy, and its checksums, which the batch's
// own covers. For anything else it reports false, and the library decides.
func (s *scratch) decompressLZ4(frame []byte) bool {
	const (
		magic, version1, independent             = 0x184D2204, 0x40, 0x20
		blockChecksums, contentSize, contentHash = 0x10, 0x08, 0x04
		stored, maxBytes                         = 1 << 31, 1 << 30
	)
	if len(frame) < 7 || binary.LittleEndian.Uint32(frame) != magic ||
		frame[4]&^(blockChecksums|contentSize|contentHash) != version1|independent {
		return false
	}

	flags, blockSize := int(frame[4]), 1<<(8+2*(frame[5]>>4&7))

	out := s.buffer[:0]
	for i := 7 + flags&contentSize; i+4 <= len(frame) && len(out) < maxBytes; {
		word := binary.LittleEndian.Uint32(frame[i:])
		size := int(word &^ stored)

		i += 4
		if word == 0 {
			s.buffer = out
			return i+flags&contentHash == len(frame)
		}

		if size > len(frame)-i {
			return false
		}

		block := frame[i : i+size]
		if word&stored != 0 {
			out = append(out, block...)
		} else {
			out = appendLZ4Block(out, block, blockSize)
			if out == nil {
				return false
			}
		}

		i += size + flags&blockChecksums/4
	}

	return false
}

// appendLZ4Block returns nil for a block that is damaged. A frame may allow 4 MiB
// where a block takes a few KiB, so the buffer grows only when it proves too small.
func appendLZ4Block(out, block []byte, most int) []byte {
	for room := 4 * len(block); ; room *= 2 {
		out = slices.Grow(out, min(room+1, most))
		room = min(cap(out)-len(out), most)
		if n, err := lz4.UncompressBlock(block, out[len(out):len(out)+room]); err == nil {
			return out[:len(out)+n]
		} else if room == most {
			return nil
		}
	}
}
