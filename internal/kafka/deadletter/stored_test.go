package deadletter

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/batch"
)

// golden returns the lines of what a released version stores. These files must never be changed.
func golden(t *testing.T, name string) []string {
	t.Helper()

	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}

	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func withHeaders(r records.Record, lines ...string) *records.Record {
	var headers []records.Header
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		headers = append(headers, records.Header{Name: []byte(name), Value: []byte(value)})
	}

	return new(r.WithHeaders(headers))
}

func TestStoredLetterOpens(t *testing.T) {
	headers := golden(t, "letter_v1.txt")
	letter := Letter{
		Partition: records.Partition{Topic: "shop.orders", Index: 3}, Version: 2006515713954545664,
		Record: *withHeaders(records.Record{Offset: 1042, Timestamp: 1767225600123, Key: []byte("key"), Value: []byte("value")}, headers[0]),
		Reason: &batch.ValueError{Column: "qty", Reason: `"many" is not a number`},
	}

	// In its own topic a letter has another offset, and may have the broker's time.
	inTopic := records.Record{Offset: 7, Timestamp: 1, Key: []byte("key"), Value: []byte("value")}
	for _, lines := range [][]string{headers, append(slices.Clone(headers), "sinkd.later: ignored")} {
		stored, err := parse(withHeaders(inTopic, lines...))
		same(t, err, nil)
		same(t, stored, &Stored{
			Pipeline: "orders", Partition: letter.Partition, Record: letter.Record, Error: letter.Reason.Error(), Column: "qty", Version: letter.Version,
		})
	}

	var written []string
	for _, header := range letter.record("orders", "dead").Headers {
		written = append(written, header.Key+": "+string(header.Value))
	}

	same(t, written, headers)

	_, err := parse(withHeaders(inTopic, "sinkd.pipeline: orders", "sinkd.format: 2"))
	same(t, errors.Is(err, ledger.ErrNewer), true)
}

func TestStoredJournalOpens(t *testing.T) {
	entries, j := golden(t, "journal_v1.jsonl"), NewJournal("dead", "orders")
	for _, entry := range append([]string{"not JSON", `{"sinkd":1,"pipeline":"another","unit":"a","step":"abandon"}`}, entries...) {
		same(t, j.apply([]byte(entry)), nil)
	}

	p0, p1 := records.Partition{Topic: "t"}, records.Partition{Topic: "t", Index: 1}
	ids := []ID{{p0, 1, 1000}, {p0, 2, -1}, {p1, 1, 3000}}
	same(t, []Step{j.State("a"), j.State("b"), j.State("c"), j.State("d")}, []Step{Done, Abandon, Abandon, Claim})
	same(t, []bool{j.Replayed(ids[0]), j.Replayed(ids[1]), j.Replayed(ids[2])}, []bool{true, true, false})
	same(t, j.Unfinished(), map[string][]ID{"d": ids[2:]})

	same(t, string(j.Entry("a", Claim, ids)), entries[0])
	same(t, string(j.Entry("a", Done, ids[2:])), entries[2])
	same(t, string(j.Entry("c", Abandon, nil)), entries[3])
	same(t, errors.Is(j.apply([]byte(`{"sinkd":2,"letters":7}`)), ledger.ErrNewer), true)
}

func TestStoredDiscardsAndReopeningsOpen(t *testing.T) {
	entries, j := golden(t, "journal_v1_notes.jsonl"), NewJournal("dead", "orders")
	for _, entry := range entries {
		same(t, j.apply([]byte(entry)), nil)
	}

	p := records.Partition{Topic: "t"}
	discarded, replayedMeanwhile, reopened := ID{p, 7, 1000}, ID{p, 8, 1000}, ID{p, 9, 1000}
	note := Note{At: time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC), By: "ann@host", Why: "test orders"}

	same(t, []*Note{j.Discarded(discarded), j.Discarded(replayedMeanwhile)}, []*Note{&note, nil})
	same(t, []bool{j.Taken(discarded), j.Replayed(replayedMeanwhile), j.Taken(reopened)}, []bool{false, true, false})
	same(t, string(j.NotedEntry("e", Discard, []ID{discarded, replayedMeanwhile}, note)), entries[0])
}
