package wire

import (
	"encoding/binary"
	"io"
	"sync"

	"github.com/ClickHouse/ch-go/compress"
)

const (
	bufferSize = 128 << 10
	// directSize is the least that is worth a system call of its own.
	directSize = 32 << 10
)

// Writer sends a block through one small buffer. It always holds the last
// byte back, so that no server can store a block before its fence has passed.
// The first error sticks, and later writes are dropped.
type Writer struct {
	// Buf holds unsent bytes. Callers may append to it within its capacity.
	Buf []byte

	out        io.Writer
	compressor *compress.Writer
	err        error
}

var writers = sync.Pool{New: func() any { return &Writer{Buf: make([]byte, 0, bufferSize)} }}

// WriteBlock sends what write produces, calling fence, unless it is nil, before the last byte.
func WriteBlock(out io.Writer, compressor *compress.Writer, write func(*Writer), fence func() error) error {
	w, _ := writers.Get().(*Writer)
	defer func() {
		*w = Writer{Buf: w.Buf[:0]}
		writers.Put(w)
	}()

	w.out, w.compressor = out, compressor
	write(w)

	if fence != nil {
		w.spill()
		if w.err == nil {
			w.err = fence()
		}
	}

	w.send(w.Buf)

	return w.err
}

func (w *Writer) send(p []byte) {
	if w.err != nil || len(p) == 0 {
		return
	}

	if w.compressor != nil {
		w.err = w.compressor.Compress(p)
		if w.err != nil {
			return
		}

		p = w.compressor.Data
	}

	_, w.err = w.out.Write(p)
}

func (w *Writer) spill() {
	if last := len(w.Buf) - 1; last > 0 {
		w.send(w.Buf[:last])
		w.Buf = append(w.Buf[:0], w.Buf[last])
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
	w.Count(len(p))
	w.Raw(p)
}
