package cdc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

const (
	rowsTopic = "shop.db.t"
	rename    = `{"source":{"file":"binlog.000002","pos":5},"databaseName":"db","ddl":"ALTER TABLE t RENAME COLUMN a TO b"}`
)

// stubKafka has topics of one partition. One with a failure has none, as in a broker's answer.
type stubKafka struct {
	values   map[string][]string
	failures map[string]error
}

func (k stubKafka) Partitions(
	_ context.Context, named []string, match func(string) bool,
) (partitions []records.Partition, unreadable map[string]error, _ error) {
	unreadable = map[string]error{}

	for _, topic := range slices.Sorted(maps.Keys(k.values)) {
		switch {
		case !slices.Contains(named, topic) && (named != nil || !match(topic)):
		case k.failures[topic] != nil:
			unreadable[topic] = k.failures[topic]
		default:
			partitions = append(partitions, records.Partition{Topic: topic})
		}
	}

	return partitions, unreadable, nil
}

func (k stubKafka) Edges(_ context.Context, partitions []records.Partition, edge consumer.Edge) (map[records.Partition]int64, error) {
	edges := map[records.Partition]int64{}

	for _, p := range partitions {
		if edge == consumer.End {
			edges[p] = int64(len(k.values[p.Topic]))
		}
	}

	return edges, nil
}

func (k stubKafka) Read(_ context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error {
	for offset := from; offset < to; offset++ {
		if err := visit(records.NewSegment(p, records.Record{Offset: offset, Value: []byte(k.values[p.Topic][offset])})); err != nil {
			return err
		}
	}

	return nil
}

func newHistory(t *testing.T, statements ...string) (*History, stubKafka) {
	t.Helper()

	cfg := config.Pipeline{TopicPattern: "shop.*"}
	cfg.Limits.MaxDepth = 32

	history, err := NewHistory(cfg, connect.New(cfg.Limits.MaxDepth))
	if err != nil {
		t.Fatal(err)
	}

	return history, stubKafka{values: map[string][]string{"shop": statements}, failures: map[string]error{}}
}

func TestAnUnreadableSchemaTopicNeverEmptiesTheLineage(t *testing.T) {
	for name, c := range map[string]struct {
		readBefore bool
		failure    error
		fails      bool
	}{
		"no leader at first": {false, kerr.LeaderNotAvailable, true},
		"no leader later":    {true, kerr.LeaderNotAvailable, true},
		"always denied":      {false, kerr.TopicAuthorizationFailed, false},
		"denied later":       {true, kerr.TopicAuthorizationFailed, true},
		"never there":        {false, kerr.UnknownTopicOrPartition, false},
		"not a topic's name": {false, kerr.InvalidTopicException, false},
		"gone":               {true, kerr.UnknownTopicOrPartition, false},
	} {
		t.Run(name, func(t *testing.T) {
			history, kafka := newHistory(t, rename)

			var before Lineage
			if c.readBefore {
				before, _ = history.Lineage(t.Context(), kafka, rowsTopic, time.Now())
				if len(before.steps) != 1 {
					t.Fatalf("the lineage is %+v", before)
				}
			}

			kafka.failures["shop"] = c.failure

			after, err := history.Lineage(t.Context(), kafka, rowsTopic, time.Now())
			if errors.Is(err, c.failure) != c.fails || err == nil && !after.Equal(before) {
				t.Errorf("the lineage went from %+v to %+v, with the error %v", before, after, err)
			}
		})
	}
}

func TestAnUnreadableTopicDoesNotLookEmpty(t *testing.T) {
	history, kafka := newHistory(t)
	kafka.values[rowsTopic] = []string{`{"op":"c","source":{"table":"other"}}`}

	if _, err := history.Lineage(t.Context(), kafka, rowsTopic, time.Now()); err != nil {
		t.Fatal(err)
	}

	for _, failure := range []error{kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition} {
		kafka.failures[rowsTopic] = failure

		if extents, err := ReadExtents(t.Context(), kafka, rowsTopic); !errors.Is(err, failure) {
			t.Errorf("with %v, the topic holds %v", failure, extents)
		}

		// A replay may bring a truncate whose topic has been deleted.
		_, err := history.census.search(t.Context(), func(topic string) bool { return topic == rowsTopic }, sourceTable{name: "t"})
		if gone := errors.Is(failure, kerr.UnknownTopicOrPartition); (err == nil) != gone {
			t.Errorf("with %v, the search for other tables ends with %v", failure, err)
		}
	}
}

func TestASchemaChangeThatCannotBeDecodedIsReported(t *testing.T) {
	history, kafka := newHistory(t, rename, "")

	before, err := history.Lineage(t.Context(), kafka, rowsTopic, time.Now())
	if err != nil || before.Undecoded != nil {
		t.Fatalf("a statement and an empty message give %v and %v", err, before.Undecoded)
	}

	kafka.values["shop"] = append(kafka.values["shop"], `{"ddl":`, strings.Replace(rename, "a TO b", "b TO c", 1))

	after, err := history.Lineage(t.Context(), kafka, rowsTopic, time.Now())
	if err != nil || len(after.steps) != 2 || after.Undecoded == nil || !strings.Contains(after.Undecoded.Error(), "shop/0 offset 2") {
		t.Errorf("the lineage is %+v, with the error %v", after, err)
	}
}
