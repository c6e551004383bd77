package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

const (
	tablesPath = "/namespaces/" + database + "/tables"
	// controlTopic is where the sink's tasks report their files, by default.
	controlTopic = "control-iceberg"
)

func (l *lakeBench) createNamespace() error {
	_, err := l.catalog.Request(http.MethodPost, "/namespaces", `{"namespace":["`+database+`"]}`)
	return err
}

// createTable gives sinkd and Iceberg's sink the same definition.
func (l *lakeBench) createTable() (name string, err error) {
	const definition = `{"name":%q,"schema":{"type":"struct","fields":[%s]},"properties":{"write.parquet.compression-codec":"zstd"},` +
		`"partition-spec":{"spec-id":0,"fields":[{"source-id":%d,"field-id":1000,"name":"month","transform":"month"}]}}`

	var fields []string
	var partitionSource int

	add := func(name, kind string) {
		fields = append(fields, fmt.Sprintf(`{"id":%d,"name":%q,"required":false,"type":%s}`, len(fields)+1, name, kind))
		if name == partitionColumn {
			partitionSource = len(fields)
		}
	}

	for _, column := range lakeColumns {
		add(column.name, column.iceberg)
	}

	for _, column := range positionColumns {
		add(column.name, column.iceberg)
	}

	name = harness.UniqueName("orders")
	_, err = l.catalog.Request(http.MethodPost, tablesPath, fmt.Sprintf(definition, name, strings.Join(fields, ","), partitionSource))

	return name, err
}

// connectToIceberg first has a new worker deliver all the records once, so that Java has compiled its code.
func (l *lakeBench) connectToIceberg() (result sample, err error) {
	if l.worker == nil {
		worker, err := l.catalog.NewConnect(l.orders.kafka.Addr)
		if err != nil {
			return sample{}, err
		}

		l.worker = worker

		if err := l.orders.kafka.CreateTopic(controlTopic, 1); err != nil {
			return sample{}, err
		}

		_, cold, err := l.runConnector()
		if err != nil {
			return sample{}, err
		}

		report("the Connect sink's µs of CPU a row while it warms up", cold.own)
	}

	table, result, err := l.runConnector()
	if err == nil {
		result.checksum, err = l.checksumOf(l.icebergSource(table))
	}

	return result, err
}

// runConnector does not count the CPU that starting the tasks takes.
func (l *lakeBench) runConnector() (table string, result sample, err error) {
	if table, err = l.createTable(); err != nil {
		return "", sample{}, err
	}

	err = l.worker.Register(table, map[string]string{
		"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector", "tasks.max": "2", "topics": l.orders.topic,
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
		"consumer.override.max.poll.records": "10000", "iceberg.tables": database + "." + table,
		"iceberg.control.commit.interval-ms": "5000", "iceberg.control.commit.timeout-ms": "5000",
		"iceberg.catalog.type": "rest", "iceberg.catalog.uri": l.catalog.URL, "iceberg.catalog.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
		"iceberg.catalog.s3.endpoint": l.catalog.S3.Endpoint, "iceberg.catalog.s3.path-style-access": "true",
	})
	if err != nil {
		return "", sample{}, err
	}

	pid, rows := l.worker.PID(), l.orders.rows
	start, before := time.Now(), cpuTime(pid)

	if err := l.waitForTable(table); err != nil {
		return "", sample{}, fmt.Errorf("%w\n%s", cmp.Or(l.worker.Running(table), err), l.worker.Logs())
	}

	result = sample{rowsPerSecond: float64(rows) / time.Since(start).Seconds(), own: perRow(cpuTime(pid)-before, rows), peakMiB: peakMiB(pid)}

	return table, result, l.worker.Delete(table)
}

func (l *lakeBench) waitForTable(table string) error {
	var stored uint64
	for lastChange := time.Now(); time.Since(lastChange) < 3*time.Minute; time.Sleep(250 * time.Millisecond) {
		rows, err := l.committedRows(table)
		if err != nil || rows >= l.orders.rows {
			return err
		}

		if rows != stored {
			stored, lastChange = rows, time.Now()
		}
	}

	return fmt.Errorf("stuck at %d rows", stored)
}

func (l *lakeBench) committedRows(table string) (rows uint64, err error) {
	text, err := l.catalog.Request(http.MethodGet, tablesPath+"/"+table, "")
	if err != nil {
		return 0, err
	}

	var loaded struct {
		Metadata struct {
			Snapshots []struct {
				Summary struct {
					Rows uint64 `json:"total-records,string"`
				}
			}
		}
	}

	err = json.Unmarshal([]byte(text), &loaded)

	for _, snapshot := range loaded.Metadata.Snapshots {
		rows = max(rows, snapshot.Summary.Rows)
	}

	return rows, err
}
