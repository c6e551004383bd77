package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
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
