// Package spill sorts more entries than memory holds.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// Sorter orders entries by their bytes. Add them all, then take them with Next.
// The first failure makes it empty, and Close returns that.
type Sorter struct {
	budget int
	data   []byte
	spans  []span

	// file holds the sorted runs, which end at ends.
	file *os.File
	ends []int64

	reading bool
	runs    runHeap
	last    *run
	err     error
}

type span struct{ from, to uint32 }

const spanBytes = 8

// New returns a sorter that holds about budget bytes, and puts the rest in a temporary file.
func New(budget int) *Sorter { return &Sorter{budget: min(budget, 1<<30)} }

// Add copies an entry. It returns the sorter's first failure.
func (s *Sorter) Add(entry []byte) error {
	if len(s.data)+len(entry)+spanBytes*len(s.spans) > s.budget && len(s.spans) > 0 {
		s.spill()
	}

	if s.err == nil {
		s.spans = append(s.spans, span{uint32(len(s.data)), uint32(len(s.data) + len(entry))})
		s.data = append(s.data, entry...)
	}

	return s.err
}

func (s *Sorter) sort() {
	slices.SortFunc(s.spans, func(a, b span) int { return bytes.Compare(s.data[a.from:a.to], s.data[b.from:b.to]) })
}

func (s *Sorter) fail(err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("sort in a temporary file: %w; set TMPDIR to a folder with room", err)
	}
}

func (s *Sorter) spill() {
	defer func() { s.data, s.spans = s.data[:0], s.spans[:0] }()

	if s.file == nil {
		file, err := os.CreateTemp("", "sinkd-sort-")
		s.fail(err)

		if err != nil {
			return
		}

		// Where an open file can be removed, not even a kill leaves it behind.
		_ = os.Remove(file.Name())
		s.file = file
	}

	s.sort()

	out := bufio.NewWriterSize(s.file, 64<<10)
	for _, at := range s.spans {
		// Flush returns the error of any write.
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(at.to-at.from)))
		_, _ = out.Write(s.data[at.from:at.to])
	}

	s.fail(out.Flush())
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.fail(err)
	s.ends = append(s.ends, end)
}

// Next returns the next entry, which is valid until the next call, or nil after the last.
func (s *Sorter) Next() []byte {
	if !s.reading {
		s.startReading()
	}

	if s.last != nil {
		if s.advance(s.last) {
			heap.Fix(&s.runs, 0)
		} else {
			heap.Pop(&s.runs)
		}

		s.last = nil
	}

	switch {
	case s.err != nil:
		return nil
	case len(s.runs) > 0:
		s.last = s.runs[0]
		return s.last.entry
	case len(s.spans) > 0:
		at := s.spans[0]
		s.spans = s.spans[1:]

		return s.data[at.from:at.to]
	default:
		return nil
	}
}

func (s *Sorter) startReading() {
	s.reading = true

	if s.file == nil {
		s.sort()
		return
	}

	s.spill()
	s.data, s.spans = nil, nil

	var from int64
	for _, end := range s.ends {
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(s.file, from, end-from), min(s.budget/len(s.ends), 64<<10))}
		from = end

		if s.advance(r) {
			s.runs = append(s.runs, r)
		}
	}

	heap.Init(&s.runs)
}

func (s *Sorter) advance(r *run) bool {
	size, err := binary.ReadUvarint(r.in)
	if errors.Is(err, io.EOF) {
		return false
	}

	if err == nil {
		r.entry = slices.Grow(r.entry[:0], int(size))[:size]
		_, err = io.ReadFull(r.in, r.entry)
	}

	s.fail(err)

	return err == nil
}

// Close frees the memory and the file. It may be repeated.
func (s *Sorter) Close() error {
	var err error
	if s.file != nil {
		err = s.file.Close()
		_ = os.Remove(s.file.Name()) // usually gone already
	}

	*s = Sorter{reading: true, err: cmp.Or(s.err, err)}

	return s.err
}

type run struct {
	in    *bufio.Reader
	entry []byte
}

type runHeap []*run

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return bytes.Compare(h[i].entry, h[j].entry) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]

	return last
}
