package decode

import (
	"fmt"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/avro"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/format/protobuf"
	"github.com/sinkd/sinkd/internal/kafka/registry"
)

// newFormat returns the format of a pipeline's records. A schema file means that they are not framed for a registry.
func newFormat(cfg config.Pipeline, settings *config.SchemaRegistry) (format.Format, error) {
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
