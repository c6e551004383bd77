package projection

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/template"
)

// A Printer writes rows as JSON lines. It serves one goroutine.
type Printer struct {
	out io.Writer
	// A String column takes any object as JSON, so values are spelled as a table would have them.
	table   *schema.Schema
	builder *batch.Builder
	pool    template.Pool[*jsonProjection]
	lines   []byte
}

type jsonProjection struct {
	walker  *pqread.Walker
	folders []folderField
}

// NewPrinter returns a printer that writes to out in large pieces.
func NewPrinter(out io.Writer) *Printer {
	table := schema.New("", []schema.Field{{Type: schema.Type{Kind: schema.String}}})
	return &Printer{out: out, table: table, builder: batch.NewBuilder(table, batch.Rules{})}
}

// OutputError is a failure to write, which is no file's fault.
type OutputError struct{ error }

// Print writes a file's first rows, up to limit, and returns how many. Those before an error are written too.
func (p *Printer) Print(source Source, limit int64) (rows int64, err error) {
	const pieceSize = 64 << 10

	limit = min(limit, source.Rows())
	if limit == 0 {
		return 0, nil
	}

	key := template.NewKey(source.identity(), p.table, "")
	lease, err := p.pool.Lease(key, func() (*jsonProjection, error) {
		walker, err := pqread.NewWalker(source.File)
		if err != nil {
			return nil, err
		}

		return &jsonProjection{walker, source.folderFields(walker.Fields())}, nil
	})
	if err != nil {
		return 0, err
	}

	largestRow, held := 0, 0
	defer func() {
		lease.walker.Stop()
		p.pool.Return(key, lease, largestRow)
	}()

	for err = lease.walker.Start(source.File, 0); err == nil && rows < limit; {
		var size int
		if size, err = source.walkRow(lease.walker, lease.folders, p.builder.Column(0)); err == nil {
			err = p.builder.EndRow(rows, 0)
		}

		if err != nil {
			p.builder.Rollback()
			err = fmt.Errorf("row %d: %w", rows, err)
		} else {
			rows++
			held += size
			largestRow = max(largestRow, size)
		}

		if err != nil || rows == limit || held >= pieceSize {
			if failed := p.flush(); failed != nil {
				return rows, &OutputError{failed}
			}

			held = 0
		}
	}

	return rows, err
}

func (p *Printer) flush() error {
	rows, _ := p.builder.Seal()
	defer rows.Release()

	p.lines = p.lines[:0]
	for i := range rows.Len() {
		p.lines = append(append(p.lines, rows.Columns[0].Bytes(i)...), '\n')
	}

	if !utf8.Valid(p.lines) {
		p.lines = bytes.ToValidUTF8(p.lines, []byte("\uFFFD"))
	}

	_, err := p.out.Write(p.lines)

	return err
}
