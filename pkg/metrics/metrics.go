// Package metrics holds a pipeline's Prometheus instruments.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Outcome is what became of a record.
type Outcome string

// The outcomes.
const (
	Committed  Outcome = "committed"
	DeadLetter Outcome = "dead_letter"
	Skipped    Outcome = "skipped"
	Filtered   Outcome = "filtered"
)

// Adjustment names the setting that has changed a value.
type Adjustment string

// The adjustments, besides clamping.
const (
	Rounded  Adjustment = "on_excess_digits"
	Nulled   Adjustment = "null_values"
	Replaced Adjustment = "on_bad_text"
)

// Pipeline is the series of one pipeline. They start at zero with it and end with Close.
type Pipeline struct {
	registry   prometheus.Registerer
	collectors []prometheus.Collector

	records, rows, planBuilds, schemaChanges, retries          *prometheus.CounterVec
	missing, truncated, ignored, clamped, adjusted, overflowed *prometheus.CounterVec
	storageOperations, storageBytes, storageSeconds            *prometheus.CounterVec
	lagRecords, lagSeconds, blocked, stuck, lastCommit         *prometheus.GaugeVec
	overflowedRecords, deadLetters                             *prometheus.CounterVec
	stages                                                     *prometheus.HistogramVec
}

// NewPipeline registers the series of the named pipeline.
func NewPipeline(registry prometheus.Registerer, name string) (*Pipeline, error) {
	p := &Pipeline{registry: registry}
	own := prometheus.Labels{"pipeline": name}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: own}, append(labels, "table"))
		p.collectors = append(p.collectors, vec)

		return vec
	}

	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: own}, append(labels, "table"))
		p.collectors = append(p.collectors, vec)

		return vec
	}

	p.records = counter("sinkd_records_total", "Records whose offsets were committed, by what became of them.", "outcome")
	p.rows = counter("sinkd_rows_total", "Rows written to the table.")
	p.planBuilds = counter("sinkd_plan_builds_total", "Plans built: one for each pair of record schema and table columns.")
	p.schemaChanges = counter("sinkd_schema_changes_total", "Changes applied to the table.", "kind")
	p.retries = counter("sinkd_retries_total", "Failures after which delivery started again from the last commit.", "stage")
	p.missing = counter("sinkd_missing_records_total", "Offsets that Kafka removed before they were read.")
	p.truncated = counter("sinkd_truncated_offsets_total", "Offsets that a new leader lacked after they were delivered.")
	p.ignored = counter("sinkd_ignored_fields_total", "Values left out because no column takes their field.")
	p.clamped = counter("sinkd_clamped_values_total", "Values stored as the nearest that their column holds.")
	p.adjusted = counter("sinkd_adjusted_values_total", "Values that a setting rounded, made null or mended.", "setting")
	p.overflowed = counter("sinkd_overflowed_values_total", "Values stored in the overflow column.")
	p.overflowedRecords = counter("sinkd_overflowed_records_total", "Records that put a value in the overflow column.")
	p.deadLetters = counter("sinkd_dead_letters_total", "Dead letters sent, by the column that refused their record.", "column")
	p.storageOperations = counter("sinkd_storage_operations_total", "Storage operations attempted.", "op", "kind")
	p.storageBytes = counter("sinkd_storage_bytes_total", "Bytes moved by storage operations.", "op", "kind")
	p.storageSeconds = counter("sinkd_storage_seconds_total", "Time spent in storage operations.", "op", "kind")
	p.lagRecords = gauge("sinkd_lag_records", "Offsets between the last commit and the end of this instance's partitions.")
	p.lagSeconds = gauge("sinkd_lag_seconds", "Age of the oldest uncommitted record in this instance's partitions.")
	p.blocked = gauge("sinkd_blocked", "1 while the table or one of its partitions needs an operator.", "reason")
	p.stuck = gauge("sinkd_stuck_partitions", "Partitions that are behind, and have not moved for 30 seconds.")
	p.lastCommit = gauge("sinkd_last_commit_timestamp_seconds", "When offsets last advanced.")
	p.stages = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "sinkd_stage_seconds", Help: "Time taken by each stage of delivery.", ConstLabels: own,
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"stage"})

	p.collectors = append(p.collectors, p.stages)
	for i, collector := range p.collectors {
		if err := registry.Register(collector); err != nil {
			p.collectors = p.collectors[:i]
			p.Close()

			return nil, err
		}
	}

	return p, nil
}

// Close ends the pipeline's series.
func (p *Pipeline) Close() {
	for _, collector := range p.collectors {
		p.registry.Unregister(collector)
	}
}

// Stage records how long a stage of delivery took.
func (p *Pipeline) Stage(stage string, took time.Duration) {
	p.stages.WithLabelValues(stage).Observe(took.Seconds())
}

// Table is the series of one table. Its methods look labels up, so they are for batches, not rows.
type Table struct {
	p    *Pipeline
	name string
}

// Table starts the named table's series, or returns them if they have started.
func (p *Pipeline) Table(name string) Table {
	t := Table{p: p, name: name}
	for _, outcome := range []Outcome{Committed, DeadLetter, Skipped, Filtered} {
		t.Records(outcome, 0)
	}

	for _, vec := range []*prometheus.CounterVec{
		p.rows, p.planBuilds, p.missing, p.truncated, p.ignored, p.clamped, p.overflowed, p.overflowedRecords,
	} {
		vec.WithLabelValues(name)
	}

	for _, how := range []Adjustment{Rounded, Nulled, Replaced} {
		p.adjusted.WithLabelValues(string(how), name)
	}

	p.deadLetters.WithLabelValues("", name)
	p.schemaChanges.WithLabelValues("add", name)
	p.blocked.WithLabelValues("bad_record", name)
	p.stuck.WithLabelValues(name)
	p.lagRecords.WithLabelValues(name)
	p.lagSeconds.WithLabelValues(name)

	return t
}

// Records counts records whose offsets were committed.
func (t Table) Records(outcome Outcome, n int64) {
	t.p.records.WithLabelValues(string(outcome), t.name).Add(float64(n))
}

// Rows counts rows that have been written.
func (t Table) Rows(n int64) { t.p.rows.WithLabelValues(t.name).Add(float64(n)) }

// CommittedAt records when offsets last advanced.
func (t Table) CommittedAt(at time.Time) {
	t.p.lastCommit.WithLabelValues(t.name).Set(float64(at.UnixMilli()) / 1e3)
}

// PlanBuilt counts one plan.
func (t Table) PlanBuilt() { t.p.planBuilds.WithLabelValues(t.name).Inc() }

// SchemaChanged counts one applied change.
func (t Table) SchemaChanged(kind string) { t.p.schemaChanges.WithLabelValues(kind, t.name).Inc() }

// Retried counts one failure of a stage.
func (t Table) Retried(stage string) { t.p.retries.WithLabelValues(stage, t.name).Inc() }

// Missing counts offsets that were removed unread.
func (t Table) Missing(n int64) { t.p.missing.WithLabelValues(t.name).Add(float64(n)) }

// Truncated counts offsets that Kafka lost after they were delivered.
func (t Table) Truncated(n int64) { t.p.truncated.WithLabelValues(t.name).Add(float64(n)) }

// Stuck sets how many partitions are behind and do not move.
func (t Table) Stuck(partitions int) { t.p.stuck.WithLabelValues(t.name).Set(float64(partitions)) }

// Ignored counts values that no column took.
func (t Table) Ignored(n int64) { t.p.ignored.WithLabelValues(t.name).Add(float64(n)) }

// Clamped counts clamped values.
func (t Table) Clamped(n int64) { t.p.clamped.WithLabelValues(t.name).Add(float64(n)) }

// Adjusted counts values that a setting has changed.
func (t Table) Adjusted(how Adjustment, n int64) {
	if n > 0 {
		t.p.adjusted.WithLabelValues(string(how), t.name).Add(float64(n))
	}
}

// Overflowed counts values that went to the overflow column, and the records that they are from.
func (t Table) Overflowed(values, records int64) {
	t.p.overflowed.WithLabelValues(t.name).Add(float64(values))
	t.p.overflowedRecords.WithLabelValues(t.name).Add(float64(records))
}

// DeadLetters counts those that a column refused. The caller keeps the columns few.
func (t Table) DeadLetters(column string, n int64) {
	t.p.deadLetters.WithLabelValues(column, t.name).Add(float64(n))
}

// Lag sets how far the table is behind.
func (t Table) Lag(records int64, age time.Duration) {
	t.p.lagRecords.WithLabelValues(t.name).Set(float64(records))
	t.p.lagSeconds.WithLabelValues(t.name).Set(age.Seconds())
}

// Blocked sets whether the table is blocked for a reason.
func (t Table) Blocked(reason string, blocked bool) {
	var value float64
	if blocked {
		value = 1
	}

	t.p.blocked.WithLabelValues(reason, t.name).Set(value)
}

// StartStorage starts the series of one sort of storage operation at zero, so that its first use shows as an increase.
func (t Table) StartStorage(op, kind string) {
	for _, vec := range []*prometheus.CounterVec{t.p.storageOperations, t.p.storageBytes, t.p.storageSeconds} {
		vec.WithLabelValues(op, kind, t.name)
	}
}

// Storage counts one storage operation; kind is "data" or "meta".
func (t Table) Storage(op, kind string, bytes int64, took time.Duration) {
	t.p.storageOperations.WithLabelValues(op, kind, t.name).Inc()
	t.p.storageBytes.WithLabelValues(op, kind, t.name).Add(float64(bytes))
	t.p.storageSeconds.WithLabelValues(op, kind, t.name).Add(took.Seconds())
}
