package cdc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/wait"
)

const (
	// lineageLife is how long an idle table can be behind the source's ALTERs.
	lineageLife = 3 * time.Second
	// statementDelay is how long a row that looks renamed waits for the statement that says so.
	statementDelay = 10 * time.Second
)

// Source is where one table's changes come from. The zero value is for records that are not change data, and never alters a table.
type Source struct {
	history *History
	kafka   Kafka
	topic   string
}

// Source returns that of the table that some topics go to. The history is nil unless they hold change data.
func (h *History) Source(kafka Kafka, topics []string) Source {
	if h == nil || kafka == nil || len(topics) == 0 {
		return Source{}
	}

	return Source{history: h, kafka: kafka, topic: dataTopic(topics)}
}

// dataTopic knows that a topic of heartbeats or transactions can share a table with that of its rows, and has the shorter name.
func dataTopic(topics []string) string {
	return slices.MaxFunc(topics, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
}

// Namesakes returns two of a table's topics that are of different source tables, or nil.
func Namesakes(topics []string) []string {
	first := dataTopic(topics)
	depth := strings.Count(first, ".")

	for _, topic := range topics {
		// Topics of heartbeats and the like have fewer segments than a table's.
		if topic != first && depth >= 2 && strings.Count(topic, ".") == depth {
			return []string{first, topic}
		}
	}

	return nil
}

// Lineage returns what the source has done to the table, as read no earlier than since.
func (s *Source) Lineage(ctx context.Context, since time.Time) (Lineage, error) {
	if s.history == nil {
		return Lineage{}, nil
	}

	return s.history.Lineage(ctx, s.kafka, s.topic, since)
}

// AlteredLately reports whether the source has altered the table since a lineage was read. It may be a few seconds behind.
func (s *Source) AlteredLately(ctx context.Context, known Lineage) (bool, error) {
	return s.altered(ctx, known, time.Now().Add(-lineageLife))
}

// Altered is AlteredLately for rows that are about to be stored: names can change hands with no trace in the rows.
// It is up to date wherever there is a schema-change topic.
func (s *Source) Altered(ctx context.Context, known Lineage) (bool, error) {
	if !known.hasTopic {
		return s.AlteredLately(ctx, known)
	}

	return s.altered(ctx, known, time.Now())
}

func (s *Source) altered(ctx context.Context, known Lineage, since time.Time) (bool, error) {
	lineage, err := s.Lineage(ctx, since)
	return err == nil && !lineage.Equal(known), err
}

// AwaitStatement gives the schema-change topic, which has no order against the others, time to explain a new field.
func (s *Source) AwaitStatement(ctx context.Context, known Lineage) (arrived bool, err error) {
	for deadline := time.Now().Add(statementDelay); time.Now().Before(deadline); {
		if arrived, err = s.altered(ctx, known, time.Now()); arrived || err != nil {
			return arrived, err
		}

		if err := wait.Sleep(ctx, 100*time.Millisecond); err != nil {
			return false, err
		}
	}

	return false, nil
}
