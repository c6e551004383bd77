package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml *\n(.*?)^ *```")
	fileLabel = regexp.MustCompile(`\A *# *(\S+\.ya?ml)\b`)
)

// TestExamplesInTheDocsLoad holds each yaml block of README.md and docs/ to the loader and the JSON
// Schema. A block is a whole file, some top-level keys, a list of pipelines, or some keys of one
// pipeline; what it leaves out is filled in. One whose first line names another file, such as
// "# values.yaml", need only be YAML.
func TestExamplesInTheDocsLoad(t *testing.T) {
	pages, _ := filepath.Glob("../../README.md")
	err := filepath.WalkDir("../../docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}

		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	schema, examples := compileSchema(t), 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}

		for _, at := range yamlBlock.FindAllSubmatchIndex(text, -1) {
			examples++
			if err := loadExample(schema, text[at[2]:at[3]]); err != nil {
				t.Errorf("%s:%d: %v", page, 1+bytes.Count(text[:at[0]], []byte("\n")), err)
			}
		}
	}

	if examples == 0 {
		t.Error("found no example")
	}
}

func TestBadExamplesFailTheLoaderAndTheSchema(t *testing.T) {
	schema := compileSchema(t)
	for _, example := range []string{"formt: json", "batch: {max_wait: 5}", "log: {level: loud}", "- {name: a, topics: [a], topic_pattern: a}"} {
		err := loadExample(schema, []byte(example))
		_, refused := errors.AsType[*Error](err)
		if _, invalid := errors.AsType[*jsonschema.ValidationError](err); !refused || !invalid {
			t.Errorf("%s: %v", example, err)
		}
	}
}

func compileSchema(t *testing.T) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}

	return schema
}

type object = map[string]any

func loadExample(schema *jsonschema.Schema, text []byte) error {
	var example any
	if err := yaml.Unmarshal(text, &example); err != nil {
		return err
	}

	if label := fileLabel.FindSubmatch(text); label != nil && filepath.Base(string(label[1])) != "sinkd.yaml" {
		return nil
	}

	whole, err := json.Marshal(complete(example))
	if err != nil {
		return err
	}

	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(whole))
	if err != nil {
		return err
	}

	host := testHost(nil)
	host.LookupEnv = func(name string) (string, bool) {
		if strings.HasSuffix(name, "DSN") || strings.HasSuffix(name, "URL") {
			return "http://localhost", true
		}

		return "x", name != ListenVariable && !bytes.Contains(text, []byte("${"+name+":-"))
	}

	_, err = host.Parse(whole, "example")

	return errors.Join(err, schema.Validate(instance))
}

// complete makes a whole configuration of a fragment.
func complete(example any) object {
	file, isMap := example.(object)
	if !isMap {
		file = object{"pipelines": example}
	}

	if file["kafka"] != nil && file["pipelines"] != nil {
		return file
	}

	if file["pipelines"] == nil {
		pipeline := object{}
		for name, value := range file {
			if !slices.ContainsFunc(keysOf(reflect.TypeFor[Config]()), func(k key) bool { return k.name == name }) {
				pipeline[name] = value
				delete(file, name)
			}
		}

		file["pipelines"] = []any{pipeline}
	}

	fill(file, "kafka", "brokers", "localhost")
	fill(file, "schema_registry", "url", "https://localhost")

	pipelines, _ := file["pipelines"].([]any)
	for i, entry := range pipelines {
		if pipeline, ok := entry.(object); ok {
			completePipeline(pipeline, i)
		}
	}

	return file
}

func completePipeline(p object, i int) {
	if p["name"] == nil {
		p["name"] = fmt.Sprint("example", i)
	}

	if p["topics"] == nil && p["topic_pattern"] == nil {
		p["topics"] = "example"
	}

	switch {
	case p["iceberg"] != nil:
		fill(p, "iceberg", "catalog", "lake")
	case p["parquet"] != nil:
		fill(p, "parquet", "url", "lake")
	default:
		fill(p, "clickhouse", "dsn", "clickhouse://localhost")
	}
}

func fill(parent object, section, name, value string) {
	if parent[section] == nil {
		parent[section] = object{}
	}

	if keys, ok := parent[section].(object); ok && keys[name] == nil {
		keys[name] = value
	}
}
