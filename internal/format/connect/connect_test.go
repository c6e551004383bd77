package connect

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/schemacache"
	"github.com/sinkd/sinkd/pkg/batch"
)

var daySchema = prefixes.Replace(`{"type":"struct","name":"shop.Value","fields":[{"field":"day","type":"int32","name":"K.Date"}],"optional":false}`)

func TestEnvelopesAreToldFromPlainRecords(t *testing.T) {
	const same, converted = "", `{"day":"1970-01-02"}`

	var pretty bytes.Buffer
	_ = stdjson.Indent(&pretty, []byte(`{"schema":`+daySchema+`,"payload":{"day":1}}`), " ", "\t")

	shared := New(64).NewReader()
	for _, c := range [][2]string{
		{`{"schema":$,"payload":{"day":1}}`, converted},
		{`{"payload":{"day":1},"schema":$}`, converted},
		{"\ufeff " + pretty.String() + "\r\n", converted},
		{`{"schema":$,"payload":{"day":1,"more":2}}`, `{"day":"1970-01-02","more":2}`},
		{`{"schema":$,"payload":null}`, "null"},
		{`{"schema":null,"payload":null}`, "null"},
		{`{"schema":null,"payload":{"day":1}}`, `{"day":1}`},
		{`{"payload":{"day":1} , "schema" : null }`, `{"day":1}`},
		{`{"schema":{"type":"bytes","optional":false},"payload":"YQ=="}`, "a"},
		{"\x00\x00\x00\x00\x07" + `{"day":1}`, `{"day":1}`},
		{"\x00\x00\x00\x00\x07" + `"key"`, "key"},
		{`{"schema":"v1","payload":{"day":1}}`, same},
		{`{"schema":{"name":"public"},"payload":{"day":1}}`, same},
		{`{"schema":{"type":"object","optional":true},"payload":{"day":1}}`, same},
		{`{"schema":{"type":"string"},"payload":"x"}`, same},
		{`{"schema":{"type":"struct","fields":["day"]},"payload":{"day":1}}`, same},
		{`{"schema":null,"payload":{"day":1},"meta":{}}`, same},
		{`{"schema":$,"payload":{"day":1},"id":3}`, same},
		{`{"schema":$,"id":3,"payload":{"day":1}}`, same},
		{`{"id":3,"schema":$,"payload":{"day":1}}`, same},
		{`{"payload":{"day":1},"schema":$,"meta":{}}`, same},
		{`{"payload":{"schema":$}}`, same},
		{`{"schema":$}`, same},
		{`{"schemas":1}`, same},
	} {
		message, want := strings.ReplaceAll(c[0], "$", daySchema), c[1]
		if want == same {
			want = message
		}

		// What a reader has seen before must make no difference.
		for _, reader := range []format.Reader{New(64).NewReader(), shared} {
			shape, body, err := reader.Open(t.Context(), []byte(message), formattest.Nowhere)
			if err != nil {
				t.Fatal(message, err)
			}

			got, err := formattest.Text(shape.NewWalker(), body)
			if got != want || err != nil {
				t.Errorf("%s\n gave %s, %v\n want %s", message, got, err, want)
			}
		}
	}
}

func TestBrokenEnvelopesSayWhy(t *testing.T) {
	for message, says := range map[string]string{
		string(oneField(`"type":"int128"`, "1")):            `field v has the unknown type "int128"`,
		string(oneField(`"type":"array"`, "[]")):            "field v lacks its items",
		string(oneField(named("bytes", "K.Decimal"), `""`)): "scale",
		"\x00\x00\x00\x00\x01\x02\x06abc":                   "set format to avro or protobuf",
	} {
		_, _, err := New(64).NewReader().Open(t.Context(), []byte(message), formattest.Nowhere)
		formattest.WantError(t, err, says)
	}
}

func numbered(i int) []byte {
	return fmt.Appendf(nil, `{"schema":%s,"payload":{"day":1}}`, strings.Replace(daySchema, "shop", fmt.Sprint("shop", i), 1))
}

// Parsing makes a new shape, so the same shape means that the schema was not parsed again.
func TestAnInlineSchemaIsParsedOnce(t *testing.T) {
	for _, schemas := range []int{1, maxRecent, 100} {
		f := New(64)
		readers, first := []format.Reader{f.NewReader(), f.NewReader()}, make([]format.Shape, schemas)

		var messages [][]byte
		for i := range schemas {
			messages = append(messages, numbered(i))
			first[i], _ = formattest.Open(t, f, messages[i])
			formattest.Equal(t, format.NameOf(first[i]), fmt.Sprintf("shop%d.Value", i))
		}

		allocations := testing.AllocsPerRun(3, func() {
			for i, message := range messages {
				for _, reader := range readers {
					if shape, _, err := reader.Open(t.Context(), message, formattest.Nowhere); shape != first[i] {
						t.Fatalf("schema %d of %d was parsed again (%v)", i, schemas, err)
					}
				}
			}
		})
		if schemas <= maxRecent && allocations != 0 {
			t.Errorf("%d schemas in turn cause %v allocations", schemas, allocations)
		}
	}
}

func TestEverNewSchemasStayWithinTheBound(t *testing.T) {
	f := New(64).(*envelopes)
	r := f.NewReader().(*reader)
	for i := range schemacache.MaxEntries + 100 {
		if _, _, err := r.Open(t.Context(), numbered(i), formattest.Nowhere); err != nil {
			t.Fatal(err)
		}
	}

	if f.schemas.Len() != schemacache.MaxEntries || len(r.recent) != maxRecent {
		t.Errorf("%d schemas are held, and %d by the reader", f.schemas.Len(), len(r.recent))
	}
}

func TestOneWalkerServesChangingTargets(t *testing.T) {
	shape, body := formattest.Open(t, New(64), numbered(0))
	walker, typ := shape.NewWalker(), formattest.Tuple(t, "day Date")

	builders := []*batch.Builder{formattest.NewBuilder(typ, batch.Rules{}), formattest.NewBuilder(typ, batch.Rules{})}
	for i := range 6 {
		builder := builders[i%2]
		if walker.Walk(body, batch.Discard) != nil || walker.Walk(body, builder.Column(0)) != nil || builder.EndRow(0, 0) != nil {
			t.Fatal("row", i, "was refused")
		}
	}

	for _, builder := range builders {
		rows, _ := builder.Seal()
		formattest.Equal(t, string(rows.Columns[0].Children[0].Data), "\x01\x00\x01\x00\x01\x00")
	}
}

// FuzzEnvelope holds that only valid JSON is accepted, however the envelope is split.
func FuzzEnvelope(f *testing.F) {
	for _, c := range typeCases {
		f.Add(oneField(c.node+`,"default":`+c.value, c.value))
	}

	f.Add([]byte(`{"payload":{"day":1},"schema":` + daySchema + "}"))
	reader := New(64).NewReader()
	f.Fuzz(func(t *testing.T, message []byte) {
		shape, body, err := reader.Open(t.Context(), message, formattest.Nowhere)
		if err != nil {
			return
		}

		if shape.Schema() != nil {
			_, _ = formattest.Values(shape, body, batch.Rules{Clamp: true})
		}

		if _, err = formattest.Text(shape.NewWalker(), body); err == nil && message[0] == '{' && !stdjson.Valid(message) {
			t.Errorf("%q is accepted", message)
		}
	})
}
