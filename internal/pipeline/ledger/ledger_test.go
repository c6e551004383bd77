package ledger_test

import (
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

var p0, p1 = records.Partition{Topic: "t"}, records.Partition{Topic: "t", Index: 1}

func decode(t *testing.T, commit ledger.Commit) ledger.Entry {
	t.Helper()

	group, err := ledger.Decode(map[records.Partition]ledger.Commit{p0: commit})
	if err != nil {
		t.Fatal(err)
	}

	return group[p0]
}

// The golden files are what released versions store. They must never be changed.
func TestStoredMetadataOpens(t *testing.T) {
	events := ledger.Entry{
		Offset: 10, Version: 1, TopicID: "AAECAwQFBgcICQoLDA0ODw", Done: []string{"earlier"},
		Open: &ledger.Intent{ID: "unit", Partitions: 2, From: 10, To: 20, At: 1767225600000, Tally: ledger.Tally{Rows: 7, Skipped: 1}},
	}

	events.Open.AddDead(12)
	events.Open.AddDead(15)
	const clock = 2006515713438646272

	changes := ledger.Entry{
		Offset: 10, Version: 1, DoubtUntil: 15, Clock: clock,
		Open: &ledger.Intent{ID: "unit", Partitions: 1, From: 10, To: 20, At: 1767225600000, Clock: ledger.Clock{From: clock, To: clock + 10, Now: 1767225599000}},
	}

	// Only the parts need version 2: the first release ignores the rules, and reads the rest rightly.
	ruled := ledger.Entry{Offset: 10, Version: 1, Open: &ledger.Intent{ID: "unit", Partitions: 1, From: 10, To: 20, Rules: "abc"}}

	routed := ledger.Entry{Offset: 10, Version: 2, Open: &ledger.Intent{ID: "unit", Partitions: 1, From: 10, To: 20, Rules: "abc", Parts: 3}}

	// So does a rewind under way, past which the first release would read on.
	replacing := ledger.Entry{Offset: 10, Version: 2, Replacing: true}

	for file, want := range map[string]ledger.Entry{
		"v1.json": events, "v1-changes.json": changes, "v1-rules.json": ruled, "v2.json": routed, "v2-replacing.json": replacing,
	} {
		golden, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}

		if got := decode(t, ledger.Commit{Offset: 10, Metadata: string(golden)}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read %+v with %+v, want %+v", file, got, got.Open, want.Open)
		}

		if got := want.Commit().Metadata; got != strings.TrimSpace(string(golden)) {
			t.Errorf("%s: wrote %s", file, got)
		}
	}
}

func TestForeignMetadataCountsAsNone(t *testing.T) {
	for _, metadata := range []string{"", "kgo-member-1", "{}", `{"open":{"id":"x","from":5}}`, `[1]`} {
		if got := decode(t, ledger.Commit{Offset: 5, Metadata: metadata}); !reflect.DeepEqual(got, ledger.Entry{Offset: 5}) {
			t.Errorf("%q read as %+v", metadata, got)
		}
	}
}

func TestLaterVersionIsRefused(t *testing.T) {
	_, err := ledger.Decode(map[records.Partition]ledger.Commit{p0: {Metadata: `{"sinkd":3,"open":"another shape"}`}})
	if !errors.Is(err, ledger.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestMovedOffsetOverrulesTheIntent(t *testing.T) {
	commit := ledger.Entry{Offset: 10, Open: &ledger.Intent{ID: "u", From: 10, To: 20}}.Commit()
	commit.Offset = 3

	if decode(t, commit).Open != nil {
		t.Error("the intent survived a rewind")
	}
}

func TestMetadataFitsKafkasLimit(t *testing.T) {
	id, most := strings.Repeat("f", 32), int64(math.MaxInt64)
	entry := ledger.Entry{TopicID: id, Done: slices.Repeat([]string{id}, 100), Open: &ledger.Intent{
		ID: id, Partitions: 1 << 30, From: most, To: most, At: most, Tally: ledger.Tally{Rows: most, Dead: most, Skipped: most, DeadSum: math.MaxUint32},
	}}

	if size := len(entry.Commit().Metadata); size > 4096 {
		t.Errorf("%d bytes", size)
	}
}

func TestJudge(t *testing.T) {
	open := ledger.Entry{Open: &ledger.Intent{ID: "u", Partitions: 2}}
	for name, c := range map[string]struct {
		other ledger.Entry
		want  ledger.Verdict
	}{
		"all open":          {open, ledger.Publish},
		"one never stored":  {ledger.Entry{}, ledger.Discard},
		"one in other unit": {ledger.Entry{Open: &ledger.Intent{ID: "v", Partitions: 1}}, ledger.Discard},
		"one done":          {ledger.Entry{Done: []string{"u"}, Open: &ledger.Intent{ID: "v", Partitions: 1}}, ledger.Finish},
	} {
		group := ledger.Group{p0: open, p1: c.other}
		if got, partitions := group.Judge("u"); got != c.want || partitions[0] != p0 {
			t.Errorf("%s: verdict %d on %v, want %d", name, got, partitions, c.want)
		}

		if got := group.StillOpen([]string{"gone", "u"}); !slices.Equal(got, []string{"u"}) {
			t.Errorf("%s: still open: %v", name, got)
		}
	}
}
