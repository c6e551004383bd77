package wire

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/go-faster/city"
	"github.com/pierrec/lz4/v4"
)

// Content says what a stretch of a block holds. It only guides compression, so a wrong one costs bytes and nothing else.
type Content uint8

// The contents that compression can make use of.
const (
	Mixed Content = iota
	// Words are numbers of eight bytes.
	Words
	// Strings each follow their length.
	Strings
)

// compressor makes frames in ClickHouse's format. It is not safe for concurrent use.
type compressor interface {
	// begin says what the next frames hold.
	begin(content Content)
	appendFrame(dst, src []byte) ([]byte, error)
}

// libraryCompressor has the methods that are chosen for their size, and not for their speed.
type libraryCompressor struct{ *compress.Writer }

func (libraryCompressor) begin(Content) {}

func (c libraryCompressor) appendFrame(dst, src []byte) ([]byte, error) {
	err := c.Compress(src)
	return append(dst, c.Data...), err
}

// A frame starts with a checksum of all that follows. Then come the method, the frame's size less the checksum's, and the source's size.
const (
	checksumSize    = 16
	frameHeaderSize = checksumSize + 1 + 4 + 4
	methodLZ4       = 0x82
)

// trialSize is how much of a column is compressed both ways, to choose between them.
const trialSize = 64 << 10

// lz4Compressor matches by value, which is several times faster than the general encoder, where a trial shows that to cost few bytes:
// at most half as many again, and an eighth of the source.
type lz4Compressor struct {
	general lz4.Compressor
	byValue valueMatcher

	// content becomes Mixed if matching by value fails its trial.
	content Content
	// match is the way that did best in the trial.
	match matching
	// maxRatio is the worst that matching by value may do without another trial. It is zero before the first.
	maxRatio float64
}

func (c *lz4Compressor) begin(content Content) { c.content, c.maxRatio = content, 0 }

func (c *lz4Compressor) appendFrame(dst, src []byte) ([]byte, error) {
	room := frameHeaderSize + maxLZ4Size(len(src))
	dst = slices.Grow(dst, room)
	frame := dst[len(dst) : len(dst)+room]

	size, err := c.compress(frame[frameHeaderSize:], src)
	if err != nil {
		return nil, err
	}

	frame = frame[:frameHeaderSize+size]
	frame[checksumSize] = methodLZ4
	binary.LittleEndian.PutUint32(frame[checksumSize+1:], uint32(len(frame)-checksumSize))
	binary.LittleEndian.PutUint32(frame[checksumSize+5:], uint32(len(src)))

	checksum := city.CH128(frame[checksumSize:])
	binary.LittleEndian.PutUint64(frame, checksum.Low)
	binary.LittleEndian.PutUint64(frame[8:], checksum.High)

	return dst[:len(dst)+len(frame)], nil
}

func (c *lz4Compressor) compress(dst, src []byte) (int, error) {
	if c.content != Mixed && c.maxRatio == 0 && len(src) >= trialSize {
		if err := c.try(dst, src[:trialSize]); err != nil {
			return 0, err
		}
	}

	if c.maxRatio == 0 {
		return c.general.CompressBlock(src, dst)
	}

	size := c.byValue.compress(dst, src, c.match)

	// The values are no longer like those of the trial.
	if float64(size) > c.maxRatio*float64(len(src)) {
		c.maxRatio = 0
		return c.general.CompressBlock(src, dst)
	}

	return size, nil
}

func (c *lz4Compressor) try(scratch, sample []byte) error {
	size := math.MaxInt

	for _, match := range matchings[c.content] {
		if matched := c.byValue.compress(scratch, sample, match); matched < size {
			size, c.match = matched, match
		}
	}

	// Too few values match. If nothing else does either, the general encoder skips ahead, and is the faster.
	if size > len(sample)*2/3 {
		c.content = Mixed
		return nil
	}

	general, err := c.general.CompressBlock(sample, scratch)
	maxSize := general + min(general/2, len(sample)/8)

	if size <= maxSize {
		c.maxRatio = float64(maxSize) / float64(len(sample))
	} else {
		c.content = Mixed
	}

	return err
}
