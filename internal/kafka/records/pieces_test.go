package records_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
)

func paddedValue(i, size int) []byte {
	return append(fmt.Append(nil, i), bytes.Repeat([]byte{'x'}, size)...)
}

func paddedBatch(codec recordstest.StreamCodec, sizes ...int) []byte {
	return recordstest.EncodeStream(codec, func(yield func([]byte) bool) {
		for i, size := range sizes {
			yield(paddedValue(i, size))
		}
	})
}

// readAll spells out what the segments hold, passing over whatever is unreadable.
func readAll(segments []records.Segment, spell func(*records.Record) string) (got []string) {
	for _, segment := range segments {
		for {
			err := segment.Each(func(r *records.Record) bool {
				got = append(got, spell(r))
				return true
			})

			unreadable, failed := errors.AsType[*records.UnreadableError](err)
			if !failed {
				break
			}

			got, segment.From = append(got, fmt.Sprintf("unreadable %d-%d", unreadable.From, unreadable.To-1)), unreadable.To
		}
	}

	return got
}

func offsetAndValue(r *records.Record) string {
	return fmt.Sprintf("%d=%s", r.Offset, bytes.TrimRight(r.Value, "x"))
}

func cutAll(segment records.Segment, maxRecordBytes int) (pieces []records.Segment) {
	for segment.Large() {
		pieces = append(pieces, segment.Cut(maxRecordBytes))
	}

	return pieces
}

func split(data []byte, from, until int64) []records.Segment {
	return records.Split(records.Partition{}, data, from, until, nil)
}

func TestALargeBatchIsCutInPieces(t *testing.T) {
	const count, size, from, until = 3000, 2000, 700, 2900

	for _, codec := range recordstest.StreamCodecs {
		segments := split(paddedBatch(codec, slices.Repeat([]int{size}, count)...), from, until)
		if len(segments) != 1 || !segments[0].Large() {
			t.Fatalf("%s: got %d segments, or one that is not large", codec.Name, len(segments))
		}

		pieces, next := cutAll(segments[0], 16<<20), int64(from)
		for _, piece := range pieces {
			if piece.From != next || piece.Size > 1<<20 {
				t.Errorf("%s: a piece of %d bytes starts at %d, want %d", codec.Name, piece.Size, piece.From, next)
			}

			next = piece.To
		}

		var want []string
		for i := from; i < until; i++ {
			want = append(want, fmt.Sprint(i, true))
		}

		spell := func(r *records.Record) string {
			return fmt.Sprint(r.Offset, bytes.Equal(r.Value, paddedValue(int(r.Offset), size)))
		}
		if next != until || !slices.Equal(readAll(pieces, spell), want) || !slices.Equal(readAll(segments, spell), want) {
			t.Errorf("%s: the pieces end at %d, or hold other records", codec.Name, next)
		}
	}
}

func TestARecordOverTheLimitIsRefusedAndNeverHeld(t *testing.T) {
	for _, codec := range recordstest.StreamCodecs {
		segments := split(paddedBatch(codec, 10, 40<<20, 10), 0, math.MaxInt64)

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := readAll(cutAll(segments[0], 8<<20), offsetAndValue)
		runtime.ReadMemStats(&after)

		want := []string{"0=0", "unreadable 1-1", "2=2"}
		if codec.Whole {
			want = []string{"unreadable 0-2"}
		}

		if allocated := after.TotalAlloc - before.TotalAlloc; !slices.Equal(got, want) || allocated > 20<<20 {
			t.Errorf("%s: got %q, with %d bytes allocated", codec.Name, got, allocated)
		}
	}
}

// Each member of a gzip file states only its own size.
func TestABatchThatUnderstatesItsSizeIsRead(t *testing.T) {
	members := recordstest.StreamCodec{Type: kgo.CodecGzip, NewWriter: func(w io.Writer) io.WriteCloser { return gzipMembers{w} }}

	got := readAll(split(paddedBatch(members, 3<<20, 3<<20, 10), 0, math.MaxInt64), offsetAndValue)
	if !slices.Equal(got, []string{"0=0", "1=1", "2=2"}) {
		t.Errorf("got %q", got)
	}
}

type gzipMembers struct{ out io.Writer }

func (gzipMembers) Close() error { return nil }

func (g gzipMembers) Write(p []byte) (int, error) {
	member := gzip.NewWriter(g.out)
	n, err := member.Write(p)

	return n, errors.Join(err, member.Close())
}

func TestALargeBatchThatIsCutShortGivesTheRecordsBeforeTheDamage(t *testing.T) {
	for _, codec := range recordstest.StreamCodecs {
		data := paddedBatch(codec, 3<<20, 3<<20, 10)
		binary.BigEndian.PutUint32(data[23:], 4) // the last offset
		binary.BigEndian.PutUint32(data[57:], 5) // the count

		got := readAll(split(recordstest.Seal(data), 0, math.MaxInt64), offsetAndValue)
		if !slices.Equal(got, []string{"0=0", "1=1", "2=2", "unreadable 3-4"}) {
			t.Errorf("%s: got %q", codec.Name, got)
		}
	}
}

func pairAt(offset int64, epoch int32) []byte {
	header := kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: epoch, FirstTimestamp: 1000 + offset}
	return recordstest.Encode(header, kgo.Lz4Compression(), kmsg.Record{Value: paddedValue(0, 200)}, kmsg.Record{OffsetDelta: 1})
}

func TestADamagedBatchCostsOnlyItsOwnRecords(t *testing.T) {
	// The base offset, the length and the leader's epoch are outside the checksum.
	for i := 16; i < len(pairAt(2, 0)); i++ {
		damaged := pairAt(2, 0)
		damaged[i] ^= 0x40

		for _, after := range [][]byte{nil, pairAt(4, 0)} {
			got := readAll(split(slices.Concat(pairAt(0, 0), damaged, after), 0, math.MaxInt64), offsetAndValue)
			if !slices.Equal(got, []string{"0=0", "1=", "unreadable 2-3"}) {
				t.Errorf("a flipped bit in byte %d gave %q", i, got)
			}
		}
	}
}

func TestASegmentIsOfOneEpoch(t *testing.T) {
	var got []string
	for _, segment := range split(slices.Concat(pairAt(0, 3), pairAt(2, 3), pairAt(4, 5)), 1, math.MaxInt64) {
		got = append(got, fmt.Sprint(segment.From, segment.To, segment.Mark))
	}

	if want := []string{"1 4 {3 2 1002}", "4 6 {5 4 1004}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func legacyMessage(format int8, offset int64, codec kgo.CompressionCodecType, value []byte) []byte {
	data := (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: int8(codec), Timestamp: 77, Value: value}).AppendTo(nil)
	if format == 0 {
		data = (&kmsg.MessageV0{Offset: offset, Attributes: int8(codec), Value: value}).AppendTo(nil)
	}

	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))

	return data
}

func TestOlderMessageFormatsAreRead(t *testing.T) {
	compressor, _ := kgo.DefaultCompressor(kgo.GzipCompression())
	wrap := func(last int64, messages ...[]byte) []byte {
		compressed, codec := compressor.Compress(new(bytes.Buffer), slices.Concat(messages...))
		return legacyMessage(1, last, codec, compressed)
	}

	log := slices.Concat(
		legacyMessage(0, 0, 0, []byte("a")), legacyMessage(0, 1, 0, []byte("b")), legacyMessage(1, 2, 0, nil),
		wrap(4, legacyMessage(1, 0, 0, []byte("c")), legacyMessage(1, 1, 0, []byte("d"))),
		pairAt(5, 0), wrap(7, legacyMessage(1, 0, 0, make([]byte, 17<<20))),
	)

	got := readAll(split(log, 1, math.MaxInt64), func(r *records.Record) string { return fmt.Sprint(offsetAndValue(r), "@", r.Timestamp) })
	if want := "1=b@-1 2=@77 3=c@77 4=d@77 5=0@1005 6=@1005 unreadable 7-7"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
