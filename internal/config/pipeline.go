package config

import "time"

// Format is the encoding of record values.
type Format string

// Envelope is what wraps a row in a record.
type Envelope string

// Mode is what a table of change data holds.
type Mode string

// Delivery says whether a table that cannot deduplicate is warned of or refused.
type Delivery string

// MissingOffsets is the policy for records that retention removed unread.
type MissingOffsets string

// NewFields is the policy for a field with no column. It is empty when the file does not say.
type NewFields string

// OutOfRange is the policy for a value that its column cannot hold.
type OutOfRange string

// The values of the enumerations above.
const (
	FormatJSON     Format = "json"
	FormatAvro     Format = "avro"
	FormatProtobuf Format = "protobuf"
	FormatCSV      Format = "csv"
	FormatText     Format = "text"

	EnvelopeNone     Envelope = "none"
	EnvelopeDebezium Envelope = "debezium"

	ModeMirror  Mode = "mirror"
	ModeHistory Mode = "history"

	DeliveryAuto        Delivery = "auto"
	DeliveryExactlyOnce Delivery = "exactly_once"

	MissingOffsetsResume MissingOffsets = "resume"
	MissingOffsetsBlock  MissingOffsets = "block"

	NewFieldsUnset  NewFields = ""
	NewFieldsAdd    NewFields = "add"
	NewFieldsIgnore NewFields = "ignore"
	NewFieldsReject NewFields = "reject"

	OutOfRangeReject OutOfRange = "reject"
	OutOfRangeClamp  OutOfRange = "clamp"
)

// Pipeline moves topics into one sink. Exactly one of ClickHouse, Parquet and Iceberg is set, and one of
// Topics and TopicPattern. Group is always filled in.
type Pipeline struct {
	Name             string         `yaml:"name" is:"required" doc:"Names the pipeline in logs and metrics: letters, digits, dots, dashes and underscores."`
	Topics           []string       `yaml:"topics" doc:"The topics to read. Give this or topic_pattern."`
	TopicPattern     string         `yaml:"topic_pattern" doc:"A regular expression (RE2) that a topic's whole name must match. Its captures are $1, $2 in database, table and url."`
	Paused           bool           `yaml:"paused" doc:"Deliver nothing and leave the consumer group, but go on reporting lag. A reload applies it."`
	Group            string         `yaml:"group" doc:"The consumer group. Default: sinkd- and the pipeline's name."`
	StartFrom        StartFrom      `yaml:"start_from" default:"earliest" doc:"Where a new group starts: earliest, latest, a time with its zone, a date (UTC), or {group: NAME} for another group's offsets."`
	OnMissingOffsets MissingOffsets `yaml:"on_missing_offsets" default:"resume" enum:"resume,block" doc:"When retention removed records unread: report them and resume at the oldest left, or block the partition."`
	Delivery         Delivery       `yaml:"delivery" default:"auto" enum:"auto,exactly_once" doc:"A table that cannot deduplicate gets a warning with auto, and is refused with exactly_once."`
	Format           Format         `yaml:"format" default:"json" enum:"json,avro,protobuf,csv,text" doc:"The encoding of record values."`
	Split            bool           `yaml:"split" doc:"A record holds any number of documents: a JSON list, JSON lines, lines of text, CSV rows, or Protobuf messages after their lengths."`
	CSV              CSV            `yaml:"csv" doc:"Options for format csv."`
	Transform        Transform      `yaml:"transform" doc:"Changes each document, by these steps in this order."`
	Routes           []Route        `yaml:"routes" doc:"A row goes to the table of the first route that takes it, and with none to the sink's own."`
	MaxTables        int            `yaml:"max_tables" default:"100" min:"1" doc:"table_from creates no table once there are this many whose names start as its own do."`
	Envelope         Envelope       `yaml:"envelope" default:"none" enum:"none,debezium" doc:"With debezium, records are change events."`
	Mode             Mode           `yaml:"mode" default:"mirror" enum:"mirror,history" doc:"With envelope debezium: keep each key's latest row, or every change. Parquet and Iceberg can only keep every change."`
	Batch            Batch          `yaml:"batch" doc:"A ClickHouse insert is sent when any of these is reached."`
	Limits           Limits         `yaml:"limits" doc:"A record past a limit is refused."`
	DeadLetter       DeadLetter     `yaml:"dead_letter" doc:"Where refused records go. Without it, a refused record blocks its partition."`
	Debezium         Debezium       `yaml:"debezium" doc:"Options for envelope debezium."`
	Schema           Schema         `yaml:"schema" doc:"How fields become columns."`
	ClickHouse       *ClickHouse    `yaml:"clickhouse" doc:"Deliver to ClickHouse. Give this, parquet or iceberg."`
	Parquet          *Parquet       `yaml:"parquet" doc:"Deliver to Parquet files. Give this, clickhouse or iceberg."`
	Iceberg          *Iceberg       `yaml:"iceberg" doc:"Deliver to Iceberg tables. Give this, clickhouse or parquet."`
}

// UsesRegistry reports whether the pipeline's schemas come from the schema registry.
func (p Pipeline) UsesRegistry() bool { return p.Format.NeedsSchema() && p.Schema.File == "" }

// NeedsSchema reports whether records cannot be read without one.
func (f Format) NeedsSchema() bool { return f == FormatAvro || f == FormatProtobuf }

// CanMirror reports whether the sink can replace a row, and not only add one.
func (p Pipeline) CanMirror() bool { return p.ClickHouse != nil }

// Warnings describes the settings that are accepted, but not followed.
func (p Pipeline) Warnings() (warnings []string) {
	if p.Envelope == EnvelopeDebezium && p.Mode == ModeMirror && !p.CanMirror() {
		warnings = append(warnings, "mode is mirror, but Parquet files keep every change and not each key's latest row; "+
			"set mode: history, or mirror the table to ClickHouse")
	}

	return warnings
}

// NeedsMaintenance reports whether sinkd compacts the sink's tables itself.
func (p Pipeline) NeedsMaintenance() bool { return p.Iceberg != nil }

// CreatesTables reports whether a missing table may be created.
func (p Pipeline) CreatesTables() bool { return p.ClickHouse == nil || p.ClickHouse.CreateTables }

// NamesTablesAfterTopics reports whether it is only their names that can make two topics share a table.
func (p Pipeline) NamesTablesAfterTopics() bool {
	return p.ClickHouse != nil && p.ClickHouse.Table == ""
}

// AddressKey returns the key that says where the sink is.
func (p Pipeline) AddressKey() string {
	switch {
	case p.ClickHouse != nil:
		return "clickhouse.dsn"
	case p.Iceberg != nil:
		return "iceberg.catalog"
	default:
		return "parquet.url"
	}
}

// Batch bounds a ClickHouse insert.
type Batch struct {
	MaxRows  int           `yaml:"max_rows" default:"100000" min:"1" doc:"Rows in a batch."`
	MaxBytes Size          `yaml:"max_bytes" default:"64MiB" min:"1" doc:"Bytes in a batch."`
	MaxWait  time.Duration `yaml:"max_wait" default:"1s" min:"1ms" doc:"How long a batch's first row waits for others."`
}

// Limits bounds one record.
type Limits struct {
	MaxRecordBytes Size `yaml:"max_record_bytes" default:"16MiB" min:"1" doc:"The largest record value."`
	MaxRowBytes    Size `yaml:"max_row_bytes" default:"16MiB" min:"1" doc:"The most that the lists and maps of one record may take as columns, not counting their text."`
	MaxDepth       int  `yaml:"max_depth" default:"64" min:"1" doc:"The deepest nesting of objects and arrays."`
}

// MaxExpandedBytes is the largest record that is taken out of a compressed batch. One that is somewhat over
// max_record_bytes must be, to become a dead letter.
func (l Limits) MaxExpandedBytes() int { return int(max(2*l.MaxRecordBytes, 32*MiB)) }

// DeadLetter names the place for refused records. Topic is empty when there is none.
type DeadLetter struct {
	Topic string `yaml:"topic" is:"required" doc:"The topic for refused records. The pipeline must not read it."`
}

// Debezium holds the options for change events.
type Debezium struct {
	SchemaTopic      string `yaml:"schema_topic" doc:"The connector's schema change topic, which tells of renamed and dropped columns."`
	ApplyDrops       bool   `yaml:"apply_drops" doc:"Drop a column when the source drops it. Otherwise it is kept."`
	UnavailableValue string `yaml:"unavailable_value" default:"__debezium_unavailable_value" doc:"The connector's unavailable.value.placeholder, which stands for a large value that did not change."`
}

// StartKind tells the forms of start_from apart.
type StartKind string

// The forms of start_from.
const (
	StartEarliest StartKind = "earliest"
	StartLatest   StartKind = "latest"
	StartTime     StartKind = "time"
	StartGroup    StartKind = "group"
)

// StartFrom is where a group with no offsets begins.
type StartFrom struct {
	Kind  StartKind
	Time  time.Time // in UTC, for StartTime
	Group string    // for StartGroup
}
