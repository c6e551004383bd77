package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/sinkd/sinkd/pkg/sink"
)

// token is an entry of a deduplication window. A unit goes on to its next link when one was used up.
type token struct {
	unit string
	link int
}

// Upload implements feature.Uploader. The server keeps nothing of an insert that has not passed its fence.
func (u *modelUnit) Upload(ctx context.Context) {
	if u.destination != positioned && u.destination != tokenOnly {
		return
	}

	if u.uploaded != nil || u.spans != nil {
		u.locked(func() { u.fail("unit %s is uploaded twice, or after it was staged", u.id.ID) })
	}

	uploaded := make(chan error, 1)
	u.uploaded = uploaded

	u.running.Go(func() {
		uploaded <- u.call(ctx, u.request("upload", func(*rand.Rand) error { return nil }))
		close(uploaded)
	})
}

// connect is all that comes before a first attempt's fence, where the real sink may wait for its turn and for a connection.
func (u *modelUnit) connect(ctx context.Context) error {
	if u.uploaded != nil {
		if err, first := <-u.uploaded; first && err == nil {
			return nil
		}
	}

	return u.call(ctx, u.request("connect", func(*rand.Rand) error { return nil }))
}

// insertRows follows the ClickHouse sink: a first attempt trusts its token, and one in doubt looks for its rows.
func (u *modelUnit) insertRows(ctx context.Context, attempt sink.Attempt) error {
	if !attempt.InDoubt || u.destination == tokenOnly || u.off == noLookup {
		if err := u.connect(ctx); err != nil {
			return err
		}

		return u.insert(ctx, u.rows, 0, attempt.Fence)
	}

	defer u.locked(u.pin())

	for link := 0; ; link++ {
		rows := u.rows
		missing, err := ask(ctx, u.process, u.request("look up", nil), func() ([]row, error) {
			return slices.DeleteFunc(slices.Clone(rows), u.found), nil
		})
		if err != nil || len(missing) == 0 {
			return err
		}

		if err := u.insert(ctx, missing, link, attempt.Fence); err != nil {
			return err
		}
	}
}

// pin keeps the unit's tokens in the window, as the guarantee assumes of a writer that is past its last check.
func (u *modelUnit) pin() (unpin func()) {
	u.locked(func() { u.table.inFlight[u.id.ID]++ })
	return func() { u.table.inFlight[u.id.ID]-- }
}

func (u *modelUnit) insert(ctx context.Context, rows []row, link int, fence func() error) error {
	if err := fence(); err != nil {
		return err
	}

	req := u.request("insert", func(r *rand.Rand) error { return u.receive(r, rows, token{u.id.ID, link}) })
	req.settled = u.pin()

	err := u.call(ctx, req)
	if refused, ok := errors.AsType[*sink.RefusedError](err); ok {
		u.rows = slices.DeleteFunc(slices.Clone(u.rows), func(r row) bool {
			return slices.ContainsFunc(refused.Rows, func(bad sink.Refusal) bool {
				return bad.Topic == r.topic && bad.Partition == r.partition && bad.Offset == r.offset
			})
		})
	}

	return err
}

// receive is the server's side of an insert.
func (u *modelUnit) receive(r *rand.Rand, rows []row, id token) error {
	t, unlucky := u.table, func() bool { return !u.healed && r.Float64() < u.faultRate }

	refused := new(sink.RefusedError)
	for _, row := range rows {
		if u.constrained && row.values["v"] < 0 {
			refused.Rows = append(refused.Rows, sink.Refusal{Topic: row.topic, Partition: row.partition, Offset: row.offset, Reason: "v is negative"})
		}
	}

	switch {
	case u.columns.Fingerprint() != t.columns.Fingerprint() && r.IntN(2) == 0:
		u.note("stale insert")
		return sink.ErrStale
	case len(refused.Rows) > 0:
		u.note("refused rows")
		return refused
	case unlucky():
		u.note("insert too large")
		return sink.ErrTooLarge
	case len(rows) == 0:
		return nil
	case slices.Contains(t.tokens, id) && u.off != noTokens:
		u.note("deduplicated insert")
		return nil
	}

	t.tokens = append(t.tokens, id)

	if u.destination == positioned {
		u.expireTokens()
		if unlucky() {
			u.note("used-up token")
			return errNoAnswer
		}
	}

	u.storeRows(t, rows)

	return nil
}

func (u *modelUnit) expireTokens() {
	t := u.table
	old := max(len(t.tokens)-u.window, 0)
	kept := slices.DeleteFunc(slices.Clone(t.tokens[:old]), func(id token) bool { return t.inFlight[id.unit] == 0 || u.off == noLastingWindow })
	u.events["expired token"] += old - len(kept)
	t.tokens = append(kept, t.tokens[old:]...)
}
