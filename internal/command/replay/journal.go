package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

// journal is a deadletter.Journal that can be written to.
type journal struct {
	*deadletter.Journal
	topic    string
	kafka    *consumer.Cluster
	producer *kgo.Client
	exists   bool
}

// openJournal reads a pipeline's journal as it is now.
func openJournal(ctx context.Context, o Options) (*journal, error) {
	kafka, err := consumer.NewCluster(o.Client)
	if err != nil {
		return nil, err
	}

	producer, err := kgo.NewClient(slices.Concat(o.Client, []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.UnknownTopicRetries(20), kgo.RecordRetries(20),
	})...)
	if err != nil {
		kafka.Close()
		return nil, err
	}

	letters := o.Config.DeadLetter.Topic
	j := &journal{Journal: deadletter.NewJournal(letters, o.Config.Name), topic: deadletter.JournalTopic(letters), kafka: kafka, producer: producer}

	if err := j.Refresh(ctx, kafka, 0); err != nil {
		j.close()
		return nil, err
	}

	return j, nil
}

func (j *journal) close() {
	j.producer.Close()
	j.kafka.Close()
}

// create makes a topic that never forgets: a letter whose entry had expired would be replayed again.
func (j *journal) create(ctx context.Context) error {
	partitions, _, err := j.kafka.Partitions(ctx, []string{j.topic}, nil)
	if err != nil || len(partitions) > 0 {
		return err
	}

	_, err = kadm.NewClient(j.producer).CreateTopic(ctx, 1, -1, deadletter.KeepForever(), j.topic)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create the topic %s, with one partition and retention.ms=-1: %w", j.topic, err)
	}

	return nil
}

// note writes a step, and returns the unit's state once all earlier entries have had their say.
func (j *journal) note(ctx context.Context, unit string, step deadletter.Step, letters []deadletter.ID) (deadletter.Step, error) {
	if err := j.write(ctx, j.Entry(unit, step, letters)); err != nil {
		return "", err
	}

	return j.State(unit), nil
}

// write adds an entry, and reads the journal up to it.
func (j *journal) write(ctx context.Context, entry []byte) error {
	if !j.exists {
		if err := j.create(ctx); err != nil {
			return err
		}

		j.exists = true
	}

	record, written := &kgo.Record{Topic: j.topic, Value: entry}, make(chan error, 1)
	j.producer.Produce(ctx, record, func(_ *kgo.Record, err error) { written <- err })

	select {
	case err := <-written:
		if err != nil {
			return fmt.Errorf("write to the topic %s: %w", j.topic, err)
		}
	case <-ctx.Done():
		// An idempotent producer ignores the context once a record may be on its way.
		return context.Cause(ctx)
	}

	return j.Refresh(ctx, j.kafka, record.Offset+1)
}
