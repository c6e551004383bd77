package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/pkg/sink"
)

// Writer sends one pipeline's dead letters. It is safe for concurrent use.
type Writer struct {
	pipeline, topic string
	// usual batches letters. large takes those that need a batch to themselves, as far as any topic allows.
	usual, large *kgo.Client
}

const (
	usualBatchBytes = 256 << 10
	largeBatchBytes = 96 << 20
)

// NewWriter contacts nothing.
func NewWriter(options []kgo.Opt, pipeline, topic string) (*Writer, error) {
	options = slices.Concat(options, []kgo.Opt{
		kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.SnappyCompression()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.UnknownTopicRetries(1), kgo.RecordRetries(8),
	})
	w := &Writer{pipeline: pipeline, topic: topic}
	var err error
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
func (w *Writer) Send(ctx context.Context, letters []Letter) error {
	failed, err := w.send(ctx, letters)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) {
		_, err = kadm.NewClient(w.usual).CreateTopic(ctx, -1, -1, nil, w.topic)
		if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
			w.usual.PurgeTopicsFromProducing(w.topic)
			w.large.PurgeTopicsFromProducing(w.topic)
			failed, err = w.send(ctx, failed)
		}
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("send %s offset %d to the dead-letter topic %s: %w", failed[0].Partition, failed[0].Record.Offset, w.topic, err)
	remedy := "create the topic, and let this user write to it"
	refusal, refused := errors.AsType[*kerr.Error](err)
	switch {
	case errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge):
		remedy = "raise the topic's max.message.bytes, or pass the record with sinkd skip"
	case errors.Is(err, kerr.InvalidTimestamp) || errors.Is(err, kerr.InvalidRecord):
		remedy = "let the topic take any timestamp and records with no key, or pass the record with sinkd skip"
	case !refused || refusal.Retriable:
		return err
	}
	return &sink.BlockedError{Reason: "dead_letter", Remedy: remedy, Err: err}
}

// send returns the letters that may not have arrived, and the first one's error.
func (w *Writer) send(ctx context.Context, letters []Letter) (failed []Letter, err error) {
	// Large letters go first: they fail most, and a failure repeats what was sent before it.
	var usual []Letter
	for i, letter := range letters {
		if letter.Record.Size() < usualBatchBytes/2 {
			usual = append(usual, letter)
		} else if failed, err = w.produce(ctx, w.large, letters[i:i+1]); err != nil {
			return slices.Concat(letters[i:], usual), err
		}
	}
	return w.produce(ctx, w.usual, usual)
}

func (w *Writer) produce(ctx context.Context, client *kgo.Client, letters []Letter) (failed []Letter, err error) {
	type outcome struct {
		letter int
		err    error
	}
	outcomes := make(chan outcome, len(letters))
	for i, letter := range letters {
		client.Produce(ctx, letter.record(w.pipeline, w.topic), func(_ *kgo.Record, err error) { outcomes <- outcome{i, err} })
	}
	for range letters {
		select {
		case o := <-outcomes:
			if o.err != nil {
				if failed = append(failed, letters[o.letter]); err == nil {
					err = o.err
				}
			}
		case <-ctx.Done():
			// An idempotent producer ignores the context once a record may be on its way.
			return letters, context.Cause(ctx)
		}
	}
	return failed, err
}
