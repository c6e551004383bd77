package records

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxRecordBytes is the largest record that is read where no lower limit is set.
const MaxRecordBytes = 1 << 30

// pieceBytes is how much of a large batch is decompressed at a time.
const pieceBytes = 512 << 10

// Large reports whether the segment expands to so much that it should be decoded in the pieces that Cut gives.
func (s *Segment) Large() bool { return s.large && s.From < s.To }

// CutMemory estimates what a large segment holds, besides its Size, from its first Cut until its last.
func (s *Segment) CutMemory() int {
	const buffers, lz4Blocks = 2 << 20, 8 << 20

	b := s.batches[0]
	data := b[headerSize:]

	switch b.codec() {
	case kgo.CodecZstd:
		size, window := zstdSize(data)
		return buffers + min(size, window)
	case kgo.CodecLz4:
		return lz4Blocks
	case kgo.CodecSnappy:
		blocks := newSnappyBlocks(data)
		size, _ := s2.DecodedLen(blocks.next()) // Cut reports the damage

		return buffers + size
	default:
		return buffers
	}
}

// Cut takes a piece off the front of a large segment, and decompresses it. Copies of the segment must not be cut as well.
// A record of more than maxRecordBytes gives a piece that is unreadable, and so does a batch whose codec needs more memory than that.
func (s *Segment) Cut(maxRecordBytes int) Segment {
	b := s.batches[0]
	piece := Segment{Partition: s.Partition, From: s.From, To: s.To, Mark: s.Mark}

	var err error
	if s.stream == nil {
		s.stream, err = newStream(b, maxRecordBytes)
	}

	if err == nil {
		err = s.stream.fill(&piece, b, maxRecordBytes)
	}

	if err != nil {
		piece.unreadable = s.damaged(max(s.From, min(b.baseOffset(), s.To-1)), s.To, err)
	}

	s.From = piece.To
	if s.From == s.To {
		s.stream = nil
	}

	return piece
}

// stream is a batch that has been decompressed up to the start of some record.
type stream struct {
	reader *bufio.Reader
	// left counts the records that have not been read.
	left int
	// refused is the length of a record that was too large. It is passed over only if another piece is wanted.
	refused int
	// err is kept for the next piece, when the records before it make one of their own.
	err error
}

func newStream(b recordBatch, limit int) (*stream, error) {
	reader, err := openCompressed(b[headerSize:], b.codec(), limit)
	if err != nil {
		return nil, explainCodec(err, limit)
	}

	return &stream{reader: bufio.NewReaderSize(reader, 64<<10), left: b.count()}, nil
}

func explainCodec(err error, limit int) error {
	if errors.Is(err, errTooLarge) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return fmt.Errorf("cannot be decompressed within %d bytes; raise limits.max_record_bytes", limit)
	}

	return fmt.Errorf("cannot be decompressed: %w", err)
}

// fill gives a piece the next records, and lowers its To if more follow. It fails only if the piece would have none.
func (s *stream) fill(piece *Segment, b recordBatch, maxRecordBytes int) error {
	out := append(make(recordBatch, 0, pieceBytes), b[:headerSize]...)
	count, next := 0, piece.From

	s.discard(s.refused)

	s.refused = 0

	for s.left > 0 && s.err == nil {
		size, delta := s.peek()
		offset := b.baseOffset() + delta

		if s.err != nil || offset >= piece.To {
			break
		}

		if offset < piece.From {
			s.discard(size)
			s.left--

			continue
		}

		if count > 0 && (len(out)+size > min(pieceBytes, maxRecordBytes) || count == segmentRecords) {
			piece.To = next
			break
		}

		s.left--

		if size > maxRecordBytes {
			cause := fmt.Errorf("the record expands to %d bytes, and at most %d can be held; raise limits.max_record_bytes", size, maxRecordBytes)
			piece.To, piece.unreadable, s.refused = offset+1, unreadable(piece.Partition, offset, offset+1, cause), size

			return nil
		}

		out = slices.Grow(out, size)

		_, s.err = io.ReadFull(s.reader, out[len(out):len(out)+size])
		if s.err == nil {
			out, count, next = out[:len(out)+size], count+1, offset+1
		}
	}

	if s.err != nil && count == 0 {
		return explainCodec(s.err, maxRecordBytes)
	}

	if s.err != nil {
		piece.To = next
	}

	out[attributesAt] &^= codecMask
	binary.BigEndian.PutUint32(out[countAt:], uint32(count))
	piece.batches, piece.Size = []recordBatch{out}, cap(out)

	return nil
}

// peek returns the next record's size, with that of its length, and its offset within the batch.
func (s *stream) peek() (size int, offsetDelta int64) {
	const longestStart = 3*binary.MaxVarintLen64 + 1

	start, err := s.reader.Peek(longestStart)
	length, bodyAt := varint(start, 0)
	_, deltaAt := varint(start, bodyAt+1)

	offsetDelta, end := varint(start, deltaAt)

	switch {
	case end > len(start) && err != nil:
		s.err = err
	case end > len(start) || length <= 0 || length > unknownSize:
		s.err = errors.New("a record is malformed")
	}

	return bodyAt + int(length), offsetDelta
}

func (s *stream) discard(size int) {
	if s.err == nil {
		_, s.err = s.reader.Discard(size)
	}
}

// openCompressed returns a reader that holds at most about limit bytes.
func openCompressed(data []byte, codec kgo.CompressionCodecType, limit int) (io.Reader, error) {
	switch codec {
	case kgo.CodecGzip:
		return gzip.NewReader(bytes.NewReader(data))
	case kgo.CodecSnappy:
		return &snappyReader{blocks: newSnappyBlocks(data), limit: limit}, nil
	case kgo.CodecLz4:
		return lz4.NewReader(bytes.NewReader(data)), nil
	default:
		return openZstd(data, limit)
	}
}

func openZstd(data []byte, limit int) (io.Reader, error) {
	size, window := zstdSize(data)
	if min(size, window) > limit {
		return nil, errTooLarge
	}

	// At the highest levels, a producer asks for a window of 128 MiB however little it writes.
	if size <= window {
		scratch := takeScratch()
		defer scratch.release()

		whole, err := scratch.decompress(data, kgo.CodecZstd, limit)
		scratch.buffer = nil

		return bytes.NewReader(whole), err
	}

	// With no concurrency the decoder starts no goroutine, and so need not be closed.
	return zstd.NewReader(bytes.NewReader(data),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(max(limit, zstd.MinWindowSize))))
}

type snappyReader struct {
	blocks snappyBlocks
	limit  int
	// unread is the end of the block in buffer.
	buffer, unread []byte
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if len(r.blocks.rest) == 0 {
			return 0, io.EOF
		}

		block := r.blocks.next()

		size, err := s2.DecodedLen(block)
		if err == nil && size > r.limit {
			return 0, errTooLarge
		}

		r.buffer, err = s2.Decode(r.buffer, block)
		if err != nil {
			return 0, err
		}

		r.unread = r.buffer
	}

	n := copy(p, r.unread)
	r.unread = r.unread[n:]

	return n, nil
}
