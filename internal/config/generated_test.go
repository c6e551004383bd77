package config

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the JSON Schema and the reference from the structs")

const (
	schemaPath    = "../../deploy/sinkd.schema.json"
	referencePath = "../../docs/configuration.md"
	referenceMark = "<!-- The rest is generated: go test ./internal/config -update -->\n"
)

func matchesFile(t *testing.T, path string, want []byte) {
	t.Helper()

	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}

	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of step with the structs (%v); run go test ./internal/config -update", path, err)
	}
}

// jsonSchema is the part of JSON Schema, draft 7, that the configuration needs.
type jsonSchema struct {
	Schema            string                 `json:"$schema,omitempty"`
	Title             string                 `json:"title,omitempty"`
	Description       string                 `json:"description,omitempty"`
	Type              []string               `json:"type,omitempty"`
	Default           json.RawMessage        `json:"default,omitempty"`
	Enum              []string               `json:"enum,omitempty"`
	Pattern           string                 `json:"pattern,omitempty"`
	Minimum           json.Number            `json:"minimum,omitempty"`
	MinItems          int                    `json:"minItems,omitempty"`
	Required          []string               `json:"required,omitempty"`
	AnyOf             []*jsonSchema          `json:"anyOf,omitempty"`
	OneOf             []*jsonSchema          `json:"oneOf,omitempty"`
	AllOf             []*jsonSchema          `json:"allOf,omitempty"`
	Items             *jsonSchema            `json:"items,omitempty"`
	Properties        map[string]*jsonSchema `json:"properties,omitempty"`
	PatternProperties map[string]*jsonSchema `json:"patternProperties,omitempty"`
	Additional        json.RawMessage        `json:"additionalProperties,omitempty"`
}

func marshal[T string | *jsonSchema](v T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(v)

	return out.Bytes()
}

func sectionSchema(section reflect.Type) *jsonSchema {
	s := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, Additional: json.RawMessage("false")}
	for _, k := range keysOf(section) {
		property := valueSchema(k)
		property.Description = k.doc

		if _, err := strconv.Atoi(k.fallback); err == nil {
			property.Default = json.RawMessage(k.fallback)
		} else if k.fallback != "" {
			property.Default = marshal(k.fallback)
		}

		s.Properties[k.name] = property

		if k.required {
			s.Required = append(s.Required, k.name)
		}
	}

	if section == reflect.TypeFor[Pipeline]() {
		for _, choices := range [][]string{{"topics", "topic_pattern"}, {"clickhouse", "parquet", "iceberg"}} {
			choice := new(jsonSchema)
			for _, name := range choices {
				choice.OneOf = append(choice.OneOf, &jsonSchema{Required: []string{name}})
			}

			s.AllOf = append(s.AllOf, choice)
		}
	}

	return s
}

func valueSchema(k key) *jsonSchema {
	const variable = `\$\{`

	text := &jsonSchema{Type: []string{"string", "number", "boolean"}}
	if k.enum != nil {
		text = &jsonSchema{Type: []string{"string"}, AnyOf: []*jsonSchema{{Enum: k.enum}, {Pattern: variable}}}
	}

	switch kind := k.typ.Kind(); {
	case k.typ == startFromType:
		return &jsonSchema{AnyOf: []*jsonSchema{
			{Enum: []string{string(StartEarliest), string(StartLatest)}},
			{Type: []string{"string"}, Pattern: `^\d{4}-\d\d-\d\d|` + variable},
			{Type: []string{"object"}, Required: []string{"group"}, Properties: map[string]*jsonSchema{"group": text}, Additional: json.RawMessage("false")},
		}}
	case k.typ == durationType:
		return &jsonSchema{Type: []string{"string"}, Pattern: `^([\d.]+ ?(ns|us|ms|s|m|h|d) ?)+$|` + variable}
	case k.typ == sizeType:
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: `^[\d._]+ ?([KMGTkmgt]([Ii]|[Ii]?[Bb])|[Bb])?$|` + variable}
	case kind == reflect.Int:
		return &jsonSchema{Type: []string{"integer", "string"}, Minimum: json.Number(k.min), Pattern: `^[\d_]+$|` + variable}
	case kind == reflect.Bool:
		return &jsonSchema{Type: []string{"boolean", "string"}, Pattern: `^(true|false|yes|no|on|off)$|` + variable}
	case kind == reflect.Map:
		return &jsonSchema{Type: []string{"object"}, Additional: marshal(text)}
	case kind == reflect.Slice && k.section() != nil:
		return &jsonSchema{Type: []string{"array"}, MinItems: 1, Items: sectionSchema(k.section())}
	case kind == reflect.Slice:
		return &jsonSchema{Type: []string{"array", "string"}, Items: text}
	case k.section() != nil:
		s := sectionSchema(k.section())
		if k.typ == tlsType {
			s.Type, s.Pattern = append(s.Type, "boolean", "string"), variable
		} else if kind == reflect.Struct && !k.required {
			s.Type = append(s.Type, "null") // a section whose keys are all commented out
		}

		return s
	}

	return text
}

func TestJSONSchemaIsInStep(t *testing.T) {
	s := sectionSchema(reflect.TypeFor[Config]())
	s.Schema, s.Title = "http://json-schema.org/draft-07/schema#", "sinkd configuration"
	s.PatternProperties = map[string]*jsonSchema{"^x-": {Description: "Ignored: a place for YAML anchors."}}
	matchesFile(t, schemaPath, marshal(s))
}

func TestReferenceIsComplete(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	prose, _, marked := strings.Cut(string(page), referenceMark)
	if !marked {
		t.Fatalf("%s lacks the line %s(%v)", referencePath, referenceMark, err)
	}

	out := bytes.NewBufferString(prose + referenceMark)
	paths := sectionPaths()
	writeReference(t, out, reflect.TypeFor[Config](), paths)
	writeReference(t, out, tlsType.Elem(), paths)
	matchesFile(t, referencePath, out.Bytes())
}

// sectionPaths gives each struct of keys the one path under which the reference lists it: the first of those nearest the top.
func sectionPaths() map[reflect.Type]string {
	root := reflect.TypeFor[Config]()
	paths := map[reflect.Type]string{root: "", tlsType.Elem(): "tls"}

	for queue := []reflect.Type{root}; len(queue) > 0; queue = queue[1:] {
		for _, k := range keysOf(queue[0]) {
			if inner := k.section(); inner != nil && paths[inner] == "" {
				paths[inner] = child(paths[queue[0]], k.name)
				queue = append(queue, inner)
			}
		}
	}

	return paths
}

func writeReference(t *testing.T, out *bytes.Buffer, section reflect.Type, paths map[reflect.Type]string) {
	path := paths[section]

	title := "`" + path + "`"
	if path == "" {
		title = "Top level"
	}

	fmt.Fprintf(out, "\n### %s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", title)

	for _, k := range keysOf(section) {
		if k.doc == "" {
			t.Errorf("%s has no doc tag", child(path, k.name))
		}

		fallback := ""
		if k.required {
			fallback = "required"
		} else if k.fallback != "" {
			fallback = "`" + k.fallback + "`"
		}

		fmt.Fprintf(out, "| `%s` | %s | %s | %s |\n", k.name, valueName(k, paths), fallback, strings.ReplaceAll(k.doc, "$", `\$`))
	}

	for _, k := range keysOf(section) {
		if paths[k.section()] == child(path, k.name) {
			writeReference(t, out, k.section(), paths)
		}
	}
}

func valueName(k key, paths map[reflect.Type]string) string {
	choices := "`" + strings.Join(k.enum, "`, `") + "`"
	switch kind := k.typ.Kind(); {
	case k.section() != nil:
		link := "[keys](#" + strings.ReplaceAll(paths[k.section()], ".", "") + ")"
		if kind == reflect.Slice {
			return "list of " + link
		}

		return link
	case kind == reflect.Map && k.enum != nil:
		return "map to " + choices
	case k.enum != nil:
		return choices
	case k.file || k.dir:
		return "path"
	case k.typ == durationType:
		return "duration"
	case k.typ == sizeType:
		return "size"
	case k.typ == reflect.TypeFor[Secret]():
		return "secret"
	}

	if name := map[reflect.Kind]string{reflect.Int: "number", reflect.Bool: "boolean", reflect.Map: "map", reflect.Slice: "list"}[k.typ.Kind()]; name != "" {
		return name
	}

	return "text"
}
