# A stack to try sinkd on one machine. Its passwords are public, so its ports are on loopback only.
name: sinkd

x-kafka-image: &kafka-image apache/kafka:4.4.0

services:
  kafka:
    image: *kafka-image
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 30

  topics:
    image: *kafka-image
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in orders dead.orders dead.shop; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic
        done

  orders:
    image: *kafka-image
    init: true
    depends_on:
      topics: {condition: service_completed_successfully}
    volumes: ["./orders.sh:/orders.sh:ro"]
    entrypoint: [sh, -c]
    command: ["sh /orders.sh | /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:19092 --topic orders"]

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    ports: ["127.0.0.1:8123:8123", "127.0.0.1:9000:9000"]
    environment:
      CLICKHOUSE_DB: shop
      CLICKHOUSE_USER: sinkd
      CLICKHOUSE_PASSWORD: sinkd
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, clickhouse-client, --host, clickhouse, --user, sinkd, --password, sinkd, --query, SELECT 1]
      interval: 5s
      retries: 30

  sinkd:
    build: ../..
    ports: ["127.0.0.1:9480:9480"]
    depends_on:
      topics: {condition: service_completed_successfully}
      clickhouse: {condition: service_healthy}
    environment:
      CLICKHOUSE_PASSWORD: sinkd
    volumes:
      - ./sinkd.yaml:/etc/sinkd/sinkd.yaml:ro
      - lake:/var/lib/sinkd
    mem_limit: 1g
    stop_grace_period: 45s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/sinkd.json
    volumes:
      - ../grafana:/etc/dashboards:ro
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/sinkd.yaml:ro

  postgres:
    profiles: [debezium]
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: postgres
    volumes: ["./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro"]
    healthcheck:
      test: [CMD, pg_isready, --host, "127.0.0.1", --username, postgres]
      interval: 5s
      retries: 30

  connect:
    profiles: [debezium]
    image: quay.io/debezium/connect:3.7
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect.configs
      OFFSET_STORAGE_TOPIC: connect.offsets
      STATUS_STORAGE_TOPIC: connect.status

  connector:
    profiles: [debezium]
    image: curlimages/curl:8.15.0
    depends_on: [connect]
    volumes: ["./connector.json:/connector.json:ro"]
    command: >-
      --silent --show-error --fail --retry 60 --retry-delay 3 --retry-all-errors
      --request PUT --json @/connector.json http://connect:8083/connectors/shop/config

volumes:
  lake:
