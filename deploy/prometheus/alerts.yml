groups:
  - name: sinkd
    rules:
      - alert: SinkdDown
        expr: up{job=~".*sinkd.*"} == 0 or absent(up{job=~".*sinkd.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape sinkd. Read its log; exit status 2 means a bad configuration.

      - alert: SinkdBlocked
        expr: max by (job, pipeline, table, reason) (sinkd_blocked) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.table $labels.pipeline }} needs an operator ({{ $labels.reason }}). sinkd status gives the remedy."

      - alert: SinkdStalled
        expr: |
          sum by (job, pipeline, table) (sinkd_lag_records) > 0
          unless on (job, pipeline, table) increase(sinkd_records_total[10m]) > 0
          unless on (job, pipeline, table) sinkd_blocked > 0
          unless on (job, pipeline) sinkd_paused > 0
        for: 10m # keep this above rotate.max_age
        labels: {severity: critical}
        annotations:
          summary: "Records are waiting for {{ $labels.table }} and none is committed. sinkd status gives the cause."

      - alert: SinkdStuck
        expr: sum by (job, pipeline, table) (sinkd_stuck_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.table }} is behind and does not move. sinkd status gives its last error."

      - alert: SinkdWaiting
        # While Kafka is down, lag is unknown and nothing is retried, so no other rule fires.
        expr: max by (job, pipeline) (sinkd_waiting) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} is waiting out a failure. sinkd status gives the cause."

      - alert: SinkdReloadFailed
        expr: sinkd_reload_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: sinkd refused its new configuration, and could not start with it. sinkd status gives the mistake.

      - alert: SinkdLagging
        # Keep the age above rotate.max_age.
        expr: max by (job, pipeline, table) (sinkd_lag_seconds) > 900 unless on (job, pipeline) sinkd_paused > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is {{ $value | humanizeDuration }} behind. sinkd_stage_seconds shows which stage is slow."

      - alert: SinkdRetrying
        expr: sum by (job, pipeline, table, stage) (increase(sinkd_retries_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage keeps failing for {{ $labels.table }}. sinkd status gives the error."

      - alert: SinkdDeadLetters
        expr: sum by (job, pipeline, table) (increase(sinkd_records_total{outcome="dead_letter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records for {{ $labels.table }} were set aside. sinkd dead-letter list says why."

      - alert: SinkdRefusing
        expr: |
          (sum by (job, pipeline, table) (increase(sinkd_records_total{outcome="dead_letter"}[15m])) >= 10)
          / sum by (job, pipeline, table) (increase(sinkd_records_total{outcome=~"dead_letter|committed"}[15m])) >= 0.1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} refuses {{ $value | humanizePercentage }} of its records. sinkd status gives the commonest reason."

      - alert: SinkdOverflowing
        expr: |
          (sum by (job, pipeline, table) (increase(sinkd_overflowed_records_total[15m])) >= 10)
          / sum by (job, pipeline, table) (increase(sinkd_records_total{outcome="committed"}[15m])) >= 0.25
        for: 10m # keep this above rotate.max_age, as an overflow is counted before its commit
        labels: {severity: warning}
        annotations:
          summary: "Many records of {{ $labels.table }} have values in the overflow column. sinkd status names the fields."

      - alert: SinkdMissingRecords
        # The gap is usually found at start, before the first scrape, when increase sees no rise.
        expr: |
          sum by (job, pipeline, table) (
            increase(sinkd_missing_records_total[1h]) > 0
            or (sinkd_missing_records_total > 0 unless sinkd_missing_records_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "Kafka removed records before they reached {{ $labels.table }}. Raise the topic's retention."

      - alert: SinkdTruncated
        expr: |
          sum by (job, pipeline, table) (
            increase(sinkd_truncated_offsets_total[1h]) > 0
            or (sinkd_truncated_offsets_total > 0 unless sinkd_truncated_offsets_total offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: "Kafka lost records that {{ $labels.table }} already holds. The log names the offsets."

      - alert: SinkdIgnoredFields
        expr: sum by (job, pipeline, table) (increase(sinkd_ignored_fields_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.table }} has no column for some fields. The log names them: add columns, or list them in schema.exclude."
