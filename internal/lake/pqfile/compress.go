package pqfile

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

var codecs = map[string]format.CompressionCodec{
	"zstd": format.Zstd, "snappy": format.Snappy, "gzip": format.Gzip, "none": format.Uncompressed,
}

// A method is a way to make a zstd frame of a page. The later ones are many times as fast, but blind to most of what can repeat.
type method uint8

const (
	searched method = iota // by zstd's own encoder
	strided
	stored
)

// A trial is the fastest method that was about as good as any for one of a column's pages. It holds for the next ones, in later files too.
type trial struct {
	method    method
	pagesLeft uint8
}

const pagesPerTrial = 32

// compressPage compresses the body, which ends with values of stride bytes unless that is 0.
func (e *encoder) compressPage(t *trial, stride int) []byte {
	if e.pool.codec != format.Zstd || e.page.count() < minLargePage {
		return e.compress(e.body)
	}

	if t.pagesLeft == 0 {
		return e.tryMethods(t, stride)
	}

	t.pagesLeft--

	if frame := e.frameBy(t.method, stride); frame != nil {
		return frame
	}

	return e.compress(e.body)
}

func (e *encoder) tryMethods(t *trial, stride int) []byte {
	*t = trial{method: searched, pagesLeft: pagesPerTrial - 1}

	// A faster method may cost a bit for each value, but not more than a quarter.
	smallest := e.compress(e.body)
	limit := len(smallest) + min(e.page.count()/8, len(smallest)/4)

	for _, m := range []method{stored, strided} {
		if frame := e.frameBy(m, stride); frame != nil && len(frame) <= limit {
			t.method = m
			return frame
		}
	}

	return smallest
}

// frameBy returns nil if the page is left to zstd's own encoder.
func (e *encoder) frameBy(m method, stride int) []byte {
	switch {
	case m == stored:
		return e.frames.store(e.body)
	case m == strided && stride > 0:
		return e.frames.compress(e.body, stride, e.page.count())
	default:
		return nil
	}
}

func (e *encoder) compress(body []byte) []byte {
	if e.compressor == nil {
		e.compressor = newCompressor(e.pool.codec)
	}

	return e.compressor(body)
}

// newCompressor returns a function whose result is valid until its next call.
// Every codec runs at its fastest level, and writes to memory, which cannot fail.
func newCompressor(codec format.CompressionCodec) func(src []byte) []byte {
	var out []byte
	switch codec {
	case format.Snappy:
		return func(src []byte) []byte {
			out = slices.Grow(out[:0], s2.MaxEncodedLen(len(src)))

			return s2.EncodeSnappy(out[:cap(out)], src)
		}
	case format.Zstd:
		w, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(256<<10), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
		must(err)

		return func(src []byte) []byte {
			out = w.EncodeAll(src, out[:0])
			return out
		}
	case format.Gzip:
		var buffer bytes.Buffer
		w, err := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
		must(err)

		return func(src []byte) []byte {
			buffer.Reset()
			w.Reset(&buffer)
			_, err := w.Write(src)
			must(err)
			must(w.Close())

			return buffer.Bytes()
		}
	default:
		return func(src []byte) []byte { return src }
	}
}
