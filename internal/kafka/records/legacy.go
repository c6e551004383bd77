package records

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxLegacyBytes is the most that a compressed message of format 0 or 1 may expand to. It is converted at once.
const maxLegacyBytes = 16 << 20

// addLegacy converts a message of the formats before Kafka 0.11, which may hold many compressed ones.
// They are rare, so franz-go reads them.
func (s *splitter) addLegacy(message []byte) error {
	scratch := takeScratch()
	defer scratch.release()

	answer := kmsg.FetchResponseTopicPartition{RecordBatches: message}
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: s.current.To}, &answer, legacyDecompressor{scratch}, nil)

	if read.Err != nil {
		return fmt.Errorf("cannot be read as message format %d: %w", message[formatAt], read.Err)
	}

	for _, old := range read.Records {
		r := Record{Offset: old.Offset, Timestamp: -1, Key: old.Key, Value: old.Value}
		if message[formatAt] > 0 {
			r.Timestamp = old.Timestamp.UnixMilli()
		}

		b := newBatch(&r)
		s.hold(b)
		s.converted += len(b)
		s.current.Mark = Mark{Epoch: -1, Offset: r.Offset, Timestamp: r.Timestamp}
	}

	s.current.To = min(max(s.current.To, next), s.until)

	return nil
}

type legacyDecompressor struct{ scratch *scratch }

// Decompress implements kgo.Decompressor.
func (d legacyDecompressor) Decompress(data []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if expandedSize(data, codec) > maxLegacyBytes {
		return nil, errTooLarge
	}

	return d.scratch.decompress(data, codec, maxLegacyBytes)
}
