package deliver

import (
	"context"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Unit is rows that are published under one id and one intent. It has a part for each table that it touches.
// It is not safe for concurrent use.
type Unit struct {
	ID    string
	Parts []*Part
	// InDoubt says that an earlier attempt may have published some of the rows.
	InDoubt bool
	// written is set once Publish may have stored something.
	written bool
}

// Part is one table's share of a unit.
type Part struct {
	sink.Unit
	Session *Session
	// Layout is what the rows were built for.
	Layout *decode.Layout
	// ID is the name under which the table knows the part.
	ID sink.UnitID
	// Rows counts all that were appended, and Refused those of them that the table has refused since.
	Rows, Refused int

	closed bool
}

// PartFor returns the part for a session's table, and begins it for a batch if there is none.
func (u *Unit) PartFor(session *Session, layout *decode.Layout, first *batch.Batch) *Part {
	for _, part := range u.Parts {
		if part.Session == session {
			return part
		}
	}

	id := sink.UnitID{ID: u.ID, Topic: first.Topic, Partition: first.Partition}
	part := &Part{Unit: session.Table.Begin(id, layout.Description), Session: session, Layout: layout, ID: id}
	u.Parts = append(u.Parts, part)

	return part
}

// Append adds rows that were built for the part's layout.
func (p *Part) Append(ctx context.Context, rows batch.Rows) error {
	p.Rows += rows.Len()
	return p.Unit.Append(ctx, rows)
}

// Close frees the rows, and keeps their counts. It may be called again.
func (p *Part) Close() {
	if !p.closed {
		p.Unit.Close()
	}

	p.closed = true
}

// Rows returns the number of rows in all parts.
func (u *Unit) Rows() (rows int) {
	for _, part := range u.Parts {
		rows += part.Rows
	}

	return rows
}

// Size returns the bytes of memory that all parts hold.
func (u *Unit) Size() (size int) {
	for _, part := range u.Parts {
		size += part.Size()
	}

	return size
}

// FilledParts returns the parts that have rows. Only those are staged and published.
func (u *Unit) FilledParts() (filled []*Part) {
	for _, part := range u.Parts {
		if part.Rows > 0 {
			filled = append(filled, part)
		}
	}

	return filled
}

// MayBeStored reports whether any attempt so far may have stored a row. Until one has, the unit can be withdrawn.
func (u *Unit) MayBeStored() bool { return u.InDoubt || u.written }

// Upload lets the parts of a unit that takes no more rows start on their way, where their tables can do so unseen.
func (u *Unit) Upload(ctx context.Context) {
	for _, part := range u.FilledParts() {
		if uploader, ok := part.Unit.(feature.Uploader); ok {
			uploader.Upload(ctx)
		}
	}
}

// Stage makes every part ready to publish. After any error the unit is not staged, and must not be published.
func (u *Unit) Stage(ctx context.Context, spans []sink.Span) error {
	for _, part := range u.FilledParts() {
		if err := part.Session.observer.Step("stage", func() error { return part.Stage(ctx, spans) }); err != nil {
			return err
		}
	}

	return nil
}

// Close frees the parts. The unit can then be filled again, under the same id.
func (u *Unit) Close() {
	for _, part := range u.Parts {
		part.Close()
	}

	u.Parts, u.InDoubt, u.written = nil, u.MayBeStored(), false
}
