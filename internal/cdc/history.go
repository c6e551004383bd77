package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Kafka is what reading a schema-change topic takes; consumer.Cluster documents the methods.
type Kafka interface {
	consumer.EdgeReader
	Partitions(ctx context.Context, named []string, match func(topic string) bool) ([]records.Partition, map[string]error, error)
	Read(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error
}

// History reads a pipeline's schema-change topics. Every instance reads them
// whole, outside the consumer group, and keeps no offset. It is safe for concurrent use.
type History struct {
	configured string
	router     *config.Router
	format     format.Format
	census     *sourceCensus

	mu     sync.Mutex
	topics map[string]*schemaTopic
	kafka  Kafka // the latest that Lineage was given
}

type schemaTopic struct {
	// read is when the last reading began.
	read time.Time
	// exists stays set if the topic goes, as its statements still hold.
	exists bool
	// foreign is set for a topic that turned out to hold something else.
	foreign bool
	next    map[records.Partition]int64
	tables  map[tableID][]step
	// undecoded is Lineage.Undecoded.
	undecoded error
}

type tableID struct{ database, name string }

// NewHistory contacts nothing.
func NewHistory(cfg config.Pipeline, values format.Format) (*History, error) {
	router, err := cfg.Router()
	if err != nil {
		return nil, err
	}

	h := &History{configured: cfg.Debezium.SchemaTopic, router: router, format: values, topics: map[string]*schemaTopic{}}
	h.census = newSourceCensus(cfg, router, values, h.latestKafka)

	return h, nil
}

func (h *History) latestKafka() Kafka {
	h.mu.Lock()
	defer h.mu.Unlock()

	return h.kafka
}

// candidates returns the topics that may hold the schema changes of a data topic: the
// configured one, or else those that the pipeline reads and that could be its topic.prefix.
func (h *History) candidates(topic string) (names []string) {
	if h.configured != "" {
		return []string{h.configured}
	}

	for i := range len(topic) {
		if topic[i] == '.' && h.router.Matches(topic[:i]) {
			names = append(names, topic[:i])
		}
	}

	return names
}

// Lineage returns what the source has done to a data topic's table, as read no earlier than since.
func (h *History) Lineage(ctx context.Context, kafka Kafka, topic string, since time.Time) (Lineage, error) {
	h.mu.Lock()
	defer h.mu.Unlock()

	h.kafka = kafka

	for _, name := range h.candidates(topic) {
		if h.topics[name] == nil {
			h.topics[name] = &schemaTopic{next: map[records.Partition]int64{}, tables: map[tableID][]step{}}
		}

		t := h.topics[name]
		if !t.foreign && !t.read.After(since) {
			if err := h.catchUp(ctx, kafka, name, t); err != nil {
				return Lineage{}, fmt.Errorf("read the schema changes in %s: %w", name, err)
			}
		}

		if t.exists && !t.foreign {
			return Lineage{hasTopic: true, Undecoded: t.undecoded, steps: t.stepsOf(name, topic), census: h.census}, nil
		}
	}

	return Lineage{census: h.census}, nil
}

// stepsOf finds a data topic's table: by Debezium's name for it or, for a topic that was renamed, by its last segment.
func (t *schemaTopic) stepsOf(prefix, topic string) (steps []step) {
	matches := 0
	for id, own := range t.tables {
		if strings.HasSuffix("."+topic, "."+topicSpelling(id.database)+"."+topicSpelling(id.name)) {
			return slices.Clip(own)
		}

		rest, named := strings.CutPrefix(topic, prefix+".")
		if (!named || !strings.Contains(rest, ".")) && strings.HasSuffix("."+topic, "."+topicSpelling(id.name)) {
			steps, matches = slices.Clip(own), matches+1
		}
	}

	if matches > 1 {
		return nil
	}

	return steps
}

// topicSpelling replaces the characters that a topic's name cannot have, as Debezium does.
func topicSpelling(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x80 && r != '$' && isNameByte(byte(r)) || r == '.' || r == '-' {
			return r
		}

		return '_'
	}, name)
}

func (h *History) catchUp(ctx context.Context, kafka Kafka, name string, t *schemaTopic) error {
	began := time.Now()

	partitions, unreadable, err := kafka.Partitions(ctx, []string{name}, nil)
	if err != nil {
		return err
	}

	if err := h.checkReadable(t, unreadable[name]); err != nil {
		return err
	}

	ends, err := kafka.Edges(ctx, partitions, consumer.End)
	if err != nil {
		return err
	}

	for _, p := range partitions {
		if ends[p] < t.next[p] {
			t.next[p] = 0 // the topic was recreated
		}

		if ends[p] == t.next[p] {
			continue
		}

		starts, err := kafka.Edges(ctx, []records.Partition{p}, consumer.Start)
		if err != nil {
			return err
		}

		err = kafka.Read(ctx, p, max(starts[p], t.next[p]), ends[p], func(segment records.Segment) error { return h.readSegment(ctx, t, segment) })
		if err != nil && !t.foreign {
			return err
		}

		t.next[p] = ends[p]
	}

	t.exists = t.exists || len(partitions) > 0
	t.read = began

	return nil
}

// checkReadable fails if a topic may have statements that cannot be read. Going on would take a renamed column for a new one.
func (h *History) checkReadable(t *schemaTopic, complaint error) error {
	denied := errors.Is(complaint, kerr.TopicAuthorizationFailed)

	switch {
	case complaint != nil && h.configured != "":
		return &sink.BlockedError{Reason: "schema_topic", Err: complaint, Remedy: "correct debezium.schema_topic, or let this user read that topic"}
	case denied && !t.exists:
		// The name is only a guess, and Kafka denies a name whether or not a topic has it.
		return nil
	case consumer.MayExist(complaint):
		return complaint
	default:
		return nil
	}
}

var errForeign = errors.New("the topic holds no schema changes")

func (h *History) readSegment(ctx context.Context, t *schemaTopic, segment records.Segment) (failure error) {
	reader := h.format.NewReader()
	err := segment.Each(func(r *records.Record) bool {
		m := newAnnouncement()

		shape, body, err := reader.Open(ctx, r.Value, &format.Origin{Topic: segment.Partition.Topic, Record: r})
		if err == nil {
			err = shape.NewWalker().Walk(body, m)
		}

		outage, isOutage := errors.AsType[*format.OutageError](err)

		switch {
		case isOutage:
			failure = outage
		case err != nil:
			// Failing would block for good, as no record of this topic can be skipped.
			if t.undecoded == nil && len(r.Value) > 0 {
				t.undecoded = &records.Error{Partition: segment.Partition, Offset: r.Offset, Err: err}
			}
		case m.isChange:
			t.add(m)
		case m.isData && h.configured == "":
			t.foreign, failure = true, errForeign
		}

		return failure == nil
	})

	return errors.Join(err, failure)
}

func (t *schemaTopic) add(m *announcement) {
	database, name, s := parseAlter(string(m.ddl.text))
	if database == "" {
		database = string(m.database.text)
	}

	if len(m.tables.ids) == 1 {
		s.columns = m.tables.columns

		// The id is spelled as the server has it. A rename of the table gives two.
		if parts := splitWords(m.tables.ids[0]); len(parts) == 3 {
			database, name = parts[0].text, parts[2].text
		}
	}

	id := tableID{database, name}
	s.at, s.seen = m.source.point(), m.seen.number

	// Debezium repeats messages after a restart.
	repeated := slices.ContainsFunc(t.tables[id], func(old step) bool {
		return old.at.Position == s.at.Position && (s.at.Position != 0 || old.at == s.at) && slices.Equal(old.renamed, s.renamed) &&
			slices.Equal(old.dropped, s.dropped) && slices.Equal(old.added, s.added) && slices.Equal(old.columns, s.columns)
	})
	if name != "" && !repeated {
		t.tables[id] = append(t.tables[id], s)
	}
}
