package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// publication is one call of Publish, on one server.
type publication struct {
	*insertion
	session *wire.Session
	server  *server
	now     *snapshot
	fence   func() error
}

func (u *insertion) Publish(ctx context.Context, attempt sink.Attempt) error {
	if len(u.rows) == 0 {
		return nil
	}

	s := u.table.sink
	select {
	case s.inserts <- struct{}{}:
		defer func() { <-s.inserts }()
	case <-ctx.Done():
		return ctx.Err()
	}

	u.written = u.written || attempt.InDoubt

	// In this order a block is sorted already for a created table, which spares
	// the server a copy of every column, and a rebuilt unit gives the same block.
	slices.SortStableFunc(u.rows, func(a, b batch.Rows) int {
		return cmp.Or(cmp.Compare(a.Batch.Topic, b.Batch.Topic), cmp.Compare(a.Batch.Partition, b.Batch.Partition))
	})

	return s.withSession(ctx, func(session *wire.Session) (err error) {
		p := publication{insertion: u, session: session, fence: attempt.Fence}
		if u.written {
			p.now, err = u.table.read(ctx, session)
		} else {
			p.now, err = u.table.readIfChanged(ctx, session)
		}

		if err != nil {
			return err
		}

		if err := u.fits(p.now); err != nil {
			return err
		}

		if err := p.now.shardsHoldAll(); err != nil {
			return err
		}

		if p.server, err = s.server(ctx, session); err != nil {
			return err
		}

		if u.written {
			return p.settle(ctx)
		}

		return p.send(ctx, u.rows, u.id)
	})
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

// shardsHoldAll fails if a Distributed table would cast values on their way to the shards' tables.
func (s *snapshot) shardsHoldAll() error {
	if s.engine != "Distributed" || s.into == nil {
		return nil
	}

	for _, f := range s.columns.Fields() {
		local, ok := s.into.field(f.Name)
		if !ok || f.Computed() {
			continue
		}

		if joined, ok := ddl.Join(local.Type, f.Type, ddl.AnyGrowth); !ok || !sameType(joined, local.Type) {
			return &sink.BlockedError{
				Reason: "schema_change", Remedy: "give it one type in both",
				Err: fmt.Errorf("column %s is %s in %s, but %s in %s", f.Name, f.Type, s.name, local.Type, s.target),
			}
		}
	}

	return nil
}

// send makes one INSERT, and works out why if it fails.
func (p *publication) send(ctx context.Context, rows []batch.Rows, token string) error {
	insert, err := p.now.plan(p.columns, rows, p.table.sink.client.ShowsHeader())
	if err != nil {
		return err
	}

	request := wire.Request{SQL: insert.sql, Fence: p.fence, Block: func(w *wire.Writer) { native.Write(w, insert.columns, rows) }}
	if insert.direct {
		request.Settings, request.Header = p.server.settings(insertSettings), p.now.checkHeader
	} else {
		request.Settings = p.server.settings(insertSettings, typeSettings, selectSettings)
	}

	request.Settings["insert_deduplication_token"] = token

	writtenBefore := p.written
	p.written = true

	if err = p.session.Run(ctx, request); err == nil {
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

	const codeNotImplemented = 48
	if hasCode(refusal, codeNotImplemented) && !fromView(refusal) {
		return &sink.BlockedError{Reason: "read_only", Err: refusal, Remedy: "name a table that takes inserts"}
	}

	search := probe{session: p.session, settings: p.server.settings(typeSettings, selectSettings), plan: insert, reasons: map[rowset.Row]string{}}
	if err := search.run(ctx, now, rows, fromView(refusal)); err != nil {
		return fmt.Errorf("%s; then, looking for the rows at fault: %w", refusal.Error(), err)
	}

	if len(search.reasons) == 0 {
		return refusal
	}

	// One shard may have stored its share while another refused.
	p.written = writtenBefore || fromView(refusal) || now.engine == "Distributed"
	refused := &sink.RefusedError{Written: p.written}
	p.rows = rowset.Keep(p.rows, func(row rowset.Row) bool {
		reason, bad := search.reasons[row]
		if bad {
			refused.Rows = append(refused.Rows, row.Refusal(reason))
		}

		return !bad
	})

	return refused
}
