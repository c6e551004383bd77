package scaffold

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
)

type document struct{ strings.Builder }

func (d *document) line(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

// set writes a key, unless its value is empty.
func (d *document) set(key, value string) {
	if value != "" {
		d.line("%s: %s", key, quote(value))
	}
}

var (
	bareWord  = regexp.MustCompile(`^[A-Za-z/_][\w./-]*$`)
	notInName = regexp.MustCompile(`^[^A-Za-z0-9]+|[^\w.-]+`)
)

func quote(value string) string {
	if bareWord.MatchString(value) && !strings.EqualFold(value, "null") {
		return value
	}

	return strconv.Quote(value) // YAML has all of Go's escapes
}

func render(o Options, found findings) string {
	d := new(document)
	d.line("# Written by sinkd init: %s.", found.summary())
	d.line("# `sinkd check` shows what this would do, and `sinkd run` does it. A value may hold ${VARIABLES}.\n")
	d.kafka(o)

	if o.Registry != "" {
		d.line("\nschema_registry:")
		d.set("  url", o.Registry)
	}

	d.line("\n# A status page, /metrics, /healthz and /readyz.\n# http: {listen: \"127.0.0.1:%s\"}\n", config.DefaultPort)
	name := notInName.ReplaceAllString(o.Topic, "")

	name = name[:min(len(name), 200)]
	if name == "" {
		name = "pipeline"
	}

	d.line("pipelines:\n  - name: %s  # its consumer group is sinkd-%s", quote(name), name)
	d.line("    topics: [%s]", quote(o.Topic))
	d.line("    start_from: earliest  # for a new group; or latest, or a time")
	d.line("    format: %s", found.format)

	if found.debezium {
		d.line("    envelope: debezium")
	}

	d.line("    # A record that cannot be stored goes here with the reason. Without this, it stops its partition.")
	d.line("    dead_letter: {topic: %s}", quote(o.Topic[:min(len(o.Topic), 244)]+".dead"))
	d.schema(found.columns)

	if o.DSN != "" {
		d.line("    clickhouse:")
		d.line("      # To keep a password out of this file, use password_file, or password: ${CLICKHOUSE_PASSWORD}.")
		d.set("      dsn", o.DSN)
		d.line("      # A missing table is created, and named for the topic.\n      # table: NAME\n      # order_by: [COLUMN]")
	} else {
		d.line("    parquet:")
		d.line("      url: %s  # a path, s3://, gs://, azblob:// or hdfs://", quote(o.URL))
		d.line("      partition_by: [dt=day(_timestamp)]  # by Kafka's timestamp; any column will do")
		d.line("      rotate: {max_age: 1m}  # files appear this often; a longer age makes fewer and larger ones")
		d.line("    # For ClickHouse, put this in place of parquet:\n    # clickhouse: {dsn: \"clickhouse://default@localhost:9000/default\"}")
	}

	return d.String()
}

func (d *document) kafka(o Options) {
	var brokers []string
	for _, broker := range o.Brokers {
		brokers = append(brokers, quote(broker))
	}

	d.line("kafka:\n  brokers: [%s]", strings.Join(brokers, ", "))

	if o.CAFile+o.CertFile+o.KeyFile != "" {
		d.line("  tls:")
		d.set("    ca_file", o.CAFile)
		d.set("    cert_file", o.CertFile)
		d.set("    key_file", o.KeyFile)
	} else if o.TLS {
		d.line("  tls: {}")
	}

	if o.Mechanism+o.Username+o.Password+o.PasswordFile != "" {
		d.line("  sasl:")
		d.set("    mechanism", o.Mechanism)
		d.set("    username", o.Username)
		d.set("    password", o.Password)
		d.set("    password_file", o.PasswordFile)
	}
}

func (d *document) schema(columns []column) {
	if len(columns) == 0 {
		d.line("    # Columns follow from the records, and a new field adds one. To choose a type, or leave a field out:")
		d.line("    # schema: {columns: {price: \"Decimal(18,4)\"}, exclude: [card_number]}")

		return
	}

	d.line("    schema:")
	d.line("      # Columns follow from the records, and a new field adds one. Text stays String unless it is named here.")
	d.line("      # Every sampled value fits these types. A later one that does not becomes a dead letter, and")
	d.line("      # a finer time is cut to the column's digits. Remove a line to keep that field as text.")
	d.line("      columns:")

	for _, c := range columns {
		d.set("        "+quote(c.path), c.typ)
	}

	d.line("        # price: Decimal(18,4)  # a fraction is otherwise a Float64")
	d.line("      # timezone: UTC  # of times that name no zone\n      # exclude: [card_number]")
}
