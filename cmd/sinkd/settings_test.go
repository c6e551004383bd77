package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// localPipeline runs commands on one topic of a fake Kafka, with a sink in a temporary folder.
type localPipeline struct {
	t       *testing.T
	produce func(records ...string)
	// start is the configuration up to the pipeline's further keys.
	start string
}

// The sinks of a localPipeline, each with a verb for its folder.
const (
	nativeSink   = "parquet: {url: %q}"
	portableSink = "parquet: {url: %q, types: portable}"
	icebergSink  = "iceberg: {catalog: %q, table: shop.events}"
)

func newLocalPipeline(t *testing.T, sink string) *localPipeline {
	const start = "kafka: {brokers: [%q]}\nhttp: {listen: \"\"}\npipelines:\n- {name: p, topics: [%s], %s, "

	kafka := harness.FakeKafka(t)
	topic := kafka.Topic(1)

	return &localPipeline{
		t: t, produce: func(records ...string) { kafka.Produce(topic, 0, records...) },
		start: fmt.Sprintf(start, kafka.Addr, topic, fmt.Sprintf(sink, t.TempDir())),
	}
}

// expect runs a command, looks for each of the texts in its output, and returns that.
func (p *localPipeline) expect(wantStatus int, command, keys string, texts ...string) string {
	p.t.Helper()

	var stdout, stderr strings.Builder
	a := &app{stdout: &stdout, stderr: &stderr, abort: p.t.Context()}
	config := harness.WriteFile(p.t, "sinkd.yaml", p.start+keys+"}\n")

	status := a.execute(p.t.Context(), append(strings.Fields(command), "-c", config))

	output := stdout.String() + stderr.String()
	if status != wantStatus {
		p.t.Fatalf("sinkd %s with %s: status %d, want %d\n%s", command, keys, status, wantStatus, output)
	}

	for _, text := range texts {
		if !strings.Contains(output, text) {
			p.t.Errorf("sinkd %s with %s does not say %q:\n%s", command, keys, text, output)
		}
	}

	return output
}

func (p *localPipeline) deliver(keys string, records ...string) {
	p.t.Helper()

	p.produce(records...)
	p.expect(exitDone, "run --until-caught-up", keys)
}

func TestParquetWarnsOfAMirrorThatIsSpelledOut(t *testing.T) {
	const warning = "Parquet files keep every change"

	p := newLocalPipeline(t, nativeSink)
	p.expect(exitFailed, "check --strict", "envelope: debezium, mode: mirror", warning)
	p.expect(exitDone, "run --until-caught-up", "envelope: debezium, mode: mirror", warning)

	for _, keys := range []string{"envelope: debezium", "envelope: debezium, mode: history", "mode: mirror"} {
		if output := p.expect(exitDone, "check", keys); strings.Contains(output, warning) {
			t.Errorf("%s draws the warning:\n%s", keys, output)
		}
	}
}

func TestEachRemedyForAFractionInALakesIntegerColumnWorks(t *testing.T) {
	const (
		run   = "run --until-caught-up"
		pin   = "to round it, list the column in schema.columns with its present type"
		toNew = "to keep them, copy the field to a new name with transform.set"
	)

	// The filter lets every row through, and has check print it.
	const show = `transform: {where: "true"}, `

	remedies := map[string]string{
		show + "schema: {overflow: _rest}":                                                   `_rest='{"p":10.5}'`,
		show + "schema: {columns: {p: Int64}, on_excess_digits: round}":                      "p=11",
		`transform: {set: {p2: p}}, schema: {columns: {p2: "Decimal(18, 2)"}, exclude: [p]}`: "p2=10.5",
	}

	for _, sink := range []string{portableSink, icebergSink} {
		for keys, row := range remedies {
			p := newLocalPipeline(t, sink)
			p.deliver("", `{"p":10}`)
			p.produce(`{"p":10.5}`)

			p.expect(exitFailed, "check", "", pin+", and set schema.on_excess_digits to round; "+toNew, "schema.overflow would keep it")
			p.expect(exitFailed, "check", "schema: {on_excess_digits: round}", pin+"; "+toNew)
			p.expect(exitFailed, "check", `schema: {on_excess_digits: round, columns: {p: "Decimal(18, 2)"}}`, pin+"; "+toNew)

			p.expect(exitDone, "check", keys, row)
			p.expect(exitDone, run, keys)
			p.expect(exitDone, "verify --from-offset 1", keys, "1 matched")
		}
	}
}

func TestTheRemedyForAnImpossibleChangeOfTypeWorks(t *testing.T) {
	const (
		record = `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},` +
			`{"field":"at","type":%q,"name":"org.apache.kafka.connect.data.%s"}]},"payload":{"id":1,"at":%d}}`
		advice = "copy the field to a new name with transform.set, give that the new type in schema.columns, " +
			"and list the old name in schema.exclude"
		remedy = `transform: {set: {at2: at}}, schema: {columns: {at2: "DateTime64(3)"}, exclude: [at]}`
	)

	for _, sink := range []string{nativeSink, portableSink, icebergSink} {
		p := newLocalPipeline(t, sink)
		p.deliver("", fmt.Sprintf(record, "int32", "Date", 20000))
		p.produce(fmt.Sprintf(record, "int64", "Timestamp", 1769860800123))

		p.expect(exitFailed, "check", "", advice)
		p.expect(exitDone, "check", remedy, "12:00:00.123")
		p.expect(exitDone, "run --until-caught-up", remedy)
		p.expect(exitDone, "verify --from-offset 1", remedy, "1 matched")
	}
}

func TestCheckWarnsOfFieldsThatTheSampleLacks(t *testing.T) {
	p := newLocalPipeline(t, portableSink)
	p.produce(`{"Email":"a","none":null,"user":{"is_bot":false},"items":[{"sku":"x"}],"props":"{\"page\":1}"}`, `{"late":1}`)

	for keys, warning := range map[string]string{
		`transform: {set: {h: "hex(SHA256(email))"}}`:             "field email, so it is NULL; did you mean Email?",
		`transform: {set: {email: "'hidden'"}}`:                   "transform.set.email does not replace the sampled field Email",
		`transform: {where: "user.isBot IS NULL"}`:                "did you mean user.is_bot?",
		`transform: {explode: item}`:                              "transform.explode: no sampled record has the field item",
		`transform: {parse_json: [props], set: {n: props.pages}}`: "did you mean props.page?",
		`routes: [{where: "absent = 1", table: other}]`:           "routes[0].where: no sampled record has the field absent, so it is NULL; a path",
	} {
		p.expect(exitFailed, "check --strict", keys, warning)
	}

	for _, keys := range []string{
		`transform: {where: "none IS NULL AND ifNull(late, 1) = 1 AND _offset >= 0", set: {Email: "hex(SHA256(Email))", added: "1"}}`,
		`transform: {parse_json: [props], explode: items, set: {sku: items.sku, page: props.page}}`,
		`transform: {set: {kind: "'a'"}}, routes: [{table_from: kind}]`,
		`transform: {set: {email: lower(Email)}}, schema: {exclude: [Email]}`,
	} {
		p.expect(exitDone, "check --strict", keys)
	}
}

func TestCheckFindsTheFieldsOfAChangeInItsRow(t *testing.T) {
	p := newLocalPipeline(t, portableSink)
	p.produce(`{"op":"c","before":null,"after":{"id":1,"Email":"a"},"source":{"connector":"postgresql","lsn":1,"ts_ms":1}}`)

	output := p.expect(exitDone, "check", `envelope: debezium, transform: {where: "id = 1", set: {h: email}}`, "did you mean Email?")
	if strings.Contains(output, "the field id") {
		t.Errorf("the row's id is not found:\n%s", output)
	}
}
