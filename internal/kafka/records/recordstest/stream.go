package recordstest

import (
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StreamCodec compresses records as they come, as Kafka's Java producer does. A batch then does not state what it expands to.
type StreamCodec struct {
	Name      string
	Type      kgo.CompressionCodecType
	NewWriter func(io.Writer) io.WriteCloser
	// Whole is set if a batch is one block, which can only be decompressed at once.
	Whole bool
}

// Zstd has the window of the Java producer's default level.
var Zstd = StreamCodec{Name: "zstd", Type: kgo.CodecZstd, NewWriter: func(w io.Writer) io.WriteCloser {
	writer, _ := zstd.NewWriter(w, zstd.WithWindowSize(2<<20), zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return writer
}}

// StreamCodecs has each codec in each of its framings.
var StreamCodecs = []StreamCodec{
	Zstd,
	{Name: "gzip", Type: kgo.CodecGzip, NewWriter: func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }},
	{Name: "lz4", Type: kgo.CodecLz4, NewWriter: func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }},
	{Name: "framed snappy", Type: kgo.CodecSnappy, NewWriter: func(w io.Writer) io.WriteCloser { return &snappyWriter{out: w, framed: true} }},
	{Name: "bare snappy", Type: kgo.CodecSnappy, NewWriter: func(w io.Writer) io.WriteCloser { return &snappyWriter{out: w} }, Whole: true},
}

type snappyWriter struct {
	bytes.Buffer
	out    io.Writer
	framed bool
}

func (w *snappyWriter) Close() error {
	if !w.framed {
		_, err := w.out.Write(s2.EncodeSnappy(nil, w.Bytes()))
		return err
	}

	data := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for chunk := range slices.Chunk(w.Bytes(), 32<<10) {
		block := s2.EncodeSnappy(nil, chunk)
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(block))), block...)
	}

	_, err := w.out.Write(data)

	return err
}

// EncodeStream returns one batch of the values, at offsets 0, 1 and so on. The sequence may reuse its buffer.
func EncodeStream(codec StreamCodec, values iter.Seq[[]byte]) []byte {
	header := kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec.Type), PartitionLeaderEpoch: -1, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}

	var compressed bytes.Buffer
	var encoded []byte

	writer := codec.NewWriter(&compressed)

	for value := range values {
		r := kmsg.Record{OffsetDelta: header.NumRecords, Value: value}
		encoded = r.AppendTo(encoded[:0])
		r.Length = int32(len(encoded) - 1)
		encoded = r.AppendTo(encoded[:0])

		_, _ = writer.Write(encoded) // to memory
		header.NumRecords++
	}

	_ = writer.Close()
	header.Records, header.LastOffsetDelta = compressed.Bytes(), header.NumRecords-1

	return Seal(header.AppendTo(nil))
}
