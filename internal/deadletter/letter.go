// Package deadletter keeps refused records in a Kafka topic.
package deadletter

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/records"
	"github.com/sinkd/sinkd/pkg/batch"
)

// The headers that a dead letter adds after the record's own. They are stored data.
const (
	headerPipeline  = "sinkd.pipeline"
	headerTopic     = "sinkd.topic"
	headerPartition = "sinkd.partition"
	headerOffset    = "sinkd.offset"
	headerError     = "sinkd.error"
	headerColumn    = "sinkd.column"
)

// Letter is a record that was refused.
type Letter struct {
	Partition records.Partition
	Record    records.Record
	Reason    error
}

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

// longestText keeps a reason from making a letter too large for its topic.
const longestText = 1024

func (l Letter) record(pipeline, topic string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: l.Record.Key, Value: l.Record.Value}
	if l.Record.Timestamp >= 0 {
		r.Timestamp = time.UnixMilli(l.Record.Timestamp)
	}
	for name, value := range l.Record.Headers() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(name), Value: value})
	}
	add := func(name, value string) {
		value = strings.ToValidUTF8(value[:min(len(value), longestText)], "?")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	add(headerPipeline, pipeline)
	add(headerTopic, l.Partition.Topic)
	add(headerPartition, strconv.Itoa(int(l.Partition.Index)))
	add(headerOffset, strconv.FormatInt(l.Record.Offset, 10))
	add(headerError, l.Reason.Error())
	if column := l.Column(); column != "" {
		add(headerColumn, column)
	}
	return r
}
