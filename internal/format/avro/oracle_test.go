package avro

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/avro"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/pkg/batch"
)

// generated is a random type, with a source of its values in the library's terms.
type generated struct {
	schema string
	value  func() any
}

type generator struct {
	*rand.Rand
	names int
	// named are the types that may be used again by name.
	named []generated
}

func (g *generator) text() string { return string([]rune("aé\"\\\n漆 z")[:g.IntN(9)]) }

func (g *generator) scalar(kind int) generated {
	return []generated{
		{`"long"`, func() any { return int64(g.Uint64()) >> g.IntN(64) }},
		{`"string"`, func() any { return g.text() }},
		{`"boolean"`, func() any { return g.IntN(2) == 0 }},
		{`"int"`, func() any { return int32(g.Uint32()) >> g.IntN(32) }},
		{`"double"`, func() any { return g.NormFloat64() }},
		{`"float"`, func() any { return g.Float32() }},
		{`"bytes"`, func() any { return []byte(g.text()) }},
	}[kind]
}

func (g *generator) define(kind, members string, value func() any) generated {
	g.names++
	name := fmt.Sprintf(`"space%d.T%d"`, g.names%2, g.names)
	g.named = append(g.named, generated{name, value})

	return generated{fmt.Sprintf(`{"type":%q,"name":%s,%s}`, kind, name, members), value}
}

func (g *generator) record(depth int) generated {
	var fields []generated
	var declared []string
	for i := range 1 + g.IntN(5) {
		fields = append(fields, g.any(depth+1, true))
		declared = append(declared, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, fields[i].schema))
	}

	return g.define("record", `"fields":[`+strings.Join(declared, ",")+"]", func() any {
		value := map[string]any{}
		for i, field := range fields {
			value[fmt.Sprint("f", i)] = field.value()
		}

		return value
	})
}

func (g *generator) union(branches ...generated) generated {
	g.Shuffle(len(branches), func(i, j int) { branches[i], branches[j] = branches[j], branches[i] })
	var schemas []string
	for _, branch := range branches {
		schemas = append(schemas, branch.schema)
	}

	return generated{"[" + strings.Join(schemas, ",") + "]", func() any { return branches[g.IntN(len(branches))].value() }}
}

func (g *generator) any(depth int, mayBeUnion bool) generated {
	null := generated{`"null"`, func() any { return nil }}
	switch kind := g.IntN(14 - 2*depth); {
	case kind == 2:
		return g.define("enum", `"symbols":["A","B","C"]`, func() any { return string(rune('A' + g.IntN(3))) })
	case kind == 3:
		return g.define("fixed", `"size":3`, func() any { return []byte{byte(g.Uint32()), 0, 1} })
	case kind == 4 && len(g.named) > 0 && depth < 3:
		return g.named[g.IntN(len(g.named))]
	case kind == 5 && mayBeUnion:
		return g.union(null, g.scalar(0), g.scalar(1), g.scalar(2))
	case kind == 6 && mayBeUnion:
		return g.union(null, g.any(depth+1, false))
	case kind == 7:
		item := g.any(depth+1, true)
		return generated{`{"type":"array","items":` + item.schema + "}", func() any { return []any{item.value(), item.value()}[:g.IntN(3)] }}
	case kind == 8:
		item := g.any(depth+1, true)
		return generated{`{"type":"map","values":` + item.schema + "}", func() any { return map[string]any{g.text(): item.value(), "k": item.value()} }}
	case kind > 8:
		return g.record(depth)
	}

	return g.scalar(g.IntN(7))
}

func parseJSON(t *testing.T, text string) (tree any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()

	if err := decoder.Decode(&tree); err != nil {
		t.Fatal(text, err)
	}

	return tree
}

func TestAvroAgreesWithTheLibrarysDecoder(t *testing.T) {
	for seed := range uint64(300) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		root := g.record(0)
		oracle, shape := avro.MustParse(root.schema), mustCompile(t, root.schema)

		walker := shape.NewWalker()
		for range 5 {
			body, err := oracle.Encode(root.value())
			var decoded any
			if err == nil {
				_, err = oracle.Decode(body, &decoded)
			}

			if err != nil {
				t.Fatal(root.schema, err)
			}

			want, _ := json.Marshal(decoded)

			got, err := formattest.Text(walker, body)
			if err != nil || !reflect.DeepEqual(parseJSON(t, got), parseJSON(t, string(want))) {
				t.Fatalf("seed %d: %v\n got %s\nwant %s", seed, err, got, want)
			}

			if _, err := formattest.Values(shape, body, batch.Rules{}); err != nil {
				t.Fatalf("seed %d: the schema's own types refuse %s: %v", seed, got, err)
			}

			if walker.Walk(body[:g.IntN(len(body))], batch.Discard) == nil {
				t.Fatalf("seed %d: a record that was cut short is accepted", seed)
			}
		}
	}
}
