package harness

import (
	"database/sql"
	"fmt"
	"maps"
	"testing"
)

// SQLServer is PostgreSQL or MySQL, set up as a source of change data.
type SQLServer struct {
	*Service
	// Port is on 127.0.0.1. SQLUser has every right there.
	Port int

	driver string
	dsn    func(database string) string
	// debezium gives the connector settings that this kind of server needs for a database.
	debezium func(database, kafkaAddr string) map[string]string
}

// The account on an SQLServer.
const (
	SQLUser     = "sinkd"
	SQLPassword = "sql-test-secret"
)

// Open returns a pool that the caller must close. An empty name gives the server's own database.
func (s *SQLServer) Open(database string) (*sql.DB, error) {
	return sql.Open(s.driver, s.dsn(database))
}

func (s *SQLServer) exec(statement string) error {
	db, err := s.Open("")
	if err != nil {
		return err
	}
	defer db.Close()

	_, err = db.Exec(statement)

	return err
}

func (s *SQLServer) answers() error {
	if err := accepts(address(s.Port)); err != nil {
		return err
	}

	return s.exec("SELECT 1")
}

// Database creates a database with a fresh name. Sessions are in UTC.
func (s *SQLServer) Database(t testing.TB) *SourceDatabase {
	t.Helper()

	name := UniqueName("source")
	Must(t, s.exec("CREATE DATABASE "+name))
	db, err := s.Open(name)
	Must(t, err)
	t.Cleanup(func() { _ = db.Close() })

	return &SourceDatabase{Server: s, Name: name, DB: db, t: t}
}

// SourceDatabase is one test's database. Its methods fail that test on any error.
type SourceDatabase struct {
	Server *SQLServer
	Name   string
	// DB is for parameters and transactions.
	DB *sql.DB

	t testing.TB
}

// Exec runs the statements in order.
func (d *SourceDatabase) Exec(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		if _, err := d.DB.Exec(statement); err != nil {
			d.t.Fatalf("%.300s: %v", statement, err)
		}
	}
}

// Query returns the rows as database/sql turns them into text, and NULL as Null.
func (d *SourceDatabase) Query(query string) [][]string {
	d.t.Helper()

	rows, err := queryText(d.DB, query)
	if err != nil {
		d.t.Fatalf("%.300s: %v", query, err)
	}

	return rows
}

func queryText(db *sql.DB, query string) ([][]string, error) {
	rows, err := db.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}

	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}

	var table [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}

		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
			if !value.Valid {
				row[i] = Null
			}
		}

		table = append(table, row)
	}

	return table, rows.Err()
}

// Debezium returns the least configuration that streams the database to a broker, under the database's name
// as topic prefix. A table's topic is NAME.public.TABLE from PostgreSQL, and NAME.NAME.TABLE from MySQL.
func (d *SourceDatabase) Debezium(kafkaAddr string) map[string]string {
	config := d.Server.debezium(d.Name, kafkaAddr)
	maps.Copy(config, map[string]string{
		"database.hostname": loopback, "database.port": fmt.Sprint(d.Server.Port),
		"database.user": SQLUser, "database.password": SQLPassword,
		"topic.prefix": d.Name, "poll.interval.ms": "50",
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
	})

	return config
}
