package sim

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Partitions also stands for the member's own periodic look at its topics.
func (m *member) Partitions(ctx context.Context, _ []string, _ func(string) bool) ([]records.Partition, map[string]error, error) {
	partitions, err := ask(ctx, m.process, request{step: "metadata", routine: true}, func() (partitions []records.Partition, _ error) {
		for _, l := range m.logs() {
			if id, seen := m.topicIDs[l.partition.Topic]; seen && id != m.topics[l.partition.Topic].id {
				m.end(consumer.ErrTopicChanged)
			}

			partitions = append(partitions, l.partition)
		}

		return partitions, nil
	})

	return partitions, nil, err
}

// TopicID keeps to the id that the member first saw.
func (m *member) TopicID(_ context.Context, p records.Partition) (id string, _ error) {
	m.locked(func() {
		if m.topicIDs[p.Topic] == "" {
			m.topicIDs[p.Topic] = m.topics[p.Topic].id
		}

		id = m.topicIDs[p.Topic]
	})

	return id, nil
}

func (m *member) ClusterID() string { return "simulated" }

func (m *member) FetchError(records.Partition) error { return nil }

func (m *member) Truncations(ctx context.Context, positions map[records.Partition]records.Position) (map[records.Partition]records.Position, error) {
	return ask(ctx, m.process, request{step: "epoch ends", routine: true}, func() (map[records.Partition]records.Position, error) {
		cuts := map[records.Partition]records.Position{}
		for p, at := range positions {
			if l := m.logOf(p); l != nil && l.retained(at) < at.Offset {
				cuts[p] = records.Position{Offset: l.retained(at), Mark: at.Mark}
			}
		}

		return cuts, nil
	})
}

// Edges goes by the topic's name, as Kafka's request does.
func (m *member) Edges(ctx context.Context, partitions []records.Partition, edge consumer.Edge) (map[records.Partition]int64, error) {
	if len(partitions) == 0 {
		return map[records.Partition]int64{}, nil
	}

	req := request{step: "list offsets", subject: partitions[0].String(), routine: edge == consumer.End}
	return ask(ctx, m.process, req, func() (map[records.Partition]int64, error) {
		offsets := map[records.Partition]int64{}
		for _, p := range partitions {
			switch l := m.logOf(p); {
			case l == nil:
				return nil, kerr.UnknownTopicOrPartition
			case edge == consumer.Start:
				offsets[p] = l.start
			case edge == consumer.End:
				offsets[p] = l.stable()
			default:
				offsets[p] = l.end
			}
		}

		return offsets, nil
	})
}

type fetched struct {
	segments []records.Segment
	// changed is closed when there may be more.
	changed <-chan struct{}
}

func (m *member) fetchOnce(ctx context.Context, step string, p records.Partition, from records.Position, until int64, maxBytes int) (fetched, error) {
	id, _ := m.TopicID(ctx, p)
	return ask(ctx, m.process, request{step: step, subject: p.String(), routine: true}, func() (fetched, error) {
		l := m.logOf(p)
		if l == nil || id != m.topics[p.Topic].id {
			return fetched{}, consumer.ErrTopicChanged
		}

		if l.retained(from) < from.Offset {
			return fetched{}, consumer.ErrTruncated
		}

		segments, err := m.fetch(l, from.Offset, until, maxBytes)

		return fetched{segments, l.changed}, err
	})
}

func (m *member) Read(ctx context.Context, p records.Partition, from, to int64, visit func(records.Segment) error) error {
	const maxBytes = 500
	for from < to {
		answer, err := m.fetchOnce(ctx, "read", p, records.Position{Offset: from}, to, maxBytes)
		if err != nil {
			return err
		} else if len(answer.segments) == 0 {
			return errors.New("no records at the offset")
		}

		for _, segment := range answer.segments {
			if err := visit(segment); err != nil {
				return err
			}

			from = segment.To
		}
	}

	return nil
}

func (m *member) Follow(p records.Partition, from records.Position, until int64, inbox consumer.Inbox) {
	m.following.Lock()
	defer m.following.Unlock()

	ctx, cancel := context.WithCancel(m.ctx)
	m.cursors[p] = cancel
	m.running.Go(func() { m.follow(ctx, p, from, until, inbox) })
}

func (m *member) follow(ctx context.Context, p records.Partition, from records.Position, until int64, inbox consumer.Inbox) {
	const pause, maxBytes = 200 * time.Millisecond, 1000
	unlessUnfollowed := func(do func()) {
		m.following.Lock()
		defer m.following.Unlock()

		if ctx.Err() == nil {
			do()
		}
	}

	for ctx.Err() == nil {
		room := inbox.Room()
		if room == 0 {
			sleep(ctx.Done(), pause)
			continue
		}

		switch answer, err := m.fetchOnce(ctx, "fetch", p, from, until, min(room, maxBytes)); {
		case errors.Is(err, consumer.ErrTopicChanged):
			m.end(err)
		case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, consumer.ErrTruncated):
			unlessUnfollowed(func() { inbox.Fail(p, err) })
			return
		case err != nil:
			sleep(ctx.Done(), pause)
		case len(answer.segments) > 0:
			last := answer.segments[len(answer.segments)-1]
			from = records.Position{Offset: last.To, Mark: last.Mark}
			unlessUnfollowed(func() { inbox.Put(answer.segments) })
		default:
			select {
			case <-answer.changed:
			case <-ctx.Done():
			}
		}
	}
}

func (m *member) Unfollow(p records.Partition) {
	m.following.Lock()
	defer m.following.Unlock()

	if cancel := m.cursors[p]; cancel != nil {
		cancel()
	}
}

// Wake has nothing to do, since a paused partition polls.
func (m *member) Wake() {}
