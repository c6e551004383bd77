package listing

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"sort"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
)

// Entries and text live in fixed blocks: a growing slice would waste a quarter, and copy itself.
const (
	recordsPerBlock = 1024
	textBlock       = math.MaxUint16
)

// Sorted yields files in the byte order of their paths, having first read them all.
func Sorted(files iter.Seq2[storage.Entry, error]) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		var t table
		for e, err := range files {
			if err == nil {
				err = t.add(e)
			}

			if err != nil {
				yield(storage.Entry{}, err)
				return
			}
		}

		sort.Sort(&t)

		for i := range t.count {
			if !yield(t.entry(i), nil) {
				return
			}
		}
	}
}

// A record is one file in 40 bytes, with no pointer for the collector to follow.
type record struct {
	size, seconds int64
	folder, name  span // the folder ends in its slash
	nanos         int32
	access        uint32
}

// A span is a piece of a table's text.
type span struct {
	block      uint32
	start, end uint16
}

type access struct {
	owner, group string
	perm         fs.FileMode
}

type table struct {
	count   int
	records []*[recordsPerBlock]record
	text    [][]byte

	// open holds the last file's folder, and those above it that have files. A listing never
	// returns to any other folder, so each is stored once with no index of them all.
	open []span

	accesses    []access
	accessIndex map[access]uint32
}

func (t *table) add(e storage.Entry) error {
	if len(e.Path) > textBlock {
		return fmt.Errorf("cannot sort a path of %d bytes: list without sorting", len(e.Path))
	}

	a := access{e.Owner, e.Group, e.Perm}
	id, ok := t.accessIndex[a]
	if !ok {
		if t.accessIndex == nil {
			t.accessIndex = map[access]uint32{}
		}

		id = uint32(len(t.accesses))
		t.accessIndex[a] = id
		t.accesses = append(t.accesses, a)
	}

	if t.count%recordsPerBlock == 0 {
		t.records = append(t.records, new([recordsPerBlock]record))
	}

	cut := strings.LastIndexByte(e.Path, '/') + 1
	*t.at(t.count) = record{
		size: e.Size, seconds: e.ModTime.Unix(), nanos: int32(e.ModTime.Nanosecond()),
		folder: t.folder(e.Path[:cut]), name: t.store(e.Path[cut:]), access: id,
	}

	t.count++

	return nil
}

func (t *table) folder(path string) span {
	for ; len(t.open) > 0; t.open = t.open[:len(t.open)-1] {
		last := t.open[len(t.open)-1]
		if known := t.bytes(last); len(known) <= len(path) && string(known) == path[:len(known)] {
			if len(known) == len(path) {
				return last
			}

			break
		}
	}

	t.open = append(t.open, t.store(path))
	return t.open[len(t.open)-1]
}

func (t *table) store(text string) span {
	last := len(t.text) - 1
	if last < 0 || len(t.text[last])+len(text) > textBlock {
		t.text = append(t.text, make([]byte, 0, textBlock))
		last++
	}

	start := len(t.text[last])
	t.text[last] = append(t.text[last], text...)

	return span{uint32(last), uint16(start), uint16(start + len(text))}
}

func (t *table) bytes(s span) []byte { return t.text[s.block][s.start:s.end] }
func (t *table) at(i int) *record    { return &t.records[i/recordsPerBlock][i%recordsPerBlock] }

func (t *table) entry(i int) storage.Entry {
	r := t.at(i)
	a := t.accesses[r.access]

	return storage.Entry{
		Path: string(t.bytes(r.folder)) + string(t.bytes(r.name)), Size: r.size,
		ModTime: time.Unix(r.seconds, int64(r.nanos)), Owner: a.owner, Group: a.group, Perm: a.perm,
	}
}

func (t *table) Len() int      { return t.count }
func (t *table) Swap(i, j int) { *t.at(i), *t.at(j) = *t.at(j), *t.at(i) }

func (t *table) Less(i, j int) bool {
	a, b := t.at(i), t.at(j)
	if a.folder == b.folder {
		return bytes.Compare(t.bytes(a.name), t.bytes(b.name)) < 0
	}

	return compareJoined(t.bytes(a.folder), t.bytes(a.name), t.bytes(b.folder), t.bytes(b.name)) < 0
}

// compareJoined compares a+aRest with b+bRest, joining neither.
func compareJoined(a, aRest, b, bRest []byte) int {
	for {
		if len(a) == 0 {
			a, aRest = aRest, nil
		}

		if len(b) == 0 {
			b, bRest = bRest, nil
		}

		n := min(len(a), len(b))
		if n == 0 {
			return cmp.Compare(len(a), len(b))
		}

		if order := bytes.Compare(a[:n], b[:n]); order != 0 {
			return order
		}

		a, b = a[n:], b[n:]
	}
}
