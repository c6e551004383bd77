staticMembership: true
autoscaling: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
envSecrets: [cloud]
fileSecrets: [kafka]
secretEnv: {CH_PASSWORD: "p: #1"}
env: [{name: AWS_REGION, value: eu-west-1}]
nodeSelector: {pool: data}
config:
  http: {pprof: true}
  kafka:
    brokers: [kafka:9093]
    tls: {}
    sasl: {mechanism: scram-sha-512, username: sinkd, password_file: /etc/secrets/kafka/password}
  pipelines:
    - name: shop
      topic_pattern: 'shop\.(.+)'
      batch: {max_rows: 5000000, max_bytes: 134217729}
      clickhouse:
        dsn: clickhouse://sinkd@clickhouse:9000/shop
        password: ${CH_PASSWORD}
        table: $1
