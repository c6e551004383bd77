package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Writer sends one pipeline's dead letters. It is safe for concurrent use.
type Writer struct {
	pipeline, topic string
	// usual batches letters. large takes those that need a batch to themselves, as far as any topic allows.
	usual, large *kgo.Client
	compressor   *fallbackCompressor
	arrived      arrivals
}

const (
	usualBatchBytes = 256 << 10
	largeBatchBytes = 96 << 20
)

// NewWriter contacts nothing.
func NewWriter(options []kgo.Opt, pipeline, topic string) (*Writer, error) {
	compressor, err := newFallbackCompressor()
	if err != nil {
		return nil, err
	}

	options = slices.Concat(options, []kgo.Opt{
		kgo.WithCompressor(compressor), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.UnknownTopicRetries(1), kgo.RecordRetries(8),
	})

	w := &Writer{pipeline: pipeline, topic: topic, compressor: compressor}
	if w.usual, err = kgo.NewClient(slices.Concat(options, []kgo.Opt{kgo.ProducerBatchMaxBytes(usualBatchBytes)})...); err != nil {
		return nil, err
	}

	if w.large, err = kgo.NewClient(slices.Concat(options, []kgo.Opt{kgo.ProducerBatchMaxBytes(largeBatchBytes)})...); err != nil {
		w.usual.Close()
		return nil, err
	}

	return w, nil
}

// Close ends the writer's connections.
func (w *Writer) Close() {
	w.usual.Close()
	w.large.Close()
}

// Send returns nil once every in-sync replica has the letters. It creates the topic if that is missing.
// Letters that arrived during a call that failed are not sent again.
func (w *Writer) Send(ctx context.Context, letters []Letter) error {
	failed, err := w.send(ctx, letters)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) {
		if err = w.create(ctx); err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
			w.usual.PurgeTopicsFromProducing(w.topic)
			w.large.PurgeTopicsFromProducing(w.topic)
			failed, err = w.send(ctx, letters)
		}
	}

	if err == nil {
		w.arrived.forget(letters)
		return nil
	}

	err = fmt.Errorf("send it to the dead-letter topic %s: %w", w.topic, err)
	if remedy := letterRemedy(err); remedy != "" {
		err = &records.Error{Partition: failed.Partition, Offset: failed.Record.Offset, Err: err}
		return &sink.BlockedError{Reason: "dead_letter", Remedy: remedy + ", or pass the record with sinkd skip", Err: err}
	}

	err = fmt.Errorf("%s offset %d: %w", failed.Partition, failed.Record.Offset, err)
	if refusal, refused := errors.AsType[*kerr.Error](err); !refused || refusal.Retriable {
		return err
	}

	return &sink.BlockedError{Reason: "dead_letter", Remedy: "create the topic, and let this user write to it", Err: err}
}

// create asks for a topic that takes any record and never forgets. Kafka ages a letter by its record's timestamp,
// so under the brokers' default retention the letter of an old record is removed within minutes.
func (w *Writer) create(ctx context.Context) error {
	// Hosted services bound the size of a message. Zero leaves it to them.
	var err error
	for _, maxBytes := range []int{largeBatchBytes, 8 << 20, 0} {
		settings := KeepForever()
		if maxBytes > 0 {
			settings["max.message.bytes"] = new(strconv.Itoa(maxBytes))
		}

		_, err = kadm.NewClient(w.usual).CreateTopic(ctx, -1, -1, settings, w.topic)
		if !errors.Is(err, kerr.PolicyViolation) && !errors.Is(err, kerr.InvalidConfig) {
			return err
		}
	}

	// The cluster's own rules bound retention, and only an operator can choose within them.
	return fmt.Errorf("it cannot be created with retention.ms=-1, and needs a retention longer than the age of any record: %w", err)
}

// KeepForever returns the settings of a topic from which nothing is removed.
func KeepForever() map[string]*string {
	return map[string]*string{"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1")}
}

// letterRemedy is empty unless the topic refused a batch for what is in it.
func letterRemedy(err error) string {
	switch {
	case errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge):
		return "raise the topic's max.message.bytes"
	case errors.Is(err, kerr.InvalidTimestamp):
		return "correct this host's clock"
	case errors.Is(err, kerr.InvalidRecord):
		return "let the topic take records with no key"
	default:
		return ""
	}
}

// send stops at the first letter that fails, and returns it.
func (w *Writer) send(ctx context.Context, letters []Letter) (failed Letter, err error) {
	// Large letters go first: they fail most, and a restart repeats what was sent before a failure.
	var usual []Letter
	for _, letter := range w.arrived.without(letters) {
		if letter.Record.Size() < usualBatchBytes/2 {
			usual = append(usual, letter)
		} else if _, err := w.produce(ctx, w.large, []Letter{letter}); err != nil {
			return letter, err
		}
	}

	return w.sendHalving(ctx, usual)
}

// sendHalving tells a letter that the topic refuses from those that only shared its batch.
func (w *Writer) sendHalving(ctx context.Context, letters []Letter) (Letter, error) {
	failed, err := w.produce(ctx, w.usual, letters)
	switch {
	case err == nil:
		return Letter{}, nil
	case len(letters) == 1 || letterRemedy(err) == "":
		return failed[0], err
	}

	if letter, err := w.sendHalving(ctx, failed[:len(failed)/2]); err != nil {
		return letter, err
	}

	return w.sendHalving(ctx, failed[len(failed)/2:])
}

// produce returns the letters that may not have arrived, in order, and the first one's error.
// It gives way where the topic refuses something that is no part of the record.
func (w *Writer) produce(ctx context.Context, client *kgo.Client, letters []Letter) (failed []Letter, err error) {
	for stampNow := false; ; letters = failed {
		compressed := !w.compressor.off.Load()
		failed, err = w.produceOnce(ctx, client, letters, stampNow)

		switch {
		case compressed && refusesCompression(err):
			w.compressor.off.Store(true)
		case !stampNow && errors.Is(err, kerr.InvalidTimestamp):
			stampNow = true // a header keeps the record's own time
		default:
			return failed, err
		}
	}
}

func (w *Writer) produceOnce(ctx context.Context, client *kgo.Client, letters []Letter, stampNow bool) (failed []Letter, err error) {
	outcomes, answered := make([]error, len(letters)), make(chan struct{}, len(letters))
	for i, letter := range letters {
		record := letter.record(w.pipeline, w.topic)
		if stampNow {
			record.Timestamp = time.Now()
		}

		client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			outcomes[i] = err
			answered <- struct{}{}
		})
	}

	for range letters {
		select {
		case <-answered:
		case <-ctx.Done():
			// An idempotent producer ignores the context once a record may be on its way.
			return letters, context.Cause(ctx)
		}
	}

	for i, letter := range letters {
		if outcomes[i] == nil {
			w.arrived.add(letter)
		} else {
			failed, err = append(failed, letter), cmp.Or(err, outcomes[i])
		}
	}

	return failed, err
}

// arrivals are the letters that are in the topic although their unit must be tried again.
type arrivals struct {
	mu  sync.Mutex
	ids map[ID]bool
}

func (a *arrivals) add(letter Letter) {
	a.mu.Lock()
	defer a.mu.Unlock()

	if a.ids == nil {
		a.ids = map[ID]bool{}
	}

	a.ids[letter.ID()] = true
}

func (a *arrivals) without(letters []Letter) []Letter {
	a.mu.Lock()
	defer a.mu.Unlock()

	return slices.DeleteFunc(slices.Clone(letters), func(letter Letter) bool { return a.ids[letter.ID()] })
}

func (a *arrivals) forget(letters []Letter) {
	a.mu.Lock()
	defer a.mu.Unlock()

	for _, letter := range letters {
		delete(a.ids, letter.ID())
	}

	if len(a.ids) == 0 {
		a.ids = nil // an emptied map keeps its memory
	}
}
