package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// publication is one call of Publish, on one server.
type publication struct {
	*insertion
	reading

	now   *snapshot
	fence func() error
	// sentWhole is set once the server has acknowledged all rows in one insert, which includes their quorum.
	sentWhole bool
	// accepted is set once the server has answered an insert with its header, which only the native protocol has.
	accepted bool
}

func (u *insertion) Publish(ctx context.Context, attempt sink.Attempt) error {
	if len(u.rows) == 0 {
		return nil
	}

	if finished, err := u.finishUpload(ctx, attempt); finished {
		return err
	}

	s := u.table.sink
	select {
	case s.inserts <- struct{}{}:
		defer func() { <-s.inserts }()
	case <-ctx.Done():
		return ctx.Err()
	}

	u.written = u.written || attempt.InDoubt

	return s.withSession(ctx, func(session *wire.Session) error {
		read := u.table.readIfChanged
		if u.written {
			read = u.table.read
		}

		now, err := read(ctx, session)
		if err != nil {
			return err
		}

		p, err := u.prepare(ctx, session, now, attempt.Fence)
		if err != nil {
			return err
		}

		if u.written {
			return p.settleDurably(ctx)
		}

		return p.send(ctx, u.rows, u.id)
	})
}

// prepare checks that the rows can go to the table as the session's server has it.
func (u *insertion) prepare(ctx context.Context, session *wire.Session, now *snapshot, fence func() error) (*publication, error) {
	if err := u.fits(now); err != nil {
		return nil, err
	}

	r, err := u.table.sink.reading(ctx, session)
	if err != nil {
		return nil, err
	}

	// In this order a block is sorted already for a created table, which spares
	// the server a copy of every column, and a rebuilt unit gives the same block.
	slices.SortStableFunc(u.rows, func(a, b batch.Rows) int {
		return cmp.Or(cmp.Compare(a.Batch.Topic, b.Batch.Topic), cmp.Compare(a.Batch.Partition, b.Batch.Partition))
	})

	p := &publication{insertion: u, reading: r, now: now, fence: fence}

	return p, p.isSafe(ctx)
}

// fits fails if the table is not the one that the rows were built for. Added columns do no harm.
func (u *insertion) fits(now *snapshot) error {
	switch {
	case now == nil:
		return stale("%s is gone", u.table.name())
	case u.revision != "" && u.revision != now.identity(), len(u.columns.Fields()) == 0:
		return stale("%s has been replaced", now.name)
	case u.columns.Fingerprint() == now.columns.Fingerprint():
		return nil
	}

	for _, was := range u.columns.Fields() {
		switch is, ok := now.field(was.Name); {
		case !ok:
			return stale("%s has lost the column %s", now.name, was.Name)
		case !sameType(is.Type, was.Type):
			return stale("column %s of %s was %s and is %s", was.Name, now.name, was.Type, is.Type)
		case is.Origin != was.Origin:
			return stale("column %s of %s is now another of the source's", was.Name, now.name)
		case is.DefaultKind != was.DefaultKind || is.Default != was.Default:
			return stale("column %s of %s has another default", was.Name, now.name)
		}
	}

	return nil
}

// isSafe fails if the servers would lose rows of this insert, change their values, or part them from their key's.
func (p *publication) isSafe(ctx context.Context) error {
	if err := p.now.viewsKeepAll(); err != nil {
		return err
	}

	if p.isMirror() {
		if err := p.keepsKeysTogether(ctx); err != nil {
			return err
		}
	}

	return p.shardsHoldAll(ctx, p.now)
}

func (u *insertion) isMirror() bool {
	changes := u.rows[0].Batch.Changes
	return changes != nil && len(changes.Key) > 0
}

// awaited says what can hold an insert up.
func (p *publication) awaited() string {
	switch {
	case p.needsQuorum(p.now):
		return "an insert, which waits for the replicas of insert_quorum = " + p.server.quorum + "; see system.replicas on each of them"
	case p.now.cluster != "":
		return "an insert, which waits for every shard; see system.processes on each"
	case p.now.canLag():
		return "an insert, which waits for Keeper, and for merges if there are too many parts; see system.processes"
	default:
		return "an insert, which waits for its views, and for merges if there are too many parts; see system.processes"
	}
}

// send makes one INSERT, and works out why if it fails.
func (p *publication) send(ctx context.Context, rows []batch.Rows, token string) error {
	insert, err := p.now.plan(p.columns, rows, p.table.sink.client.ShowsHeader())
	if err != nil {
		return err
	}

	if err := p.tryViews(ctx, insert, rows); err != nil {
		return err
	}

	request := wire.Request{SQL: insert.sql, Checksummed: !native.ShowsACut(insert.columns), Fence: p.fence, Awaits: p.awaited()}
	request.Block = func(w *wire.Writer) {
		p.accepted = p.table.sink.client.ShowsHeader()
		native.Write(w, insert.columns, rows)
	}

	if insert.direct {
		request.Settings, request.Header = p.server.settings(insertSettings), p.now.checkHeader
	} else {
		request.Settings = p.server.settings(insertSettings, typeSettings, selectSettings)
	}

	request.Settings[tokenSetting] = token

	writtenBefore := p.written
	p.written = true

	if err = p.session.Run(ctx, request); err == nil {
		p.sentWhole = p.sentWhole || native.Count(rows) == native.Count(p.rows)
		return nil
	}

	err = fmt.Errorf("insert %d rows into %s: %w", native.Count(rows), p.now.name, err)
	if fromView(err) {
		p.noteViewFailure(ctx)
	}

	if !isRefusal(err) {
		return err
	}

	return p.explain(ctx, insert, rows, err, writtenBefore)
}

// checkHeader compares a column with the definition that the server has locked for this insert.
func (l *layout) checkHeader(name, declared string) error {
	i, ok := l.index[name]
	if ok && declared == l.declared[i] {
		return nil
	}

	if t, err := schema.ParseType(declared); ok && err == nil && sameType(t, l.columns.Fields()[i].Type) {
		return nil
	}

	return stale("column %s of %s is now %s", name, l.name, declared)
}

// explain puts a refusal down to a changed table or to certain rows. Failing both, it is an outage.
func (p *publication) explain(ctx context.Context, insert *plan, rows []batch.Rows, refusal error, writtenBefore bool) error {
	now, err := p.table.read(ctx, p.session)
	if err != nil {
		return errors.Join(refusal, err)
	}

	if err := p.fits(now); err != nil {
		return err
	}

	if hasCode(refusal, codeNotImplemented) && !fromView(refusal) {
		return &sink.BlockedError{Reason: "read_only", Err: refusal, Remedy: "name a table that takes inserts"}
	}

	search := p.newProbe(insert)
	if err := search.run(ctx, now, rows, fromView(refusal)); err != nil {
		return fmt.Errorf("%s; then, looking for the rows at fault: %w", refusal.Error(), err)
	}

	if len(search.reasons) == 0 {
		return refusal
	}

	// One shard may have stored its share while another refused.
	p.written = writtenBefore || fromView(refusal) || now.engine == "Distributed"

	return p.leaveOut(search.reasons)
}

func (p *publication) newProbe(insert *plan) *probe {
	settings := p.server.settings(typeSettings, selectSettings)
	return &probe{session: p.session, settings: settings, plan: insert, reasons: map[rowset.Row]string{}}
}

// tryViews refuses bad rows before an insert that would leave them in some targets of a Null table. With no
// table to look for them in, a replay would later store them there again.
func (p *publication) tryViews(ctx context.Context, insert *plan, rows []batch.Rows) error {
	if storage := p.now.storage(); storage == nil || storage.engine != "Null" || len(p.now.viewTargets()) < 2 {
		return nil
	}

	search := p.newProbe(insert)
	if err := search.run(ctx, p.now, rows, true); err != nil && !hasCode(err, codeAccessDenied) {
		return fmt.Errorf("try the views of %s: %w", p.now.name, err)
	}

	if len(search.reasons) == 0 {
		return nil
	}

	return p.leaveOut(search.reasons)
}

// leaveOut refuses rows, and keeps them from later attempts.
func (p *publication) leaveOut(reasons map[rowset.Row]string) error {
	refused := &sink.RefusedError{Written: p.written}

	// A record is stored whole or not at all.
	byRecord := map[rowset.Row]string{}
	for row, reason := range reasons {
		byRecord[row.FirstOfRecord()] = reason
	}

	p.rows = rowset.Keep(p.rows, func(row rowset.Row) bool {
		reason, bad := byRecord[row.FirstOfRecord()]
		if bad {
			refused.Rows = append(refused.Rows, row.Refusal(reason))
		}

		return !bad
	})

	return refused
}
