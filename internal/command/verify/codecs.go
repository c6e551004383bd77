package verify

import (
	"slices"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
)

// codecs never ask for a column: whatever has no column now cannot be compared, and must not make a record look bad.
type codecs struct{ configured, withoutOverflow *decode.Codec }

func newCodecs(cfg config.Pipeline, registry *config.SchemaRegistry) (c codecs, err error) {
	cfg = changeSchemas(cfg, func(s *config.Schema) { s.NewFields = config.NewFieldsIgnore })
	if c.configured, err = newCodec(cfg, registry); err != nil {
		return c, err
	}

	cfg = changeSchemas(cfg, func(s *config.Schema) { s.Overflow = "" })
	c.withoutOverflow, err = newCodec(cfg, registry)

	return c, err
}

func newCodec(cfg config.Pipeline, registry *config.SchemaRegistry) (*decode.Codec, error) {
	codec, err := decode.NewCodec(cfg, registry)
	if err != nil {
		return nil, err
	}

	codec.AddNoOwnColumns()

	return codec, nil
}

// changeSchemas returns a copy of a pipeline, with a change to its own schema settings and to each route's.
func changeSchemas(cfg config.Pipeline, change func(*config.Schema)) config.Pipeline {
	change(&cfg.Schema)

	cfg.Routes = slices.Clone(cfg.Routes)
	for i, route := range cfg.Routes {
		settings := cfg.Along(route).Schema
		change(&settings)
		cfg.Routes[i].Schema = &settings
	}

	return cfg
}
