package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A router can send several source tables to one topic. A mirror's rows do not say which table they came
// from, so a truncate of one would remove them all. It blocks instead.

// ErrSourcesUnread is a failure to read from Kafka which source tables a truncate would reach. It is no record's fault.
var ErrSourcesUnread = errors.New("find the source tables of a truncated topic")

// ErrSharedTruncate blocks a truncate's partition even where bad records become dead letters, as the mirror would then keep its rows.
var ErrSharedTruncate = errors.New("delete the truncated rows yourself, then pass this record with sinkd skip")

// sourceTable names a table as an event's source does. Any part may be missing.
type sourceTable struct{ server, database, schema, name string }

func (s sourceTable) String() string {
	parts := []string{s.server, s.database, s.schema, s.name}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// differs compares the parts that both have.
func (s sourceTable) differs(other sourceTable) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	return differ(s.server, other.server) || differ(s.database, other.database) || differ(s.schema, other.schema) || differ(s.name, other.name)
}

// owns reports whether a topic has the name that Debezium gives this table's, perhaps after a mirroring tool's prefix.
func (s sourceTable) owns(topic string) bool {
	for _, namespace := range []string{s.schema, s.database, s.database + "." + s.schema} {
		if strings.HasSuffix("."+topic, topicSpelling("."+s.server+"."+namespace+"."+s.name)) {
			return true
		}
	}

	return false
}

// sourceCensus finds the source tables of a pipeline's topics by reading them, each record once. It is safe for concurrent use.
type sourceCensus struct {
	pipeline config.Pipeline
	router   *config.Router
	// kafka returns the connection that the pipeline used last.
	kafka func() Kafka

	mu     sync.Mutex
	reader *sourceReader
	next   map[records.Partition]int64
	// tables has up to two for each topic, which is enough to show that it is shared.
	tables map[string][]sourceTable
}

func newSourceCensus(cfg config.Pipeline, router *config.Router, values format.Format, kafka func() Kafka) *sourceCensus {
	return &sourceCensus{
		pipeline: cfg, router: router, kafka: kafka, reader: newSourceReader(values, connect.New(cfg.Limits.MaxDepth)),
		next: map[records.Partition]int64{}, tables: map[string][]sourceTable{},
	}
}

// checkTruncate fails if the open truncate would remove the rows of another source table.
func (r *Reader) checkTruncate(ctx context.Context, record *records.Record) error {
	t := r.table
	if !t.mirror || t.lineage.census == nil {
		return nil
	}

	truncated, other, err := t.lineage.census.findOther(ctx, t, r.partition.Topic, record)
	if err != nil || other == "" {
		return err
	}

	return fmt.Errorf("the source table %s was truncated, and the mirror cannot tell its rows from those of %s; %w",
		truncated, other, ErrSharedTruncate)
}

// findOther returns the table that a truncate is of, and describes another whose rows it would remove, if there is one.
func (c *sourceCensus) findOther(
	ctx context.Context, t *Target, topic string, truncate *records.Record,
) (truncated sourceTable, other string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	truncated, _, err = c.reader.read(ctx, topic, truncate)
	switch {
	case err != nil:
		return truncated, "", err
	case t.named(shardField) >= 0:
		return truncated, "the other tables that are routed to its topic", nil
	case truncated.name == "":
		return truncated, "", nil
	}

	// A truncate reaches the rows of its own topic, or all rows if they do not name theirs.
	reachesAll := t.withRole(schema.RoleTopic) < 0
	suspect := func(name string) bool {
		if name == topic {
			return !truncated.owns(topic)
		}

		return reachesAll && c.router.Matches(name) && c.destination(name) == c.destination(topic)
	}

	if !reachesAll && !suspect(topic) {
		return truncated, "", nil
	}

	other, err = c.search(ctx, suspect, truncated)
	if _, outage := errors.AsType[*format.OutageError](err); err != nil && !outage {
		err = fmt.Errorf("%w: %w", ErrSourcesUnread, err)
	}

	return truncated, other, err
}

func (c *sourceCensus) destination(topic string) (databaseAndTable [2]string) {
	if ch := c.pipeline.ClickHouse; ch != nil {
		databaseAndTable[0] = c.router.Expand(ch.Database, topic)
	}

	databaseAndTable[1] = c.router.Table(topic)

	return databaseAndTable
}

// search returns the name of a table other than the truncated one that has changes in some topics, or "".
func (c *sourceCensus) search(ctx context.Context, topics func(string) bool, truncated sourceTable) (string, error) {
	kafka := c.kafka()

	partitions, unreadable, err := kafka.Partitions(ctx, nil, topics)
	for _, complaint := range unreadable {
		if consumer.MayExist(complaint) {
			return "", complaint
		}
	}

	if err != nil || len(partitions) == 0 {
		return "", err
	}

	starts, ends, err := consumer.Bounds(ctx, kafka, partitions)
	if err != nil {
		return "", err
	}

	for _, p := range partitions {
		if ends[p] < c.next[p] {
			c.next[p] = 0 // the topic was recreated
		}

		if from := max(starts[p], c.next[p]); from < ends[p] && len(c.tables[p.Topic]) < 2 {
			err = kafka.Read(ctx, p, from, ends[p], func(segment records.Segment) error { return c.count(ctx, segment) })
		}

		if i := slices.IndexFunc(c.tables[p.Topic], truncated.differs); i >= 0 {
			return c.tables[p.Topic][i].String(), nil
		}

		if err != nil {
			return "", err
		}
	}

	return "", nil
}

// errShared ends the reading of a topic that has turned out to hold two tables.
var errShared = errors.New("the topic is shared")

func (c *sourceCensus) count(ctx context.Context, segment records.Segment) (failure error) {
	topic := segment.Partition.Topic

	err := segment.Each(func(r *records.Record) bool {
		table, changesRow, err := c.reader.read(ctx, topic, r)

		known := c.tables[topic]
		if changesRow && table.name != "" && (len(known) == 0 || known[0].differs(table)) {
			c.tables[topic] = append(known, table)
		}

		failure = err
		if len(c.tables[topic]) == 2 {
			failure = errShared
		}

		return failure == nil
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}

	c.next[segment.Partition] = segment.To

	return nil
}

// sourceReader reads which table an event is of, from an envelope or from a CloudEvent's attributes.
type sourceReader struct {
	batch.Appender
	values, json format.Reader
	shape        format.Shape
	walker       format.Walker

	op    slot
	names sourceNames
}

func newSourceReader(values, json format.Format) *sourceReader {
	s := newSlot()
	names := sourceNames{Appender: batch.Discard, server: s, database: s, schema: s, table: s}

	return &sourceReader{Appender: batch.Discard, values: values.NewReader(), json: json.NewReader(), op: s, names: names}
}

// read fails only in an outage. A record that cannot be read is of no table.
func (s *sourceReader) read(ctx context.Context, topic string, r *records.Record) (table sourceTable, changesRow bool, err error) {
	reader := s.values
	if bytes.HasPrefix(r.Value, []byte{'{'}) {
		reader = s.json
	}

	shape, body, err := reader.Open(ctx, r.Value, &format.Origin{Topic: topic, Record: r})
	if outage, ok := errors.AsType[*format.OutageError](err); ok {
		return table, false, outage
	}

	n := &s.names
	for _, part := range [...]*slot{&s.op, &n.server, &n.database, &n.schema, &n.table} {
		part.reset()
	}

	if err == nil {
		if shape != s.shape {
			s.shape, s.walker = shape, shape.NewWalker()
		}

		_ = s.walker.Walk(body, s) // what was read before a fault still counts
	}

	table = sourceTable{string(n.server.text), string(n.database.text), string(n.schema.text), string(n.table.text)}

	return table, len(s.op.text) == 1 && slices.Contains([]byte{opCreate, opRead, opUpdate, opDelete}, s.op.text[0]), nil
}

func (s *sourceReader) Member(name []byte) (batch.Appender, bool, error) {
	attribute, isAttribute := bytes.CutPrefix(name, []byte(attributePrefix))

	switch {
	case string(attribute) == "op":
		return &s.op, true, nil
	case isAttribute:
		return s.names.Member(attribute)
	case string(name) == "source":
		return &s.names, true, nil
	}

	return batch.Discard, true, nil
}

type sourceNames struct {
	batch.Appender
	server, database, schema, table slot
}

func (n *sourceNames) Member(name []byte) (batch.Appender, bool, error) {
	switch string(name) {
	case "name":
		return &n.server, true, nil
	case "db":
		return &n.database, true, nil
	case "schema":
		return &n.schema, true, nil
	case "table":
		return &n.table, true, nil
	}

	return batch.Discard, true, nil
}
