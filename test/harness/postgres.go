package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/lib/pq" // the driver "postgres"
)

var sharedPostgres = shared(NewPostgres)

// Postgres returns a fresh database on the shared server.
func Postgres(t testing.TB) *SourceDatabase {
	t.Helper()

	server, err := sharedPostgres()
	Must(t, err)

	return server.Database(t)
}

// NewPostgres starts a server with logical decoding, which the caller must Close.
func NewPostgres() (*SQLServer, error) {
	bin, err := postgresPrograms()
	if err != nil {
		return nil, err
	}

	p := &SQLServer{driver: "postgres", debezium: postgresConnector}
	p.dsn = func(database string) string {
		return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", SQLUser, SQLPassword, address(p.Port), cmp.Or(database, "postgres"))
	}

	return p, launch("postgres", func(s *Service) error {
		p.Service = s

		// SIGTERM would wait for clients, and SIGKILL would leave the backends running.
		s.ready, s.stopSignal, s.killSignal = p.answers, syscall.SIGINT, syscall.SIGQUIT

		account, err := unprivileged(s.Dir)
		if err = cmp.Or(err, reservePorts(&p.Port)); err != nil {
			return err
		}

		command := func(name string, args ...string) *exec.Cmd {
			cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", s.path("data"))...)
			cmd.Dir, cmd.SysProcAttr = s.Dir, &syscall.SysProcAttr{Credential: account}

			return cmd
		}

		s.command = func() *exec.Cmd {
			return command("postgres", "-h", loopback, "-p", fmt.Sprint(p.Port), "--unix_socket_directories=", "--fsync=off", "--timezone=UTC",
				"--wal_level=logical", "--max_replication_slots=64", "--max_wal_senders=64", "--shared_buffers=32MB")
		}

		_, err = outputOf(command("initdb", "--username="+SQLUser, "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))

		return err
	})
}

func postgresPrograms() (dir string, err error) {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1]), nil
	}

	path, err := FindTool("postgres")
	return filepath.Dir(path), err
}

// unprivileged hands dir to the user nobody if this process is root, as whom PostgreSQL refuses to run.
func unprivileged(dir string) (*syscall.Credential, error) {
	const nobody = 65534

	if os.Geteuid() != 0 {
		return nil, nil
	}

	return &syscall.Credential{Uid: nobody, Gid: nobody}, os.Chown(dir, nobody, nobody)
}

func postgresConnector(database, _ string) map[string]string {
	return map[string]string{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":     "pgoutput", "database.dbname": database, "slot.name": database,
	}
}
