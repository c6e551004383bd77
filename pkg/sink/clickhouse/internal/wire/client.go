// Package wire talks to ClickHouse over its native protocol or HTTP. It exists
// because the client libraries build a whole block in memory before they send
// it, and offer no last moment at which to abandon an insert.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// idleLife is how long an unused connection is kept.
const idleLife = 20 * time.Second

// Request is one statement.
type Request struct {
	SQL      string
	Settings Settings
	// Row is given each row of the result, whose columns must all be Strings. It may keep the row.
	Row func(row []string)
	// Block, if not nil, writes one Native block: an INSERT's data, or the table External.
	Block func(w *Writer)
	// Structure is set if the block is the table External, and lists its columns.
	Structure string
	// Checksummed puts the block in frames even with compression off, so that the server cannot take a cut one for whole.
	// HTTP has no need of it, since a body there marks its own end.
	Checksummed bool
	// Header is given each column that the server expects of an INSERT, where the protocol tells.
	Header func(name, typ string) error
	// Fence is called while the block's last byte is unsent, and abandons the insert by failing.
	Fence func() error
	// Awaits completes "ClickHouse has not finished", for the operator, if the statement is slow.
	Awaits string
}

// External is the name under which a query reads the block that it was sent with.
const External = "_sinkd_block"

// ServerError is an error that the server reported.
type ServerError struct {
	Code    int
	Message string
	// InView is set if it came from a materialized view.
	InView bool
}

func (e *ServerError) Error() string {
	return fmt.Sprintf("ClickHouse error %d: %s", e.Code, e.Message)
}

// link is a way to one server. After an error it must be closed.
type link interface {
	run(ctx context.Context, r Request) error
	close()
}

type idleLink struct {
	link
	server      int
	born, since time.Time
}

// Client is a bounded pool of connections to any of several servers.
type Client struct {
	config *config
	http   *http.Transport // nil for the native protocol
	slots  chan struct{}

	mu        sync.Mutex
	idle      []idleLink
	preferred int
	sweeper   *time.Timer
	closed    bool
}

// New reads a DSN, and opens no connection. The password and TLS configuration may be nil.
func New(dsn string, password func() (string, error), secure *tls.Config) (*Client, error) {
	config, err := parseConfig(dsn, password, secure)
	if err != nil {
		return nil, err
	}

	c := &Client{config: config, slots: make(chan struct{}, config.MaxOpenConns)}
	if config.Protocol == clickhouse.HTTP {
		c.http = newTransport(config)
	}

	return c, nil
}

// Database returns the DSN's database, which may be empty.
func (c *Client) Database() string { return c.config.Auth.Database }

// User returns the name that the client logs in with.
func (c *Client) User() string { return c.config.Auth.Username }

// MaxSessions returns how many sessions can be open at once.
func (c *Client) MaxSessions() int { return cap(c.slots) }

// ShowsHeader reports whether Request.Header is called.
func (c *Client) ShowsHeader() bool { return c.http == nil }

// Close closes the idle connections now, and the others when their sessions end.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.closed = true
	c.dropIdle(func(idleLink) bool { return true })

	if c.sweeper != nil {
		c.sweeper.Stop()
	}

	if c.http != nil {
		c.http.CloseIdleConnections()
	}
}

func (c *Client) dropIdle(drop func(idleLink) bool) {
	c.idle = slices.DeleteFunc(c.idle, func(l idleLink) bool {
		dropped := drop(l)
		if dropped {
			l.close()
		}

		return dropped
	})
}

func (c *Client) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.dropIdle(func(l idleLink) bool { return time.Since(l.since) >= idleLife })

	c.sweeper = nil
	if len(c.idle) > 0 {
		c.sweeper = time.AfterFunc(idleLife, c.sweep)
	}
}

// Session is a run of statements on one server. It is not safe for concurrent use.
type Session struct {
	client *Client
	link   link
	server int
	born   time.Time
	// pinned is set once the server has answered. Until then the session may move to another.
	pinned bool
	// aside is set for a session that is no part of the pool.
	aside bool
}

// Session waits for a free connection. The session's first statement must be
// a Query that is safe to repeat, because that is what finds a live server.
func (c *Client) Session(ctx context.Context) (*Session, error) { return c.session(ctx, anyServer) }

// Beside waits for a second session on the same server. It may be called while a statement of the first runs.
func (s *Session) Beside(ctx context.Context) (*Session, error) {
	return s.client.session(ctx, s.server)
}

const anyServer = -1

func (c *Client) session(ctx context.Context, server int) (*Session, error) {
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.closed {
		<-c.slots
		return nil, errors.New("the ClickHouse sink is closed")
	}

	pinned := server != anyServer

	for i, l := range slices.Backward(c.idle) {
		if !pinned || l.server == server {
			c.idle = slices.Delete(c.idle, i, i+1)
			return &Session{client: c, link: l.link, server: l.server, born: l.born, pinned: pinned}, nil
		}
	}

	if pinned {
		return &Session{client: c, server: server, pinned: true}, nil
	}

	switch c.config.ConnOpenStrategy {
	case clickhouse.ConnOpenRoundRobin:
		c.preferred = (c.preferred + 1) % len(c.config.Addr)
	case clickhouse.ConnOpenRandom:
		c.preferred = rand.IntN(len(c.config.Addr))
	default:
	}

	return &Session{client: c, server: c.preferred}, nil
}

// Close returns the connection to the pool.
func (s *Session) Close() {
	if s.aside {
		s.hangUp()
		return
	}

	c := s.client
	c.mu.Lock()
	defer c.mu.Unlock()

	if s.link != nil && !c.closed && len(c.idle) < c.config.MaxIdleConns && time.Since(s.born) < c.config.ConnMaxLifetime {
		c.idle = append(c.idle, idleLink{link: s.link, server: s.server, born: s.born, since: time.Now()})
		if c.sweeper == nil {
			c.sweeper = time.AfterFunc(idleLife, c.sweep)
		}
	} else {
		s.hangUp()
	}

	if c.closed && c.http != nil {
		c.http.CloseIdleConnections()
	}

	<-c.slots
}

// Address returns the host and port of the session's server.
func (s *Session) Address() string { return s.client.config.Addr[s.server] }

// Addresses returns all of the DSN's, in its order.
func (s *Session) Addresses() []string { return s.client.config.Addr }

// StaysOnOneServer is false over HTTP, where a load balancer may send each statement to another server.
func (s *Session) StaysOnOneServer() bool { return s.client.http == nil }

// Others returns a session for each other address, which the caller must close. They do not wait for the pool.
func (s *Session) Others() (others []*Session) {
	for server := range s.client.config.Addr {
		if server != s.server {
			others = append(others, &Session{client: s.client, server: server, pinned: true, aside: true})
		}
	}

	return others
}

// MoveTo takes this session to another of the addresses, and makes later ones try that first.
func (s *Session) MoveTo(address string) {
	s.Avoid()
	s.server = slices.Index(s.client.config.Addr, address)

	s.client.mu.Lock()
	defer s.client.mu.Unlock()

	s.client.preferred = s.server
}

// Avoid makes later sessions try another server first.
func (s *Session) Avoid() {
	s.hangUp()
	c := s.client

	c.mu.Lock()
	defer c.mu.Unlock()

	c.dropIdle(func(l idleLink) bool { return l.server == s.server })

	if c.preferred == s.server {
		c.preferred = (s.server + 1) % len(c.config.Addr)
	}
}

func (s *Session) hangUp() {
	if s.link != nil {
		s.link.close()
		s.link = nil
	}
}

// Query returns the rows of a statement that changes nothing.
func (s *Session) Query(ctx context.Context, sql string, settings Settings) ([][]string, error) {
	for left := len(s.client.config.Addr); ; {
		var rows [][]string
		reused := s.link != nil

		err := s.Run(ctx, Request{SQL: sql, Settings: settings, Row: func(row []string) { rows = append(rows, row) }})
		if err == nil || s.pinned || ctx.Err() != nil {
			return rows, err
		}

		if reused && !errors.Is(err, errFrozen) {
			continue // the server may only have closed an idle connection
		}

		s.Avoid()

		left--
		if left == 0 {
			return nil, err
		}

		s.server = (s.server + 1) % len(s.client.config.Addr)
	}
}

// Run runs a statement once.
func (s *Session) Run(ctx context.Context, r Request) error {
	watched, stop := s.watch(ctx, r.Awaits)
	err := s.send(watched, r)

	// Cancellation closes the link, even if it comes too late to fail the statement.
	if watched.Err() != nil {
		s.hangUp()
	}

	stop()

	_, answered := errors.AsType[*ServerError](err)
	if err == nil || answered {
		s.pinned = true

		// The server reads on after a failed query, but not after a failed insert.
		if answered && r.Block != nil {
			s.hangUp()
		}

		return err
	}

	s.hangUp()

	if ctx.Err() != nil {
		return ctx.Err()
	}

	if errors.Is(context.Cause(watched), errFrozen) {
		s.Avoid()
		err = errFrozen
	}

	return fmt.Errorf("ClickHouse at %s: %w", s.Address(), err)
}

func (s *Session) send(ctx context.Context, r Request) error {
	settings := maps.Clone(s.client.config.settings)
	maps.Copy(settings, r.Settings)

	if len(r.SQL) > 200_000 {
		settings["max_query_size"] = strconv.Itoa(2 * len(r.SQL))
	}

	r.Settings = settings

	if err := s.connect(ctx); err != nil {
		return err
	}

	return s.link.run(ctx, r)
}

func (s *Session) connect(ctx context.Context) error {
	if s.link != nil {
		return nil
	}

	s.born = time.Now()

	if c := s.client; c.http != nil {
		s.link = newHTTPLink(c.config, c.http, s.Address())
		return nil
	}

	l, err := dialTCP(ctx, s.client.config, s.Address())
	if err == nil {
		s.link = l
	}

	return err
}
