package main

import (
	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/storage/listing"
)

func (a *app) filesLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls URL",
		Short: "List the files under a path or URL, one a line",
		Example: `  sinkd files ls s3://lake/orders --partition 'dt=2026-01-*' --summary
  sinkd files ls /data/orders --glob '*.parquet' --modified-after 24h --sort`,
		Args: cobra.ExactArgs(1),
	}

	var format listing.Format
	asJSON := addJSONFlag(cmd)
	options := addListingFlags(cmd)
	cmd.Flags().BoolVar(&options.Hidden, "all", false, "also list manifests, staged files and temporary files")
	cmd.Flags().BoolVar(&format.Sort, "sort", false, "sort by path, which holds every entry in memory")
	cmd.Flags().BoolVar(&format.Summary, "summary", false, "print totals by partition instead of files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := listing.NewFilter(*options)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		store, err := openStore(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer store.Close()

		format.JSON = *asJSON

		return listing.Print(cmd.Context(), a.stdout, store, filter, format)
	}

	return cmd
}
