package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// Stored is a letter as it was read from its topic.
type Stored struct {
	Pipeline  string
	Partition records.Partition
	// Record is the original, with its own offset, timestamp and headers.
	Record        records.Record
	Error, Column string
	// Version is 0 unless the record is change data.
	Version uint64
}

// ID is the same for all letters about one record.
func (s *Stored) ID() ID { return ID{s.Partition, s.Record.Offset, s.Record.Timestamp} }

// errNoLetter is a record that somebody else wrote to the topic.
var errNoLetter = errors.New("not a dead letter")

// parse returns a letter that shares the record's key and value.
func parse(r *records.Record) (*Stored, error) {
	var headers []records.Header
	own := -1
	for name, value := range r.Headers() {
		if string(name) == headerPipeline {
			own = len(headers)
		}

		headers = append(headers, records.Header{Name: name, Value: value})
	}

	if own < 0 {
		return nil, errNoLetter
	}

	added := map[string]string{}
	for _, header := range headers[own:] {
		added[string(header.Name)] = string(header.Value)
	}

	if version, _ := strconv.Atoi(added[headerFormat]); version > format {
		return nil, fmt.Errorf("the dead letter is of format %d: %w", version, ledger.ErrNewer)
	}

	partition, partitionErr := strconv.ParseUint(added[headerPartition], 10, 31)

	offset, offsetErr := strconv.ParseUint(added[headerOffset], 10, 62)
	if partitionErr != nil || offsetErr != nil || added[headerTopic] == "" {
		return nil, errNoLetter
	}

	s := &Stored{
		Pipeline: added[headerPipeline], Partition: records.Partition{Topic: added[headerTopic], Index: int32(partition)},
		Record: r.WithHeaders(headers[:own]), Error: added[headerError], Column: added[headerColumn],
	}

	s.Record.Offset = int64(offset)

	if timestamp, err := strconv.ParseInt(added[headerTimestamp], 10, 64); err == nil {
		s.Record.Timestamp = timestamp
	}

	if version, err := strconv.ParseUint(added[headerVersion], 10, 64); err == nil {
		s.Version = version
	}

	return s, nil
}

// Read lends visit each letter of a pipeline that the topic holds now, repeats included. A missing topic holds none.
func Read(ctx context.Context, kafka *consumer.Cluster, topic, pipeline string, visit func(*Stored) error) error {
	partitions, ends, err := partitionEnds(ctx, kafka, topic)
	if err != nil {
		return err
	}

	for _, p := range partitions {
		err := kafka.EachRecord(ctx, p, 0, ends[p], func(r *records.Record) error {
			switch letter, err := parse(r); {
			case errors.Is(err, errNoLetter):
				return nil
			case err != nil:
				return &records.Error{Partition: p, Offset: r.Offset, Err: err}
			case letter.Pipeline == pipeline:
				return visit(letter)
			default:
				return nil
			}
		})
		if err != nil {
			return err
		}
	}

	return nil
}

// ReadOnce is Read with only the first letter about each record that a filter chooses. It holds each one's ID in memory.
func ReadOnce(ctx context.Context, kafka *consumer.Cluster, topic, pipeline string, filter Filter, visit func(*Stored) error) error {
	seen := map[ID]bool{}
	var topics []string

	return Read(ctx, kafka, topic, pipeline, func(letter *Stored) error {
		if seen[letter.ID()] || !filter.Matches(letter) {
			return nil
		}

		// One copy of a topic's name serves all of its IDs.
		i, known := slices.BinarySearch(topics, letter.Partition.Topic)
		if !known {
			topics = slices.Insert(topics, i, letter.Partition.Topic)
		}

		letter.Partition.Topic = topics[i]
		seen[letter.ID()] = true

		return visit(letter)
	})
}

func partitionEnds(ctx context.Context, kafka *consumer.Cluster, topic string) ([]records.Partition, map[records.Partition]int64, error) {
	partitions, unreadable, err := kafka.Partitions(ctx, []string{topic}, nil)
	if err == nil && !errors.Is(unreadable[topic], kerr.UnknownTopicOrPartition) {
		err = unreadable[topic]
	}

	if err != nil {
		return nil, nil, err
	}

	ends, err := kafka.Edges(ctx, partitions, consumer.End)

	return partitions, ends, err
}
