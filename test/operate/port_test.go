package operate

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/daemon/admin"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

func TestThePortChangesNothingAndHasNoProfiles(t *testing.T) {
	t.Parallel()
	broker := harness.FakeKafka(t)
	topic, name := oneRecord(broker)
	pipeline := entry(name, topic, intoFiles(t.TempDir()))
	s := configure(t, plainKafka(broker), pipeline).start()
	s.expectRecovery(1)

	expect := func(method, path string, want int) {
		t.Helper()
		if got, _ := s.request(method, path); got != want {
			t.Errorf("%s %s gives %d, want %d", method, path, got, want)
		}
	}

	for _, path := range []string{"/", "/status", "/metrics", "/healthz", "/readyz"} {
		expect(http.MethodGet, path, http.StatusOK)
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			expect(method, path, http.StatusMethodNotAllowed)
		}
	}

	for _, path := range []string{"/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/profile", "/debug/vars"} {
		expect(http.MethodGet, path, http.StatusNotFound)
	}

	second := s.command("run", "-c", s.file)
	finish(t, second, 1)
	expectAll(t, second.Logs(), "set http.listen to a free address")

	finish(t, stopped(s), 0)
	s.write(plainKafka(broker)+"http: {pprof: true}\n", pipeline)
	expectAll(t, s.start().get("/debug/pprof/goroutine?debug=1"), "goroutine profile")
}

func TestTextFromRecordsStaysText(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(1)
	broker.CreateTopic("dead", 1)
	const markup = `<i>x</i>\u001b[2J\u202e\n`

	broker.Produce(topic, 0, `{"id":2,"`+markup+`":1}`, `{"id":"`+markup+`"}`, `{"id":3,"`+markup+`":[1]}`)
	db.Exec("CREATE TABLE a (id Int64) ENGINE = MergeTree ORDER BY id", "CREATE TABLE b AS a")
	const typed = "schema: {new_fields: add}"

	s := configure(t, plainKafka(broker)+"log: {format: console}\n",
		entry("lenient", topic, typed, "dead_letter: {topic: dead}", intoTable(db.DSN, "a")), entry("strict", topic, typed, intoTable(db.DSN, "b")))
	check := s.check(1)
	s.Process = s.command("run", "-c", s.file)
	broker.WaitCaughtUp("sinkd-lenient", topic)
	s.waitMetric(1, "sinkd_blocked")

	page, status := s.get("/"), s.status()
	expectNone(t, page, "<i>")

	for text, shown := range map[string]string{page: "&lt;i&gt;x&lt;/i&gt;", status: "<i>x</i>"} {
		for _, title := range []string{"Needs attention", "Recent schema changes", "Recent dead letters"} {
			_, section, _ := strings.Cut(text, title)
			section, _, _ = strings.Cut(section, "Recent")
			expectAll(t, section, shown)
		}
	}

	expectAll(t, check, "<i>x</i>")
	expectNone(t, page+status+check+s.Logs(), "\x1b", "\u202e")
}

func TestStatusMergesInstances(t *testing.T) {
	t.Parallel()
	broker, db := harness.FakeKafka(t), harness.ClickHouse(t)
	topic := broker.Topic(2)
	pipeline := entry("p", topic, "schema: {columns: {id: Int64}}", intoTable(db.DSN, "t"))
	a, b := configure(t, plainKafka(broker), pipeline).start(), configure(t, plainKafka(broker), pipeline).start()
	a.waitPartitions(1)
	b.waitPartitions(1)
	broker.Produce(topic, 0, `{"id":1}`, `{"id":2}`, `{"id":3}`)
	broker.Produce(topic, 1, `{"id":4}`, `{"id":"five"}`, `{"id":6}`)
	a.eventually("four rows are in and two wait", func() bool {
		x, y := a.report().Pipelines[0].Tables[0], b.report().Pipelines[0].Tables[0]
		return x.Committed+y.Committed == 4 && x.LagRecords+y.LagRecords == 2 && len(x.Stalls)+len(y.Stalls) == 1
	})

	// One instance is named twice, and counted once.
	args := []string{"status", a.listen, "http://" + b.listen + "/", "http://" + a.listen + "/status"}
	if text := finish(t, a.command(args...), 0); !regexp.MustCompile(`(?m)^p +\S+ +blocked +2 +2 +\S+ +\S+ +4 +0 +\S+ ago$`).MatchString(text) {
		t.Errorf("wrong figures in:\n%s", text)
	}

	absent := harness.FreeAddr(t)
	partial := a.command(append(args, absent, "--json")...)
	var report admin.Report
	harness.Must(t, json.Unmarshal([]byte(finish(t, partial, 1)), &report))

	if table := report.Pipelines[0].Tables[0]; table.Committed != 4 || len(report.Instances) != 3 || report.Instances[2].Error == "" {
		t.Errorf("got %+v", report)
	}

	expectAll(t, partial.Logs(), absent, "check that sinkd runs there")
	finish(t, a.command("status", "ftp://"+absent), 2)
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	t.Parallel()
	broker := harness.FakeKafka(t)
	topic, name := oneRecord(broker)
	s := configure(t, plainKafka(broker), entry(name, topic, intoFiles(t.TempDir())), entry("down", topic, intoTable("clickhouse://"+harness.FreeAddr(t), "t"))).start()
	s.waitMetric(1, "sinkd_records_total")
	s.waitMetric(1, "sinkd_waiting")
	manual, err := os.ReadFile("../../docs/operations.md")
	harness.Must(t, err)

	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}

		slices.Sort(found)
		return found
	}

	if served, listed := names(`# TYPE (sinkd_\w+)`, s.get("/metrics")), names("(?m)^\\| `(sinkd_\\w+)` \\|", string(manual)); !slices.Equal(served, listed) {
		t.Errorf("served %v\nlisted %v", served, listed)
	}
}

// Every secret here holds one word, and is used both where it is accepted and where it is refused.
func TestNoSecretIsShown(t *testing.T) {
	t.Parallel()
	const word = "hunter2"

	broker, schemas := apache(t), registrytest.Start(t)
	server := harness.StartClickHouse(t, harness.ClickHouseOptions{Users: []harness.ClickHouseUser{{Name: "app", Password: word}}})
	topic, framed, nobody := broker.Topic(1), broker.Topic(1), harness.FreeAddr(t)
	broker.Produce(topic, 0, `{"id":7}`)
	broker.Produce(framed, 0, avroSeven(schemas))

	// It echoes what it was sent, as some proxies do.
	schemas.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusUnauthorized)
		return true
	})

	var pipelines []string
	for _, sink := range []string{
		fmt.Sprintf(`dsn: "clickhouse://app@%s", password: "${WORD}"`, server.TCPAddr),
		fmt.Sprintf(`dsn: "http://app:%s@%s"`, word, server.HTTPAddr),
		fmt.Sprintf(`dsn: "http://app@%s", password_file: %s`, server.HTTPAddr, harness.WriteFile(t, "password", word+"x\n")),
		fmt.Sprintf(`dsn: "http://%s?username=app&password=%sx"`, server.HTTPAddr, word),
		fmt.Sprintf(`dsn: "clickhouse://app:%s@%s"`, word, nobody),
		fmt.Sprintf(`dsn: "https://app:%s@%s"`, word, nobody),
		fmt.Sprintf(`dsn: "http://app:%s@%s"`, word, strings.TrimPrefix(schemas.URL, "http://")),
	} {
		name := harness.UniqueName("p")
		pipelines = append(pipelines, entry(name, topic, "clickhouse: {"+sink+", table: "+name+"}"))
	}

	pipelines = append(pipelines, entry(harness.UniqueName("p"), framed, "format: avro", intoFiles(t.TempDir())),
		entry(harness.UniqueName("p"), topic, intoFiles("s3://lake/t?endpoint="+schemas.URL)))
	top := fmt.Sprintf("log: {level: debug}\nschema_registry: {url: %q}\n", strings.Replace(schemas.URL, "//", "//app:"+word+"@", 1)+"?token="+word)
	s := configure(t, secureKafka(broker, harness.KafkaPassword)+top, pipelines...)
	s.env = append(s.env, (&harness.S3Server{Endpoint: schemas.URL}).Env()...)
	s.env = append(s.env, "WORD="+word)

	var shown strings.Builder
	run := func(status int, args ...string) {
		p := s.command(args...)
		shown.WriteString(finish(t, p, status) + p.Logs())
	}

	look := func() {
		shown.WriteString(s.get("/") + s.get("/status") + s.get("/metrics") + s.status())
	}

	waitStalled := func(want int) {
		s.eventually(fmt.Sprint(want, " pipelines have stalled"), func() bool { return strings.Count(s.get("/status"), `"stalls"`) >= want })
	}

	run(1, "check", "-c", s.file)
	run(1, "check", "-c", s.file, "--json")
	s.start().waitMetric(2, "sinkd_records_total")
	waitStalled(len(pipelines) - 2)
	look()

	s.write(secureKafka(broker, word)+top, pipelines[0])
	s.reload()
	waitStalled(1)
	look()
	run(1, "check", "-c", s.file)

	for _, mistake := range []string{
		`clickhouse: {dsn: "clickhouse://app:` + word + `@host:port"}`, `clickhouse: {dsn: "clickhouse://app:` + word + `%zz/@host"}`,
		`clickhouse: {dsn: "postgres://app:` + word + `@host"}`, `clickhouse: {dsn: "clickhouse://host", pasword: ` + word + `}`,
		`clickhouse: {dsn: "clickhouse://host", password: [` + word + `]}`, `clickhouse: {dsn: "clickhouse://host", password: *` + word + `}`,
		`clickhouse: {dsn: "clickhouse://host", password:` + word + `}`, `clickhouse: "clickhouse://app:` + word + `@host"`,
		`parquet: {url: "s3://key:` + word + `@lake/t"}`, `parquet: {url: "s3://lake/t?secret_key=` + word + `"}`,
	} {
		s.write(plainKafka(broker), entry("p", topic, strings.ReplaceAll(mistake, "host", nobody)))
		expectAll(t, s.reload(), "the reload was refused")
		look()
		run(2, "run", "-c", s.file)
	}

	run(1, "status", "http://app:"+word+"@"+nobody+"/?token="+word)
	run(1, "demo", "--dir", t.TempDir(), "--dsn", "http://app:"+word+"x@"+server.HTTPAddr)
	expectNone(t, shown.String()+s.Logs(), word, harness.KafkaPassword, harness.S3SecretKey, base64.RawStdEncoding.EncodeToString([]byte("app:" + word))[:12])
}
