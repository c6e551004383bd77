package decode

import (
	"fmt"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/avro"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/format/csv"
	"github.com/sinkd/sinkd/internal/format/protobuf"
	"github.com/sinkd/sinkd/internal/format/text"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// newFormat returns the format of a pipeline's records.
func newFormat(cfg config.Pipeline, settings *config.SchemaRegistry) (format.Format, error) {
	switch cfg.Format {
	case config.FormatText:
		return text.Plain{}, nil
	case config.FormatCSV:
		declared, err := namedFields(cfg)
		if err != nil {
			return nil, err
		}

		return csv.New(cfg.CSV.Columns, declared, cfg.CSV.Delimiter[0]), nil
	default:
	}

	f, err := newStructuredFormat(cfg, settings)
	if err == nil && cfg.Format == config.FormatProtobuf && cfg.Split {
		f = protobuf.Delimited(f)
	}

	return f, err
}

// newStructuredFormat returns JSON, Avro or Protobuf. A schema file means that records are not framed for a registry.
func newStructuredFormat(cfg config.Pipeline, settings *config.SchemaRegistry) (format.Format, error) {
	depth, file, isAvro := cfg.Limits.MaxDepth, cfg.Schema.File, cfg.Format == config.FormatAvro
	switch {
	case !isAvro && cfg.Format != config.FormatProtobuf:
		return connect.New(depth), nil
	case file != "" && isAvro:
		return avro.FromFile(file, depth)
	case file != "":
		return protobuf.FromFile(file, cfg.Schema.Message, depth)
	case settings == nil:
		return nil, fmt.Errorf("format %s needs schema_registry or schema.file", cfg.Format)
	}

	client, err := registry.New(*settings)
	if err != nil {
		return nil, err
	}

	if isAvro {
		return avro.New(client, depth), nil
	}

	return protobuf.New(client, cfg.Schema.Message, depth), nil
}

// NewReader reads the pipeline's records with no table to put them in.
func (c *Codec) NewReader() format.Reader { return c.format.NewReader() }
