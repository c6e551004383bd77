package deadletter

import (
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// fallbackCompressor compresses until it is turned off, for a service that refuses its codec.
type fallbackCompressor struct {
	preferred kgo.Compressor
	off       atomic.Bool
}

func newFallbackCompressor() (*fallbackCompressor, error) {
	preferred, err := kgo.DefaultCompressor(kgo.ZstdCompression(), kgo.SnappyCompression())
	return &fallbackCompressor{preferred: preferred}, err
}

// Compress implements kgo.Compressor.
func (c *fallbackCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if c.off.Load() {
		return src, kgo.CodecNone
	}

	return c.preferred.Compress(dst, src, flags...)
}

func refusesCompression(err error) bool {
	return errors.Is(err, kerr.UnsupportedCompressionType) || errors.Is(err, kerr.UnsupportedForMessageFormat)
}
