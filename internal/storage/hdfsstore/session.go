package hdfsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

const (
	dialTimeout = 20 * time.Second
	// idleTimeout is how long a server may stay silent while it owes an answer.
	idleTimeout = 90 * time.Second
	// cancelGrace is how long a call may outlive its context before its sockets are closed,
	// which fails the session's other files too.
	cancelGrace = 2 * time.Second
)

// A session is one client and its sockets. A failed one is replaced rather than reused, since the
// library would shun the namenode for five seconds and keep a stale token and encryption key.
type session struct {
	client      *hdfs.Client
	blockSize   int64
	replication int

	life   context.Context
	hangUp context.CancelFunc
	failed atomic.Bool
	users  atomic.Int32 // the store while this is its current session, calls, and open files
}

func connect(ctx context.Context, config Config) (*session, error) {
	s := &session{}
	s.life, s.hangUp = context.WithCancel(context.WithoutCancel(ctx))
	s.users.Store(1)
	options := config.Client
	options.NamenodeDialFunc, options.DatanodeDialFunc = s.dial, s.dial

	err := s.run(ctx, func() (err error) {
		if config.TokenFile != "" {
			if options.Token, err = hdfs.LoadDelegationTokenFile(config.TokenFile); err != nil {
				// Not wrapped: a missing token must not pass for a missing file of the store.
				return fmt.Errorf("read HADOOP_TOKEN_FILE_LOCATION: %s", err.Error())
			}
		}

		if s.client, err = hdfs.NewClient(options); err != nil {
			return err
		}

		defaults, err := s.client.ServerDefaults()
		s.blockSize = cmp.Or(config.BlockSize, defaults.BlockSize)
		s.replication = cmp.Or(config.Replication, defaults.Replication)

		return err
	})
	if err != nil {
		s.release()
		return nil, err
	}

	return s, nil
}

func (s *session) release() {
	if s.users.Add(-1) > 0 {
		return
	}

	s.hangUp()

	if s.client != nil {
		_ = s.client.Close()
	}
}

// run makes library calls, which take no context, obey ctx.
func (s *session) run(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(cancelGrace):
			s.failed.Store(true)
			s.hangUp()
		}
	})()

	err := call()
	switch {
	case err == nil || isAnswer(err):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}

	s.failed.Store(true)

	if errors.Is(err, context.Canceled) {
		return net.ErrClosed // another call hung up; this caller did not cancel
	}

	return err
}

// A remoteError is a Java exception that the library has no Go error for.
type remoteError interface {
	error
	hdfs.Error
}

// isAnswer reports whether err is the namenode's verdict, which shows that the link is sound.
func isAnswer(err error) bool {
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return false
	}

	_, remote := errors.AsType[remoteError](err)
	return remote || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)
}

func (s *session) dial(_ context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(s.life, network, address)
	if err != nil {
		return nil, err
	}

	return &socket{conn, context.AfterFunc(s.life, func() { _ = conn.Close() })}, nil
}

// A socket gives up on a silent peer, and ends with its session.
type socket struct {
	net.Conn
	forget func() bool
}

func (c *socket) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Read(p)
}

func (c *socket) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Write(p)
}

func (c *socket) Close() error {
	c.forget()
	return c.Conn.Close()
}
