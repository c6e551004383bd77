package batch

import (
	"math/bits"
	"sync"
	"unsafe"
)

// A slab is the one allocation behind all buffers of a batch. Slabs are pooled
// by size rather than by schema, so every table shares them.
type slab struct {
	words []uint64
	used  int
	class int
}

// Eight size classes to each doubling waste at most an eighth of a slab.
const classSteps = 8

var slabPools [64 * classSteps]sync.Pool

func newSlab(size int) *slab {
	words := max(size/8, 64)
	shift := bits.Len(uint(words)) - bits.Len(classSteps)
	steps := words>>shift + 1

	class := shift*classSteps + steps
	if s, ok := slabPools[class].Get().(*slab); ok {
		s.used = 0
		return s
	}

	return &slab{words: make([]uint64, steps<<shift), class: class}
}

func (s *slab) recycle() { slabPools[s.class].Put(s) }

type plain interface{ ~uint8 | ~uint32 | ~int64 }

// footprint is the room that values take in a slab, which keeps each buffer aligned.
func footprint[T plain](values []T) int {
	var one T
	return (len(values)*int(unsafe.Sizeof(one)) + 7) &^ 7
}

func place[T plain](s *slab, values []T) []T {
	if len(values) == 0 {
		return nil
	}

	room := s.words[s.used : s.used+footprint(values)/8]
	s.used += len(room)
	placed := unsafe.Slice((*T)(unsafe.Pointer(&room[0])), len(values))
	copy(placed, values)

	return placed
}
