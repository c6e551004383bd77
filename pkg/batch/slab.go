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
	// columns are those of the batch, at every depth.
	columns []Column
}

// With eight size classes to each doubling, each is at most an eighth larger than the last.
const classSteps = 8

// classesTried keeps each class from growing to the most that it has ever needed, while its neighbours lie idle.
const classesTried = 3

var slabPools [64 * classSteps]sync.Pool

func newSlab(size int) *slab {
	words := max(size/8, 64)
	shift := bits.Len(uint(words)) - bits.Len(classSteps)
	steps := words>>shift + 1

	class := shift*classSteps + steps
	for i := range classesTried {
		if s, ok := slabPools[class+i].Get().(*slab); ok {
			s.used, s.columns = 0, s.columns[:0]
			return s
		}
	}

	dropIdleSlabNear(class)

	return &slab{words: make([]uint64, steps<<shift), class: class}
}

// dropIdleSlabNear keeps slabs from piling up in the classes that batches have drifted away from.
func dropIdleSlabNear(class int) {
	for i := range classSteps {
		if slabPools[class-1-i].Get() != nil || slabPools[class+classesTried+i].Get() != nil {
			return
		}
	}
}

func (s *slab) recycle() { slabPools[s.class].Put(s) }

// newColumns returns n empty columns. If the slab's have to move, those that were returned before stay where they are.
func (s *slab) newColumns(n int) []Column {
	start := len(s.columns)
	s.columns = appendZeros(s.columns, n)

	return s.columns[start : start+n : start+n]
}

type plain interface{ ~uint8 | ~uint32 | ~int64 }

// aligned rounds bytes up to the room that they take in a slab, which keeps each buffer aligned.
func aligned(bytes int) int { return (bytes + 7) &^ 7 }

func footprint[T plain](values []T) int {
	var one T
	return aligned(len(values) * int(unsafe.Sizeof(one)))
}

// reserve returns room for n values, which is not cleared.
func reserve[T plain](s *slab, n int) []T {
	if n == 0 {
		return nil
	}

	var one T
	room := s.words[s.used : s.used+aligned(n*int(unsafe.Sizeof(one)))/8]
	s.used += len(room)

	return unsafe.Slice((*T)(unsafe.Pointer(&room[0])), n)
}

func place[T plain](s *slab, values []T) []T {
	placed := reserve[T](s, len(values))
	copy(placed, values)

	return placed
}
