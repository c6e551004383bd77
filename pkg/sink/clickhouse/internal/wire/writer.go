package wire

import (
	"encoding/binary"
	"io"
	"sync"
)

const (
	bufferSize = 128 << 10
	// directSize is the least that is worth a system call of its own.
	directSize = 32 << 10
	// maxShortString is the longest whose length takes one byte.
	maxShortString = 0x7f
)

// Writer sends a block through one small buffer. It always holds the last
// byte back, so that no server can store a block before its fence has passed.
// The first error sticks, and later writes are dropped.
type Writer struct {
	// Buf holds bytes that are neither sent nor compressed. Callers may append to it within its capacity.
	Buf []byte

	out        io.Writer
	compressor compressor
	// frames holds compressed bytes that are unsent.
	frames []byte
	// content is what Buf holds.
	content Content
	err     error
}

var writers = sync.Pool{New: func() any { return &Writer{Buf: make([]byte, 0, bufferSize)} }}

// WriteBlock sends what write produces, calling fence, unless it is nil, before the last byte. The compressor may be nil.
func WriteBlock(out io.Writer, compressor compressor, write func(*Writer), fence func() error) error {
	w, _ := writers.Get().(*Writer)
	defer func() {
		*w = Writer{Buf: w.Buf[:0], frames: w.frames[:0]}
		writers.Put(w)
	}()

	w.out, w.compressor = out, compressor
	write(w)

	unsent := w.Buf

	if compressor != nil {
		w.compress()
		compressor.begin(Mixed)

		unsent = w.frames
	}

	if fence != nil {
		unsent = w.sendAllButLast(unsent)
		if w.err == nil {
			w.err = fence()
		}
	}

	w.send(unsent)

	return w.err
}

// Expect says what comes next. Anything but Mixed gets frames of its own, which only long columns are worth.
func (w *Writer) Expect(content Content) {
	if w.compressor == nil || content == Mixed && w.content == Mixed {
		return
	}

	w.spill()
	w.content = content
	w.compressor.begin(content)
}

func (w *Writer) send(p []byte) {
	if w.err == nil && len(p) > 0 {
		_, w.err = w.out.Write(p)
	}
}

// sendAllButLast returns the buffer with only its last byte in it.
func (w *Writer) sendAllButLast(buffer []byte) []byte {
	last := len(buffer) - 1
	if last <= 0 {
		return buffer
	}

	w.send(buffer[:last])

	return append(buffer[:0], buffer[last])
}

// compress turns all of Buf into a frame.
func (w *Writer) compress() {
	if w.err == nil && len(w.Buf) > 0 {
		w.frames, w.err = w.compressor.appendFrame(w.frames, w.Buf)
	}

	w.Buf = w.Buf[:0]
}

// spill makes room in Buf.
func (w *Writer) spill() {
	if w.compressor == nil {
		w.Buf = w.sendAllButLast(w.Buf)
		return
	}

	w.compress()

	if len(w.frames) >= bufferSize {
		w.frames = w.sendAllButLast(w.frames)
	}
}

// Reserve makes room in Buf for at least one value of a small size, and returns how many fit.
func (w *Writer) Reserve(size int) int {
	if cap(w.Buf)-len(w.Buf) < size {
		w.spill()
	}

	return (cap(w.Buf) - len(w.Buf)) / size
}

// Raw writes bytes as they are. Long runs go out without being copied.
func (w *Writer) Raw(p []byte) {
	if last := len(p) - 1; last >= directSize && w.compressor == nil {
		w.send(w.Buf)
		w.send(p[:last])
		w.Buf = append(w.Buf[:0], p[last])

		return
	}

	for len(p) > 0 {
		n := min(len(p), w.Reserve(1))
		w.Buf, p = append(w.Buf, p[:n]...), p[n:]
	}
}

// Repeat writes one byte n times.
func (w *Writer) Repeat(b byte, n int) {
	for n > 0 {
		count := min(n, w.Reserve(1))
		start := len(w.Buf)

		w.Buf = w.Buf[:start+count]
		for i := start; i < len(w.Buf); i++ {
			w.Buf[i] = b
		}

		n -= count
	}
}

// Count writes a length or a number of things.
func (w *Writer) Count(n int) {
	w.Reserve(binary.MaxVarintLen64)
	w.Buf = binary.AppendUvarint(w.Buf, uint64(n))
}

// UInt64 writes a number of fixed width.
func (w *Writer) UInt64(n uint64) {
	w.Reserve(8)
	w.Buf = binary.LittleEndian.AppendUint64(w.Buf, n)
}

// String writes bytes after their length.
func (w *Writer) String(p []byte) {
	// A short string stays in one frame, so that the next frame starts with a length.
	w.Reserve(binary.MaxVarintLen64 + min(len(p), maxShortString))
	w.Count(len(p))
	w.Raw(p)
}
