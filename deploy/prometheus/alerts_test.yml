# promtool test rules alerts_test.yml. In each test, the table "fine" must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an instance stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="sinkd",instance="a"}', values: 1x4 0x10}
      - {series: 'up{job="other",instance="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: SinkdDown, eval_time: 8m}
      - alertname: SinkdDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: sinkd, instance: a}
            exp_annotations: &down
              summary: Prometheus cannot scrape sinkd. Read its log; exit status 2 means a bad configuration.

  - name: no instance is left
    interval: 1m
    alert_rule_test:
      - alertname: SinkdDown
        eval_time: 6m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}

  - name: a blocked table is not also called stalled
    interval: 1m
    input_series:
      - {series: 'sinkd_blocked{table="orders",reason="bad_record",instance="a"}', values: 1x30}
      - {series: 'sinkd_blocked{table="orders",reason="bad_record",instance="b"}', values: 0x30}
      - {series: 'sinkd_blocked{table="fine",reason="bad_record"}', values: 0x30}
      - {series: 'sinkd_lag_records{table="orders"}', values: 5x30}
    alert_rule_test:
      - {alertname: SinkdStalled, eval_time: 25m}
      - alertname: SinkdBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, table: orders, reason: bad_record}
            exp_annotations: {summary: orders needs an operator (bad_record). sinkd status gives the remedy.}

  - name: faults of a whole pipeline or process
    interval: 1m
    input_series:
      - {series: 'sinkd_waiting{pipeline="shop"}', values: 1x15}
      - {series: 'sinkd_waiting{pipeline="fine"}', values: 1x5 0x10}
      - {series: 'sinkd_blocked{pipeline="shop",reason="kafka"}', values: 1x15}
      - {series: 'sinkd_reload_failed{instance="a"}', values: 1x15}
      - {series: 'sinkd_reload_failed{instance="fine"}', values: 0x15}
    alert_rule_test:
      - alertname: SinkdWaiting
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop}
            exp_annotations: {summary: Pipeline shop is waiting out a failure. sinkd status gives the cause.}
      - alertname: SinkdBlocked
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop, reason: kafka}
            exp_annotations: {summary: shop needs an operator (kafka). sinkd status gives the remedy.}
      - alertname: SinkdReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "sinkd refused its new configuration, and could not start with it. sinkd status gives the mistake."}

  - name: an outage of the destination
    interval: 1m
    input_series:
      - {series: 'sinkd_lag_records{table="orders"}', values: 0+100x40}
      - {series: 'sinkd_lag_seconds{table="orders"}', values: 0+60x40}
      - {series: 'sinkd_records_total{table="orders",outcome="committed"}', values: 7x40}
      - {series: 'sinkd_retries_total{table="orders",stage="publish"}', values: 0+2x40}
      - {series: 'sinkd_lag_records{table="fine"}', values: 100x40}
      - {series: 'sinkd_lag_seconds{table="fine"}', values: 300x40}
      - {series: 'sinkd_records_total{table="fine",outcome="committed"}', values: 0+100x40}
      - {series: 'sinkd_retries_total{table="fine",stage="publish"}', values: 0x20 1x20}
      - {series: 'sinkd_lag_records{table="idle"}', values: 0x40}
    alert_rule_test:
      - alertname: SinkdStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, table: orders}
            exp_annotations: {summary: Records are waiting for orders and none is committed. sinkd status gives the cause.}
      - alertname: SinkdLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, table: orders}
            exp_annotations: {summary: orders is 30m 0s behind. sinkd_stage_seconds shows which stage is slow.}
      - alertname: SinkdRetrying
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, table: orders, stage: publish}
            exp_annotations: {summary: The publish stage keeps failing for orders. sinkd status gives the error.}

  - name: records and fields that did not arrive
    interval: 1m
    input_series:
      - {series: 'sinkd_records_total{table="orders",outcome="dead_letter"}', values: 0x4 1x90}
      - {series: 'sinkd_records_total{table="fine",outcome="committed"}', values: 0+9x90}
      - {series: 'sinkd_ignored_fields_total{table="orders"}', values: 0+1x90}
      - {series: 'sinkd_ignored_fields_total{table="fine"}', values: 0x90}
      - {series: 'sinkd_missing_records_total{table="orders"}', values: 0x4 40x90}
      - {series: 'sinkd_missing_records_total{table="at_start"}', values: 40x90}
      - {series: 'sinkd_missing_records_total{table="fine"}', values: 0x90}
    alert_rule_test:
      - alertname: SinkdDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, table: orders}
            exp_annotations: {summary: Records for orders were set aside. sinkd dead-letter list says why.}
      - alertname: SinkdIgnoredFields
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, table: orders}
            exp_annotations: {summary: "orders has no column for some fields. The log names them: add columns, or list them in schema.exclude."}
      - alertname: SinkdMissingRecords
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, table: orders}
            exp_annotations: {summary: Kafka removed records before they reached orders. Raise the topic's retention.}
          - exp_labels: {severity: critical, table: at_start}
            exp_annotations: {summary: Kafka removed records before they reached at_start. Raise the topic's retention.}
      - {alertname: SinkdDeadLetters, eval_time: 30m}
      - {alertname: SinkdMissingRecords, eval_time: 80m}

  - name: trouble in one partition
    interval: 1m
    input_series:
      - {series: 'sinkd_stuck_partitions{table="orders"}', values: 1x10}
      - {series: 'sinkd_stuck_partitions{table="fine"}', values: 1x2 0x8}
      - {series: 'sinkd_truncated_offsets_total{table="orders"}', values: 0x4 7x90}
      - {series: 'sinkd_truncated_offsets_total{table="fine"}', values: 0x90}
    alert_rule_test:
      - alertname: SinkdStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, table: orders}
            exp_annotations: {summary: A partition of orders is behind and does not move. sinkd status gives its last error.}
      - alertname: SinkdTruncated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, table: orders}
            exp_annotations: {summary: Kafka lost records that orders already holds. The log names the offsets.}
      - {alertname: SinkdTruncated, eval_time: 80m}

  - name: a large share is refused or overflows
    interval: 1m
    input_series:
      - {series: 'sinkd_records_total{table="orders",outcome="committed"}', values: 0+30x30}
      - {series: 'sinkd_records_total{table="orders",outcome="dead_letter"}', values: 0+10x30}
      - {series: 'sinkd_overflowed_records_total{table="orders"}', values: 0+15x30}
      - {series: 'sinkd_records_total{table="fine",outcome="committed"}', values: 0+1000x30}
      - {series: 'sinkd_records_total{table="fine",outcome="dead_letter"}', values: 0+10x30}
      - {series: 'sinkd_overflowed_records_total{table="fine"}', values: 0+15x30}
    alert_rule_test:
      - alertname: SinkdRefusing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, table: orders}
            exp_annotations: {summary: orders refuses 25% of its records. sinkd status gives the commonest reason.}
      - alertname: SinkdOverflowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, table: orders}
            exp_annotations: {summary: Many records of orders have values in the overflow column. sinkd status names the fields.}

  - name: a paused pipeline may lag
    interval: 1m
    input_series:
      - {series: 'sinkd_paused{pipeline="fine"}', values: 1x30}
      - {series: 'sinkd_lag_records{pipeline="fine",table="fine"}', values: 5x30}
      - {series: 'sinkd_lag_seconds{pipeline="fine",table="fine"}', values: 2000x30}
    alert_rule_test:
      - {alertname: SinkdStalled, eval_time: 25m}
      - {alertname: SinkdLagging, eval_time: 25m}
