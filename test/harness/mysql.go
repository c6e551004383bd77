package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
)

const mysqlImage = "mysql:9.6"

const mysqlAccount = "CREATE USER IF NOT EXISTS " + SQLUser + " IDENTIFIED BY '" + SQLPassword + "';\nGRANT ALL ON *.* TO " + SQLUser + ";\n"

var sharedMySQL = shared(NewMySQL)

// MySQL returns a fresh database on the shared server.
func MySQL(t testing.TB) *SourceDatabase {
	t.Helper()

	server, err := sharedMySQL()
	Must(t, err)

	return server.Database(t)
}

// NewMySQL starts a server with a row binlog of full images, which the caller must Close.
func NewMySQL() (*SQLServer, error) {
	m := &SQLServer{driver: "mysql", debezium: mysqlConnector}
	m.dsn = func(database string) string {
		return fmt.Sprintf("%s:%s@tcp(%s)/%s?multiStatements=true", SQLUser, SQLPassword, address(m.Port), database)
	}

	return m, launch("mysql", func(s *Service) error {
		m.Service, s.ready = s, m.answers

		mysqld, err := s.chooseProgram(func() (program, error) {
			path, err := condaProgram("mysqld") // one on PATH may well be MariaDB
			return localProgram(path), err
		}, mysqlImage, "mysqld")
		if err != nil {
			return err
		}

		if err := errors.Join(reservePorts(&m.Port), s.write("account.sql", mysqlAccount)); err != nil {
			return err
		}

		args := []string{
			"--no-defaults", "--datadir=" + s.path("data"), "--socket=" + s.path("mysql.sock"), "--pid-file=" + s.path("mysql.pid"),
			"--bind-address=" + loopback, fmt.Sprint("--port=", m.Port), "--loose-mysqlx=OFF", "--skip-name-resolve", "--secure-file-priv=NULL",
			"--server-id=1", "--log-bin=binlog", "--binlog-row-image=FULL", "--sync-binlog=0", "--default-time-zone=+00:00",
			"--innodb-flush-log-at-trx-commit=2", "--innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF",
			"--init-file=" + s.path("account.sql"),
		}

		if os.Geteuid() == 0 {
			args = append(args, "--user=root")
		}

		s.command = func() *exec.Cmd { return mysqld(nil, args...) }
		_, err = outputOf(mysqld(nil, append(args, "--initialize-insecure")...))

		return err
	})
}

// replicas numbers the connectors, since MySQL drops one of two replicas that share an id.
var replicas atomic.Int64

func mysqlConnector(database, kafkaAddr string) map[string]string {
	return map[string]string{
		"connector.class":                                           "io.debezium.connector.mysql.MySqlConnector",
		"database.server.id":                                        fmt.Sprint(100 + replicas.Add(1)),
		"database.include.list":                                     database,
		"schema.history.internal.kafka.bootstrap.servers":           kafkaAddr,
		"schema.history.internal.kafka.topic":                       "history-" + database,
		"schema.history.internal.store.only.captured.databases.ddl": "true",
	}
}
