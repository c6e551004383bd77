package scaffold

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// pipelineFor returns the one that init writes for a topic with one record.
func pipelineFor(t *testing.T, record string) config.Pipeline {
	t.Helper()

	options := Options{Topic: "t", URL: "/lake"}

	cfg, err := load(render(options, &findings{format: config.FormatJSON}))
	if err != nil {
		t.Fatal(err)
	}

	found, err := study(t.Context(), []format.Origin{{Topic: "t", Record: &records.Record{Value: []byte(record)}}}, cfg)
	if err != nil {
		t.Fatalf("%q: %v", record, err)
	}

	if cfg, err = load(render(options, found)); err != nil {
		t.Fatalf("%q: %v", record, err)
	}

	return cfg.Pipelines[0]
}

func TestListsLinesTextAndCSVAreNoticed(t *testing.T) {
	for record, want := range map[string]string{
		`{"a":1}`:              `json false [] ","`,
		`[{"a":1},{"a":2}]`:    `json true [] ","`,
		"{\"a\":1}\n{\"a\":2}": `json true [] ","`,
		"started, at last":     `text false [] ","`,
		"one\ntwo\n":           `text true [] ","`,
		"a;b\r\n1,5;x\r\n":     `csv true [] ";"`,
		"1\tx\ty":              `csv false [c1 c2 c3] "\t"`,
	} {
		p := pipelineFor(t, record)
		if got := fmt.Sprintf("%s %t %v %q", p.Format, p.Split, p.CSV.Columns, p.CSV.Delimiter); got != want {
			t.Errorf("%q: got %s, want %s", record, got, want)
		}
	}
}

func TestCSVColumnsGetTheTypesThatTheySpell(t *testing.T) {
	for record, want := range map[string]string{
		"id,zip,price,paid\n1,01234,1.50,true\n2,90210,N/A,false\n": "map[id:Nullable(Int64) paid:Nullable(Bool) price:Nullable(Decimal(18, 2))]",
		"id;price\n1;1.200\n2;15\n":                                 "map[id:Nullable(Int64)]",
	} {
		columns := pipelineFor(t, record).Schema.Columns
		maps.DeleteFunc(columns, func(_, typ string) bool { return strings.Contains(typ, "String") })

		if got := fmt.Sprint(columns); got != want {
			t.Errorf("%q: got %s, want %s", record, got, want)
		}
	}
}

func TestASampledFractionSettlesTheDecimalMark(t *testing.T) {
	for record, want := range map[string]string{"id;n\n1;1.200\n2;1.5\n": ".", "id\tn\n1\t1.200\n": "", "id,n\n1,1.5\n": ""} {
		if got := pipelineFor(t, record).CSV.DecimalMark; got != want {
			t.Errorf("%q: got the mark %q, want %q", record, got, want)
		}
	}
}
