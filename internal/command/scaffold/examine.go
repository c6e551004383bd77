package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/design"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// findings are what a sample says of a topic.
type findings struct {
	sampled  int
	format   config.Format
	debezium bool
	split    bool
	csv      config.CSV
	// plan is empty for change events, whose table follows the source's.
	plan design.Plan
	// sharded is set if ClickHouse has several shards.
	sharded bool
}

func (f *findings) summary() string {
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

// examine tells the format and the envelope. It goes by what most values are, as a topic may hold some bad ones.
func examine(ctx context.Context, sampled []format.Origin, settings *config.SchemaRegistry) (*findings, error) {
	found := &findings{sampled: len(sampled), format: config.FormatJSON}

	var objects, bundles, changes, binary int
	var texts [][]byte

	var lastBinary *format.Origin

	for i := range sampled {
		body := sampled[i].Record.Value

		frame, err := registry.Unframe(body, &sampled[i])
		if err == nil {
			body = frame.Body
		}

		var record object
		if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &record) == nil && record != nil {
			objects++
		} else if isBundle(body) {
			objects++
			bundles++
		} else if err == nil || errors.Is(err, registry.ErrGlue) {
			binary++
			lastBinary = &sampled[i]
		} else if isText(body) {
			texts = append(texts, body)
		}

		if record.isChange() {
			changes++
		}
	}

	switch {
	case binary > objects:
		return found, found.askRegistry(ctx, settings, lastBinary)
	case objects == 0 && 2*len(texts) > len(sampled):
		found.examineText(texts)
	case objects == 0 && len(sampled) > 0:
		return nil, errors.New("the records are neither JSON, text nor framed for a schema registry; " +
			"for plain Avro or Protobuf, write a configuration with format and schema.file")
	}

	found.debezium = 2*changes > objects
	found.split = found.split || 20*bundles > objects && !found.debezium

	return found, nil
}

func (o object) isChange() bool {
	var payload object
	if o["schema"] != nil && json.Unmarshal(o["payload"], &payload) == nil {
		o = payload
	}

	return o["op"] != nil && o["source"] != nil && (o["before"] != nil || o["after"] != nil)
}

func (f *findings) askRegistry(ctx context.Context, settings *config.SchemaRegistry, from *format.Origin) error {
	frame, err := registry.Unframe(from.Record.Value, from)
	if err != nil {
		return err
	}

	if settings == nil {
		return errors.New("the records are framed for a schema registry; give its address with --schema-registry")
	}

	client, err := registry.New(*settings)
	if err != nil {
		return err
	}
	defer client.Close()

	schema, err := client.Schema(ctx, frame.ID, from)
	if err != nil {
		return err
	}

	f.format = config.Format(strings.ToLower(string(schema.Type)))
	f.debezium = strings.Contains(schema.Text, "Envelope") && strings.Contains(schema.Text, "before") &&
		strings.Contains(schema.Text, "source")

	return nil
}

// profile reads the records as the pipeline would, and leaves out those that it would refuse.
func profile(ctx context.Context, sampled []format.Origin, codec *decode.Codec, split bool) (*design.Profile, error) {
	values := new(design.Profile)
	reader := codec.NewReader()

	for i := range sampled {
		add := func(document []byte) error {
			shape, body, err := reader.Open(ctx, document, &sampled[i])
			if err == nil {
				values.Add(shape, body)
			}

			return err
		}

		var err error
		if splitter, ok := reader.(format.Splitter); ok && split {
			err = splitter.Split(sampled[i].Record.Value, add)
		} else {
			err = add(sampled[i].Record.Value)
		}

		if _, outage := errors.AsType[*format.OutageError](err); outage {
			return nil, err
		}
	}

	return values, nil
}
