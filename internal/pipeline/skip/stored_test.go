package skip

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

const topicID = "AAECAwQFBgcICQoLDA0ODw"

var partition = records.Partition{Topic: "t"}

// storedAs is a cluster that has this metadata for the partition, in the group sinkd-orders.skips.
type storedAs string

func (storedAs) TopicID(context.Context, records.Partition) (string, error) { return topicID, nil }

func (s storedAs) GroupCommits(_ context.Context, group string) (map[records.Partition]ledger.Commit, error) {
	return map[string]map[records.Partition]ledger.Commit{"sinkd-orders.skips": {partition: {Metadata: string(s)}}}[group], nil
}

// The golden file is what a released version stores. It must never be changed.
func TestStoredSkipsOpen(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}

	want := []Request{{Offset: 7}, {Offset: 1042, At: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), By: "ana@ops1", Reason: "test data"}}
	if got, err := Read(t.Context(), storedAs(golden), "sinkd-orders", partition); err != nil || !slices.Equal(got[partition], want) {
		t.Errorf("read %+v, %v", got, err)
	}

	if got, err := (entry{Version: version, TopicID: topicID, Requests: want}).encode(0); err != nil || got != strings.TrimSpace(string(golden)) {
		t.Errorf("wrote %s, %v", got, err)
	}

	if _, err := Read(t.Context(), storedAs(`{"sinkd":2,"skips":7}`), "sinkd-orders", partition); !errors.Is(err, ledger.ErrNewer) {
		t.Errorf("a later version gave %v", err)
	}
}

func TestSkipsThatWaitAreNeverDroppedForRoom(t *testing.T) {
	e := entry{Version: version, TopicID: topicID}
	for offset := range int64(300) {
		e.Requests = append(e.Requests, Request{Offset: 1_000_000 + offset, Reason: "bad"})
	}

	if _, err := e.encode(1_000_000); err == nil {
		t.Error("300 waiting requests fitted")
	}

	text, err := e.encode(1_000_100)
	if err != nil || len(text) > maxBytes {
		t.Fatalf("%d bytes, %v", len(text), err)
	}

	got, _ := Read(t.Context(), storedAs(text), "sinkd-orders", partition)
	if kept := got[partition]; len(kept) < 200 || kept[len(kept)-200].Offset != 1_000_100 || kept[len(kept)-1] != e.Requests[299] {
		t.Errorf("kept %+v", kept)
	}
}
