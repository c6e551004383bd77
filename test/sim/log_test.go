package sim

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

type topic struct {
	id   string
	logs []*partitionLog
}

type partitionLog struct {
	partition  records.Partition
	start, end int64
	batches    []*logBatch
	// open is the transaction in progress, as its batches.
	open    []*logBatch
	aborted []abortedRange
	// cuts has, for each unclean election, where it cut the log. The leader's epoch is their number.
	cuts []int64
	// changed is closed, and replaced, when a waiting fetch should look again.
	changed chan struct{}
}

type abortedRange struct{ first, marker int64 }

type logBatch struct {
	base, end  int64
	attributes int16
	epoch      int32
	// marker is the key of a control record.
	marker  []byte
	records []*record
}

const (
	transactional  = 0x10
	control        = 0x20
	producerID     = 7
	firstTimestamp = 946684800000
)

func (w *world) topicNames() []string { return []string{"a", "b"}[:w.topicCount] }

func (w *world) createTopic(name string) {
	t := &topic{id: fmt.Sprintf("%x", w.dice("topic id").Uint64())}
	w.topics[name] = t

	for range w.width {
		t.addPartition(name)
	}
}

func (t *topic) addPartition(name string) {
	t.logs = append(t.logs, &partitionLog{partition: records.Partition{Topic: name, Index: int32(len(t.logs))}, changed: make(chan struct{})})
}

func (w *world) logs() (logs []*partitionLog) {
	for _, name := range w.topicNames() {
		logs = append(logs, w.topics[name].logs...)
	}

	return logs
}

// logOf returns nil for a partition that a recreated topic lacks.
func (w *world) logOf(p records.Partition) *partitionLog {
	if logs := w.topics[p.Topic].logs; int(p.Index) < len(logs) {
		return logs[p.Index]
	}

	return nil
}

func (l *partitionLog) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// stable is where a reader of committed records stops.
func (l *partitionLog) stable() int64 {
	if len(l.open) > 0 {
		return l.open[0].base
	}

	return l.end
}

func (l *partitionLog) epoch() int32 { return int32(len(l.cuts)) }

// retained returns how much of what was read up to a position the log still has.
func (l *partitionLog) retained(at records.Position) int64 {
	if !at.Mark.HasEpoch() || at.Mark.Epoch >= l.epoch() {
		return at.Offset
	}

	return min(at.Offset, slices.Min(l.cuts[at.Mark.Epoch:]))
}

// between lists the records that the log holds at offsets [from, to).
func (l *partitionLog) between(from, to int64) (found []*record) {
	for _, b := range l.batches {
		for _, r := range b.records {
			if r.offset >= max(from, l.start) && r.offset < to {
				found = append(found, r)
			}
		}
	}

	return found
}

func (w *world) appendBatch(r *rand.Rand, l *partitionLog, kinds ...recordKind) *logBatch {
	b := &logBatch{base: l.end, epoch: l.epoch()}
	for _, kind := range kinds {
		b.records = append(b.records, w.newRecord(r, kind, l.partition, l.end))
		l.end++
	}

	b.end, l.batches = l.end, append(l.batches, b)
	l.wake()

	return b
}

func (w *world) produce(r *rand.Rand) {
	l := choose(r, w.logs()...)
	var kinds []recordKind
	for range 1 + r.IntN(5) {
		kinds = append(kinds, w.chooseKind(r))
	}

	b := w.appendBatch(r, l, kinds...)
	if r.IntN(5) == 0 {
		b.attributes, l.open = transactional, append(l.open, b)
	}

	if r.IntN(2) == 0 {
		w.endTransaction(l, r.IntN(2) == 0)
	}
}

func (w *world) endTransaction(l *partitionLog, commit bool) {
	if len(l.open) == 0 {
		return
	}

	marker := []byte{0, 0, 0, 1}
	if !commit {
		w.note("aborted transaction")
		marker[3], l.aborted = 0, append(l.aborted, abortedRange{l.open[0].base, l.end})
		for _, b := range l.open {
			for _, r := range b.records {
				r.kind, r.least, r.most = aborted, 0, 0
			}
		}
	}

	l.batches = append(l.batches, &logBatch{base: l.end, end: l.end + 1, epoch: l.epoch(), attributes: transactional | control, marker: marker})
	l.open, l.end = nil, l.end+1
	l.wake()
}

// compact drops records, and the batches that it empties, except that Kafka keeps the last one's header.
func (l *partitionLog) compact(r *rand.Rand) {
	l.batches = slices.DeleteFunc(l.batches, func(b *logBatch) bool {
		if b.end > l.stable() || b.marker != nil {
			return false
		}

		b.records = slices.DeleteFunc(b.records, func(record *record) bool {
			record.gone = record.gone || r.IntN(3) == 0
			return record.gone
		})

		return len(b.records) == 0 && b.end < l.stable()
	})
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b *logBatch) appendTo(data []byte) []byte {
	var encoded []byte
	add := func(offset int64, key, value []byte) {
		r := kmsg.Record{OffsetDelta: int32(offset - b.base), Key: key, Value: value}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		encoded = r.AppendTo(encoded)
	}

	count := len(b.records)

	for _, r := range b.records {
		add(r.offset, nil, r.value)
	}

	if b.marker != nil {
		add(b.base, b.marker, make([]byte, 6))
		count++
	}

	const afterLength, checksumAt, checkedFrom = 49, 17, 21

	// No two records of different topics have the same time.
	stamp := int64(firstTimestamp)
	if len(b.records) > 0 {
		stamp += int64(b.records[0].id) + 1
	}

	wire := (&kmsg.RecordBatch{
		FirstOffset: b.base, Length: int32(afterLength + len(encoded)), PartitionLeaderEpoch: b.epoch, Magic: 2, Attributes: b.attributes, LastOffsetDelta: int32(b.end - b.base - 1),
		FirstTimestamp: stamp, MaxTimestamp: stamp, ProducerID: producerID, NumRecords: int32(count), Records: encoded,
	}).AppendTo(nil)

	binary.BigEndian.PutUint32(wire[checksumAt:], crc32.Checksum(wire[checkedFrom:], castagnoli))

	return append(data, wire...)
}

// fetch answers as a broker does: whole batches from the one that holds the offset, the last perhaps cut short.
func (w *world) fetch(l *partitionLog, from, until int64, maxBytes int) ([]records.Segment, error) {
	if from < l.start || from > l.end {
		return nil, kerr.OffsetOutOfRange
	}

	var data []byte
	for _, b := range l.batches {
		if b.end <= from || b.base >= l.stable() {
			continue
		}

		first := len(data) == 0

		data = b.appendTo(data)
		if len(data) > maxBytes && !first {
			data = data[:maxBytes]
		}

		if len(data) >= maxBytes {
			break
		}
	}

	var aborted []records.Aborted
	for _, a := range l.aborted {
		if a.marker >= from && w.off != noReadCommitted {
			aborted = append(aborted, records.Aborted{ProducerID: producerID, FirstOffset: a.first})
		}
	}

	return records.Split(l.partition, data, from, until, aborted), nil
}
