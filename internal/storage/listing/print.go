package listing

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/storage"
)

// Format says how Print writes a listing.
type Format struct {
	JSON    bool // one object a line
	Sort    bool // by path; a summary always is
	Summary bool // a line a partition, not a line a file
}

// Print writes the files of s that filter keeps. What was listed before an error is still written.
func Print(ctx context.Context, w io.Writer, s storage.Store, filter Filter, format Format) error {
	files := Walk(ctx, s, filter)
	out := bufio.NewWriter(w)

	var err error
	switch {
	case format.Summary:
		err = printSummary(out, files, format.JSON)
	case format.Sort:
		err = printFiles(out, sortByPath(files), baseName(s), format.JSON)
	default:
		err = printFiles(out, files, baseName(s), format.JSON)
	}

	return cmp.Or(err, out.Flush())
}

type fileJSON struct {
	Path        string    `json:"path"`
	Size        int64     `json:"size"`
	Modified    time.Time `json:"modified"`
	Owner       string    `json:"owner,omitempty"`
	Group       string    `json:"group,omitempty"`
	Permissions string    `json:"permissions,omitempty"`
}

func newEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)

	return encoder
}

func printFiles(out io.Writer, files iter.Seq2[storage.Entry, error], base string, asJSON bool) error {
	encoder := newEncoder(out)
	for e, err := range files {
		if err != nil {
			return err
		}

		f := fileJSON{Path: cmp.Or(e.Path, base), Size: e.Size, Modified: e.ModTime.UTC()}
		if e.Owner != "" {
			f.Owner, f.Group, f.Permissions = e.Owner, e.Group, e.Perm.String()[1:]
		}

		switch {
		case asJSON:
			err = encoder.Encode(f)
		case e.Owner != "":
			_, err = fmt.Fprintf(out, "%s  %-8s %-8s %12d  %s  %s\n",
				f.Permissions, oneLine(f.Owner), oneLine(f.Group), f.Size, f.Modified.Format(time.RFC3339), oneLine(f.Path))
		default:
			_, err = fmt.Fprintf(out, "%12d  %s  %s\n", f.Size, f.Modified.Format(time.RFC3339), oneLine(f.Path))
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// printSummary leaves write errors to out, which keeps the first for Flush.
func printSummary(out *bufio.Writer, files iter.Seq2[storage.Entry, error], asJSON bool) error {
	totals, err := summarize(files)
	if err != nil {
		return err
	}

	if asJSON {
		encoder := newEncoder(out)
		for _, t := range totals {
			if err := encoder.Encode(t); err != nil {
				return err
			}
		}

		return nil
	}

	const row = "%10v %16v  %-20s  %s\n"

	var sum total
	_, _ = fmt.Fprintf(out, row, "FILES", "BYTES", "NEWEST", "PARTITION")

	for _, t := range totals {
		sum.Files += t.Files
		sum.Bytes += t.Bytes
		_, _ = fmt.Fprintf(out, row, t.Files, t.Bytes, t.Newest.Format(time.RFC3339), cmp.Or(oneLine(t.Partition), "(none)"))
	}

	_, _ = fmt.Fprintf(out, row, sum.Files, sum.Bytes, "", "total")

	return nil
}

// oneLine quotes text that would break a line or drive a terminal.
func oneLine(text string) string {
	if !utf8.ValidString(text) || strings.HasPrefix(text, `"`) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}

	return text
}
