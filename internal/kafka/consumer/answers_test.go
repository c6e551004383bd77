package consumer_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/test/harness"
)

// keeper is an inbox that keeps one segment of some answers, and releases all others once it has read them.
type keeper struct {
	*member
	answers int
	kept    []records.Segment
	// places has where each answer's first value lay.
	places map[*byte]bool
}

func (k *keeper) Put(segments []records.Segment) {
	k.member.Put(segments)

	k.mu.Lock()
	defer k.mu.Unlock()

	_ = segments[0].Each(func(r *records.Record) bool {
		k.places[unsafe.SliceData(r.Value)] = true
		return false
	})

	k.answers++
	if k.answers%3 == 1 {
		k.kept, segments = append(k.kept, segments[0]), segments[1:]
	}

	for _, segment := range segments {
		segment.Release()
	}
}

// It is not parallel, as all members share the buffers.
func TestAnAnswersBufferIsReusedOnlyOnceAllOfItIsReleased(t *testing.T) {
	const count, size = 120, 100_000

	f := newFixture(t, harness.Kafka(t), 1)
	producer, random := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), rand.NewChaCha8([32]byte{})

	var want []string

	for offset := range count {
		value := make([]byte, size)
		_, _ = random.Read(value)

		harness.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Value: value}).FirstErr())
		want = append(want, fmt.Sprintf("%d=%s", offset, value))
	}

	k := &keeper{member: f.join(1), places: map[*byte]bool{}}
	_, err := k.TopicID(t.Context(), f.partition(0))
	harness.Must(t, err)

	k.Follow(f.partition(0), records.Position{}, count, k)
	k.expect(0, count, want...)
	k.leave()

	for _, segment := range k.kept {
		if !slices.Equal(f.valuesOf(segment), want[segment.From:segment.To]) {
			t.Errorf("offsets [%d, %d) were overwritten while they were held", segment.From, segment.To)
		}
	}

	if len(k.places) == k.answers {
		t.Errorf("each of %d answers had a buffer of its own", k.answers)
	}
}
