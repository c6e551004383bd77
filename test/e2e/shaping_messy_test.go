package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// messyEvent has each field's value as JSON text.
type messyEvent map[string]string

func newMessyEvent(random *rand.Rand, id int, isLate bool) messyEvent {
	oneOf := func(values ...string) string { return values[random.IntN(len(values))] }

	event := messyEvent{
		"id":     strconv.Itoa(id),
		"env":    oneOf(`"prod"`, `"prod"`, `"prod"`, `"test"`),
		"kind":   oneOf(`"click"`, `"view"`, `"audit"`, `"other"`),
		"email":  fmt.Sprintf(`"SECRET%d@example.com"`, id),
		"qty":    strconv.Itoa(random.IntN(2000) - 1000),
		"name":   oneOf(`"ada"`, `""`, `"é😀"`, `"a\"b\\c"`, `"`+strings.Repeat("x", 20+random.IntN(30))+`"`),
		"status": oneOf(`200`, `404`, `-1`, `"OK"`, `3000000000`, `[1,"x"]`, `{"code":5}`),
		"paid":   oneOf(`true`, `false`, `"maybe"`),
		"uid":    oneOf(`"61f0c404-5cb3-11e7-907b-a6006ad3dba0"`, `"61F0C404-5CB3-11E7-907B-A6006AD3DBA1"`, `"none"`),
	}

	for _, optional := range []string{"name", "status", "paid", "uid"} {
		if random.IntN(4) == 0 {
			delete(event, optional)
		}
	}

	if isLate {
		event["kind"] = oneOf(event["kind"], `"buy"`)
		event[fmt.Sprint("new", random.IntN(30))] = oneOf(`1234567890123456`, `-7`, `"text"`, `"a\nb"`, `true`)
	}

	return event
}

// spell gives a third of the records Python's spaces, and a third keys in no order.
func (e messyEvent) spell(random *rand.Rand) string {
	names, colon, comma := slices.Sorted(maps.Keys(e)), ":", ","

	if random.IntN(3) == 0 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}

	if random.IntN(3) == 0 {
		colon, comma = ": ", ", "
	}

	var members []string
	for _, name := range names {
		members = append(members, strconv.Quote(name)+colon+e[name])
	}

	return "{" + strings.Join(members, comma) + "}"
}

// shaped returns the table and the row that the test's configuration should make of the event.
func (e messyEvent) shaped() (table string, row messyEvent) {
	qty, _ := strconv.Atoi(e["qty"])

	row = maps.Clone(e)
	row["twice"] = strconv.Itoa(2 * qty)

	row["email"] = fmt.Sprintf(`"%X"`, sha256.Sum256([]byte(strings.Trim(e["email"], `"`))))

	switch kind := strings.Trim(e["kind"], `"`); kind {
	case "audit":
		row["env"] = `"PROD"`
		return "audit", row
	case "other":
		return "t", row
	default:
		return "ev_" + kind, row
	}
}

// rebuiltEvents lays each row's overflow over its columns.
func (r *rig) rebuiltEvents(table string) (events []messyEvent) {
	query := "SELECT formatRowNoNewline('JSONEachRow', * EXCEPT '^_'), _rest FROM " + table +
		" ORDER BY id SETTINGS output_format_json_quote_64bit_integers = 0"

	for _, row := range r.db.Query(query) {
		var fields map[string]json.RawMessage

		harness.Must(r.t, json.Unmarshal([]byte(row[0]), &fields))

		if row[1] != "" {
			harness.Must(r.t, json.Unmarshal([]byte(row[1]), &fields))
		}

		event := messyEvent{}

		for name, value := range fields {
			if string(value) != "null" {
				event[name] = string(value)
			}
		}

		events = append(events, event)
	}

	return events
}

func TestMessyRecordsAreShapedAndKeepEveryValue(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	const count = 4000

	r := newRig(t, harness.Kafka(t), 2)
	keys := []string{
		`transform: {where: "env != 'test'", set: {email: "hex(SHA256(email))", twice: "qty * 2"}}`,
		`routes: [{where: "kind = 'audit'", table: audit, transform: {set: {env: upper(env)}}}, ` +
			`{where: "kind != 'other'", table_from: "concat('ev_', kind)"}]`,
		`schema: {overflow: _rest, max_columns: 25, columns: {status: Nullable(Int32), paid: Nullable(Bool), uid: Nullable(UUID)}}`,
		r.deadLetterKey(),
	}

	var (
		records []*kgo.Record
		wantBad []string
	)

	random, want := rand.New(rand.NewPCG(7, 8)), map[string][]messyEvent{}

	for id := range count {
		event := newMessyEvent(random, id, id > count/2)
		text := event.spell(random)

		switch damage := random.IntN(60); {
		case damage == 0:
			text = text[:1+random.IntN(len(text)-1)]
			wantBad = append(wantBad, text)
		case event["env"] == `"test"`:
		case damage == 1:
			event["qty"] = `"many"`
			text = event.spell(random)
			wantBad = append(wantBad, text)
		default:
			table, row := event.shaped()
			want[table] = append(want[table], row)
		}

		records = append(records, &kgo.Record{Topic: r.topic, Partition: int32(id % 2), Value: []byte(text)})
	}

	producer := r.kafka.Client(kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	harness.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())

	if said := r.runOnce(0, keys...) + r.withKeys(0, "verify", keys...); strings.Contains(said, "SECRET") {
		t.Errorf("a masked value is shown:\n%s", said)
	}

	for table, rows := range want {
		got := r.rebuiltEvents(table)
		if len(got) != len(rows) {
			t.Fatalf("%s has %d rows, want %d", table, len(got), len(rows))
		}

		for i := range rows {
			if !maps.Equal(got[i], rows[i]) {
				t.Fatalf("in %s\n got %v\nwant %v", table, got[i], rows[i])
			}
		}
	}

	var bad []string
	for _, letter := range r.kafka.ReadTopic(r.topic + ".dead") {
		bad = append(bad, string(letter.Value))
	}

	slices.Sort(bad)
	slices.Sort(wantBad)

	if !slices.Equal(bad, wantBad) {
		t.Errorf("the dead letters are\n%q\nwant\n%q", bad, wantBad)
	}
}
