package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// serverError is an error that ClickHouse gives for one statement.
type serverError struct {
	code int
	// takesEffect is set if the statement runs all the same.
	takesEffect bool
}

func (e serverError) String() string {
	if e.takesEffect {
		return fmt.Sprint("error ", e.code, " after the statement")
	}

	return fmt.Sprint("error ", e.code, " in place of the statement")
}

const (
	codeLogicalError = 49
	codeTimeout      = 159
	codeNetworkError = 210
	codeMemoryLimit  = 241
)

// The sink knows that all but the logical error pass by themselves. That one it must take for a refusal of the statement or its rows.
var serverErrors = []serverError{{codeMemoryLimit, false}, {codeTimeout, true}, {codeLogicalError, true}}

// firstWord is a statement's verb. A query that carries data has none.
var firstWord = regexp.MustCompile(`^\w*`)

// runningStatements keeps dozens of pipelines from starving the other tests on the shared server.
var runningStatements = make(chan struct{}, 2)

// failingServer fails one pipeline's nth statement with a verb; the number of other statements depends on timing. It also
// loses the reply to the second insert, so that the statements which settle a unit in doubt are among those that can fail.
type failingServer struct {
	verb    string
	nth     int
	failure serverError

	mu sync.Mutex
	// seen counts statements by verb.
	seen map[string]int
}

func (s *failingServer) intercept(body string, run func()) (errorCode int) {
	failure := s.next(firstWord.FindString(body))
	if failure.code == 0 || failure.takesEffect {
		runningStatements <- struct{}{}
		run()
		<-runningStatements
	}

	return failure.code
}

func (s *failingServer) next(verb string) serverError {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.seen[verb]++

	switch {
	case verb == s.verb && s.seen[verb] == s.nth:
		return s.failure
	case verb == "INSERT" && s.seen[verb] == 2:
		return serverError{codeNetworkError, true}
	default:
		return serverError{}
	}
}

func (s *failingServer) statements() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()

	return maps.Clone(s.seen)
}

const deliveryTopic = "events"

// delivery is the records of a topic, and what each table that is filled from it must hold.
type delivery struct {
	// Each round is produced once the one before it is delivered.
	rounds [][]*kgo.Record
	// keys are those of a pipeline, besides its topic and its sink.
	keys  string
	query func(table string) string
	want  [][]string
}

// run has one process deliver the topic through each of the servers, by a pipeline and into a table for each.
func (d delivery) run(t *testing.T, servers ...*failingServer) {
	db, kafka := harness.ClickHouse(t), harness.FakeKafka(t)
	kafka.CreateTopic(deliveryTopic, 1)
	config := fmt.Sprintf("kafka: {brokers: [%q]}\nhttp: {listen: %q}\npipelines:\n", kafka.Addr, harness.FreeAddr(t))

	names := make([]string, len(servers))
	for i, server := range servers {
		names[i] = fmt.Sprint("fail_", server.verb, "_", server.nth)
		config += fmt.Sprintf("  - {name: %[1]s, group: %[1]s, topics: [%s], clickhouse: {dsn: %q, table: %[1]s}, %[4]s}\n",
			names[i], deliveryTopic, db.Intercept(server.intercept), d.keys)
	}

	process := harness.StartSinkd(t, "run", "-c", harness.WriteFile(t, "sinkd.yaml", config))

	for _, records := range d.rounds {
		for _, record := range records {
			*record = kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value} // as it was before an earlier run produced it
		}

		kafka.ProduceRecords(records...)

		for _, name := range names {
			kafka.WaitCaughtUp(name, deliveryTopic)
		}
	}

	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}

	for _, name := range names {
		if err := harness.CompareRows(db.Query(d.query(name)), d.want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func (d delivery) failEachStatement(t *testing.T) {
	harness.WithoutRaceDetector(t)

	rehearsal := &failingServer{seen: map[string]int{}}
	d.run(t, rehearsal)

	statements := rehearsal.statements()
	t.Logf("a delivery takes these statements: %v", statements)

	for _, failure := range serverErrors {
		t.Run(failure.String(), func(t *testing.T) {
			var servers []*failingServer
			for verb, count := range statements {
				for i := range count {
					servers = append(servers, &failingServer{verb: verb, nth: i + 1, failure: failure, seen: map[string]int{}})
				}
			}

			d.run(t, servers...)

			var failed []string
			for _, server := range servers {
				if server.statements()[server.verb] >= server.nth {
					failed = append(failed, server.verb)
				}
			}

			expectContains(t, strings.Join(failed, " "), "SELECT", "CREATE", "INSERT", "ALTER")
		})
	}
}

func TestATableIsExactWhicheverStatementFails(t *testing.T) {
	t.Parallel()

	d := delivery{keys: "batch: {max_rows: 10, max_wait: 100ms}"}
	d.query = func(table string) string { return "SELECT id, text, note FROM " + table + " ORDER BY id" }

	// The second round brings the field note, which needs an ALTER.
	var first []*kgo.Record
	for id := range 20 {
		text := fmt.Sprint("text ", id)
		first = append(first, &kgo.Record{Topic: deliveryTopic, Value: fmt.Appendf(nil, `{"id":%d,"text":%q}`, id, text)})
		d.want = append(d.want, []string{fmt.Sprint(id), text, harness.Null})
	}

	second := []*kgo.Record{{Topic: deliveryTopic, Value: []byte(`{"id":20,"text":"last","note":"new"}`)}}
	d.want = append(d.want, []string{"20", "last", "new"})

	d.rounds = [][]*kgo.Record{first, second}
	d.failEachStatement(t)
}

func TestAMirrorIsExactWhicheverStatementFails(t *testing.T) {
	t.Parallel()

	source := workload.NewSource(1, deliveryTopic, 1, 12)

	// The second unit truncates the first one's rows, and the third takes its unchanged values from the second.
	records := source.Changes(20)
	records = append(records, source.Truncate())
	records = append(records, source.Changes(39)...)

	d := delivery{
		rounds: [][]*kgo.Record{records},
		keys:   "envelope: debezium, batch: {max_rows: 20, max_wait: 100ms}",
		query:  source.MirrorQuery,
		want:   source.Rows(),
	}

	d.failEachStatement(t)
}
