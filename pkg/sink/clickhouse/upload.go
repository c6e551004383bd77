package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const (
	// maxUploadWait bounds how long an upload waits with a connection and the server's locks.
	maxUploadWait = 2 * time.Second
	// maxCheckAge is how long before the fence the table may last have been compared. An insert that
	// is open does not notice a column being renamed, and ClickHouse then drops that column's values.
	maxCheckAge = 25 * time.Millisecond
	// uploadPause is how long a table goes without uploads after one was in vain, so that a slow server is not sent everything twice.
	uploadPause = time.Minute
)

var errNoUpload = errors.New("the unit is to be sent in its turn")

// upload is a first attempt that starts before Publish is called, and waits at its fence for that.
// Up to there it has stored nothing, so Publish can always drop it and start afresh.
type upload struct {
	// staged says that the turn is only a commit away, which leaves time to compare the table.
	staged chan struct{}
	// fence takes that of the call of Publish.
	fence  chan func() error
	cancel context.CancelFunc
	done   chan struct{}

	// The upload's goroutine owns these until done is closed.

	// insertion is a copy of the unit's, so that an upload that is dropped leaves no trace.
	insertion insertion
	// counts is set if the outcome is that of Publish: the upload took the fence, or failed as it would have in its turn.
	counts bool
	err    error
}

var _ feature.Uploader = (*insertion)(nil)

// Upload implements feature.Uploader.
func (u *insertion) Upload(ctx context.Context) {
	if len(u.rows) == 0 || !u.table.takesUploads() {
		return
	}

	release, ok := u.table.sink.reserveUpload()
	if !ok {
		return
	}

	ctx, cancel := context.WithCancel(ctx)

	up := &upload{staged: make(chan struct{}, 1), fence: make(chan func() error, 1), cancel: cancel, done: make(chan struct{}), insertion: *u}
	up.insertion.rows = slices.Clone(u.rows)
	u.upload = up

	go func() {
		defer close(up.done)
		defer release()

		up.err = up.run(ctx)

		if !up.counts && ctx.Err() == nil {
			u.table.uploadsPausedUntil.Store(new(time.Now().Add(uploadPause)))
		}
	}()
}

func (t *table) takesUploads() bool {
	until := t.uploadsPausedUntil.Load()
	return t.snapshot().takesUploads() && (until == nil || time.Now().After(*until))
}

// takesUploads is false wherever starting an insert may do more than wait for its rows. Some engines lock out
// other writers, and a view, here or on a shard, may read tables before the previous unit has reached them.
func (s *snapshot) takesUploads() bool { return s != nil && s.mergeTree() && !s.feedsViews() }

// reserveUpload never waits. An upload itself waits for other inserts, so those must always find a place.
func (s *Sink) reserveUpload() (release func(), ok bool) {
	select {
	case s.uploads <- struct{}{}:
	default:
		return nil, false
	}

	select {
	case s.inserts <- struct{}{}:
		return func() { <-s.inserts; <-s.uploads }, true
	default:
		<-s.uploads
		return nil, false
	}
}

func (up *upload) run(ctx context.Context) error {
	u := &up.insertion

	return u.table.sink.withSession(ctx, func(session *wire.Session) (err error) {
		// What was read last will do for a start, since the table is compared with it before the fence.
		now := u.table.snapshot()
		if now == nil || now.address != session.Address() {
			now, err = u.table.read(ctx, session)
		}

		if err != nil || !now.takesUploads() {
			return cmp.Or(err, errNoUpload)
		}

		p, err := u.prepare(ctx, session, now, func() error { return up.awaitTurn(ctx, session, now) })
		if err != nil {
			return err
		}

		err = p.send(ctx, u.rows, u.id)

		// A link that breaks among the rows is an outage to report. Before them, it may only have been idle for too long.
		if _, broke := errors.AsType[*net.OpError](err); broke && p.accepted {
			up.counts = true
		}

		return err
	})
}

// awaitTurn is the fence of an insert that the session has begun for the table as it was.
func (up *upload) awaitTurn(ctx context.Context, session *wire.Session, was *snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, maxUploadWait)
	defer cancel()

	var fence func() error
	var checked time.Time

	for fence == nil {
		select {
		case <-up.staged:
		case fence = <-up.fence:
		case <-ctx.Done():
			return errNoUpload
		}

		if time.Since(checked) <= maxCheckAge {
			continue
		}

		if !up.insertion.table.isUnchanged(ctx, session, was) {
			return errNoUpload
		}

		checked = time.Now()
	}

	up.counts = true

	return fence()
}

// isUnchanged asks the server of a session that is busy. It is false if there is no answer.
func (t *table) isUnchanged(ctx context.Context, busy *wire.Session, was *snapshot) bool {
	session, err := busy.Beside(ctx)
	if err != nil {
		return false
	}
	defer session.Close()

	now, err := t.readIfChanged(ctx, session)

	return err == nil && now.takesUploads() && now.layout == was.layout
}

// Stage only tells an upload that its turn is near.
func (u *insertion) Stage(context.Context, []sink.Span) error {
	if u.upload != nil && len(u.upload.staged) == 0 {
		u.upload.staged <- struct{}{}
	}

	return nil
}

// finishUpload lets the unit's upload pass its fence, if there is one that can, and returns its outcome.
func (u *insertion) finishUpload(ctx context.Context, attempt sink.Attempt) (finished bool, err error) {
	defer u.dropUpload()

	// Rows that are in doubt must be looked for first.
	up := u.upload
	if up == nil || attempt.InDoubt {
		return false, nil
	}

	defer context.AfterFunc(ctx, up.cancel)()

	up.fence <- func() error {
		if attempt.Fence == nil {
			return nil
		}

		return attempt.Fence()
	}

	<-up.done

	if !up.counts {
		return false, nil
	}

	u.rows, u.written = up.insertion.rows, up.insertion.written

	return true, up.err
}

// dropUpload returns once no upload is reading the unit's batches.
func (u *insertion) dropUpload() {
	if u.upload != nil {
		u.upload.cancel()
		<-u.upload.done
		u.upload = nil
	}
}
