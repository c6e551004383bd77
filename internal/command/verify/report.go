package verify

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/display"
)

// Method is how rows were matched with records.
type Method string

// The methods.
const (
	ByPosition Method = "position"
	ByKey      Method = "key"
	ByValue    Method = "value"
)

// Kind is the way in which the destination differs.
type Kind string

// The kinds.
const (
	Missing   Kind = "missing"
	Repeated  Kind = "repeated"
	Different Kind = "different"
)

// Report is the outcome for one table.
type Report struct {
	Pipeline string  `json:"pipeline"`
	Table    string  `json:"table"`
	Method   Method  `json:"method"`
	Equal    bool    `json:"equal"`
	Ranges   []Range `json:"ranges"`

	// Records is the sum of the counts down to Different.
	Records     int64 `json:"records"`
	Matched     int64 `json:"matched"`
	DeadLetters int64 `json:"dead_letters"`
	// Skipped records give no row, as tombstones do, or were passed with sinkd skip.
	Skipped int64 `json:"skipped"`
	// Superseded records have given way to another of the same key.
	Superseded int64 `json:"superseded"`
	// BeforeFirstRow counts records that a TTL or start_from accounts for.
	BeforeFirstRow int64 `json:"before_first_row"`
	Missing        int64 `json:"missing"`
	Different      int64 `json:"different"`

	// Discarded counts those of DeadLetters that an operator has given up.
	Discarded int64 `json:"discarded"`
	// Repeated counts the rows that are one too many.
	Repeated          int64 `json:"repeated"`
	RowsWithoutRecord int64 `json:"rows_without_record"`

	Differences []Difference `json:"differences"`
	// Truncated is set if there are more differences than are listed.
	Truncated bool     `json:"truncated"`
	Notes     []string `json:"notes"`
}

// Range is the offsets [From, To) that were compared.
type Range struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// Difference is what is wrong with each of the records from Offset to LastOffset.
type Difference struct {
	Kind       Kind     `json:"kind"`
	Topic      string   `json:"topic"`
	Partition  int32    `json:"partition"`
	Offset     int64    `json:"offset"`
	LastOffset int64    `json:"last_offset"`
	Columns    []string `json:"columns,omitempty"`
	Detail     string   `json:"detail,omitempty"`
}

// add lists a difference at one offset, or extends the last of its kind.
func (r *Report) add(d Difference, limit int) {
	r.Equal = false
	d.LastOffset = d.Offset

	// A record can be repeated and different at once, so either of the last two may go on.
	for i := max(len(r.Differences)-2, 0); i < len(r.Differences); i++ {
		last := &r.Differences[i]
		if last.Kind == d.Kind && last.Topic == d.Topic && last.Partition == d.Partition && last.LastOffset == d.Offset-1 &&
			last.Detail == d.Detail && slices.Equal(last.Columns, d.Columns) {
			last.LastOffset = d.Offset
			return
		}
	}

	if len(r.Differences) < limit {
		r.Differences = append(r.Differences, d)
	} else {
		r.Truncated = true
	}
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Print writes the report for a terminal. Each line is escaped, as names come from records.
func (r *Report) Print(w io.Writer) error {
	verdict := "equal"
	if !r.Equal {
		verdict = "DIFFERENT"
	}

	counts := []string{fmt.Sprint(r.Matched, " matched")}
	for _, count := range []struct {
		n    int64
		name string
	}{
		{r.DeadLetters - r.Discarded, "dead letters"}, {r.Discarded, "discarded"},
		{r.Skipped, "skipped"}, {r.Superseded, "superseded"}, {r.BeforeFirstRow, "before the first row"},
		{r.Missing, "missing"}, {r.Different, "different"}, {r.Repeated, "repeated"},
	} {
		if count.n > 0 {
			counts = append(counts, fmt.Sprint(count.n, " ", count.name))
		}
	}

	lines := []string{
		fmt.Sprintf("pipeline %s, table %s: %s", r.Pipeline, r.Table, verdict),
		fmt.Sprintf("  %d records, compared by %s: %s", r.Records, r.Method, strings.Join(counts, ", ")),
	}

	for _, d := range r.Differences {
		lines = append(lines, "  "+d.String())
	}

	if r.Truncated {
		lines = append(lines, "  ... and more; raise --limit to list them")
	}

	for _, note := range r.Notes {
		lines = append(lines, "  note: "+note)
	}

	for _, line := range lines {
		if _, err := fmt.Fprintln(w, display.Text(line)); err != nil {
			return err
		}
	}

	return nil
}

func (d Difference) String() string {
	offsets := "offset " + strconv.FormatInt(d.Offset, 10)
	if d.LastOffset > d.Offset {
		offsets = fmt.Sprintf("offsets %d-%d", d.Offset, d.LastOffset)
	}

	text := fmt.Sprintf("%s: %s/%d %s", d.Kind, d.Topic, d.Partition, offsets)
	if len(d.Columns) > 0 {
		text += ", in " + strings.Join(d.Columns, ", ")
	}

	if d.Detail != "" {
		text += ": " + d.Detail
	}

	return text
}
