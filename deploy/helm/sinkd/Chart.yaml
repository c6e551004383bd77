apiVersion: v2
name: sinkd
description: Moves Kafka topics into ClickHouse tables, Iceberg tables and Parquet files
type: application
version: 0.1.0
