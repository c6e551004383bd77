package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/pierrec/lz4/v4"
)

// columnKind appends one value after another.
type columnKind struct {
	name    string
	content Content
	// byValue is set if matching by value must win its trial.
	byValue bool
	append  func(dst []byte, random *rand.Rand, row int) []byte
}

func numbers(name string, byValue bool, value func(random *rand.Rand, row int) uint64) columnKind {
	return columnKind{name, Words, byValue, func(dst []byte, random *rand.Rand, row int) []byte {
		return binary.LittleEndian.AppendUint64(dst, value(random, row))
	}}
}

func texts(name string, byValue bool, value func(random *rand.Rand, row int) string) columnKind {
	return columnKind{name, Strings, byValue, func(dst []byte, random *rand.Rand, row int) []byte {
		text := value(random, row)
		return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}}
}

var columnKinds = []columnKind{
	numbers("counter", true, func(_ *rand.Rand, row int) uint64 { return uint64(row) }),
	numbers("amount", true, func(r *rand.Rand, _ int) uint64 { return r.Uint64N(1 << 22) }),
	numbers("hash", false, func(r *rand.Rand, _ int) uint64 { return r.Uint64() }),
	numbers("constant", false, func(*rand.Rand, int) uint64 { return 7 }),
	numbers("cents", false, func(r *rand.Rand, _ int) uint64 { return math.Float64bits(float64(r.IntN(100_000)) / 100) }),
	numbers("counter, then cents", false, func(r *rand.Rand, row int) uint64 {
		if row < 20_000 {
			return uint64(row)
		}

		return math.Float64bits(float64(r.IntN(100_000)) / 100)
	}),
	texts("category", true, func(r *rand.Rand, _ int) string { return fmt.Sprint(math.Sqrt(float64(r.IntN(300)))) }),
	texts("code", true, func(r *rand.Rand, _ int) string { return fmt.Sprint("INV-", 100_000+r.IntN(1e5)) }),
	texts("path", false, func(r *rand.Rand, _ int) string { return fmt.Sprint("/users/profile/", r.IntN(1e6)) }),
	texts("any length", false, func(r *rand.Rand, _ int) string { return string(make([]byte, r.IntN(1+r.IntN(130)))) }),
}

func (k columnKind) generate(random *rand.Rand, size int) (column []byte) {
	for row := 0; len(column) < size; row++ {
		column = k.append(column, random, row)
	}

	return column
}

// write goes through the methods that a column of its content would.
func (k columnKind) write(w *Writer, column []byte) {
	if k.content != Strings {
		w.Raw(column)
		return
	}

	for len(column) > 0 {
		length, start := binary.Uvarint(column)
		w.String(column[start:][:length])
		column = column[start:][length:]
	}
}

func TestMatchingByValueIsRightWhateverTheBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	var matcher valueMatcher

	for round := range 400 {
		size := 1 + random.IntN(1<<(round%18))
		src := columnKinds[random.IntN(len(columnKinds))].generate(random, size)[:size:size]

		for range random.IntN(4) {
			src[random.IntN(size)] = byte(random.IntN(40))
		}

		for way, match := range slices.Concat(matchings[Words], matchings[Strings]) {
			block, decoded := make([]byte, maxLZ4Size(size)), make([]byte, size)
			block = block[:matcher.compress(block, src, match)]

			n, err := lz4.UncompressBlock(block, decoded)
			if err != nil || !bytes.Equal(decoded[:n], src) {
				t.Fatalf("round %d: %d bytes matched in way %d do not come back: %v", round, size, way, err)
			}

			// Decoders in C rely on this, and the one in Go does not check it.
			if tail := src[max(size-12, 0):]; !bytes.HasSuffix(block, tail) {
				t.Fatalf("round %d: the block does not end in literals", round)
			}
		}
	}
}

func TestNamingTheContentCostsFewBytes(t *testing.T) {
	for _, kind := range columnKinds {
		column := kind.generate(rand.New(rand.NewPCG(3, 4)), 4*bufferSize)
		sizes := map[Content]int{}

		for _, content := range []Content{Mixed, kind.content} {
			var sent bytes.Buffer

			compressor, atFence := new(lz4Compressor), 0
			write := func(w *Writer) {
				w.Expect(content)
				kind.write(w, column)

				if content != Mixed && kind.byValue != (compressor.maxRatio > 0) {
					t.Errorf("%s: matched by value: %t", kind.name, !kind.byValue)
				}
			}

			err := WriteBlock(&sent, compressor, write, func() error { atFence = sent.Len(); return nil })
			if err != nil || atFence != sent.Len()-1 {
				t.Fatalf("%s: the fence came after %d of %d bytes: %v", kind.name, atFence, sent.Len(), err)
			}

			sizes[content] = sent.Len()
			decoded := make([]byte, len(column))

			_, err = io.ReadFull(compress.NewReader(&sent), decoded)
			if err != nil || !bytes.Equal(decoded, column) || sent.Len() > 0 {
				t.Fatalf("%s does not come back: %v", kind.name, err)
			}
		}

		if sizes[kind.content] > sizes[Mixed]+min(sizes[Mixed]/2, len(column)/8) {
			t.Errorf("%s takes %d bytes, and %d with its content unnamed", kind.name, sizes[kind.content], sizes[Mixed])
		}
	}
}

func BenchmarkCompress(b *testing.B) {
	for _, kind := range columnKinds {
		column := kind.generate(rand.New(rand.NewPCG(3, 4)), 1<<20)

		for _, content := range []Content{Mixed, kind.content} {
			b.Run(fmt.Sprintf("%s/named=%t", kind.name, content != Mixed), func(b *testing.B) {
				compressor := new(lz4Compressor)
				b.SetBytes(int64(len(column)))

				for b.Loop() {
					if err := WriteBlock(io.Discard, compressor, func(w *Writer) { w.Expect(content); kind.write(w, column) }, nil); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
