package wire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sinkd/sinkd/internal/wait"
)

const (
	// slowAfter is how long a statement may take before its wait is reported.
	slowAfter = 3 * time.Second
	// pingTimeout is how long a server may take over a trivial query before it counts as frozen.
	pingTimeout = 5 * time.Second
)

var errFrozen = errors.New("it does not answer, not even on a new connection")

// watch reports why a statement is slow, for as long as it runs. If its server is frozen and the DSN has
// another, the returned context ends with errFrozen. The caller must call stop when the statement has ended.
func (s *Session) watch(ctx context.Context, awaits string) (watched context.Context, stop func()) {
	watched, cancel := context.WithCancelCause(ctx)
	server, ended := s.server, make(chan struct{})

	timer := time.AfterFunc(slowAfter, func() {
		defer close(ended)
		defer wait.Report(ctx, nil)

		s.client.explainWait(watched, server, awaits, cancel)
	})

	return watched, func() {
		cancel(nil)

		if !timer.Stop() {
			<-ended
		}
	}
}

func (c *Client) explainWait(ctx context.Context, server int, awaits string, abandon context.CancelCauseFunc) {
	address := c.config.Addr[server]

	cause := fmt.Errorf("ClickHouse at %s is slow to answer", address)
	if awaits != "" {
		cause = fmt.Errorf("ClickHouse at %s has not finished %s", address, awaits)
	}

	wait.Report(ctx, cause)

	for {
		answers := c.answers(ctx, server)

		switch {
		case ctx.Err() != nil:
			return
		case answers:
			wait.Report(ctx, cause)
		case len(c.config.Addr) > 1:
			abandon(errFrozen)
			return
		default:
			wait.Report(ctx, fmt.Errorf("ClickHouse at %s: %w; check the server, and the network to it", address, errFrozen))
		}

		select {
		case <-ctx.Done():
			return
		case <-time.After(slowAfter):
		}
	}
}

// answers is false only for silence. A server that refuses connections may be finishing its last statements.
func (c *Client) answers(ctx context.Context, server int) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()

	ping := &Session{client: c, server: server}
	defer ping.hangUp()

	return ping.send(ctx, Request{SQL: "SELECT ''"}) == nil || ctx.Err() == nil
}
