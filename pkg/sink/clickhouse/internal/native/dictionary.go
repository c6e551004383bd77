package native

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// The flags of a dictionary that serves one block. The low byte gives the width of its indexes.
const ownKeys = 1<<9 | 1<<10

// dictionary numbers the distinct values of a LowCardinality column. Doing so
// here spares the server a string and a hash for each row.
type dictionary struct {
	// keys point into the batches. The first stands for NULL, and is never looked up.
	keys [][]byte
	// table is open addressing into keys; zero is free.
	table []uint32
	// recent spares most rows the hash: it has the last key seen of each length and ends.
	recent  [256]uint32
	indexes []uint32
	seed    maphash.Seed
}

var dictionaries = sync.Pool{New: func() any { return &dictionary{seed: maphash.MakeSeed()} }}

func writeDictionary(w *wire.Writer, t *schema.Type, slots runs) {
	d, _ := dictionaries.Get().(*dictionary)
	defer func() {
		clear(d.keys)
		dictionaries.Put(d)
	}()

	width := t.Width()
	d.keys, d.indexes, d.recent = append(d.keys[:0], make([]byte, width)), d.indexes[:0], [256]uint32{}
	d.resize(64)

	d.indexes = slices.Grow(d.indexes, countSlots(slots))

	for r := range slots {
		d.add(r, width, t.Nullable)
	}

	if len(d.indexes) == 0 {
		return
	}

	shift := 0
	for uint64(len(d.keys)) > 1<<(8<<shift) {
		shift++
	}

	w.UInt64(ownKeys | uint64(shift))
	w.UInt64(uint64(len(d.keys)))

	for _, key := range d.keys {
		switch t.Kind {
		case schema.String:
			w.String(key)
		case schema.UUID:
			writeUUIDs(w, key)
		default:
			w.Raw(key)
		}
	}

	w.UInt64(uint64(len(d.indexes)))
	writeIndexes(w, d.indexes, 1<<shift)
}

func (d *dictionary) add(r run, width int, nullable bool) {
	for i := r.from; i < r.to; i++ {
		var index uint32
		switch {
		case nullable && (r.Column == nil || r.Mark(i) != batch.Present):
		case r.Column == nil:
			index = d.indexOf(d.keys[0])
		case width == 0:
			index = d.indexOf(r.Bytes(i))
		default:
			index = d.indexOf(r.Data[i*width : (i+1)*width])
		}

		d.indexes = append(d.indexes, index)
	}
}

func (d *dictionary) indexOf(key []byte) uint32 {
	hint := byte(len(key))
	if len(key) > 0 {
		hint += 31*key[0] + 7*key[len(key)-1]
	}

	if index := d.recent[hint]; index != 0 && bytes.Equal(d.keys[index], key) {
		return index
	}

	slot := d.find(key)
	if *slot == 0 {
		*slot = uint32(len(d.keys))
		d.keys = append(d.keys, key)
	}

	d.recent[hint] = *slot

	if 2*len(d.keys) > len(d.table) {
		d.resize(4 * len(d.table))
	}

	return d.recent[hint]
}

func (d *dictionary) find(key []byte) *uint32 {
	for i := maphash.Bytes(d.seed, key); ; i++ {
		if slot := &d.table[i&uint64(len(d.table)-1)]; *slot == 0 || bytes.Equal(d.keys[*slot], key) {
			return slot
		}
	}
}

func (d *dictionary) resize(size int) {
	d.table = append(d.table[:0], make([]uint32, size)...)
	for i := 1; i < len(d.keys); i++ {
		*d.find(d.keys[i]) = uint32(i)
	}
}

func writeIndexes(w *wire.Writer, indexes []uint32, width int) {
	for len(indexes) > 0 {
		n := min(len(indexes), w.Reserve(width))
		buf := w.Buf
		for _, index := range indexes[:n] {
			switch width {
			case 1:
				buf = append(buf, byte(index))
			case 2:
				buf = binary.LittleEndian.AppendUint16(buf, uint16(index))
			default:
				buf = binary.LittleEndian.AppendUint32(buf, index)
			}
		}

		w.Buf, indexes = buf, indexes[n:]
	}
}
