package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// lakeColumns are the orders' fields, as sinkd's configuration and Iceberg's JSON spell their types.
var lakeColumns = []struct{ name, sinkd, iceberg string }{
	{"id", "Int64", `"long"`}, {"customer_id", "Int64", `"long"`}, {"sku", "String", `"string"`}, {"title", "String", `"string"`},
	{"status", "String", `"string"`}, {"country", "String", `"string"`}, {"qty", "Int32", `"int"`},
	{"price", "Decimal(18,4)", `"decimal(18,4)"`}, {"discount", "Float64", `"double"`}, {"is_gift", "Bool", `"boolean"`},
	{"note", "String", `"string"`}, {"order_uuid", "String", `"string"`}, {"created_at", "DateTime64(6)", `"timestamptz"`},
	{"updated_at", "DateTime64(6)", `"timestamptz"`}, {"ship_date", "Date32", `"date"`},
	{"tags", "Array(String)", `{"type":"list","element-id":100,"element":"string","element-required":false}`},
	{"warehouse", "Int32", `"int"`},
}

// positionColumns are in a Parquet folder, so the table has them too. Only sinkd fills them.
var positionColumns = []struct{ name, iceberg string }{
	{"_kafka_topic", `"string"`}, {"_kafka_partition", `"int"`}, {"_kafka_offset", `"long"`}, {"_kafka_timestamp", `"timestamptz"`},
}

const partitionColumn = "created_at"

// lakeBench has the orders in Apache Kafka, and a REST catalog whose tables lie in S3 beside the Parquet folders.
type lakeBench struct {
	*bench
	orders  *stream
	catalog *harness.IcebergServer
	// worker is nil until Iceberg's sink has its first turn.
	worker *harness.ConnectServer
}

// iceberg takes a third of the orders, since Iceberg's sink needs minutes for all of them.
func (b *bench) iceberg() error {
	kafka, err := harness.NewKafka(harness.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Close()

	l := &lakeBench{bench: b}
	if l.orders, err = load(kafka, workload.Orders(seed), b.records/3, partitions); err != nil {
		return err
	}

	if l.catalog, err = harness.NewIceberg(); err != nil {
		return err
	}

	defer l.close()

	if err := l.createNamespace(); err != nil {
		return err
	}

	m, err := b.compare(
		contender{name: "iceberg", sameAs: l.orders.records(), run: l.sinkdToIceberg},
		contender{name: "parquet", sameAs: l.orders.records(), run: l.sinkdToParquet},
		contender{name: "connect", sameAs: l.orders.records(), run: l.connectToIceberg})
	if err != nil {
		return err
	}

	binary, err := os.Stat(b.binary)
	if err != nil {
		return err
	}

	atLeast("the Connect sink's CPU, in sinkd's", m["connect"].own/m["iceberg"].own, 10)
	atMost("own CPU, in plain Parquet's", m["iceberg"].own/m["parquet"].own, 1.15)
	atMost("peak MiB", m["iceberg"].peakMiB, 256)
	atMost("the binary's MB", float64(binary.Size())/1e6, 110)

	return nil
}

func (l *lakeBench) close() {
	if l.worker != nil {
		l.worker.Close()
	}

	l.catalog.Close()
}

func (l *lakeBench) sinkdToIceberg() (sample, error) {
	table, err := l.createTable()
	if err != nil {
		return sample{}, err
	}

	sink := fmt.Sprintf("iceberg: {catalog: %q, table: %s.%s, maintenance: {}}", l.catalog.URL, database, table)

	return l.runSinkd("iceberg", sink, l.icebergSource(table))
}

func (l *lakeBench) sinkdToParquet() (sample, error) {
	var types []string
	for _, column := range lakeColumns {
		types = append(types, fmt.Sprintf("%s: %q", column.name, column.sinkd))
	}

	folder := "warehouse/" + harness.UniqueName("folder")
	sink := fmt.Sprintf("parquet: {url: %q, types: portable, partition_by: [month=month(%s)]}\n    schema: {columns: {%s}}",
		l.catalog.S3.URL(folder), partitionColumn, strings.Join(types, ", "))

	return l.runSinkd("parquet", sink, l.source("s3", folder+"/month=*/*.parquet"))
}

func (l *lakeBench) runSinkd(name, sink, source string) (sample, error) {
	cmd, err := l.sinkdCommand(name, l.orders, sink, "--until-caught-up")
	if err != nil {
		return sample{}, err
	}

	cmd.Env = append(os.Environ(), l.catalog.S3.Env()...)

	result, err := l.timeProcess(cmd, l.orders.rows)
	if err != nil {
		return sample{}, err
	}

	result.server = 0
	result.checksum, err = l.checksumOf(source)

	return result, err
}

// source returns the call of a table function with which ClickHouse reads a path in S3.
func (l *lakeBench) source(function, path string) string {
	return fmt.Sprintf("%s('%s/%s', '%s', '%s')", function, l.catalog.S3.Endpoint, path, harness.S3AccessKey, harness.S3SecretKey)
}

func (l *lakeBench) icebergSource(table string) string {
	return l.source("icebergS3", "warehouse/tables/"+database+"/"+table)
}

// checksumOf loads the rows into the orders' own table, so that the checksum is that of every other workload.
func (l *lakeBench) checksumOf(source string) (string, error) {
	if err := l.freshTables(l.orders); err != nil {
		return "", err
	}

	var names []string
	for _, column := range lakeColumns {
		names = append(names, column.name)
	}

	if err := l.exec("INSERT INTO t_0 SELECT " + strings.Join(names, ", ") + " FROM " + source); err != nil {
		return "", err
	}

	checksum, err := l.checksum()
	if err == nil && !strings.HasPrefix(checksum, fmt.Sprint(l.orders.rows, " ")) {
		err = fmt.Errorf("rows and checksum are %s for %d records", checksum, l.orders.rows)
	}

	return checksum, err
}
