package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/backfill"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/lake/projection"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
)

const passwordVariable = "CLICKHOUSE_PASSWORD"

// severalServers matches a DSN with a comma in its host, or with further hosts as a parameter.
var severalServers = regexp.MustCompile(`^\w+://([^/?]*@)?[^/?@]*,[^/?@]*([/?]|$)|[?&](alt_)?hosts=`)

func (a *app) backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backfill --from URL --dsn DSN --table TABLE",
		Short:   "Load Parquet files into a ClickHouse table, each row once",
		Example: "  sinkd backfill --from s3://lake/orders --dsn clickhouse://default@localhost:9000/shop --table orders --partition 'dt=2026-01-*'",
	}

	var options backfill.Options
	flags := cmd.Flags()
	from := flags.String("from", "", "the path or `URL` of a folder of Parquet files, or of one")
	dsn := flags.String("dsn", "", "the `DSN` of ClickHouse")
	table := flags.String("table", "", "the `TABLE`, or DATABASE.TABLE; it is created if it is missing")
	passwordFile := flags.String("password-file", "", "a `FILE` that holds the password, in place of $"+passwordVariable+" or the DSN's")
	flags.IntVar(&options.Workers, "workers", min(runtime.GOMAXPROCS(0), 8), "read `N` files at a time")

	listed := addListingFlags(cmd)
	memory := addMemoryFlag(cmd)
	asJSON := addJSONFlag(cmd)
	addSchemaFlags(cmd, &options.Schema)
	requireFlags(cmd, "from", "dsn", "table")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		password := func() (string, error) { return config.Secret(os.Getenv(passwordVariable)).OrFile(*passwordFile) }
		options.Log = a.logger(config.Log{})
		options.MemoryLimit = int(*memory)

		database, name, err := splitTable(*table)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		if options.Workers < 1 {
			return withStatus(exitUsage, errors.New("--workers must be at least 1"))
		}

		if severalServers.MatchString(*dsn) {
			return withStatus(exitUsage, errors.New("--dsn has several servers, and progress is kept on one; name one, and the same one each time"))
		}

		if _, err = password(); err != nil {
			return withStatus(exitUsage, fmt.Errorf("--password-file: %w", err))
		}

		if options.Files, err = projection.ChooseFiles(*listed); err != nil {
			return withStatus(exitUsage, err)
		}

		server, err := clickhouse.Open(clickhouse.Options{DSN: *dsn, Password: password, Logger: options.Log})
		if err != nil {
			return withStatus(exitUsage, fmt.Errorf("--dsn: %s", config.Redact(err.Error())))
		}
		defer server.Close()

		options.Table = server.Table(database, name)

		if options.Store, err = openStore(cmd.Context(), *from); err != nil {
			return err
		}

		defer options.Store.Close()

		load, err := backfill.New(options)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		daemon.LimitGarbage(*memory)

		return a.runBackfill(cmd.Context(), load, *asJSON)
	}

	return cmd
}

func splitTable(text string) (database, table string, err error) {
	database, table, qualified := strings.Cut(text, ".")
	if database == "" || qualified && table == "" {
		return "", "", fmt.Errorf("--table %q: write TABLE or DATABASE.TABLE", text)
	}

	if !qualified {
		return "", text, nil
	}

	return database, table, nil
}

// addSchemaFlags adds the flags that stand for keys of a pipeline's schema.
func addSchemaFlags(cmd *cobra.Command, into *config.Schema) {
	flags := cmd.Flags()
	flags.Func("new-fields",
		"the `POLICY` for a field with no column: add, ignore or reject (default add, but ignore in a table that sinkd did not create)",
		oneOf(&into.NewFields, config.NewFieldsAdd, config.NewFieldsIgnore, config.NewFieldsReject))

	flags.Func("on-out-of-range", "the `POLICY` for a value beyond its column's range: reject (default) or clamp",
		oneOf(&into.OnOutOfRange, config.OutOfRangeReject, config.OutOfRangeClamp))
	flags.StringArrayVar(&into.Exclude, "exclude", nil, "a `FIELD` that is never stored; may be repeated")
	flags.StringVar(&into.Timezone, "timezone", "", "the `ZONE` of times that name none (default the column's, else UTC)")

	into.Columns = map[string]string{}
	flags.Func("column", "`NAME=TYPE` of a column that is created, in place of the files' type; may be repeated", func(text string) error {
		name, typ, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write NAME=TYPE, such as dt=Date")
		}

		into.Columns[name] = typ

		return nil
	})
}

func oneOf[T ~string](into *T, allowed ...T) func(string) error {
	return func(text string) error {
		*into = T(text)
		if !slices.Contains(allowed, *into) {
			return fmt.Errorf("write one of %v", allowed)
		}

		return nil
	}
}

func (a *app) runBackfill(ctx context.Context, load *backfill.Backfill, asJSON bool) error {
	showing, hide := context.WithCancel(a.abort)

	var progress sync.WaitGroup
	if display.IsTerminal(a.stderr) {
		progress.Go(func() { load.ShowProgress(showing, a.stderr) })
	}

	failure := load.Run(ctx, a.abort)
	hide()
	progress.Wait()

	report := load.Report()
	var err error
	if asJSON {
		err = a.jsonLines().Encode(report)
	} else {
		_, err = fmt.Fprintf(a.stdout, "loaded %d rows from %d files; %d files skipped, %d failed\n",
			report.Rows, report.FilesLoaded, report.FilesSkipped, len(report.Failed))
	}

	if n := len(report.Failed); n > 0 {
		first := report.Failed[0]
		const remedy = "what was loaded is kept, and the same command loads the rest once they are mended"

		failure = errors.Join(failure, fmt.Errorf("%s: %s\n%d of the files failed; %s", first.File, first.Error, n, remedy))
	}

	return errors.Join(failure, err)
}
