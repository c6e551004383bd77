# yaml-language-server: $schema=../sinkd.schema.json
x-clickhouse: &clickhouse
  dsn: clickhouse://sinkd@clickhouse:9000/shop
  password: ${CLICKHOUSE_PASSWORD}

kafka:
  brokers: [kafka:19092]

pipelines:
  - name: orders
    topics: [orders]
    dead_letter: {topic: dead.orders}
    clickhouse: *clickhouse

  - name: archive
    topics: [orders]
    dead_letter: {topic: dead.orders}
    parquet:
      url: /var/lib/sinkd/orders
      partition_by: [country]
      rotate: {max_age: 1m}

  # Idle until the debezium profile runs.
  - name: shop
    topic_pattern: 'shop\.public\..+'
    envelope: debezium
    dead_letter: {topic: dead.shop}
    clickhouse: *clickhouse
