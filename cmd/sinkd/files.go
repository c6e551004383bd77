package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/internal/storage/listing"
)

func (a *app) filesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "files", Short: "Read an archive of Parquet files"}
	cmd.AddCommand(a.filesLsCommand(), a.filesCatCommand())

	return cmd
}

// openStore opens a path or URL from the command line. A mistake in it exits 2.
func openStore(ctx context.Context, url string) (storage.Store, error) {
	store, err := drivers.Open(ctx, url)
	if errors.Is(err, storage.ErrBadURL) {
		err = withStatus(exitUsage, err)
	}

	return store, err
}

// addListingFlags adds the flags that choose files.
func addListingFlags(cmd *cobra.Command) *listing.Options {
	options := &listing.Options{}
	flags := cmd.Flags()
	flags.StringArrayVar(&options.Globs, "glob", nil,
		"only files whose name matches `PATTERN`, or whose path does if it has a slash; may be repeated")
	flags.StringArrayVar(&options.Partitions, "partition", nil,
		"only the partition `KEY=VALUE`, where the value may be a glob; may be repeated")
	flags.Func("modified-after", "only files modified at or after `TIME`: a date, an RFC 3339 time, or an age such as 24h",
		timeInto(&options.ModifiedAfter))
	flags.Func("modified-before", "only files modified before `TIME`", timeInto(&options.ModifiedBefore))

	return options
}

func addMemoryFlag(cmd *cobra.Command) *config.Size {
	const minLimit = 16 * config.MiB

	limit := 512 * config.MiB
	cmd.Flags().Func("memory-limit", fmt.Sprintf("the `SIZE` of all buffers together (default %s)", limit), func(text string) (err error) {
		limit, err = config.ParseSize(text)
		if err == nil && limit < minLimit {
			err = fmt.Errorf("write at least %s", minLimit)
		}

		return err
	})

	return &limit
}
