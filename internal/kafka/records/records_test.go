package records_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
)

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(), kgo.SnappyCompression(), kgo.GzipCompression()}

func randomBytes(random *rand.Rand) []byte {
	switch random.IntN(30) {
	case 0, 1, 2:
		return nil
	case 3: // several lz4 blocks, stored as they are
		noise := make([]byte, random.IntN(150_000))
		_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(noise)

		return noise
	default:
		return bytes.Repeat([]byte{byte(random.Uint32()), 'a'}, random.IntN(100))
	}
}

// randomLog has gaps, empty batches, every codec, and interleaved transactions that commit or abort.
func randomLog(random *rand.Rand) (answer kmsg.FetchResponseTopicPartition, end int64) {
	open := map[int64]int64{}
	finish := func(producer int64) {
		kind := byte(random.IntN(2))
		if kind == 0 {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: producer, FirstOffset: open[producer]})
		}

		header := kmsg.RecordBatch{FirstOffset: end, Attributes: 0x30, ProducerID: producer}
		answer.RecordBatches = append(answer.RecordBatches, recordstest.Encode(header, codecs[0], kmsg.Record{Key: []byte{0, 0, 0, kind}})...)
		delete(open, producer)
		end++
	}

	for range 1 + random.IntN(12) {
		header := kmsg.RecordBatch{FirstOffset: end, FirstTimestamp: 1e12, MaxTimestamp: 2e12, Attributes: int16(random.IntN(2) * 8), ProducerID: random.Int64N(3)}
		if _, started := open[header.ProducerID]; started && random.IntN(2) == 0 {
			finish(header.ProducerID)
			continue
		} else if header.ProducerID > 0 {
			header.Attributes |= 0x10
			if !started {
				open[header.ProducerID] = end
			}
		}

		var entries []kmsg.Record
		for range random.IntN(6) {
			r := kmsg.Record{OffsetDelta: header.LastOffsetDelta, TimestampDelta64: random.Int64N(1e7) - 5e6, Key: randomBytes(random), Value: randomBytes(random)}
			for range random.IntN(3) {
				r.Headers = append(r.Headers, kmsg.Header{Key: fmt.Sprint("h", random.IntN(3)), Value: randomBytes(random)})
			}

			entries, header.LastOffsetDelta = append(entries, r), header.LastOffsetDelta+1+random.Int32N(2)
		}

		answer.RecordBatches = append(answer.RecordBatches, recordstest.Encode(header, codecs[random.IntN(len(codecs))], entries...)...)
		end += int64(header.LastOffsetDelta) + 1
	}

	for producer := range int64(3) {
		if _, started := open[producer]; started {
			finish(producer)
		}
	}

	return answer, end
}

func spell(offset, timestamp int64, key, value []byte, headers []kgo.RecordHeader) string {
	text := fmt.Sprint(offset, timestamp, key == nil, string(key), value == nil, string(value))
	for _, h := range headers {
		text += fmt.Sprint(h.Key, h.Value == nil, string(h.Value))
	}

	return text
}

func TestSegmentsHoldWhatFranzGoReads(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		answer, end := randomLog(random)
		from, until := random.Int64N(2), end-random.Int64N(3)
		fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}, &answer, kgo.DefaultDecompressor(), nil)

		var want, got []string
		for _, r := range fetched.Records {
			if r.Offset < until {
				want = append(want, spell(r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
			}
		}

		var aborted []records.Aborted
		for _, a := range answer.AbortedTransactions {
			aborted = append(aborted, records.Aborted{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset})
		}

		// A broker may end its answer with the start of another batch.
		var err error
		segments := records.Split(records.Partition{}, slices.Concat(answer.RecordBatches, answer.RecordBatches[:30]), from, until, aborted)

		next := from
		for _, segment := range segments {
			if err != nil || segment.From != next {
				t.Fatalf("seed %d: a segment starts at %d, not %d: %v", seed, segment.From, next, err)
			}

			next, err = segment.To, segment.Each(func(lent *records.Record) bool {
				var headers []kgo.RecordHeader
				r := lent.Clone()
				for name, value := range r.Headers() {
					headers = append(headers, kgo.RecordHeader{Key: string(name), Value: value})
				}

				got = append(got, spell(r.Offset, r.Timestamp, r.Key, r.Value, headers))

				return true
			})
		}

		if err != nil || fetched.Err != nil || next != max(from, until) || !slices.Equal(got, want) {
			t.Fatalf("seed %d: read %d records up to %d, want %d up to %d: %v, %v", seed, len(got), next, len(want), until, err, fetched.Err)
		}
	}
}
