package main

import (
	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/demo"
)

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Deliver generated orders from an embedded broker, in a few seconds",
		Long: `Deliver generated orders from an embedded broker, and read them back.
It needs no service. Each run writes a new Parquet folder and a new Iceberg table in DIR and, with --dsn,
a new ClickHouse table.`,
		Example: `  sinkd demo
  sinkd demo --dsn clickhouse://default@localhost:9000/default`,
	}

	options := demo.Options{Out: a.stdout}
	cmd.Flags().StringVar(&options.Dir, "dir", "sinkd-demo", "write the files under `DIR`")
	cmd.Flags().StringVar(&options.DSN, "dsn", "", "also deliver to the ClickHouse at `DSN`")
	_ = cmd.MarkFlagDirname("dir") // fails only for a flag that does not exist
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), options) }

	return cmd
}
