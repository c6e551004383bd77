package scaffold

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/design"
	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/schema"
)

const defaultBroker = "localhost:9092"

// newDocument starts a configuration with what its pipelines share.
func newDocument(o Options, summary string) *outline.Node {
	doc := new(outline.Node)
	doc.Remark("Written by sinkd init: " + summary + ".")
	doc.Remark("`sinkd check` shows what this would do, and `sinkd run` does it. A value may hold ${VARIABLES}.")
	doc.Remark("")

	kafka := doc.Section("kafka")
	kafka.SetList("brokers", defaultBroker)
	kafka.SetList("brokers", o.Brokers...)

	if o.TLS && o.CAFile+o.CertFile+o.KeyFile == "" {
		kafka.SetYAML("tls", "{}")
	}

	tls := kafka.Section("tls")
	tls.Set("ca_file", o.CAFile)
	tls.Set("cert_file", o.CertFile)
	tls.Set("key_file", o.KeyFile)

	sasl := kafka.Section("sasl")
	sasl.Set("mechanism", o.Mechanism)
	sasl.Set("username", o.Username)
	sasl.Set("password", o.Password)
	sasl.Set("password_file", o.PasswordFile)

	doc.Section("schema_registry").Set("url", o.Registry)
	doc.Remark("")
	doc.Suggest("http", `{listen: "127.0.0.1:`+config.DefaultPort+`"}`).Because("a status page, /metrics, /healthz and /readyz")
	doc.Remark("")

	return doc
}

var notInName = regexp.MustCompile(`^[^A-Za-z0-9]+|[^\w.-]+`)

func render(o Options, found *findings) string {
	const maxName, maxTopic = 200, 249 - len(".dead")

	name := notInName.ReplaceAllString(o.Topic, "")
	name = cmp.Or(name[:min(len(name), maxName)], "pipeline")

	doc := newDocument(o, found.summary())
	pipeline := doc.Section("pipelines").Item()
	pipeline.Set("name", name).Because("its consumer group is sinkd-" + name)
	pipeline.SetList("topics", o.Topic)
	pipeline.Set("start_from", "earliest").Because("for a new group; or latest, or a time")
	pipeline.Set("format", string(found.format))
	writePacking(pipeline, found)

	if found.debezium {
		pipeline.Set("envelope", string(config.EnvelopeDebezium))
	}

	pipeline.Section("dead_letter").Set("topic", o.Topic[:min(len(o.Topic), maxTopic)]+".dead").
		Because("a record that cannot be stored goes here with the reason, and so does not stop its partition")

	switch {
	case o.DSN != "":
		writeClickHouse(pipeline, o.DSN, found)
	case o.Catalog != "":
		writeIceberg(pipeline, o, found)
	default:
		writeParquet(pipeline, o.URL, found.plan)
	}

	if !found.debezium {
		writeSchema(pipeline.Section("schema"), found.plan)
	}

	return doc.String()
}

func writePacking(pipeline *outline.Node, found *findings) {
	if found.split {
		pipeline.SetYAML("split", "true").Because("a record holds several documents, and each gives a row")
	}

	if found.format != config.FormatCSV {
		return
	}

	section := pipeline.Section("csv")
	section.SetYAML("delimiter", strconv.Quote(found.csv.Delimiter))
	section.Set("decimal_mark", found.csv.DecimalMark).Because("the sampled fractions follow a point, so 1.000 is 1")
	section.SetList("columns", found.csv.Columns...).Because("the records have no header, so give these their names")
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func writeClickHouse(pipeline *outline.Node, dsn string, found *findings) {
	plan := found.plan

	sink := pipeline.Section("clickhouse")
	sink.Set("dsn", dsn).Because("to keep a password out of this file, add password: ${CLICKHOUSE_PASSWORD}")
	sink.Suggest("table", "NAME").Because("by default the table is named for the topic; a missing one is created")

	if found.sharded {
		sink.SetYAML("distributed", "true").Because("the server has shards, so the table is spread over them")
	}

	key := plan.Key
	if key.Column == "" {
		return
	}

	sink.SetList("order_by", append(slices.Clone(key.Dimensions), key.Column)...).Because(key.Column + " is " + key.Reason)

	column := key.Column
	if !plainName.MatchString(column) {
		column = schema.QuoteName(column)
	}

	switch key.Period {
	case design.Month:
		sink.Set("partition_by", "toYYYYMM("+column+")").Because("a query reads only its months, and an old month is cheap to drop")
	case design.Year:
		sink.Set("partition_by", "toYear("+column+")").Because("the times span so many years that months would be too many")
	default:
		sink.Remark("There is no partition_by, as the times span so many years that partitions would be too many.")
	}

	sink.Suggest("ttl", outline.Quote("toDateTime("+column+") + INTERVAL 1 YEAR")).Because("removes old rows")

	required := slices.Clone(key.Dimensions)
	if key.Path != "" {
		required = append(required, key.Column)
	}

	fields := pipeline.Section("schema")
	fields.SetList("required", required...).Because("a record that lacks a value of the key becomes a dead letter")

	if key.Path != "" && key.Path != key.Column {
		fields.Section("fields").Set(key.Column, key.Path).Because("a key needs a column of its own")
	}
}

func writeParquet(pipeline *outline.Node, url string, plan design.Plan) {
	sink := pipeline.Section("parquet")
	sink.Set("url", url).Because("a path, s3://, gs://, azblob:// or hdfs://")
	sink.Set("types", config.TypesPortable).Because("only the types and names that Spark, Trino and BigQuery all read")

	column, reason := "_timestamp", "by Kafka's timestamp; any column will do"
	if plan.Key.Column != "" {
		column, reason = plan.Key.Column, plan.Key.Column+" is "+plan.Key.Reason
	}

	folder := "dt"
	if column == folder {
		folder = "day" // readers would take the folder for the column
	}

	sink.SetList("partition_by", fmt.Sprintf("%s=day(%s)", folder, column)).Because(reason)
	sink.Section("rotate").Set("max_age", "1m").Because("files appear this often; a longer age makes fewer and larger ones")
	pipeline.Suggest("clickhouse", `{dsn: "clickhouse://default@localhost:9000/default"}`).Because("in place of parquet; or run init with --dsn")
}

var notInTableName = regexp.MustCompile(`\W`)

func writeIceberg(pipeline *outline.Node, o Options, found *findings) {
	if found.debezium {
		pipeline.Set("mode", string(config.ModeHistory)).Because("an Iceberg table keeps every change, and is no mirror")
	}

	sink := pipeline.Section("iceberg")
	sink.Set("catalog", o.Catalog).Because("a REST catalog's address, or a local folder")
	sink.Set("table", "default."+strings.ToLower(notInTableName.ReplaceAllString(o.Topic, "_"))).
		Because("a namespace and a table; missing ones are created")

	column, reason := "_timestamp", "by Kafka's timestamp; any column will do"
	if key := found.plan.Key; key.Column != "" && !strings.ContainsAny(key.Column, "(),=") {
		column, reason = key.Column, key.Column+" is "+key.Reason
	}

	sink.SetList("partition_by", "day("+column+")").Because(reason)
	sink.Section("rotate").Set("max_age", "1m").Because("rows appear this often; sinkd merges the small files as it goes")
}

func writeSchema(section *outline.Node, plan design.Plan) {
	section.Set("overflow", plan.Overflow).Because("a value that has no column, or does not fit it, is kept here as JSON")

	if plan.MaxColumns > 0 {
		section.Set("max_columns", strconv.Itoa(plan.MaxColumns)).Because("the records' own keys are data, so the rare ones overflow")
	}

	if len(plan.MissingMarkers) > 0 {
		section.Suggest("null_values", outline.List(plan.MissingMarkers...)).Because("stores these as null, " +
			"and does not keep them in " + plan.Overflow)
	}

	section.Suggest("timezone", "UTC").Because("of times that name no zone")
	section.Suggest("exclude", "[card_number]").Because("fields that are never stored")
	section.Remark("A field that is not named here gets a column too, of the type of its first values.")

	for _, column := range plan.Columns {
		section.Section("columns").Set(column.Path, column.Definition).Because(column.Reason)
	}
}
