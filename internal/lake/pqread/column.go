package pqread

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A column reads one leaf's entries, a page at a time. An entry is a value, or a null at some level.
type column struct {
	name     string
	index    int
	physical format.Type
	// width is the bytes of a value, or 0 if they vary.
	width                        int
	maxDefinition, maxRepetition uint8
	memory                       *allowance
	headers                      *headerDecoder

	chunk
	buffers
}

// chunk is where a column is within one row group.
type chunk struct {
	file *File
	meta *format.ColumnMetaData
	// ahead has been fetched but not read, and starts at offset. The chunk should stop at end.
	ahead       []byte
	offset, end int64
	// left counts the entries in pages that are not yet loaded.
	left           int64
	dictionarySize uint32

	at, entries int
	values      []byte
	indexes     []uint32
	indexed     bool
}

// buffers outlive a file.
type buffers struct {
	window, page, decoded, lengths, dictionary []byte
	definitions, repetitions                   []uint8
	indexBuffer, dictionaryStarts              []uint32
}

type headerDecoder struct {
	source  thrift.BytesReader
	decoder *thrift.Decoder
	header  format.PageHeader
}

func newHeaderDecoder() *headerDecoder {
	source := new(thrift.CompactProtocol).NewReaderFromBytes(nil)
	return &headerDecoder{source: source, decoder: thrift.NewDecoder(source)}
}

func (c *column) fail(err error) error { return fmt.Errorf("column %s: %w", c.name, err) }

func (c *column) start(file *File, group *format.RowGroup) error {
	described := &group.Columns[c.index]
	meta := &described.MetaData

	offset := meta.DataPageOffset
	if first := meta.DictionaryPageOffset; first > 0 && first < offset {
		offset = first
	}

	switch {
	case described.CryptoMetadata.Value != nil:
		return errEncrypted
	case described.FilePath != "":
		return errors.New("its data is in other files; read those instead")
	case meta.Type != c.physical || offset < int64(len(magic)) || offset >= file.dataEnd || meta.NumValues < group.NumRows:
		return c.fail(damaged("its chunk does not match the file"))
	}

	c.chunk = chunk{file: file, meta: meta, offset: offset, end: offset + min(meta.TotalCompressedSize, file.dataEnd), left: meta.NumValues}

	if file.whole != nil {
		c.ahead = file.whole[offset:file.dataEnd]
	}

	return nil
}

// fetch makes at least n bytes ready, or all that are left before the footer.
func (c *column) fetch(n int) error {
	available := c.file.dataEnd - c.offset
	if int64(len(c.ahead)) >= min(int64(n), available) {
		return nil
	}

	kept := c.ahead

	if err := resize(c.memory, &c.window, int(min(max(int64(n), min(c.end-c.offset, readAhead)), available)), 1); err != nil {
		return err
	}

	copy(c.window, kept)
	c.ahead = c.window

	return c.file.readAt(c.window[len(kept):], c.offset+int64(len(kept)))
}

func (c *column) take(n int) (taken []byte) {
	taken, c.ahead = c.ahead[:n], c.ahead[n:]
	c.offset += int64(n)

	return taken
}

// nextPage returns a header, which is valid until any column's next, and the page as it is stored.
func (c *column) nextPage() (*format.PageHeader, []byte, error) {
	const maxHeader = 16 << 20

	length, whole := structLength(c.ahead)
	for want := 256; !whole; want *= 16 {
		if want > maxHeader {
			return nil, nil, damaged("a page's header is malformed")
		}

		if err := c.fetch(want); err != nil {
			return nil, nil, err
		}

		length, whole = structLength(c.ahead)
	}

	h := &c.headers.header
	*h = format.PageHeader{}
	c.headers.source.ResetBytes(c.take(length))

	if err := c.headers.decoder.Decode(h); err != nil {
		return nil, nil, damaged("a page's header is malformed (%v)", err)
	}

	// The slack is for writers that count a chunk's size without its dictionary.
	const slack = 4 << 20

	stored, plain := int64(h.CompressedPageSize), int64(h.UncompressedPageSize)
	if stored < 0 || stored > c.file.dataEnd-c.offset || plain < 0 || plain-slack > c.meta.TotalUncompressedSize {
		return nil, nil, damaged("a page is larger than its chunk")
	}

	if err := c.fetch(int(stored)); err != nil {
		return nil, nil, err
	}

	body := c.take(int(stored))
	if h.CRC != 0 && crc32.ChecksumIEEE(body) != uint32(h.CRC) {
		return nil, nil, damaged("a page fails its checksum")
	}

	return h, body, nil
}

// ready makes the next entry current, unless the chunk has no more.
func (c *column) ready() error {
	for c.at == c.entries && c.left > 0 {
		h, body, err := c.nextPage()
		switch {
		case err != nil:
		case h.Type == format.DictionaryPage && h.DictionaryPageHeader.Valid:
			err = c.loadDictionary(h, body)
		case h.Type == format.DataPage && h.DataPageHeader.Valid:
			err = c.loadPage(h, body)
		case h.Type == format.DataPageV2 && h.DataPageHeaderV2.Valid:
			err = c.loadPageV2(h, body)
		case h.Type != format.IndexPage:
			err = damaged("a page is of no known kind")
		}

		if err != nil {
			return c.fail(err)
		}
	}

	return nil
}

func (c *column) expand(into *[]byte, body []byte, size int) ([]byte, error) {
	if err := resize(c.memory, into, size, 1); err != nil || size == 0 {
		return nil, err
	}

	return *into, decompress(c.meta.Codec, *into, body)
}

func (c *column) loadDictionary(h *format.PageHeader, body []byte) error {
	data, err := c.expand(&c.dictionary, body, int(h.UncompressedPageSize))
	if err != nil {
		return err
	}

	n, least := int(h.DictionaryPageHeader.V.NumValues), c.width
	if c.width == 0 {
		least = 4
	}

	if n < 0 || n*least > len(data) || c.physical == format.Boolean {
		return errShortPage
	}

	c.dictionarySize = uint32(n)

	if c.width > 0 {
		return nil
	}

	if err := resize(c.memory, &c.dictionaryStarts, n+1, 4); err != nil {
		return err
	}

	words := cursor{rest: data}
	for i := range n {
		words.prefixed()
		c.dictionaryStarts[i+1] = uint32(len(data) - len(words.rest))
	}

	if words.failed {
		return errShortPage
	}

	return nil
}

func (c *column) loadPage(h *format.PageHeader, body []byte) error {
	data, err := c.expand(&c.page, body, int(h.UncompressedPageSize))
	if err != nil {
		return err
	}

	page, parts := &h.DataPageHeader.V, cursor{rest: data}
	var repetitions, definitions []byte
	if c.maxRepetition > 0 {
		repetitions = parts.prefixed()
		if page.RepetitionLevelEncoding != format.RLE {
			return unknownEncoding(page.RepetitionLevelEncoding)
		}
	}

	if c.maxDefinition > 0 {
		definitions = parts.prefixed()
		if page.DefinitionLevelEncoding != format.RLE {
			return unknownEncoding(page.DefinitionLevelEncoding)
		}
	}

	return c.decodePage(int(page.NumValues), repetitions, definitions, page.Encoding, parts.rest)
}

func (c *column) loadPageV2(h *format.PageHeader, body []byte) (err error) {
	page, parts := &h.DataPageHeaderV2.V, cursor{rest: body}
	repetitions, definitions := parts.take(uint64(page.RepetitionLevelsByteLength)), parts.take(uint64(page.DefinitionLevelsByteLength))

	values, size := parts.rest, int(h.UncompressedPageSize)-len(repetitions)-len(definitions)
	if parts.failed || size < 0 {
		return damaged("a page's levels are larger than the page")
	}

	if page.IsCompressed.V || !page.IsCompressed.Valid {
		if values, err = c.expand(&c.page, values, size); err != nil {
			return err
		}
	}

	return c.decodePage(int(page.NumValues), repetitions, definitions, page.Encoding, values)
}

func (c *column) decodePage(entries int, repetitions, definitions []byte, encoding format.Encoding, values []byte) error {
	if entries < 0 || int64(entries) > c.left {
		return damaged("a page has more values than its chunk")
	}

	if _, err := c.decodeLevels(&c.repetitions, repetitions, entries, c.maxRepetition); err != nil {
		return err
	}

	present, err := c.decodeLevels(&c.definitions, definitions, entries, c.maxDefinition)
	if err != nil {
		return err
	}

	c.at, c.entries = 0, entries
	c.left -= int64(entries)

	return c.decodeValues(encoding, values, present)
}

// decodeLevels returns how many levels are the highest.
func (c *column) decodeLevels(levels *[]uint8, src []byte, n int, highest uint8) (count int, err error) {
	if highest == 0 {
		return n, nil
	}

	if err := resize(c.memory, levels, n, 1); err != nil {
		return 0, err
	}

	if err := decodeHybrid(*levels, src, bits.Len8(highest)); err != nil {
		return 0, err
	}

	for _, level := range *levels {
		if level == highest {
			count++
		} else if level > highest {
			return 0, errLevels
		}
	}

	return count, nil
}

var errLevels = damaged("its levels do not match those of the other columns")

// peek returns the definition level of the next entry, which must repeat at the given level.
func (c *column) peek(repetition uint8) (uint8, error) {
	if c.at == c.entries {
		if err := c.ready(); err != nil {
			return 0, err
		}

		if c.at == c.entries {
			return 0, c.fail(damaged("it has fewer rows than its row group"))
		}
	}

	if c.maxRepetition > 0 && c.repetitions[c.at] != repetition {
		return 0, c.fail(errLevels)
	}

	if c.maxDefinition == 0 {
		return 0, nil
	}

	return c.definitions[c.at], nil
}

// repeats reports whether the next entry continues the list that repeats at the given level.
func (c *column) repeats(repetition uint8) (bool, error) {
	if c.at == c.entries {
		if err := c.ready(); err != nil || c.at == c.entries {
			return false, err
		}
	}

	return c.repetitions[c.at] == repetition, nil
}

// value consumes an entry that has one. The bytes are valid until the column is next used.
func (c *column) value() (value []byte, ok bool) {
	c.at++

	if c.indexed {
		i := c.indexes[0]
		c.indexes = c.indexes[1:]

		if i >= c.dictionarySize {
			return nil, false
		}

		if c.width > 0 {
			return c.dictionary[int(i)*c.width:][:c.width], true
		}

		return c.dictionary[c.dictionaryStarts[i]+4 : c.dictionaryStarts[i+1]], true
	}

	size := c.width
	if size == 0 {
		if len(c.values) < 4 {
			return nil, false
		}

		size, c.values = int(binary.LittleEndian.Uint32(c.values)), c.values[4:]
	}

	if size > len(c.values) {
		return nil, false
	}

	value, c.values = c.values[:size], c.values[size:]

	return value, true
}
