// Package pqread walks the rows of any writer's Parquet files into appenders.
//
// parquet-go supplies the format's structures. Pages are decoded here, because its readers box
// each value and allocate whatever a damaged header asks for.
package pqread

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/internal/lake"
)

// errDamaged marks a file that breaks the format's rules.
var errDamaged = errors.New("the file is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

const (
	magic       = "PAR1"
	trailerSize = 8
	// A file of up to smallFile bytes costs one request; of a larger one, tailSize are read first.
	smallFile = 1 << 20
	tailSize  = 64 << 10
	// readAhead is what a column fetches at a time.
	readAhead = 1 << 20
)

// A File is a Parquet file whose footer has been read.
type File struct {
	source io.ReaderAt
	// whole holds a small file.
	whole []byte
	// dataEnd is where the footer starts.
	dataEnd int64
	footer  []byte
	limit   int
	meta    format.FileMetaData
	rows    int64
}

// Open reads a file's footer. Reading the file fails rather than hold more than limit bytes.
func Open(source io.ReaderAt, size int64, limit int) (*File, error) {
	f := &File{source: source, limit: limit}
	if err := f.readFooter(size); err != nil {
		return nil, err
	}

	if _, ok := structLength(f.footer); !ok {
		return nil, damaged("its footer is malformed")
	}

	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReaderFromBytes(f.footer)).Decode(&f.meta); err != nil {
		return nil, damaged("its footer is malformed (%v)", err)
	}

	for i := range f.meta.RowGroups {
		rows := f.meta.RowGroups[i].NumRows
		if rows < 0 || rows > math.MaxInt64-f.rows {
			return nil, damaged("a row group claims %d rows", rows)
		}

		f.rows += rows
	}

	// Some early writers left the total at zero.
	if total := f.meta.NumRows; total != 0 && total != f.rows {
		return nil, damaged("it claims %d rows, and its row groups %d", total, f.rows)
	}

	return f, nil
}

func (f *File) readFooter(size int64) error {
	if size < int64(len(magic))+trailerSize {
		return damaged("its %d bytes are too few for Parquet", size)
	}

	tail := make([]byte, tailSize)
	if size <= smallFile {
		f.whole = make([]byte, size)
		tail = f.whole
	}

	if err := f.readAt(tail, size-int64(len(tail))); err != nil {
		return err
	}

	tail, trailer := tail[:len(tail)-trailerSize], tail[len(tail)-trailerSize:]
	length := int64(binary.LittleEndian.Uint32(trailer))

	f.dataEnd = size - trailerSize - length
	switch {
	case string(trailer[4:]) == "PARE":
		return errEncrypted
	case string(trailer[4:]) != magic:
		return damaged("it does not end in %s, so it was cut short or is not Parquet", magic)
	case f.dataEnd < int64(len(magic)):
		return damaged("its footer claims %d bytes of %d", length, size)
	case length <= int64(len(tail)):
		f.footer = tail[int64(len(tail))-length:]
		return nil
	case length > int64(f.limit/8): // decoded, it is several times as large
		return overLimit(f.limit)
	}

	f.footer = make([]byte, length)

	return f.readAt(f.footer, f.dataEnd)
}

var errEncrypted = errors.New("the file is encrypted, which sinkd cannot read; decrypt it first")

func (f *File) readAt(into []byte, offset int64) error {
	switch n, err := f.source.ReadAt(into, offset); {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return damaged("it became shorter while it was read")
	default:
		return err
	}
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.rows }

// Digest is a hash of the footer, which has the sizes and statistics of all the data. It is stored, and cannot change.
func (f *File) Digest() string {
	sum := sha256.Sum256(f.footer)
	return hex.EncodeToString(sum[:16])
}

// Signature is the same for files that one Walker can read. It covers their schema and sinkd's column model.
func (f *File) Signature() string {
	text := []byte(f.model())
	for i := range f.meta.Schema {
		e := &f.meta.Schema[i]
		kind := annotationOf(e)

		text = append(binary.AppendUvarint(text, uint64(len(e.Name))), e.Name...)
		for _, n := range [...]int32{
			int32(e.Type.V), e.TypeLength.V, int32(e.RepetitionType.V), e.NumChildren.V,
			int32(kind.kind), kind.size, kind.scale, int32(kind.unit), e.FieldID,
		} {
			text = binary.AppendVarint(text, int64(n))
		}
	}

	sum := sha256.Sum256(text)

	return string(sum[:])
}

func (f *File) model() string {
	for _, pair := range f.meta.KeyValueMetadata {
		if pair.Key == lake.ColumnsKey {
			return pair.Value
		}
	}

	return ""
}

// WorkingSize estimates the memory that reading the file takes: a page and a dictionary a column.
func (f *File) WorkingSize() (size int64) {
	for i := range f.meta.RowGroups {
		var group int64
		for j := range f.meta.RowGroups[i].Columns {
			group += workingSize(&f.meta.RowGroups[i].Columns[j].MetaData)
		}

		size = max(size, group)
	}

	return size
}

// workingSize assumes large pages, unless the writer has counted them.
func workingSize(chunk *format.ColumnMetaData) int64 {
	const usualMaxPage, usualDictionary = 4 << 20, 1 << 20

	plain := max(0, min(chunk.TotalUncompressedSize, 1<<40))
	var pages, dictionary int64
	for _, kind := range chunk.EncodingStats {
		if kind.PageType == format.DictionaryPage {
			dictionary = min(plain, usualDictionary)
		} else {
			pages += int64(kind.Count)
		}
	}

	if pages <= 0 {
		return 2 * min(plain, usualMaxPage)
	}

	return min(2*plain, min(plain, readAhead)+dictionary+2*plain/pages)
}

// An allowance counts the bytes of a walker's buffers.
type allowance struct{ used, limit int }

func overLimit(limit int) error {
	return fmt.Errorf("reading the file takes more than %d MiB of memory; unless it is damaged, raise the memory limit", limit>>20)
}

// resize gives a buffer n elements of the given size. It does not keep the content.
func resize[T any](a *allowance, buffer *[]T, n, size int) error {
	if n > cap(*buffer) {
		used := a.used + (n+n/8-cap(*buffer))*size
		if used > a.limit {
			return overLimit(a.limit)
		}

		a.used = used
		*buffer = make([]T, n+n/8)
	}

	*buffer = (*buffer)[:n]
	return nil
}
