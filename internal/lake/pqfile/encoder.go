package pqfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// An encoder is the scratch space for one page, or one footer, at a time.
type encoder struct {
	pool       *Pool
	compressor func([]byte) []byte
	frames     frameWriter
	page       page
	indexes    []int32
	rle        rle.Encoding
	runs       []byte
	body       []byte

	protocol   thrift.CompactProtocol
	thrift     *thrift.Encoder
	serialized bytes.Buffer
	header     format.PageHeader
	footer     format.FileMetaData
	chunks     []format.ColumnChunk

	out output
}

func newEncoder(pool *Pool) *encoder {
	e := &encoder{pool: pool}
	e.thrift = thrift.NewEncoder(e.protocol.NewWriter(&e.serialized))

	return e
}

// dataPage encodes the page that was gathered. Its results are valid until the next page.
func (e *encoder) dataPage(c *chunk) (header, body []byte) {
	p := &e.page
	e.body = e.body[:0]

	if p.leaf.maxRepetition > 0 {
		e.addLevels(p.repetitions, p.leaf.maxRepetition)
	}

	if p.leaf.maxDefinition > 0 {
		e.addLevels(p.definitions, p.leaf.maxDefinition)
	}

	encoding := format.RLEDictionary
	if e.addIndexes(&c.dictionary) {
		body = e.compressPage(&c.indexTrial, 0)
	} else {
		e.addPlain(&c.bounds)
		encoding, body = format.Plain, e.compressPage(&c.plainTrial, p.stride())
	}

	e.header = format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(len(p.definitions)), Encoding: encoding,
		DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(p.nulls)},
	})}

	c.values += int64(len(p.definitions))
	c.nulls += int64(p.nulls)

	return e.finishHeader(c, len(e.body), body), body
}

func (e *encoder) addLevels(levels []uint8, highest uint8) {
	var err error
	e.rle.BitWidth = bits.Len8(highest)
	e.runs, err = e.rle.EncodeLevels(e.runs, levels)
	must(err)
	e.body = append(binary.LittleEndian.AppendUint32(e.body, uint32(len(e.runs))), e.runs...)
}

func (e *encoder) addPlain(b *bounds) {
	l, plain := e.page.leaf, e.page.values
	b.include(&l.encoding, plain)

	if l.physical == format.Boolean {
		plain = packBooleans(plain)
	}

	e.body = append(e.body, plain...)
}

// minLargePage is the fewest values for which more than the plain way pays. Smaller pages mean that many files share the memory.
const minLargePage = 1024

// addIndexes adds the page's values as their numbers in the dictionary, if it takes them. A codec has far less to do with those.
// Values of a fixed length get no dictionary, as in parquet-java, whose files all readers are tested with.
func (e *encoder) addIndexes(d *dictionary) bool {
	p, count := &e.page, e.page.count()

	switch p.leaf.physical {
	case format.ByteArray:
	case format.Int32, format.Int64, format.Float, format.Double:
		d.closed = d.closed || d.indexed == 0 && len(p.definitions) < minLargePage
	default:
		return false
	}

	if d.closed || count == 0 {
		return false
	}

	e.indexes, p.values = slices.Grow(e.indexes[:0], count)[:count], slices.Grow(p.values, keyBytes)
	if !d.index(e.indexes, p.values, p.leaf.plainWidth) {
		return false
	}

	var err error
	e.rle.BitWidth = max(bits.Len(uint(len(d.entries)-1)), 1)
	e.runs, err = e.rle.EncodeInt32(e.runs, e.indexes)
	must(err)
	e.body = append(append(e.body, byte(e.rle.BitWidth)), e.runs...)

	return true
}

func (e *encoder) dictionaryPage(c *chunk) (header, body []byte) {
	e.header = format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{
		NumValues: int32(len(c.dictionary.entries)), Encoding: format.Plain,
	})}

	body = e.compress(c.dictionary.plain)

	return e.finishHeader(c, len(c.dictionary.plain), body), body
}

func (e *encoder) finishHeader(c *chunk, uncompressed int, body []byte) []byte {
	e.header.UncompressedPageSize, e.header.CompressedPageSize = int32(uncompressed), int32(len(body))
	e.header.CRC = int32(crc32.ChecksumIEEE(body))

	e.serialized.Reset()
	must(e.thrift.Encode(&e.header))
	c.uncompressed += int64(e.serialized.Len() + uncompressed)

	return e.serialized.Bytes()
}

// outputBuffer is the size of the pieces in which a file reaches its store.
const outputBuffer = 256 << 10

// An output counts what is written, and keeps the first error for flush.
type output struct {
	buffer *bufio.Writer
	offset int64
}

func (o *output) start(w io.Writer, offset int64) {
	if o.buffer == nil {
		o.buffer = bufio.NewWriterSize(nil, outputBuffer)
	}

	o.buffer.Reset(w)
	o.offset = offset
}

func (o *output) write(data []byte) {
	_, _ = o.buffer.Write(data)
	o.offset += int64(len(data))
}

func (o *output) flush() error {
	defer o.buffer.Reset(nil)

	return o.buffer.Flush()
}
