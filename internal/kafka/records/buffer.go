package records

import "sync/atomic"

// Buffer holds the answer to one fetch. It is used for another once all who hold it have released it.
// If one of them never does, the collector frees it instead.
type Buffer struct {
	Bytes   []byte
	holders atomic.Int32
}

// minReusedBytes keeps the answers of quiet topics from evicting the buffers of busy ones.
const minReusedBytes = 256 << 10

// idleBuffers has room for all that a pipeline reads ahead, which it may release at once.
var idleBuffers = make(chan *Buffer, 4)

// NewBuffer returns one that the caller holds. Its bytes are not cleared.
func NewBuffer(size int) *Buffer {
	b := idleBufferFor(size)
	if b == nil {
		// Full answers differ by a batch or so.
		b = &Buffer{Bytes: make([]byte, size+size/4)}
	}

	b.Bytes = b.Bytes[:size]
	b.holders.Store(1)

	return b
}

// idleBufferFor drops a buffer that is too small, or much larger than the memory that its segments would be charged for.
func idleBufferFor(size int) *Buffer {
	if size < minReusedBytes {
		return nil
	}

	select {
	case b := <-idleBuffers:
		if size <= cap(b.Bytes) && cap(b.Bytes) <= size+size*2/3 {
			return b
		}
	default:
	}

	return nil
}

// Share makes holders of segments that were split from the buffer, which may be nil.
func (b *Buffer) Share(segments []Segment) {
	if b == nil {
		return
	}

	b.holders.Add(int32(len(segments)))

	for i := range segments {
		segments[i].buffer = b
	}
}

// Release ends one hold on a buffer, which may be nil.
func (b *Buffer) Release() {
	if b == nil || b.holders.Add(-1) > 0 || len(b.Bytes) < minReusedBytes {
		return
	}

	select {
	case idleBuffers <- b:
	default:
	}
}

// Release says that neither the segment nor any copy of it will be read or released again.
func (s *Segment) Release() { s.buffer.Release() }
