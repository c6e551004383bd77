package harness

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"testing"
)

// ClickHouseServer is a real ClickHouse.
type ClickHouseServer struct {
	*Service
	// TCPAddr and HTTPAddr are the host:port of the two protocols.
	TCPAddr, HTTPAddr string
	// Version is the release that runs, such as ClickHouse25.
	Version string

	tcpPort, httpPort int
	direct            bool
}

var sharedClickHouse = shared(func() (*ClickHouseServer, error) {
	return NewClickHouse(ClickHouseOptions{QueryLog: true})
})

// ClickHouse returns a fresh database on the shared server, which keeps a query log.
// If TopologyVariable is set, the database is on a shared cluster instead, which keeps none.
func ClickHouse(t testing.TB) *Database {
	t.Helper()

	if topology := os.Getenv(TopologyVariable); topology != "" {
		return ClusterDatabase(t, Topology(topology))
	}

	server, err := sharedClickHouse()
	Must(t, err)

	return server.Database(t)
}

// StartClickHouse starts a server that ends with the test.
func StartClickHouse(t testing.TB, opts ClickHouseOptions) *ClickHouseServer {
	t.Helper()

	server, err := NewClickHouse(opts)
	Must(t, err)
	closeWithTest(t, "ClickHouse", server)

	return server
}

// NewClickHouse starts a server that the caller must Close.
func NewClickHouse(opts ClickHouseOptions) (*ClickHouseServer, error) {
	c, err := reserveClickHouse()
	if err != nil {
		return nil, err
	}

	return c, c.launch(opts)
}

// reserveClickHouse gives a server its addresses, which the others of a cluster must know before they start.
func reserveClickHouse() (*ClickHouseServer, error) {
	c := &ClickHouseServer{}
	err := reservePorts(&c.tcpPort, &c.httpPort)
	c.TCPAddr, c.HTTPAddr = address(c.tcpPort), address(c.httpPort)

	return c, err
}

func (c *ClickHouseServer) launch(opts ClickHouseOptions) error {
	opts.Timezone = cmp.Or(opts.Timezone, "UTC")
	c.Version = cmp.Or(opts.Version, os.Getenv(ClickHouseVariable), ClickHouse26)
	c.direct = opts.Direct

	return launch("clickhouse", func(s *Service) error {
		c.Service = s
		s.ready = func() error { return c.Exec("", "SELECT 1") }

		if err := c.writeConfig(opts); err != nil {
			return err
		}

		return c.setCommand(opts.Timezone)
	})
}

// DSN returns the native-protocol DSN of a database, for the user default.
func (c *ClickHouseServer) DSN(database string) string {
	return "clickhouse://default@" + c.TCPAddr + "/" + database
}

// HTTPDSN returns the HTTP DSN of a database, for the user default.
func (c *ClickHouseServer) HTTPDSN(database string) string {
	return "http://default@" + c.HTTPAddr + "/" + database
}

// Exec runs one statement, which may carry data after a FORMAT clause. The database may be empty.
func (c *ClickHouseServer) Exec(database, sql string) error {
	_, err := c.Text(database, sql)
	return err
}

// Text returns a query's result as the server formats it: TabSeparated unless the query names a FORMAT.
func (c *ClickHouseServer) Text(database, sql string) (string, error) {
	params := url.Values{"wait_end_of_query": {"1"}, "default_format": {"TabSeparated"}}
	if database != "" {
		params.Set("database", database)
	}

	text, err := httpDo(http.MethodPost, "http://"+c.HTTPAddr+"/?"+params.Encode(), "text/plain", sql)
	if err != nil {
		return "", fmt.Errorf("%.300s: %w", sql, err)
	}

	return text, nil
}

// Query returns the rows as text, with escapes undone and NULL as Null.
func (c *ClickHouseServer) Query(database, sql string) ([][]string, error) {
	text, err := c.Text(database, sql)
	return parseTabSeparated(text), err
}

// Database creates a database that is dropped when the test ends.
func (c *ClickHouseServer) Database(t testing.TB) *Database {
	t.Helper()

	name := UniqueName("test")
	Must(t, c.Exec("", "CREATE DATABASE "+name))
	t.Cleanup(func() { _ = c.Exec("", "DROP DATABASE "+name) }) // the test may have stopped the server

	return &Database{Server: c, Name: name, DSN: c.DSN(name), HTTPDSN: c.HTTPDSN(name), t: t}
}

// Database is one test's database. Its methods fail that test on any error.
type Database struct {
	Server             *ClickHouseServer
	Name, DSN, HTTPDSN string
	// Cluster is nil, and Topology empty, on a server that stands alone.
	Cluster  *ClickHouseCluster
	Topology Topology

	t testing.TB
}

// With returns the same database, reporting its failures to a subtest.
func (d *Database) With(t testing.TB) *Database {
	scoped := *d
	scoped.t = t

	return &scoped
}

// Exec runs the statements in order.
func (d *Database) Exec(statements ...string) {
	d.t.Helper()
	for _, sql := range statements {
		Must(d.t, d.Server.Exec(d.Name, sql))
	}
}

// Query returns the rows as text, with escapes undone and NULL as Null.
func (d *Database) Query(sql string) [][]string {
	d.t.Helper()

	rows, err := d.Server.Query(d.Name, sql)
	Must(d.t, err)

	return rows
}

// Value returns the only value of a query's only row.
func (d *Database) Value(sql string) string {
	d.t.Helper()

	rows := d.Query(sql)
	if len(rows) != 1 || len(rows[0]) != 1 {
		d.t.Fatalf("%s: want one value, got %q", sql, rows)
	}

	return rows[0][0]
}
