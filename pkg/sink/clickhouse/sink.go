// Package clickhouse delivers units to ClickHouse tables, each as one block in one INSERT.
package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// Options configure a Sink. Only DSN is required.
type Options struct {
	// DSN is in clickhouse-go's form. Parameters that it does not know are query settings.
	DSN string
	// Password is asked at each login, and overrides the DSN's unless it is empty.
	Password func() (string, error)
	// TLS turns TLS on, whatever the DSN's scheme.
	TLS *tls.Config
	// Cluster makes DDL run ON CLUSTER, and created tables replicated. Without it, a table
	// is created on the cluster in which the server has replicas, if there is one.
	Cluster string
	// Distributed makes a created table a Distributed one, over a table named NAME_local on each shard.
	Distributed bool

	// The clauses of created tables, in SQL.
	Engine      string
	OrderBy     []string
	PartitionBy string
	TTL         string
	Settings    map[string]string

	// A unit ends at the first of these; by default 100,000 rows, 64 MiB and one second.
	MaxRows  int
	MaxBytes int
	MaxWait  time.Duration

	Logger *zap.Logger
}

// Sink is one ClickHouse server, or several that hold the same tables. It is safe for concurrent use.
type Sink struct {
	options Options
	client  *wire.Client
	// inserts leaves some connections free, so that slow inserts do not hold up Describe.
	inserts chan struct{}
	// uploads are those of the inserts that started ahead of their turn.
	uploads chan struct{}

	mu      sync.Mutex
	servers map[string]*server
	// lastServer is the one most recently heard from, for the methods that may do no I/O.
	lastServer atomic.Pointer[server]
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Open checks the options. It makes no connection.
func Open(options Options) (*Sink, error) {
	client, err := wire.New(options.DSN, options.Password, options.TLS)
	if err != nil {
		return nil, fmt.Errorf("the ClickHouse DSN: %w", err)
	}

	for name := range options.Settings {
		if !plainName.MatchString(name) {
			return nil, fmt.Errorf("%q is not the name of a table setting", name)
		}
	}

	options.MaxRows = cmp.Or(max(options.MaxRows, 0), 100_000)
	options.MaxBytes = cmp.Or(max(options.MaxBytes, 0), 64<<20)
	options.MaxWait = cmp.Or(max(options.MaxWait, 0), time.Second)
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	sessions := client.MaxSessions()
	inserts := sessions - (sessions+2)/4

	return &Sink{
		options: options, client: client, servers: map[string]*server{},
		inserts: make(chan struct{}, inserts), uploads: make(chan struct{}, inserts/2),
	}, nil
}

// Table returns a table, which need not exist. An empty database is the DSN's.
// Keep the value: it remembers the table's definition and how its last insert ended.
func (s *Sink) Table(database, name string) sink.Table {
	return &table{sink: s, given: tableName{cmp.Or(database, s.client.Database()), name}}
}

// Query runs a statement that is safe to repeat, on the servers that units go to. Its result, if it has one, must
// have only String columns. A statement that the server refuses is a *sink.BlockedError.
func (s *Sink) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.withServer(ctx, func(r reading) error {
		rows, err = r.session.Query(ctx, sql, r.server.settings(lookupSettings))
		if isRefusal(err) {
			return &sink.BlockedError{Reason: "statement", Err: err, Remedy: "check the table that it names"}
		}

		return err
	})

	return rows, err
}

// Close closes the connections.
func (s *Sink) Close() error {
	s.client.Close()
	return nil
}

// reading is a session, and what is known of its server.
type reading struct {
	session *wire.Session
	server  *server
}

func (s *Sink) reading(ctx context.Context, session *wire.Session) (reading, error) {
	server, err := s.server(ctx, session)
	return reading{session: session, server: server}, err
}

// withSession runs a job on one server, and classifies its error.
func (s *Sink) withSession(ctx context.Context, job func(*wire.Session) error) error {
	session, err := s.client.Session(ctx)
	if err != nil {
		return err
	}
	defer session.Close()

	err = job(session)
	if hasCode(err, codeReplicaReadOnly) || reachedLaggingReplica(err) {
		session.Avoid()
	}

	return classify(err, s.client.User())
}

// withServer is withSession for a job that needs to know its server.
func (s *Sink) withServer(ctx context.Context, job func(reading) error) error {
	return s.withSession(ctx, func(session *wire.Session) error {
		r, err := s.reading(ctx, session)
		if err != nil {
			return err
		}

		return job(r)
	})
}
