package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/scaffold"
	"github.com/sinkd/sinkd/internal/display"
)

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init TOPIC | --from-connect FILE",
		Short: "Write a configuration, from a topic's records or from a Kafka Connect sink's settings",
		Long: `Sample a topic, design its table, and write a configuration that gives the reason for each choice.
With none of --dsn, --url and --iceberg, Parquet files go to lake/TOPIC.

With --from-connect, translate a Kafka Connect sink instead, and list each setting that could not be carried over.
The other flags then fill in what the worker's settings held, and replace the connector's addresses.

An existing file is never overwritten. Values are written as they are given, so a secret can stay out of the
file as '${VARIABLE}'.`,
		Example: `  sinkd init orders --dsn clickhouse://default@localhost:9000/shop
  sinkd init orders --brokers kafka:9093 --tls --sasl-mechanism scram-sha-512 \
    --sasl-username app --sasl-password '${KAFKA_PASSWORD}' --url s3://lake/orders
  sinkd init --from-connect connector.json --brokers kafka:9092`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}

	var options scaffold.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	output := flags.StringP("output", "o", "sinkd.yaml", "the `FILE` to write, or - for standard output")
	connector := flags.String("from-connect", "", "translate the Kafka Connect sink in the JSON `FILE`")
	flags.StringSliceVar(&options.Brokers, "brokers", nil, "Kafka's brokers, as `HOST:PORT` (default localhost:9092)")
	flags.StringVar(&options.DSN, "dsn", "", "deliver to the ClickHouse at `DSN`")
	flags.StringVar(&options.URL, "url", "", "deliver to Parquet files under `URL`")
	flags.StringVar(&options.Catalog, "iceberg", "", "deliver to an Iceberg table in `CATALOG`, a REST catalog's URL or a local folder")
	flags.StringVar(&options.Registry, "schema-registry", "", "the schema registry's `URL`, for Avro and Protobuf")
	flags.BoolVar(&options.TLS, "tls", false, "use TLS to Kafka")
	flags.StringVar(&options.CAFile, "tls-ca-file", "", "use TLS to Kafka, and trust the certificates in `FILE`")
	flags.StringVar(&options.CertFile, "tls-cert-file", "", "the client's certificate `FILE`, for mutual TLS")
	flags.StringVar(&options.KeyFile, "tls-key-file", "", "the `FILE` that holds that certificate's key")
	flags.StringVar(&options.Mechanism, "sasl-mechanism", "", "plain, scram-sha-256, scram-sha-512 or aws-msk-iam")
	flags.StringVar(&options.Username, "sasl-username", "", "the user for Kafka")
	flags.StringVar(&options.Password, "sasl-password", "", "the password for Kafka")
	flags.StringVar(&options.PasswordFile, "sasl-password-file", "", "a `FILE` that holds the password for Kafka")
	cmd.MarkFlagsMutuallyExclusive("dsn", "url", "iceberg")
	cmd.MarkFlagsMutuallyExclusive("from-connect", "iceberg")

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *connector == "" {
			return cobra.ExactArgs(1)(cmd, args)
		}

		if len(args) > 0 {
			return errors.New("--from-connect takes its topics from the file; leave out " + args[0])
		}

		return nil
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if _, err := os.Lstat(*output); err == nil && *output != "-" {
			return fmt.Errorf("%s exists; move it away, or name another file with -o", *output)
		}

		var draft scaffold.Draft
		if *connector != "" {
			draft, err = scaffold.FromConnect(cmd.Context(), *connector, options)
		} else {
			options.Topic = args[0]
			draft, err = scaffold.Write(cmd.Context(), options)
		}

		if err != nil {
			return err
		}

		return a.deliverDraft(*output, draft)
	}

	return cmd
}

func (a *app) deliverDraft(path string, draft scaffold.Draft) error {
	if path == "-" {
		_, err := io.WriteString(a.stdout, draft.Text)
		return err
	}

	if err := writeDraft(path, draft); err != nil {
		return fmt.Errorf("%w; name another file with -o", err)
	}

	text := fmt.Sprintf("Wrote %s: %s.\n", path, display.Text(draft.Summary))
	if len(draft.Notes) > 0 {
		text += "\nLook at these before running:\n"
	}

	for _, note := range draft.Notes {
		text += "  " + display.Text(note) + "\n"
	}

	_, err := fmt.Fprintf(a.stdout, "%s\nNext:\n  sinkd check -c %s\n  sinkd run -c %[2]s\n", text, path)

	return err
}

func writeDraft(path string, draft scaffold.Draft) error {
	mode := fs.FileMode(0o666)
	if draft.Secret {
		mode = 0o600
	}

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}

	_, err = file.WriteString(draft.Text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // a part of the file would keep the next try from writing it
	}

	return err
}
