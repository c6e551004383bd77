package consumer_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/test/harness"
)

func TestAServiceThatDropsMetadataIsReported(t *testing.T) {
	t.Parallel()

	for drops, wantReports := range map[bool]int{false: 0, true: 1} {
		f := newFixture(t, harness.FakeKafka(t), 1)
		core, logs := observer.New(zap.WarnLevel)
		f.log = zap.New(core)

		intercept(f, kmsg.OffsetCommit, func(request *kmsg.OffsetCommitRequest) kmsg.Response {
			if drops {
				request.Topics[0].Partitions[0].Metadata = nil
			}

			return nil
		})

		m := f.join(1)
		harness.Must(t, m.commit(f.partition(0), 1))
		harness.Must(t, m.commit(f.partition(0), 2))

		if got := logs.FilterMessageSnippet("does not keep the metadata").Len(); got != wantReports {
			t.Errorf("got %d reports, want %d", got, wantReports)
		}
	}
}

func TestALargeCommitGoesInParts(t *testing.T) {
	t.Parallel()
	const partitions = 400

	f := newFixture(t, harness.FakeKafka(t), partitions)
	tooLarge := f.Server.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Count: -1, When: func(request kmsg.Request) bool {
		return len(request.AppendTo(nil)) > 1_000_000
	}})

	entries := ledger.Group{}
	for index := range int32(partitions) {
		entries[f.partition(index)] = ledger.Entry{Offset: 7, Done: slices.Repeat([]string{strings.Repeat("f", 32)}, 100)}
	}

	m := f.join(partitions)
	harness.Must(t, m.Commit(t.Context(), entries))

	if stored := f.Committed(f.group, f.topic); len(stored) != partitions || tooLarge.Hits() > 0 {
		t.Errorf("%d partitions are committed", len(stored))
	}
}

func TestRenewalStoresOwnedCommitsAsTheyAre(t *testing.T) {
	t.Parallel()

	f := newFixture(t, harness.FakeKafka(t), 2)
	first := f.join(2)
	harness.Must(t, first.Commit(t.Context(), ledger.Group{f.partition(0): {Offset: 3, Clock: 9}, f.partition(1): {Offset: 4, Clock: 8}}))

	second := f.join(1)
	before, renewed := f.Committed(f.group, f.topic), make(chan []kmsg.OffsetCommitRequestTopicPartition, 100)
	intercept(f, kmsg.OffsetCommit, func(request *kmsg.OffsetCommitRequest) kmsg.Response {
		renewed <- request.Topics[0].Partitions
		return nil
	})

	second.RenewCommits()

	sent := <-renewed
	if len(sent) != 1 || sent[0].Partition != second.waitOwning(1)[0].Index || !reflect.DeepEqual(f.Committed(f.group, f.topic), before) {
		t.Errorf("sent %+v", sent)
	}
}
