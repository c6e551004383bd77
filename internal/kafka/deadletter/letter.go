// Package deadletter keeps refused records in a Kafka topic.
package deadletter

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
)

// The headers that a dead letter adds after the record's own. They are stored data.
const (
	// headerPipeline comes first, so its last occurrence ends the record's own headers.
	headerPipeline  = "sinkd.pipeline"
	headerFormat    = "sinkd.format"
	headerTopic     = "sinkd.topic"
	headerPartition = "sinkd.partition"
	headerOffset    = "sinkd.offset"
	// headerTimestamp outlasts a dead-letter topic that stamps its records with the broker's time.
	headerTimestamp = "sinkd.timestamp"
	headerError     = "sinkd.error"
	headerColumn    = "sinkd.column"
	headerVersion   = "sinkd.version"
)

// format is the version of the headers. A header may be added without raising it.
const format = 1

// Letter is a record that was refused.
type Letter struct {
	Partition records.Partition
	Record    records.Record
	Reason    error
	// Version is the one that a change event would have been stored with, or 0.
	Version uint64
}

// ID names the record that a letter is about. The timestamp tells it from one in a recreated topic.
type ID struct {
	Partition         records.Partition
	Offset, Timestamp int64
}

// ID is the same for all letters about one record.
func (l Letter) ID() ID { return ID{l.Partition, l.Record.Offset, l.Record.Timestamp} }

func (l Letter) String() string {
	return fmt.Sprintf("%s offset %d: %v", l.Partition, l.Record.Offset, l.Reason)
}

// Column returns the column that refused the record, if one did.
func (l Letter) Column() string {
	if refused, ok := errors.AsType[*batch.ValueError](l.Reason); ok {
		return refused.Column
	}

	return ""
}

// maxHeaderBytes keeps a reason from making a letter too large for its topic.
const maxHeaderBytes = 1024

func (l Letter) record(pipeline, topic string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: l.Record.Key, Value: l.Record.Value}
	if l.Record.Timestamp >= 0 {
		r.Timestamp = time.UnixMilli(l.Record.Timestamp)
	}

	for name, value := range l.Record.Headers() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(name), Value: value})
	}

	add := func(name, value string) {
		value = strings.ToValidUTF8(value[:min(len(value), maxHeaderBytes)], "?")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}

	add(headerPipeline, pipeline)
	add(headerFormat, strconv.Itoa(format))
	add(headerTopic, l.Partition.Topic)
	add(headerPartition, strconv.Itoa(int(l.Partition.Index)))
	add(headerOffset, strconv.FormatInt(l.Record.Offset, 10))
	add(headerTimestamp, strconv.FormatInt(l.Record.Timestamp, 10))
	add(headerError, l.Reason.Error())

	if column := l.Column(); column != "" {
		add(headerColumn, column)
	}

	if l.Version != 0 {
		add(headerVersion, strconv.FormatUint(l.Version, 10))
	}

	return r
}
