package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/storage/listing"
)

// configFlags are -c and --pipeline.
type configFlags struct {
	path      string
	pipelines []string
}

func addConfigFlags(cmd *cobra.Command) *configFlags {
	f := &configFlags{}
	cmd.Flags().StringVarP(&f.path, "config", "c", "sinkd.yaml", "the configuration `FILE`")
	cmd.Flags().StringSliceVar(&f.pipelines, "pipeline", nil, "only the pipeline of this `NAME`; may be repeated")

	// Both fail only for a flag that does not exist.
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
	_ = cmd.RegisterFlagCompletionFunc("pipeline", f.completePipeline)

	return f
}

// load reads the file afresh, and keeps only the pipelines that --pipeline names. Its errors exit 2.
func (f *configFlags) load() (*config.Config, error) {
	cfg, err := config.Load(f.path)
	if err != nil {
		return nil, err
	}

	if cfg.Pipelines, err = cfg.Select(f.pipelines...); err != nil {
		return nil, withStatus(exitUsage, err)
	}

	return cfg, nil
}

// checkPipelines finds the mistakes that show only once a format's files and a sink's address are read.
// It contacts nothing, and its errors exit 2.
func checkPipelines(cfg *config.Config) error {
	for _, pipeline := range cfg.Pipelines {
		if err := checkPipeline(pipeline, cfg.SchemaRegistry); err != nil {
			return withStatus(exitUsage, fmt.Errorf("pipeline %s: %w", pipeline.Name, err))
		}
	}

	return nil
}

func checkPipeline(pipeline config.Pipeline, registry *config.SchemaRegistry) error {
	if _, err := decode.NewCodec(pipeline, registry); err != nil {
		return err
	}

	tables, err := destination.Open(pipeline, zap.NewNop())
	if err != nil {
		return err
	}

	return tables.Close()
}

func (f *configFlags) completePipeline(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cfg, err := config.Load(f.path); err == nil {
		for _, p := range cfg.Pipelines {
			names = append(names, p.Name)
		}
	}

	return names, cobra.ShellCompDirectiveNoFileComp
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// timeInto parses a flag that takes a date, an RFC 3339 time, or an age.
func timeInto(t *time.Time) func(string) error {
	return func(text string) (err error) {
		*t, err = listing.ParseTime(text, time.Now())
		return err
	}
}

// openCluster contacts nothing, so its errors exit 2.
func openCluster(cfg config.Kafka) (*consumer.Cluster, error) {
	cluster, err := kafka.NewCluster(cfg)
	return cluster, withStatus(exitUsage, err)
}
