package pqfile

import (
	"encoding/binary"
	"io"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"
)

var magic = []byte("PAR1")

// A File is a Parquet file in the making. It holds the open row group, compressed, and needs
// a place to write only when that ends. It is not safe for concurrent use.
type File struct {
	layout *Layout
	pool   *Pool

	chunks    []chunk // by leaf
	pages     spool
	groupRows int64
	work      pageWork

	// What has been written: the rows of each row group, and a summary for each of its leaves.
	groups    []int64
	summaries []summary
	bounds    []byte
	written   int64
}

// A chunk is one leaf's part of the open row group.
type chunk struct {
	counts
	pages      []extent
	dictionary dictionary
	bounds     bounds
	// The trials outlast the row group.
	indexTrial, plainTrial trial
}

type counts struct{ values, nulls, uncompressed int64 }

// A summary is what the footer says of a chunk.
type summary struct {
	counts
	start, dataStart, end int64
	bounded               bool
	least, greatest       extent // in File.bounds
}

// NewFile returns an empty file.
func NewFile(layout *Layout, pool *Pool) *File { return &File{layout: layout, pool: pool} }

// RowGroup returns the rows of the open row group, and the bytes of its pages.
func (f *File) RowGroup() (rows int64, bytes int) { return f.groupRows, f.pages.size }

// Size returns roughly the bytes that the file would have if it were finished now.
func (f *File) Size() int64 {
	size := f.written + int64(f.pages.size+f.layout.footerBytes)
	for i := range f.chunks {
		size += int64(len(f.chunks[i].dictionary.plain) / 2)
	}

	return size
}

// Memory returns the bytes that the file holds.
func (f *File) Memory() int {
	size := int(unsafe.Sizeof(*f)) + len(f.pages.blocks)*blockSize + footprint(f.pages.blocks) +
		footprint(f.chunks) + footprint(f.summaries) + cap(f.bounds)
	for i := range f.chunks {
		c := &f.chunks[i]
		size += footprint(c.pages) + c.dictionary.memory() + cap(c.bounds.least) + cap(c.bounds.greatest)
	}

	return size
}

// FileOverhead returns roughly the Memory of a file with one small page.
func (l *Layout) FileOverhead() int {
	const pageHeaderAndBounds = 80
	return blockSize + len(l.leaves)*(int(unsafe.Sizeof(chunk{}))+pageHeaderAndBounds)
}

func footprint[T any](s []T) int {
	var element T
	return cap(s) * int(unsafe.Sizeof(element))
}

// EndRowGroup writes the open row group. After an error the file can only be Reset.
func (f *File) EndRowGroup(w io.Writer) error {
	_, err := f.write(w, false)
	return err
}

// Finish writes the rest of the file, and returns its size.
func (f *File) Finish(w io.Writer) (size int64, err error) { return f.write(w, true) }

func (f *File) write(w io.Writer, footer bool) (int64, error) {
	e := f.pool.takeEncoder()
	defer f.pool.giveEncoder(e)

	e.out.start(w, f.written)

	if f.written == 0 {
		e.out.write(magic)
	}

	if f.groupRows > 0 {
		f.summaries = slices.Grow(f.summaries, len(f.chunks))
		for i := range f.chunks {
			f.summaries = append(f.summaries, f.writeChunk(e, &f.chunks[i], &f.layout.leaves[i]))
		}

		f.groups = append(f.groups, f.groupRows)
		f.resetRowGroup()
	}

	if footer {
		f.writeFooter(e)
	}

	f.written = e.out.offset

	return f.written, e.out.flush()
}

func (f *File) writeChunk(e *encoder, c *chunk, l *leaf) summary {
	s := summary{start: e.out.offset}

	if len(c.dictionary.entries) > 0 {
		c.bounds.include(&l.encoding, c.dictionary.plain)
		header, body := e.dictionaryPage(c)
		e.out.write(header)
		e.out.write(body)
	}

	s.dataStart = e.out.offset

	for _, page := range c.pages {
		f.pages.copyTo(&e.out, page)
	}

	s.counts, s.end = c.counts, e.out.offset

	s.bounded = c.bounds.known()
	if s.bounded {
		s.least, s.greatest = f.keepBound(c.bounds.least), f.keepBound(c.bounds.greatest)
	}

	return s
}

func (f *File) keepBound(value []byte) extent {
	if f.bounds == nil {
		f.bounds = []byte{} // a nil bound would be left out, and an empty one must not be
	}

	f.bounds = append(f.bounds, value...)
	return extent{len(f.bounds) - len(value), len(f.bounds)}
}

var (
	plainEncodings      = []format.Encoding{format.Plain, format.RLE}
	dictionaryEncodings = []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}
)

func (f *File) writeFooter(e *encoder) {
	l := f.layout
	e.footer = format.FileMetaData{
		Version: 1, Schema: l.elements, RowGroups: e.footer.RowGroups[:0],
		KeyValueMetadata: l.metadata, CreatedBy: createdBy, ColumnOrders: l.orders,
	}

	e.chunks = slices.Grow(e.chunks[:0], len(f.summaries))
	for i, rows := range f.groups {
		summaries := f.summaries[i*len(l.leaves):][:len(l.leaves)]
		group := format.RowGroup{NumRows: rows, FileOffset: summaries[0].start, Ordinal: int16(i)}
		for j := range summaries {
			s := &summaries[j]
			e.chunks = append(e.chunks, format.ColumnChunk{MetaData: f.describe(s, &l.leaves[j])})
			group.TotalByteSize += s.uncompressed
			group.TotalCompressedSize += s.end - s.start
		}

		group.Columns = e.chunks[i*len(l.leaves):]
		e.footer.RowGroups = append(e.footer.RowGroups, group)
		e.footer.NumRows += rows
	}

	e.serialized.Reset()
	must(e.thrift.Encode(&e.footer))
	e.out.write(e.serialized.Bytes())
	e.body = binary.LittleEndian.AppendUint32(e.body[:0], uint32(e.serialized.Len()))
	e.out.write(e.body)
	e.out.write(magic)
}

// createdBy has the shape that parquet-java must parse before it trusts the bounds of byte arrays.
const createdBy = "sinkd version 1.0.0 (build pqfile)"

func (f *File) describe(s *summary, l *leaf) format.ColumnMetaData {
	meta := format.ColumnMetaData{
		Type: l.physical, Encoding: plainEncodings, PathInSchema: l.path, Codec: f.pool.codec, NumValues: s.values,
		TotalUncompressedSize: s.uncompressed, TotalCompressedSize: s.end - s.start, DataPageOffset: s.dataStart,
		Statistics: format.Statistics{NullCount: s.nulls},
	}

	if s.dataStart > s.start {
		meta.Encoding, meta.DictionaryPageOffset = dictionaryEncodings, s.start
	}

	if s.bounded {
		meta.Statistics.MinValue, meta.Statistics.MaxValue = f.bounds[s.least.from:s.least.to], f.bounds[s.greatest.from:s.greatest.to]
	}

	return meta
}

func (f *File) resetRowGroup() {
	f.pages.release(f.pool)
	f.groupRows = 0

	for i := range f.chunks {
		c := &f.chunks[i]
		c.counts, c.pages = counts{}, c.pages[:0]
		c.dictionary.reset()
		c.bounds.reset()
	}
}

// Reset empties the file for use as another.
func (f *File) Reset() {
	f.resetRowGroup()
	f.groups, f.summaries, f.bounds, f.written = f.groups[:0], f.summaries[:0], f.bounds[:0], 0
}
