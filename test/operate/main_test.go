// Package operate tests what an operator sees of the sinkd binary: check, init, status, the HTTP port, reload and the demo.
package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sinkd/sinkd/internal/daemon/admin"
	"github.com/sinkd/sinkd/test/harness"
)

var (
	apacheServer *harness.KafkaServer
	startApache  = sync.OnceValue(func() (err error) {
		server, err := harness.NewKafka(harness.KafkaOptions{Secure: true, Properties: []string{
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found=true",
			"super.users=User:ANONYMOUS",
		}})
		if err == nil {
			apacheServer = server
		}

		return err
	})
)

func TestMain(m *testing.M) {
	status := m.Run()

	if apacheServer != nil {
		apacheServer.Close()
	}

	harness.CloseShared()
	os.Exit(status)
}

// apache returns the package's Apache Kafka, which has SASL and ACLs.
func apache(t *testing.T) *harness.Broker {
	t.Helper()
	harness.Must(t, startApache())

	return apacheServer.Broker(t)
}

func plainKafka(broker *harness.Broker) string {
	return fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 12s}\n", broker.Addr)
}

func secureKafka(broker *harness.Broker, password string) string {
	return fmt.Sprintf("kafka: {brokers: [%q], session_timeout: 12s, tls: {ca_file: %q}, sasl: {mechanism: scram-sha-512, username: %s, password: %q}}\n",
		broker.Server.SASLAddr, broker.Server.Certs.CAFile, harness.KafkaUser, password)
}

// entry is one of the configuration's pipelines.
func entry(name, topics string, keys ...string) string {
	return fmt.Sprintf("  - {name: %s, topics: [%s], %s}\n", name, topics, strings.Join(keys, ", "))
}

func intoTable(dsn, table string) string {
	return fmt.Sprintf("batch: {max_wait: 100ms}, clickhouse: {dsn: %q, table: %q}", dsn, table)
}

func intoFiles(url string) string {
	return fmt.Sprintf("parquet: {url: %q, rotate: {max_age: 100ms}}", url)
}

// instance is a configuration file, and the sinkd that runs it once started.
type instance struct {
	*harness.Process
	t            *testing.T
	file, listen string
	env          []string
}

// configure takes the top-level keys other than http, and the pipelines.
func configure(t *testing.T, top string, pipelines ...string) *instance {
	t.Helper()

	s := &instance{t: t, file: harness.WriteFile(t, "sinkd.yaml", ""), listen: harness.FreeAddr(t)}
	s.env = []string{"SINKD_HTTP_LISTEN=" + s.listen}
	s.write(top, pipelines...)

	return s
}

func (s *instance) write(top string, pipelines ...string) {
	s.t.Helper()
	harness.Must(s.t, os.WriteFile(s.file, []byte(top+"pipelines:\n"+strings.Join(pipelines, "")), 0o600))
}

func (s *instance) command(args ...string) *harness.Process {
	s.t.Helper()

	cmd := harness.SinkdCommand(s.t, args...)
	cmd.Env = append(cmd.Env, s.env...)

	return harness.Start(s.t, cmd)
}

func (s *instance) start() *instance {
	s.t.Helper()

	s.Process = s.command("run", "-c", s.file)
	s.WaitLog(s.t, `"msg":"started"`)

	return s
}

// reload returns the line that the log has about it.
func (s *instance) reload() string {
	s.t.Helper()

	outcomes := func() []string { return linesWith(s.Logs(), `"msg":"reloaded"`, "the reload was refused") }
	before := len(outcomes())
	s.Signal(syscall.SIGHUP)
	s.eventually("the reload is logged", func() bool { return len(outcomes()) > before })

	return outcomes()[before]
}

func (s *instance) eventually(what string, holds func() bool) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if !holds() {
			return fmt.Errorf("it never came true that %s", what)
		}

		return nil
	})
}

// finish checks a command's exit status, and returns its standard output.
func finish(t *testing.T, p *harness.Process, status int) string {
	t.Helper()

	if got := p.Wait(); got != status {
		t.Fatalf("exit status %d, want %d\n%s%s", got, status, p.Stdout(), p.Logs())
	}

	return p.Stdout()
}

func (s *instance) check(status int, flags ...string) string {
	s.t.Helper()
	return finish(s.t, s.command(append([]string{"check", "-c", s.file}, flags...)...), status)
}

func (s *instance) status() string {
	s.t.Helper()
	return finish(s.t, s.command("status"), 0)
}

func (s *instance) request(method, path string) (status int, body string) {
	s.t.Helper()

	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.listen+path, nil)
	harness.Must(s.t, err)
	response, err := http.DefaultClient.Do(request)

	harness.Must(s.t, err)
	defer response.Body.Close()

	text, err := io.ReadAll(response.Body)
	harness.Must(s.t, err)

	return response.StatusCode, string(text)
}

func (s *instance) get(path string) string {
	s.t.Helper()

	status, body := s.request(http.MethodGet, path)
	if status != http.StatusOK {
		s.t.Fatalf("GET %s: %d %s", path, status, body)
	}

	return body
}

func (s *instance) report() (report admin.Report) {
	s.t.Helper()
	harness.Must(s.t, json.Unmarshal([]byte(s.get("/status")), &report))

	return report
}

// metric sums the series of a name whose labels hold all the given text.
func (s *instance) metric(name string, labels ...string) (sum float64) {
	s.t.Helper()

	for _, line := range linesWith(s.get("/metrics"), name+"{", name+" ") {
		if strings.HasPrefix(line, name) && holdsAll(line, labels...) {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			harness.Must(s.t, err)
			sum += value
		}
	}

	return sum
}

func (s *instance) waitMetric(want float64, name string, labels ...string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s%v is %v", name, labels, want), func() bool { return s.metric(name, labels...) == want })
}

// linesWith returns the lines that hold any of the texts.
func linesWith(text string, anyOf ...string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return !slices.ContainsFunc(anyOf, func(part string) bool { return strings.Contains(line, part) })
	})
}

func holdsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func expectNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if found := linesWith(text, part); len(found) > 0 {
			t.Errorf("found %q in:\n%s", part, strings.Join(found, "\n"))
		}
	}
}

// expectRows compares a query's rows, each given with its values joined by "|".
func expectRows(t *testing.T, db *harness.Database, query string, want ...string) {
	t.Helper()

	var got []string
	for _, row := range db.Query(query) {
		got = append(got, strings.Join(row, "|"))
	}

	if !slices.Equal(got, want) {
		t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}
