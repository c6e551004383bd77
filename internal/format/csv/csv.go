// Package csv reads records that hold rows of delimited values. Every value is text, or null.
//
// What could be read in two ways is refused. No error quotes a value.
package csv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// New returns the format of rows with these columns or, if there are none, with those that each record's first line names.
// A header's name that differs from one of the declared only in case is taken for that. Its readers open only what they have split.
func New(columns, declared []string, delimiter byte) format.Format {
	return &dialect{columns, declared, delimiter}
}

type dialect struct {
	columns, declared []string
	delimiter         byte
}

func (d *dialect) NewReader() format.Reader {
	return &reader{
		dialect: d, named: map[string]*header{},
		configured: &header{names: d.columns, spacing: spacing{d.delimiter, false}},
		padded:     &header{names: d.columns, spacing: spacing{d.delimiter, true}},
	}
}

// maxHeaders bounds those that a reader remembers.
const maxHeaders = 64

type reader struct {
	*dialect
	// These have csv.columns.
	configured, padded *header
	// named has the headers that records have spelled, by their lines.
	named map[string]*header
	// current is that of the row being visited.
	current *header
	between spacing
	cells   []cell
}

var (
	errUTF16    = errors.New("the record is in UTF-16; have it written in UTF-8")
	errNoHeader = errors.New("the record's first line has a name that is empty, repeated, a number, a time or an address, " +
		"so it is no header; set csv.columns, remove any lines above the header, or list such a name in schema.columns")
	errOnlyOne   = errors.New("the record has one line, which may be a header or a row; set csv.columns")
	errDelimiter = errors.New("the record seems to have another delimiter; set csv.delimiter")
	errHalfKnown = errors.New("the record starts with a header that has other names than csv.columns; correct that, or remove it to use headers")
)

func (r *reader) Open(_ context.Context, row []byte, _ *format.Origin) (format.Shape, []byte, error) {
	return r.current, row, nil
}

func (r *reader) Split(message []byte, visit func(row []byte) error) error {
	rest, err := r.cutPreamble(message)
	if err != nil {
		return err
	}

	rest = bytes.TrimLeft(rest, "\r\n")
	r.current, r.between = nil, spacingOf(rest, r.delimiter, r.cells)

	rows := 0

	for ; len(rest) > 0; rest = bytes.TrimLeft(rest, "\r\n") {
		var length int
		if r.cells, length, err = scanRow(r.cells[:0], rest, r.between); err != nil {
			return err
		}

		line := rest[:length]
		rest = rest[length:]

		// A spreadsheet writes an empty row as delimiters alone.
		if !slices.ContainsFunc(r.cells, func(c cell) bool { return !c.isBlank() }) {
			continue
		}

		isHeader, err := r.takeHeader(line)
		if err == nil && !isHeader {
			rows++
			err = visit(line)
		}

		if err != nil {
			return err
		}
	}

	if rows == 0 && r.current != nil && len(r.columns) == 0 {
		return errOnlyOne
	}

	return nil
}

// cutPreamble takes off a byte-order mark, and the line in which Excel names the delimiter.
func (r *reader) cutPreamble(message []byte) ([]byte, error) {
	if len(message) > 1 && (message[0] >= 0xFE && message[1] >= 0xFE || message[0] == 0 || message[1] == 0) {
		return nil, errUTF16
	}

	message = bytes.TrimPrefix(message, []byte("\ufeff"))

	rest, declares := bytes.CutPrefix(message, []byte("sep="))
	if !declares || len(rest) < 2 || !endsLine(rest[1]) {
		return message, nil
	}

	if rest[0] != r.delimiter {
		return nil, errDelimiter
	}

	return rest[1:], nil
}

// takeHeader reports whether the line just scanned names columns. Files that were joined have such a line more than once.
func (r *reader) takeHeader(line []byte) (isHeader bool, err error) {
	if r.current != nil {
		return r.isCurrentHeader(), nil
	}

	known, named := r.countKnown(r.columns), len(r.namingCells())

	switch {
	case len(r.columns) > 0 && 2*known <= len(r.cells):
		r.current = r.configured
		if r.between.padded {
			r.current = r.padded
		}

		return false, nil
	case len(r.columns) > 0 && known < named:
		return false, errHalfKnown
	}

	if h := r.named[string(line)]; h == nil || h.spacing != r.between {
		if len(r.named) == maxHeaders {
			clear(r.named)
		}

		if r.named[string(line)], err = r.newHeader(); err != nil {
			return false, err
		}
	}

	r.current = r.named[string(line)]

	return true, nil
}

// find returns the index of the name that a cell spells, or -1.
func find(names []string, c cell) int {
	text := bytes.TrimSpace(bytes.TrimPrefix(c.text, []byte("\ufeff")))
	return slices.IndexFunc(names, func(name string) bool { return len(name) == len(text) && strings.EqualFold(name, string(text)) })
}

func (r *reader) countKnown(names []string) (known int) {
	for _, c := range r.cells {
		if find(names, c) >= 0 {
			known++
		}
	}

	return known
}

// namingCells leaves out the empty ones at the end of a line, which a delimiter after each value gives.
func (r *reader) namingCells() []cell {
	cells := r.cells
	for len(cells) > 0 && cells[len(cells)-1].isBlank() {
		cells = cells[:len(cells)-1]
	}

	return cells
}

func (r *reader) isCurrentHeader() bool {
	return slices.EqualFunc(r.current.names, r.namingCells(), func(name string, c cell) bool { return find([]string{name}, c) == 0 })
}

// nameOf returns the name in a header's cell, as the configuration spells it.
func (r *reader) nameOf(c cell) string {
	if i := find(r.columns, c); i >= 0 {
		return r.columns[i]
	}

	name := strings.TrimSpace(string(c.unquoted()))

	if i := find(r.declared, c); i >= 0 && !slices.Contains(r.declared, name) {
		// Two names that differ only in case stay apart.
		spellsIt := func(other cell) bool { return string(bytes.TrimSpace(other.text)) == r.declared[i] }
		if !slices.ContainsFunc(r.cells, spellsIt) {
			return r.declared[i]
		}
	}

	return name
}

// plainValue matches what is far more often a value than a name: a number, a date, a time, an email address, or null.
var plainValue = regexp.MustCompile(`^(?:[-+]?[.,]?\d[-+\d.,:/ ]*(?:[eE][-+]?\d+)?|\d{4}-\d\d-\d\d[T ]\d.*|[^@\s]+@[^@\s]+\.\pL+|\\N)$`)

func (r *reader) newHeader() (*header, error) {
	naming := r.namingCells()
	h := &header{spacing: r.between, unnamed: len(r.cells) - len(naming), inDoubt: true}

	for _, c := range naming {
		name := r.nameOf(c)
		isKnown := slices.Contains(r.columns, name) || slices.Contains(r.declared, name)

		if name == "" || slices.Contains(h.names, name) || !isKnown && plainValue.MatchString(name) {
			return nil, errNoHeader
		}

		h.inDoubt = h.inDoubt && !isKnown
		h.names = append(h.names, name)
	}

	if len(h.names) == 1 && len(r.columns) == 0 && strings.ContainsAny(h.names[0], ",;\t|") {
		return nil, errDelimiter
	}

	return h, nil
}

// header is the shape of the rows that have some columns.
type header struct {
	spacing
	names []string
	// unnamed counts the columns after those, which must be empty.
	unnamed int
	// inDoubt is set if a record's first line gave the names, and the configuration has none of them.
	inDoubt bool
}

// HeaderOf returns the names of a shape's values, and whether they may be those of a row. Both are zero for another format's shape.
func HeaderOf(shape format.Shape) (names []string, inDoubt bool) {
	if h, ok := shape.(*header); ok {
		return h.names, h.inDoubt
	}

	return nil, false
}

// Schema is nil, so that a column of any type may take the text.
func (*header) Schema() *schema.Schema { return nil }

func (h *header) NewWalker() format.Walker {
	w := &walker{header: h}
	for _, name := range h.names {
		w.fields = append(w.fields, batch.Binder{Name: []byte(name)})
	}

	return w
}

type walker struct {
	*header
	fields []batch.Binder
	cells  []cell
}

func (w *walker) Walk(row []byte, into batch.Appender) (err error) {
	if w.cells, _, err = scanRow(w.cells[:0], row, w.spacing); err != nil {
		return err
	}

	for range w.unnamed {
		if last := len(w.cells) - 1; last >= len(w.fields) && w.cells[last].isBlank() {
			w.cells = w.cells[:last]
		}
	}

	if len(w.cells) != len(w.fields) {
		return fmt.Errorf("a CSV row has %d values for %d columns; check csv.delimiter and csv.columns, "+
			"and that no title stands above the header", len(w.cells), len(w.fields))
	}

	if err := into.BeginObject(); err != nil {
		return err
	}

	for i, c := range w.cells {
		if err := give(c, &w.fields[i], into); err != nil {
			return err
		}
	}

	return into.EndObject()
}

func give(c cell, field *batch.Binder, row batch.Appender) error {
	member, err := field.Bind(row)

	switch {
	case err != nil:
		return err
	case c.isNull():
		return member.Null()
	default:
		return member.Text(c.unquoted())
	}
}
