package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// findings are what a sample says of a topic.
type findings struct {
	sampled  int
	format   config.Format
	debezium bool
	columns  []column
}

func (f findings) summary() string {
	switch {
	case f.sampled == 0:
		return "the topic is empty, so JSON is assumed"
	case f.debezium:
		return fmt.Sprintf("sampled %s: Debezium's change events in %s", display.Plural(f.sampled, "record"), f.format)
	default:
		return fmt.Sprintf("sampled %s in %s", display.Plural(f.sampled, "record"), f.format)
	}
}

type object map[string]json.RawMessage

// examine goes by what most values are, as a topic may hold some bad ones.
func examine(ctx context.Context, values [][]byte, settings *config.SchemaRegistry) (findings, error) {
	found := findings{sampled: len(values), format: config.FormatJSON}
	var objects, bare []object
	var ids []registry.ID

	changes := 0
	for _, value := range values {
		frame, unframed := registry.CutPrefix(value)

		body := frame.Body
		if unframed != nil {
			body = value
		}

		var record, payload object
		if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &record) != nil || record == nil {
			if unframed == nil {
				ids = append(ids, frame.ID)
			}

			continue
		}

		objects = append(objects, record)

		if record["schema"] != nil && json.Unmarshal(record["payload"], &payload) == nil {
			record = payload
		} else {
			bare = append(bare, record)
		}

		if record["op"] != nil && record["source"] != nil && (record["before"] != nil || record["after"] != nil) {
			changes++
		}
	}

	switch {
	case len(ids) > len(objects):
		return found, found.askRegistry(ctx, settings, ids[len(ids)-1])
	case len(objects) == 0 && len(values) > 0:
		return found, errors.New("the records are neither JSON objects nor framed for a schema registry; " +
			"for plain Avro or Protobuf, write a configuration with format and schema.file")
	}

	found.debezium = 2*changes > len(objects)
	if !found.debezium {
		found.columns = suggestColumns(bare)
	}

	return found, nil
}

func (f *findings) askRegistry(ctx context.Context, settings *config.SchemaRegistry, id registry.ID) error {
	if settings == nil {
		return errors.New("the records are framed for a schema registry; give its address with --schema-registry")
	}

	client, err := registry.New(*settings)
	if err != nil {
		return err
	}
	defer client.Close()

	schema, err := client.Schema(ctx, id, new(format.Origin))
	if err != nil {
		return err
	}

	f.format = config.Format(strings.ToLower(string(schema.Type)))
	f.debezium = strings.Contains(schema.Text, "Envelope") && strings.Contains(schema.Text, "before") && strings.Contains(schema.Text, "source")

	return nil
}
