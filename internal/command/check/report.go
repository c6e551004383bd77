package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
)

// Findings are those of one subject.
type Findings []feature.Finding

func (f *Findings) add(level feature.Level, format string, args ...any) {
	*f = append(*f, feature.Finding{Level: level, Text: display.Shorten(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))})
}

// Report is all that a check found.
type Report struct {
	// OK is set if nothing failed and, in a strict check, there was no warning.
	OK bool `json:"ok"`
	// Findings are about what the pipelines share.
	Findings  Findings    `json:"findings"`
	Pipelines []*Pipeline `json:"pipelines"`
}

// Pipeline is the part of a report that is about one pipeline.
type Pipeline struct {
	Name     string         `json:"name"`
	Findings Findings       `json:"findings"`
	Tables   []*TableReport `json:"tables"`
}

// TableReport is the part of a report that is about one table.
type TableReport struct {
	Name     string   `json:"name"`
	Topics   []string `json:"topics"`
	Exists   bool     `json:"exists"`
	Findings Findings `json:"findings"`
	// Sampled records are the sum of Rows, Refused, Skipped and Filtered.
	Sampled  int `json:"sampled"`
	Rows     int `json:"rows"`
	Refused  int `json:"refused"`
	Skipped  int `json:"skipped"`
	Filtered int `json:"filtered,omitempty"`
	// Shares is empty unless the pipeline shapes its records.
	Shares []*Share `json:"shares,omitempty"`
	// Statements are what the sampled records would make sinkd run.
	Statements []string `json:"statements"`
	// Guarantee is empty if the table could not be read.
	Guarantee   string `json:"guarantee"`
	ExactlyOnce bool   `json:"exactly_once"`

	// layout is the table as the sample would leave it.
	layout *decode.Layout
}

// Count returns how many findings have a level.
func (r *Report) Count(level feature.Level) int {
	all := slices.Clone(r.Findings)
	for _, p := range r.Pipelines {
		all = append(all, p.Findings...)
		for _, t := range p.Tables {
			all = append(all, t.Findings...)
		}
	}

	return len(slices.DeleteFunc(all, func(f feature.Finding) bool { return f.Level != level }))
}

// Print writes the report for a terminal.
func (r *Report) Print(out io.Writer) error {
	var text strings.Builder
	list := func(indent string, findings Findings) {
		for _, f := range findings {
			fmt.Fprintf(&text, "%s%-8s %s\n", indent, f.Level, display.Text(f.Text))
		}
	}

	list("", r.Findings)

	for _, p := range r.Pipelines {
		fmt.Fprintf(&text, "\npipeline %s\n", p.Name)
		list("  ", p.Findings)

		for _, t := range p.Tables {
			fmt.Fprintf(&text, "\n  table %s\n", display.Text(t.Name))
			list("    ", t.Findings)

			if len(t.Statements) > 0 {
				text.WriteString("    It would run:\n")
			}

			for _, statement := range t.Statements {
				for line := range strings.SplitSeq(statement+";", "\n") {
					fmt.Fprintf(&text, "      %s\n", display.Text(line))
				}
			}
		}
	}

	fmt.Fprintf(&text, "\n%s, %s. Nothing was changed.\n", display.Plural(r.Count(feature.Failed), "failure"), display.Plural(r.Count(feature.Warning), "warning"))
	_, err := io.WriteString(out, text.String())

	return err
}
