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

// sortByPath yields files in the byte order of their paths, having first read them all.
func sortByPath(files iter.Seq2[storage.Entry, error]) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		var l fileList
		for e, err := range files {
			if err == nil {
				err = l.add(e)
			}

			if err != nil {
				yield(storage.Entry{}, err)
				return
			}
		}

		sort.Sort(&l)

		for i := range l.count {
			if !yield(l.entry(i), nil) {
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

// A span is a piece of a fileList's text.
type span struct {
	block      uint32
	start, end uint16
}

type access struct {
	owner, group string
	perm         fs.FileMode
}

type fileList struct {
	count   int
	records []*[recordsPerBlock]record
	text    [][]byte

	// open holds the last file's folder, and those above it that have files. A listing never
	// returns to any other folder, so each is stored once with no index of them all.
	open []span

	accesses    []access
	accessIndex map[access]uint32
}

func (l *fileList) add(e storage.Entry) error {
	if len(e.Path) > textBlock {
		return fmt.Errorf("cannot sort a path of %d bytes: list without sorting", len(e.Path))
	}

	a := access{e.Owner, e.Group, e.Perm}
	id, ok := l.accessIndex[a]
	if !ok {
		if l.accessIndex == nil {
			l.accessIndex = map[access]uint32{}
		}

		id = uint32(len(l.accesses))
		l.accessIndex[a] = id
		l.accesses = append(l.accesses, a)
	}

	if l.count%recordsPerBlock == 0 {
		l.records = append(l.records, new([recordsPerBlock]record))
	}

	cut := strings.LastIndexByte(e.Path, '/') + 1
	*l.at(l.count) = record{
		size: e.Size, seconds: e.ModTime.Unix(), nanos: int32(e.ModTime.Nanosecond()),
		folder: l.folder(e.Path[:cut]), name: l.store(e.Path[cut:]), access: id,
	}

	l.count++

	return nil
}

func (l *fileList) folder(path string) span {
	for ; len(l.open) > 0; l.open = l.open[:len(l.open)-1] {
		last := l.open[len(l.open)-1]
		if known := l.bytes(last); len(known) <= len(path) && string(known) == path[:len(known)] {
			if len(known) == len(path) {
				return last
			}

			break
		}
	}

	l.open = append(l.open, l.store(path))
	return l.open[len(l.open)-1]
}

func (l *fileList) store(text string) span {
	last := len(l.text) - 1
	if last < 0 || len(l.text[last])+len(text) > textBlock {
		l.text = append(l.text, make([]byte, 0, textBlock))
		last++
	}

	start := len(l.text[last])
	l.text[last] = append(l.text[last], text...)

	return span{uint32(last), uint16(start), uint16(start + len(text))}
}

func (l *fileList) bytes(s span) []byte { return l.text[s.block][s.start:s.end] }
func (l *fileList) at(i int) *record    { return &l.records[i/recordsPerBlock][i%recordsPerBlock] }

func (l *fileList) entry(i int) storage.Entry {
	r := l.at(i)
	a := l.accesses[r.access]

	return storage.Entry{
		Path: string(l.bytes(r.folder)) + string(l.bytes(r.name)), Size: r.size,
		ModTime: time.Unix(r.seconds, int64(r.nanos)), Owner: a.owner, Group: a.group, Perm: a.perm,
	}
}

func (l *fileList) Len() int      { return l.count }
func (l *fileList) Swap(i, j int) { *l.at(i), *l.at(j) = *l.at(j), *l.at(i) }

func (l *fileList) Less(i, j int) bool {
	a, b := l.at(i), l.at(j)
	if a.folder == b.folder {
		return bytes.Compare(l.bytes(a.name), l.bytes(b.name)) < 0
	}

	return compareJoined(l.bytes(a.folder), l.bytes(a.name), l.bytes(b.folder), l.bytes(b.name)) < 0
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
