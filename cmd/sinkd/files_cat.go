package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/internal/storage"
)

func (a *app) filesCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat URL",
		Short: "Print the rows of the Parquet files under a path or URL, as JSON lines",
		Example: `  sinkd files cat s3://lake/orders --partition dt=2026-01-31 --limit 10
  sinkd files cat /data/orders/part-0.parquet`,
		Args: cobra.ExactArgs(1),
	}

	options, memory := addListingFlags(cmd), addMemoryFlag(cmd)
	limit := cmd.Flags().Uint64("limit", 0, "stop after `N` rows")
	cmd.Flags().Bool("json", true, "print JSON, which is the only form")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := projection.ChooseFiles(*options)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		store, err := openStore(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer store.Close()

		rowsLeft := int64(math.MaxInt64)
		if cmd.Flags().Changed("limit") {
			rowsLeft = int64(min(*limit, math.MaxInt64))
		}

		return a.printFiles(cmd.Context(), store, files, rowsLeft, *memory)
	}

	return cmd
}

// printFiles names each file that cannot be read, and goes on to the next.
func (a *app) printFiles(ctx context.Context, store storage.Store, files projection.Files, rowsLeft int64, memory config.Size) error {
	printer := projection.NewPrinter(a.stdout)

	chosen, failed := 0, 0

	for entry, err := range files.Walk(ctx, store) {
		if err != nil {
			return err
		}

		chosen++

		rows, err := printFile(ctx, printer, store, entry.Path, rowsLeft, memory)
		if _, ok := errors.AsType[*projection.OutputError](err); ok || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}

		if err != nil {
			failed++
			fmt.Fprintf(a.stderr, "sinkd: %s: %v\n", storage.FileURL(store, entry.Path), err)
		}

		rowsLeft -= rows
		if rowsLeft == 0 {
			break
		}
	}

	if chosen == 0 {
		fmt.Fprintln(a.stderr, "sinkd:", projection.NoneChosen)
	}

	if failed > 0 {
		return fmt.Errorf("%d of the files could not be read to the end", failed)
	}

	return nil
}

func printFile(
	ctx context.Context, printer *projection.Printer, store storage.Store, name string, limit int64, memory config.Size,
) (int64, error) {
	reader, err := store.Open(ctx, name)
	if err != nil {
		return 0, err
	}
	defer reader.Close()

	file, err := pqread.Open(reader, reader.Size(), int(memory))
	if err != nil {
		return 0, err
	}

	return printer.Print(projection.Source{File: file, Partitions: projection.PartitionsOf(store, name)}, limit)
}
