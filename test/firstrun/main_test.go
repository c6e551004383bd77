// Package firstrun tests a new user's first minutes: init writes a configuration, and check and run take it unedited.
package firstrun

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// user has a broker, a database, and a folder to run commands in.
type user struct {
	t      *testing.T
	broker *harness.Broker
	db     *harness.Database
	dir    string
}

func newUser(t *testing.T) *user {
	t.Helper()
	return &user{t: t, broker: harness.FakeKafka(t), db: harness.ClickHouse(t), dir: t.TempDir()}
}

// sinkd runs a command to its end, and returns all that it printed.
func (u *user) sinkd(status int, args ...string) string {
	u.t.Helper()

	cmd := harness.SinkdCommand(u.t, args...)
	cmd.Dir = u.dir
	cmd.Env = append(cmd.Env, "SINKD_HTTP_LISTEN=")

	p := harness.Start(u.t, cmd)
	if got := p.Wait(); got != status {
		u.t.Fatalf("sinkd %s: exit status %d, want %d\n%s%s", args[0], got, status, p.Stdout(), p.Logs())
	}

	return p.Stdout() + p.Logs()
}

// init returns the configuration that it wrote.
func (u *user) init(args ...string) string {
	u.t.Helper()

	u.sinkd(0, append([]string{"init", "--brokers", u.broker.Addr}, args...)...)

	text, err := os.ReadFile(filepath.Join(u.dir, "sinkd.yaml"))
	harness.Must(u.t, err)

	return string(text)
}

func (u *user) write(name, text string) {
	u.t.Helper()
	harness.Must(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
}

func (u *user) run() {
	u.t.Helper()
	u.sinkd(0, "run", "--until-caught-up")
}

// load creates a topic, and deals the records out to its partitions in turn.
func (u *user) load(topic string, partitions int, records []string) {
	u.t.Helper()
	u.broker.CreateTopic(topic, partitions)

	u.broker.Load(topic, partitions, func(yield func([]byte) bool) {
		for _, record := range records {
			if !yield([]byte(record)) {
				return
			}
		}
	})
}

// expectRows compares a query's rows, each given with its values joined by "|".
func (u *user) expectRows(query string, want ...string) {
	u.t.Helper()

	var got []string
	for _, row := range u.db.Query(query) {
		got = append(got, strings.Join(row, "|"))
	}

	if !slices.Equal(got, want) {
		u.t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()

	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}
