package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// scratch is what one reader of a segment reuses from batch to batch.
type scratch struct {
	records      []Record
	buffer       []byte
	decompressor kgo.Decompressor
	compressed   bytes.Reader
	gzip         gzip.Reader
}

// idle is no sync.Pool, which under load would lose a buffer to every other collection. Its last is likeliest to be in the cache.
var idle struct {
	sync.Mutex
	scratch []*scratch
}

func takeScratch() *scratch {
	idle.Lock()
	defer idle.Unlock()

	last := len(idle.scratch) - 1
	if last < 0 {
		s := new(scratch)
		s.decompressor = kgo.DefaultDecompressor(s)

		return s
	}

	s := idle.scratch[last]
	idle.scratch = slices.Delete(idle.scratch, last, last+1)

	return s
}

func (s *scratch) release() {
	// Neither may keep a fetch's answer alive.
	clear(s.records)
	s.records = s.records[:0]
	s.compressed.Reset(nil)

	if cap(s.buffer) > 2*maxWholeBytes {
		s.buffer = nil
	}

	idle.Lock()
	defer idle.Unlock()

	if len(idle.scratch) < runtime.GOMAXPROCS(0) {
		idle.scratch = append(idle.scratch, s)
	}
}

// recordsFor returns room for a run of a batch's records.
func (s *scratch) recordsFor(b recordBatch) []Record {
	for len(s.records) < min(b.count(), MaxRun) {
		s.records = append(s.records, Record{})
	}

	return s.records
}

// GetDecompressBytes implements kgo.PoolDecompressBytes.
func (s *scratch) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return s.buffer }

// PutDecompressBytes implements kgo.PoolDecompressBytes.
func (s *scratch) PutDecompressBytes([]byte) {}

// errTooLarge is data that expands to more than its reader has room for.
var errTooLarge = errors.New("expands to too much")

// decompress needs data whose expandedSize is within the limit. Only gzip can misstate that.
func (s *scratch) decompress(data []byte, codec kgo.CompressionCodecType, limit int) ([]byte, error) {
	switch {
	case codec == kgo.CodecNone:
		return data, nil
	case codec == kgo.CodecGzip:
		return s.decompressGzip(data, limit)
	case codec == kgo.CodecLz4 && s.decompressLZ4(data):
		return s.buffer, nil
	}

	var err error
	s.buffer, err = s.decompressor.Decompress(data, codec)

	return s.buffer, err
}

func (s *scratch) decompressGzip(data []byte, limit int) ([]byte, error) {
	s.compressed.Reset(data)

	if err := s.gzip.Reset(&s.compressed); err != nil {
		return nil, err
	}

	out := bytes.NewBuffer(s.buffer[:0])
	_, err := out.ReadFrom(io.LimitReader(&s.gzip, int64(limit)+1))

	s.buffer = out.Bytes()

	if len(s.buffer) > limit {
		return nil, errTooLarge
	}

	return s.buffer, err
}

// The LZ4 frame format.
const (
	lz4Magic                                          = 0x184D2204
	lz4Version1, lz4Independent                       = 0x40, 0x20
	lz4BlockChecksums, lz4ContentSize, lz4ContentHash = 0x10, 0x08, 0x04
	// lz4Stored is set in the length of a block that is not compressed.
	lz4Stored = 1 << 31
)

// eachLZ4Block visits the blocks of the usual frame, whose blocks are independent, each with the most that it may expand to.
// It reports false for any other frame, and if visit does.
func eachLZ4Block(frame []byte, visit func(block []byte, stored bool, maxSize int) bool) bool {
	const options = lz4BlockChecksums | lz4ContentSize | lz4ContentHash
	if len(frame) < 7 || binary.LittleEndian.Uint32(frame) != lz4Magic || frame[4]&^options != lz4Version1|lz4Independent {
		return false
	}

	flags, maxSize := int(frame[4]), 1<<(8+2*(frame[5]>>4&7))

	for i := 7 + flags&lz4ContentSize; i+4 <= len(frame); {
		word := binary.LittleEndian.Uint32(frame[i:])
		size := int(word &^ lz4Stored)

		i += 4
		if word == 0 {
			return i+flags&lz4ContentHash == len(frame)
		}

		if size > len(frame)-i || !visit(frame[i:i+size], word&lz4Stored != 0, maxSize) {
			return false
		}

		i += size + flags&lz4BlockChecksums/4
	}

	return false
}

// decompressLZ4 decodes the usual frame straight into the buffer. It saves the library's copy, and its
// checksums, which the batch's own covers. For anything else it reports false, and the library decides.
func (s *scratch) decompressLZ4(frame []byte) bool {
	s.buffer = s.buffer[:0]

	return eachLZ4Block(frame, func(block []byte, stored bool, maxSize int) bool {
		if stored {
			s.buffer = append(s.buffer, block...)
			return true
		}

		s.buffer = appendLZ4Block(s.buffer, block, maxSize)

		return s.buffer != nil
	})
}

// appendLZ4Block returns nil for a block that is damaged. A frame may allow 4 MiB
// where a block takes a few KiB, so the buffer grows only when it proves too small.
func appendLZ4Block(out, block []byte, maxSize int) []byte {
	for room := 4 * len(block); ; room *= 2 {
		out = slices.Grow(out, min(room+1, maxSize))
		room = min(cap(out)-len(out), maxSize)

		n, err := lz4.UncompressBlock(block, out[len(out):len(out)+room])
		if err == nil {
			return out[:len(out)+n]
		}

		if room == maxSize {
			return nil
		}
	}
}
