package pqread

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// decompress fills dst exactly. No codec may allocate by what src claims.
func decompress(codec format.CompressionCodec, dst, src []byte) (err error) {
	var n int
	switch codec {
	case format.Uncompressed:
		copy(dst, src)
		n = len(src)
	case format.Snappy:
		if n, err = s2.DecodedLen(src); err == nil && n == len(dst) {
			_, err = s2.Decode(dst, src)
		}
	case format.Zstd:
		n, err = decompressZstd(dst, src)
	case format.Gzip:
		var stream io.Reader
		if stream, err = gzip.NewReader(bytes.NewReader(src)); err == nil {
			n, err = readExactly(stream, dst)
		}
	case format.Brotli:
		n, err = readExactly(brotli.NewReader(bytes.NewReader(src)), dst)
	case format.Lz4, format.Lz4Raw:
		if codec == format.Lz4 && decompressHadoopLZ4(dst, src) {
			return nil
		}

		n, err = lz4.UncompressBlock(src, dst)
	default:
		return fmt.Errorf("sinkd cannot read the compression %s; write the file again with zstd or snappy", codec)
	}

	if err != nil {
		return damaged("a page is not valid %s (%v)", codec, err)
	}

	if n != len(dst) {
		return damaged("a page does not hold the %d bytes that it claims", len(dst))
	}

	return nil
}

func decompressZstd(dst, src []byte) (int, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return 0, err
	}

	out, err := decoder.DecodeAll(src, dst[:0])

	return len(out), err
}

// readExactly reads on to the stream's end, which is where its checksum is tested.
func readExactly(stream io.Reader, dst []byte) (int, error) {
	n, err := io.ReadFull(stream, dst)
	if err != nil {
		return n, err
	}

	extra, err := io.Copy(io.Discard, io.LimitReader(stream, 1))

	return n + int(extra), err
}

// decompressHadoopLZ4 reads blocks that each follow their two sizes. Other writers gave the same codec's name to one bare block.
func decompressHadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		plain, packed := uint64(binary.BigEndian.Uint32(src)), uint64(binary.BigEndian.Uint32(src[4:]))

		src = src[8:]
		if plain > uint64(len(dst)) || packed > uint64(len(src)) {
			return false
		}

		if n, err := lz4.UncompressBlock(src[:packed], dst[:plain]); err != nil || uint64(n) != plain {
			return false
		}

		dst, src = dst[plain:], src[packed:]
	}

	return len(dst) == 0 && len(src) == 0
}
