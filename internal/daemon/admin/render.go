package admin

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/sinkd/sinkd/internal/display"
)

// Print writes the report for a terminal.
func (r Report) Print(out io.Writer, now time.Time) error {
	v := newView(r, now)
	if len(v.Rows) == 0 {
		return nil
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\n", strings.Join(v.Instances, "\n"))
	fmt.Fprintf(table, "PIPELINE\tTABLE\tSTATE\t%s\n", strings.ToUpper(strings.Join(v.Headings, "\t")))

	for _, row := range v.Rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.Pipeline, row.Table, row.State, strings.Join(row.Figures, "\t"))
	}

	for _, section := range append([]section{v.Attention}, v.Sections...) {
		if len(section.Notes) == 0 {
			continue
		}

		fmt.Fprintf(table, "\n%s\n", section.Title)

		for _, note := range section.Notes {
			fmt.Fprintf(table, "  %s %s: %s\n", note.Subject, strings.TrimSpace(note.Kind+" "+note.When), display.Shorten(note.Text))
		}
	}

	return table.Flush()
}

//go:embed page.html
var pageText string

var page = sync.OnceValue(func() *template.Template { return template.Must(template.New("page").Parse(pageText)) })

// pagePolicy lets the page run no script and load nothing, as it quotes records.
const pagePolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"

func servePage(w http.ResponseWriter, report Report) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Cache-Control", "no-store")
	_ = page().Execute(w, newView(report, time.Now())) // fails only if the reader has gone
}
