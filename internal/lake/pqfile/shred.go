package pqfile

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A page gathers one leaf's levels and plain values.
type page struct {
	leaf                     *leaf
	repetitions, definitions []uint8
	values                   []byte
	nulls                    int
}

// count returns the number of values, which leaves out nulls.
func (p *page) count() int { return len(p.definitions) - p.nulls }

// stride returns the size that each value has if they all have the same, and may return any other number if they do not.
func (p *page) stride() int {
	if p.count() == 0 || p.leaf.physical == format.Boolean { // those are packed into bits
		return 0
	}

	return len(p.values) / p.count()
}

func (p *page) gather(l *leaf, runs []batch.Rows) {
	*p = page{leaf: l, repetitions: p.repetitions[:0], definitions: p.definitions[:0], values: p.values[:0]}
	for _, run := range runs {
		column := &run.Batch.Columns[l.column]
		switch {
		case run.Len() == 0:
		case column.Len == 0:
			p.addAbsent(run)
		case l.role == "" || !slices.Contains(column.Marks, batch.Absent):
			p.shred(l.steps, column, run.From, run.To, 0, 0)
		default:
			for i := run.From; i < run.To; i++ {
				if column.Mark(i) == batch.Absent {
					p.addAbsent(batch.Rows{Batch: run.Batch, From: i, To: i + 1})
				} else {
					p.shred(l.steps, column, i, i+1, 0, 0)
				}
			}
		}
	}
}

// shred adds the slots [from, to) of c. The first has repetition level first, and the others later.
func (p *page) shred(steps []step, c *batch.Column, from, to int, first, later uint8) {
	here := &steps[0]
	for from < to {
		end, present := to, true
		if len(c.Marks) > 0 && !here.required {
			present = c.Marks[from] == batch.Present
			for end = from + 1; end < to && (c.Marks[end] == batch.Present) == present; {
				end++
			}
		}

		switch {
		case !present:
			p.addNulls(end-from, here.definition-1, first, later)
		case len(steps) == 1:
			p.addLevels(end-from, here.definition, first, later)
			p.addValues(c, from, end)
		case here.repetition == 0:
			p.shred(steps[1:], &c.Children[here.child], from, end, first, later)
		case len(steps) == 2 && len(c.Children[here.child].Marks) == 0:
			p.addFlatLists(steps, c, from, end, first, later)
		default:
			for i := from; i < end; i, first = i+1, later {
				start, stop := c.Start(i), int(c.Ends[i])
				if start == stop {
					p.addNulls(1, here.definition, first, later)
				} else {
					p.shred(steps[1:], &c.Children[here.child], start, stop, first, here.repetition)
				}
			}
		}

		from, first = end, later
	}
}

// addFlatLists is shred for lists that are all present, and whose elements are leaves and all present too.
func (p *page) addFlatLists(steps []step, c *batch.Column, from, to int, first, later uint8) {
	list, element := &steps[0], &steps[1]

	start, at := c.Start(from), len(p.definitions)

	if start < c.Start(to) {
		p.addValues(&c.Children[list.child], start, c.Start(to))
	}

	// Every entry is first given the levels of a later element. There is room for each list to be empty as well.
	p.addLevels(c.Start(to)-start+to-from, element.definition, list.repetition, list.repetition)

	for _, end := range c.Ends[from:to] {
		length, definition := int(end)-start, element.definition
		if length == 0 {
			definition = list.definition
		}

		p.repetitions[at], p.definitions[at] = first, definition
		p.nulls += 1 - min(length, 1)
		at, start, first = at+max(length, 1), int(end), later
	}

	p.repetitions, p.definitions = p.repetitions[:at], p.definitions[:at]
}

func (p *page) addNulls(n int, definition, first, later uint8) {
	p.addLevels(n, definition, first, later)
	p.nulls += n
}

func (p *page) addLevels(n int, definition, first, later uint8) {
	p.definitions = appendRepeated(p.definitions, definition, n)
	if p.leaf.maxRepetition > 0 {
		p.repetitions = appendRepeated(append(p.repetitions, first), later, n-1)
	}
}

func appendRepeated(dst []uint8, level uint8, n int) []uint8 {
	const short = 16

	start := len(dst)

	for range min(n, short) {
		dst = append(dst, level)
	}

	return doubleUpTo(dst, start, n)
}

// repeatLast makes n values of the one that ends dst, and begins at start.
func repeatLast(dst []byte, start, n int) []byte { return doubleUpTo(dst, start, n*(len(dst)-start)) }

// doubleUpTo repeats dst[start:] until it has size bytes.
func doubleUpTo(dst []byte, start, size int) []byte {
	for done := len(dst) - start; done < size; done *= 2 {
		dst = append(dst, dst[start:start+min(done, size-done)]...)
	}

	return dst
}

func (p *page) addValues(c *batch.Column, from, to int) {
	switch width := p.leaf.batchWidth; {
	case p.leaf.convert != nil:
		p.values = p.leaf.convert(p.values, c.Data[from*width:to*width])
	case width > 0:
		p.values = append(p.values, c.Data[from*width:to*width]...)
	default:
		p.values = appendByteArrays(p.values, c, from, to)
	}
}

func appendByteArrays(dst []byte, c *batch.Column, from, to int) []byte {
	// A short value is copied with the bytes after it, since a copy of fixed size needs no call. The next value overwrites the excess.
	type short = [32]byte

	data, start, at := c.Data[:c.Start(to)], c.Start(from), len(dst)
	size := at + len(data) - start + lengthBytes*(to-from)

	dst = slices.Grow(dst, size-at+len(short{}))[:size+len(short{})]

	for _, end := range c.Ends[from:to] {
		length, rest := int(end)-start, data[start:]
		binary.LittleEndian.PutUint32(dst[at:], uint32(length))

		at += lengthBytes

		if length <= len(short{}) && len(rest) >= len(short{}) {
			value := *(*short)(rest)
			*(*short)(dst[at:]) = value
		} else {
			copy(dst[at:], rest[:length])
		}

		at, start = at+length, int(end)
	}

	return dst[:size]
}

// addAbsent adds rows that give the column no value: their place in Kafka if that is its role, else null.
func (p *page) addAbsent(run batch.Rows) {
	l, b := p.leaf, run.Batch
	integer := (l.typ.Kind == schema.Int || l.typ.Kind == schema.UInt) && l.plainWidth > 0
	switch {
	case l.role == "" || len(l.steps) > 1:
		p.addNulls(run.Len(), 0, 0, 0)
	case l.role == schema.RoleTopic && l.typ.Kind == schema.String:
		p.addLevels(run.Len(), 1, 0, 0)
		start := len(p.values)
		p.values = repeatLast(appendByteArray(p.values, b.Topic), start, run.Len())
	case l.role == schema.RolePartition && integer:
		p.addLevels(run.Len(), 1, 0, 0)
		start := len(p.values)
		p.addInteger(int64(b.Partition))
		p.values = repeatLast(p.values, start, run.Len())
	case l.role == schema.RoleOffset && integer:
		p.addLevels(run.Len(), 1, 0, 0)
		for _, offset := range b.Offsets[run.From:run.To] {
			p.addInteger(offset)
		}
	case l.role == schema.RoleTimestamp && (l.typ.Kind == schema.DateTime || l.typ.Kind == schema.DateTime64):
		p.addTimestamps(b.Timestamps[run.From:run.To])
	default:
		p.addNulls(run.Len(), 0, 0, 0)
	}
}

func (p *page) addInteger(v int64) {
	if p.leaf.plainWidth == 4 {
		p.values = binary.LittleEndian.AppendUint32(p.values, uint32(v))
	} else {
		p.values = binary.LittleEndian.AppendUint64(p.values, uint64(v))
	}
}

func (p *page) addTimestamps(millis []int64) {
	scale := p.leaf.typ.Scale
	tick, perMilli := int64(math.Pow10(max(3-scale, 0))), int64(math.Pow10(max(scale-1, 0)/3*3))

	latest := math.MaxInt64 / perMilli
	for _, ms := range millis {
		if ms < 0 || ms > latest { // Kafka gives -1 for a record without one
			p.addNulls(1, 0, 0, 0)
			continue
		}

		if tick > 1 {
			ms -= ms % tick
		}

		p.definitions = append(p.definitions, 1)
		p.addInteger(ms * perMilli)
	}
}
