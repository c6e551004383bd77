package pqfile

import (
	"fmt"

	"github.com/parquet-go/parquet-go/format"
)

const (
	// blockSize is small because each of a thousand files may have one nearly empty.
	blockSize    = 4 << 10
	idleBlocks   = 16 << 20 / blockSize
	idleEncoders = 16
	// maxIdlePage lets go of an encoder that some huge record has grown.
	maxIdlePage = 4 << 20
)

type block [blockSize]byte

// A Pool lends files their working memory, and keeps a bounded amount of it idle. It is safe for concurrent use.
type Pool struct {
	codec    format.CompressionCodec
	blocks   chan *block
	encoders chan *encoder
}

// NewPool returns a pool for files with the named compression.
func NewPool(compression string) (*Pool, error) {
	codec, ok := codecs[compression]
	if !ok {
		return nil, fmt.Errorf("unknown compression %q; use zstd, snappy, gzip or none", compression)
	}

	return &Pool{codec: codec, blocks: make(chan *block, idleBlocks), encoders: make(chan *encoder, idleEncoders)}, nil
}

func (p *Pool) takeBlock() *block {
	select {
	case b := <-p.blocks:
		return b
	default:
		return new(block)
	}
}

func (p *Pool) takeEncoder() *encoder {
	select {
	case e := <-p.encoders:
		return e
	default:
		return newEncoder(p)
	}
}

func (p *Pool) giveEncoder(e *encoder) {
	e.page.leaf = nil
	if cap(e.page.values) <= maxIdlePage {
		offer(p.encoders, e)
	}
}

func offer[T any](idle chan<- T, v T) {
	select {
	case idle <- v:
	default:
	}
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// A spool holds bytes in blocks, so that growing copies nothing.
type spool struct {
	blocks []*block
	size   int
}

func (s *spool) append(pool *Pool, data []byte) {
	for len(data) > 0 {
		if s.size == len(s.blocks)*blockSize {
			s.blocks = append(s.blocks, pool.takeBlock())
		}

		n := copy(s.blocks[s.size/blockSize][s.size%blockSize:], data)
		s.size, data = s.size+n, data[n:]
	}
}

// An extent is the bytes [from, to) of a spool.
type extent struct{ from, to int }

func (s *spool) copyTo(out *output, e extent) {
	for e.from < e.to {
		start := e.from % blockSize
		n := min(blockSize-start, e.to-e.from)
		out.write(s.blocks[e.from/blockSize][start : start+n])
		e.from += n
	}
}

func (s *spool) release(pool *Pool) {
	for _, b := range s.blocks {
		offer(pool.blocks, b)
	}

	clear(s.blocks)
	s.blocks, s.size = s.blocks[:0], 0
}
