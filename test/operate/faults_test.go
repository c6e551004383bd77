package operate

import (
	"context"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

// expectFault starts the instance. Check, the log, status and the page must each have one line about
// what is wrong and no other, and that line must hold the given cause and remedy.
func (s *instance) expectFault(state, reason string, words ...string) {
	s.t.Helper()

	one := func(where string, lines []string) {
		s.t.Helper()
		if len(lines) != 1 || !holdsAll(lines[0], words...) {
			s.t.Errorf("%s should have one line with %q, and has:\n%s", where, words, strings.Join(lines, "\n"))
		}
	}

	one("check", linesWith(s.check(1), "failed   "))

	began := time.Now()
	s.start()
	s.eventually("status has a stall", func() bool { return strings.Contains(s.get("/status"), `"stalls"`) })
	status := s.status()
	_, attention, _ := strings.Cut(status, "Needs attention\n")
	attention, _, _ = strings.Cut(attention, "\n\n")
	one("status", strings.Split(strings.TrimSpace(attention), "\n"))
	expectAll(s.t, attention, " "+state+" for ", "("+reason+")")
	one("the page", linesWith(html.UnescapeString(s.get("/")), `<span class="`+state+`">`))
	logged := linesWith(strings.ReplaceAll(s.Logs(), `\"`, `"`), `"level":"warn"`, `"level":"error"`)
	reminders := int(time.Since(began) / time.Minute)
	one("the log", logged[:max(len(logged)-reminders, min(len(logged), 1))])

	if s.t.Failed() {
		s.t.FailNow()
	}

	if state == "blocked" {
		s.waitMetric(1, "sinkd_blocked", `reason="`+reason+`"`)
	} else {
		s.waitMetric(1, "sinkd_waiting")
	}

	s.get("/healthz")
}

// expectRecovery waits for the records, and for every sign of the fault to go.
func (s *instance) expectRecovery(records float64) {
	s.t.Helper()

	s.waitMetric(records, "sinkd_records_total", `outcome="committed"`)
	s.waitMetric(0, "sinkd_blocked")
	s.waitMetric(0, "sinkd_waiting")
	expectNone(s.t, s.status(), "Needs attention")
	s.get("/readyz")
}

// oneRecord returns a topic that holds {"id":7}, and a pipeline's name that no other test has.
func oneRecord(broker *harness.Broker) (topic, name string) {
	topic = broker.Topic(1)
	broker.Produce(topic, 0, `{"id":7}`)

	return topic, harness.UniqueName("p")
}

func TestFaultWrongBrokerAddress(t *testing.T) {
	t.Parallel()
	broker, db, wrong := harness.FakeKafka(t), harness.ClickHouse(t), harness.FreeAddr(t)
	topic, name := oneRecord(broker)
	pipeline := entry(name, topic, intoTable(db.DSN, "t"))
	s := configure(t, fmt.Sprintf("kafka: {brokers: [%q]}\n", wrong), pipeline)
	s.expectFault("waiting", "kafka", wrong, "check that Kafka is up, then kafka.brokers")

	if status, _ := s.request(http.MethodGet, "/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz gives %d with no broker", status)
	}

	s.write(plainKafka(broker), pipeline)
	s.reload()
	s.expectRecovery(1)
	expectRows(t, db, "SELECT id FROM t", "7")
}

// misadvertised is a listener that makes kfake advertise another address than its own.
type misadvertised struct {
	net.Listener
	as *atomic.Pointer[net.TCPAddr]
}

func (l misadvertised) Addr() net.Addr { return l.as.Load() }

func TestFaultWrongAdvertisedAddress(t *testing.T) {
	t.Parallel()
	var advertised atomic.Pointer[net.TCPAddr]
	address, wrong := harness.FreeAddr(t), harness.FreeAddr(t)
	advertise := func(address string) { advertised.Store(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))) }
	advertise(address)
	broker := harness.FakeKafka(t, kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
		return misadvertised{listener, &advertised}, err
	}))

	topic, name := oneRecord(broker)
	advertise(wrong)
	s := configure(t, plainKafka(broker), entry(name, topic, intoFiles(t.TempDir())))
	s.expectFault("waiting", "kafka", wrong, "advertised.listeners")
	advertise(address)
	s.expectRecovery(1)
}

func TestFaultKafkaGoesAway(t *testing.T) {
	t.Parallel()
	broker := harness.FakeKafka(t)
	topic, name := oneRecord(broker)
	s := configure(t, plainKafka(broker), entry(name, topic, intoFiles(t.TempDir()))).start()
	s.expectRecovery(1)
	broker.Server.Stop()
	s.waitMetric(1, "sinkd_waiting")
	s.eventually("status has the remedy", func() bool { return strings.Contains(s.status(), "check that Kafka is up") })
	s.get("/healthz")
	s.waitPartitions(0)

	// An instance that has lost its partitions must not take silence for recovery.
	time.Sleep(5 * time.Second)
	expectNone(t, s.Logs(), "flowing again")
	harness.Must(t, broker.Server.Start())
	broker.Produce(topic, 0, `{"id":8}`)
	s.expectRecovery(2)
}

func TestFaultWrongKafkaPassword(t *testing.T) {
	t.Parallel()
	broker, db := apache(t), harness.ClickHouse(t)
	topic, name := oneRecord(broker)
	pipeline := entry(name, topic, intoTable(db.DSN, "t"))
	s := configure(t, secureKafka(broker, "wrong"), pipeline)
	s.expectFault("blocked", "kafka", "Kafka refused the credentials", "under kafka.sasl")
	s.write(secureKafka(broker, harness.KafkaPassword), pipeline)
	s.reload()
	s.expectRecovery(1)
	expectRows(t, db, "SELECT id FROM t", "7")
}

func TestFaultMissingTopic(t *testing.T) {
	t.Parallel()
	broker, db, topic := apache(t), harness.ClickHouse(t), harness.UniqueName("absent")
	s := configure(t, plainKafka(broker), entry(topic, topic, intoTable(db.DSN, "t")))
	s.expectFault("blocked", "topic", "topic "+topic, "create it, or correct its name")
	once := configure(t, plainKafka(broker), entry(topic+"-once", topic, intoTable(db.DSN, "t")))
	ended := once.command("run", "--until-caught-up", "-c", once.file)
	finish(t, ended, 1)
	expectAll(t, ended.Logs(), "is blocked: topic "+topic)
	broker.CreateTopic(topic, 1)
	broker.Produce(topic, 0, `{"id":7}`)
	s.expectRecovery(1)
	expectRows(t, db, "SELECT id FROM t", "7")
}

func TestFaultMissingACL(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, reason string
		operation    kadm.ACLOperation
	}{{"topic", "topic", kadm.OpAll}, {"topic", "fetch", kadm.OpRead}, {"group", "kafka", kadm.OpAll}, {"group", "kafka", kadm.OpRead}} {
		t.Run(fmt.Sprint(c.name, " ", c.operation), func(t *testing.T) {
			t.Parallel()
			broker := apache(t)
			topic, name := oneRecord(broker)

			on, subject := func(b *kadm.ACLBuilder) *kadm.ACLBuilder { return b.Topics(topic) }, topic
			if c.name == "group" {
				on, subject = func(b *kadm.ACLBuilder) *kadm.ACLBuilder { return b.Groups("sinkd-" + name) }, "sinkd-"+name
			}

			harness.Must(t, broker.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
				for _, acl := range []*kadm.ACLBuilder{
					kadm.NewACLs().Allow("User:" + harness.KafkaUser).AllowHosts().Operations(kadm.OpAll),
					kadm.NewACLs().Deny("User:" + harness.KafkaUser).DenyHosts().Operations(c.operation),
				} {
					if _, err := admin.CreateACLs(ctx, on(acl).ResourcePatternType(kadm.ACLPatternLiteral)); err != nil {
						return err
					}
				}

				return nil
			}))

			open, _ := oneRecord(broker)
			s := configure(t, secureKafka(broker, harness.KafkaPassword), entry(name, topic+", "+open, intoFiles(t.TempDir())))
			s.eventually("the broker applies the ACL", func() bool { return s.command("check", "-c", s.file).Wait() != 0 })
			s.expectFault("blocked", c.reason, subject, "grant sinkd's user the ACL", "Read")

			if c.name == "topic" {
				broker.WaitCaughtUp("sinkd-"+name, open)
				expectNone(t, s.status(), "(kafka)")
			}
		})
	}
}

func TestFaultsOfAClickHouseUser(t *testing.T) {
	t.Parallel()
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{Users: []harness.ClickHouseUser{
		{Name: "reader", Password: "right", Grants: []string{"GRANT SELECT, CREATE TABLE ON *.*"}},
		{Name: "writer", Password: "right", Grants: []string{"GRANT SELECT, INSERT ON *.*"}},
		{Name: "stranger", Password: "right", Grants: []string{"GRANT SELECT ON other.*"}},
	}})

	for _, c := range []struct {
		login, reason string
		exists        bool
		words         []string
	}{
		{"reader:wrong", "authentication", true, []string{"refused the login of user reader", "correct the user name and the password"}},
		{"reader:right", "permission", true, []string{"run GRANT INSERT ON", "TO `reader`"}},
		{"writer:right", "permission", false, []string{"run GRANT CREATE TABLE ON", "TO `writer`"}},
		{"stranger:right", "permission", true, []string{"run GRANT ", "TO `stranger`"}},
	} {
		t.Run(c.login, func(t *testing.T) {
			broker, db := harness.FakeKafka(t), server.Database(t)
			topic, name := oneRecord(broker)

			if c.exists {
				db.Exec("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
			}

			dsn := fmt.Sprintf("clickhouse://%s@%s/%s", c.login, server.TCPAddr, db.Name)
			if c.reason == "authentication" { // libchdb does not survive a refused login on its native port
				dsn = fmt.Sprintf("http://%s@%s/%s", c.login, server.HTTPAddr, db.Name)
			}

			configure(t, plainKafka(broker), entry(name, topic, intoTable(dsn, "t"))).expectFault("blocked", c.reason, c.words...)
		})
	}
}

func TestFaultUntrustedClickHouseCertificate(t *testing.T) {
	t.Parallel()
	broker, db, certs := harness.FakeKafka(t), harness.ClickHouse(t), harness.GenerateCerts(t)
	topic, name := oneRecord(broker)
	proxy := harness.StartTLSProxy(t, db.Server.TCPAddr, certs.ServerConfig())
	pipeline := func(tls string) string {
		return entry(name, topic, fmt.Sprintf(`clickhouse: {dsn: "clickhouse://default@%s/%s", table: t, tls: {%s}}`, proxy.Addr, db.Name, tls))
	}

	s := configure(t, plainKafka(broker), pipeline(""))
	s.expectFault("blocked", "tls", "tls.ca_file")
	s.write(plainKafka(broker), pipeline("ca_file: "+certs.CAFile))
	expectAll(t, s.check(0), "user default may write")
	s.reload()
	s.expectRecovery(1)
	expectRows(t, db, "SELECT id FROM t", "7")
}

func TestFaultClickHouseIsDown(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic, name := oneRecord(broker)
	proxy := harness.StartProxy(t, db.Server.TCPAddr)
	proxy.Refuse()
	s := configure(t, plainKafka(broker), entry(name, topic, intoTable("clickhouse://default@"+proxy.Addr+"/"+db.Name, "t")))
	s.expectFault("waiting", "describe", proxy.Addr, "check that ClickHouse is up")
	s.get("/readyz")
	s.waitMetric(1, "sinkd_lag_records")
	harness.Must(t, proxy.Heal())
	s.expectRecovery(1)
	expectRows(t, db, "SELECT id FROM t", "7")
}

// avroSeven registers a schema, and returns the record {"id":7} in it.
func avroSeven(schemas *registrytest.Server) string {
	id := schemas.Register("value", registry.Avro, `{"type":"record","name":"R","fields":[{"name":"id","type":"long"}]}`)
	return string(append(registrytest.AppendHeader(nil, id), 7<<1))
}

func TestFaultUnreachableRegistry(t *testing.T) {
	t.Parallel()
	broker, db, schemas := harness.FakeKafka(t), harness.ClickHouse(t), registrytest.Start(t)

	topic := broker.Topic(3)
	for partition := range int32(3) {
		broker.Produce(topic, partition, avroSeven(schemas))
	}

	proxy := harness.StartProxy(t, strings.TrimPrefix(schemas.URL, "http://"))
	proxy.Refuse()
	s := configure(t, plainKafka(broker)+"schema_registry: {url: \"http://"+proxy.Addr+"\"}\n", entry("p", topic, "format: avro", intoTable(db.DSN, "t")))
	s.expectFault("waiting", "registry", proxy.Addr, "check schema_registry.url")
	harness.Must(t, proxy.Heal())
	s.expectRecovery(3)
	expectRows(t, db, "SELECT id, _partition FROM t ORDER BY _partition", "7|0", "7|1", "7|2")
}

func TestFaultUnwritableBucket(t *testing.T) {
	t.Parallel()
	broker, store := harness.FakeKafka(t), harness.S3(t)
	topic, name := oneRecord(broker)

	// The server has one account, so a proxy stands in for a policy that allows only reading.
	var writable atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: store.Addr})
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if writable.Load() || r.Method == http.MethodGet || r.Method == http.MethodHead {
			forward.ServeHTTP(w, r)
		} else {
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>", http.StatusForbidden)
		}
	}))

	t.Cleanup(gate.Close)
	bucket := store.Bucket(t)
	address := "s3://" + bucket + "/t?endpoint=" + gate.URL
	s := configure(t, plainKafka(broker), entry(name, topic, intoFiles(address)))
	s.env = append(s.env, store.Env()...)
	s.expectFault("blocked", "access_denied", "s3://"+bucket, "s3:PutObject")

	writable.Store(true)
	s.expectRecovery(1)
	expectAll(t, finish(t, s.command("files", "cat", address), 0), `"id":7`)

	empty := store.Bucket(t)
	s.write(plainKafka(broker), entry(name, topic, intoFiles(store.URL(empty+"/t"))))
	expectAll(t, s.check(0), "may write files under s3://"+empty)
	listing, err := store.Request(http.MethodGet, "/"+empty, "")
	harness.Must(t, err)
	expectNone(t, listing, ".sinkd-check")

	absent := configure(t, plainKafka(broker), entry("absent", topic, intoFiles(store.URL("absent/t"))))
	absent.env = append(absent.env, store.Env()...)
	absent.expectFault("blocked", "access_denied", "s3://absent", "create the bucket")
}

func TestFaultBlockedRecord(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	broker.Produce(topic, 0, `{"id":7}`, `{"id":"seven"}`, `{"id":8}`)
	keys := "schema: {columns: {id: Int64}}, " + intoTable(db.DSN, "t")
	s := configure(t, plainKafka(broker), entry("p", topic, keys))
	s.expectFault("blocked", "bad_record", topic, "offset 1", `"seven" is not a number`, "set dead_letter.topic", "sinkd skip")
	broker.CreateTopic("dead", 1)
	s.write(plainKafka(broker), entry("p", topic, keys, "dead_letter: {topic: dead}"))
	s.reload()
	broker.WaitCaughtUp("sinkd-p", topic)
	s.waitMetric(0, "sinkd_blocked")
	expectRows(t, db, "SELECT id FROM t ORDER BY id", "7", "8")
}
