// Package recordstest builds Kafka record batches, for tests.
package recordstest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Encode fills in a batch's lengths and checksum. The records' offset deltas must ascend.
func Encode(header kmsg.RecordBatch, codec kgo.CompressionCodec, entries ...kmsg.Record) []byte {
	for _, r := range entries {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		header.Records = r.AppendTo(header.Records)
		header.LastOffsetDelta = max(header.LastOffsetDelta, r.OffsetDelta)
	}

	if compressor, _ := kgo.DefaultCompressor(codec); compressor != nil {
		var used kgo.CompressionCodecType
		header.Records, used = compressor.Compress(new(bytes.Buffer), header.Records)
		header.Attributes |= int16(used)
	}

	header.Magic, header.NumRecords = 2, int32(len(entries))

	return Seal(header.AppendTo(nil))
}

// Seal sets a batch's length and checksum to match the rest of it.
func Seal(data []byte) []byte {
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))

	return data
}

// timestamp is that of every record in a Segment: 2026-01-01T00:00:00Z.
const timestamp = 1767225600000

// Segment returns the records as offsets 0, 1 and so on of partition 3 of the topic "events".
func Segment(codec kgo.CompressionCodec, entries ...kmsg.Record) records.Segment {
	for i := range entries {
		entries[i].OffsetDelta = int32(i)
	}

	data := Encode(kmsg.RecordBatch{FirstTimestamp: timestamp}, codec, entries...)

	return records.Split(records.Partition{Topic: "events", Index: 3}, data, 0, math.MaxInt64, nil)[0]
}
