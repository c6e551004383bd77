package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

const debeziumVersion = "3.7.1.Final"

const connectProperties = `bootstrap.servers=%[1]s
listeners=%[2]s
rest.advertised.host.name=` + loopback + `
group.id=%[3]s
config.storage.topic=%[3]s-configs
offset.storage.topic=%[3]s-offsets
status.storage.topic=%[3]s-status
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
offset.flush.timeout.ms=60000
task.shutdown.graceful.timeout.ms=60000
scheduled.rebalance.max.delay.ms=0
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
plugin.discovery=service_load
`

// ConnectServer is a Kafka Connect worker. Unless it is Iceberg's, it has Debezium's PostgreSQL and MySQL connectors.
// It writes JSON with schemas unless a connector says otherwise, and keeps its connectors over a restart.
type ConnectServer struct {
	*Service
	// URL is the root of the REST API.
	URL string
}

// StartConnect starts a worker that ends with the test.
func StartConnect(t testing.TB, kafkaAddr string) *ConnectServer {
	t.Helper()

	server, err := NewConnect(kafkaAddr)
	Must(t, err)
	closeWithTest(t, "Kafka Connect", server)

	return server
}

// NewConnect starts a worker that the caller must Close.
func NewConnect(kafkaAddr string) (*ConnectServer, error) {
	jars, err := mavenJars("connect", "org.apache.kafka:connect-runtime:"+kafkaVersion, "org.apache.kafka:connect-json:"+kafkaVersion,
		"io.debezium:debezium-connector-postgres:"+debeziumVersion, "io.debezium:debezium-connector-mysql:"+debeziumVersion, jvmLogger)
	if err != nil {
		return nil, err
	}

	return startWorker(kafkaAddr, jars, "", nil)
}

// startWorker takes lines to add to connectProperties.
func startWorker(kafkaAddr, jars, properties string, variables []string, jvmOptions ...string) (*ConnectServer, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}

	c := &ConnectServer{URL: "http://" + address(port)}

	return c, launch("connect", func(s *Service) error {
		c.Service = s
		s.command = func() *exec.Cmd {
			return java(jars)(variables, append(jvmOptions, "org.apache.kafka.connect.cli.ConnectDistributed", s.path("worker.properties"))...)
		}

		s.ready = func() error {
			_, err := c.Request(http.MethodGet, "/health", "")
			return err
		}

		return s.write("worker.properties", fmt.Sprintf(connectProperties, kafkaAddr, c.URL, fmt.Sprint("connect-", port))+properties)
	})
}

// Request calls the REST API and returns the reply's body.
func (c *ConnectServer) Request(method, path, body string) (string, error) {
	return httpDo(method, c.URL+path, "application/json", body)
}

// Register creates or reconfigures a connector, and waits until it runs. See SourceDatabase.Debezium.
func (c *ConnectServer) Register(name string, config map[string]string) error {
	body, err := json.Marshal(config)
	if err != nil {
		return err
	}

	return c.change(http.MethodPut, name, "/config", string(body))
}

// Restart restarts a connector's task, and waits until it runs.
func (c *ConnectServer) Restart(name string) error {
	return c.change(http.MethodPost, name, "/tasks/0/restart", "")
}

// Delete removes a connector. Its offsets stay.
func (c *ConnectServer) Delete(name string) error {
	return c.settled(http.MethodDelete, "/connectors/"+name, "")
}

func (c *ConnectServer) change(method, name, action, body string) error {
	if err := c.settled(method, "/connectors/"+name+action, body); err != nil {
		return err
	}

	return pollWhile(func(err error) bool { return !errors.Is(err, errConnectorFailed) }, func() error { return c.Running(name) })
}

// settled repeats a request that the worker turns down because it is rebalancing.
func (c *ConnectServer) settled(method, path, body string) error {
	return pollWhile(func(err error) bool { return strings.HasPrefix(err.Error(), "409 ") }, func() error {
		_, err := c.Request(method, path, body)
		return err
	})
}

var errConnectorFailed = errors.New("the connector failed")

// Running returns nil if the connector and its task run, and otherwise their state and stack trace.
func (c *ConnectServer) Running(name string) error {
	text, err := c.Request(http.MethodGet, "/connectors/"+name+"/status", "")
	if err != nil {
		return err
	}

	type part struct{ State, Trace string }

	var status struct {
		Connector part
		Tasks     []part
	}

	if err := json.Unmarshal([]byte(text), &status); err != nil {
		return err
	}

	for _, p := range append(status.Tasks, status.Connector) {
		if p.State == "FAILED" {
			return fmt.Errorf("%s: %w: %s", name, errConnectorFailed, p.Trace)
		}

		if p.State != "RUNNING" || len(status.Tasks) == 0 {
			return fmt.Errorf("%s is not running: %s", name, text)
		}
	}

	return nil
}

// pollWhile is Poll that gives up at the first error that is not transient.
func pollWhile(transient func(error) bool, check func() error) error {
	var last error
	_ = Poll(func() error {
		last = check()
		if last != nil && transient(last) {
			return last
		}

		return nil
	})

	return last
}
