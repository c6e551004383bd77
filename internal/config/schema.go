package config

import "time"

// ExcessDigits is the policy for a number with more digits after the point than its column has.
type ExcessDigits string

// BadText is the policy for text that is not UTF-8.
type BadText string

// The values of the enumerations above.
const (
	ExcessDigitsReject ExcessDigits = "reject"
	ExcessDigitsRound  ExcessDigits = "round"

	BadTextReject  BadText = "reject"
	BadTextReplace BadText = "replace"
)

// Schema says how fields become columns.
type Schema struct {
	NewFields      NewFields         `yaml:"new_fields" enum:"add,ignore,reject" doc:"What a field with no column does. Default: add, but ignore for plain events going into a table that sinkd did not create."`
	Fields         map[string]string `yaml:"fields" doc:"Column: field, for a column taken from a field of another name or depth, such as user_id: user.id."`
	Exclude        []string          `yaml:"exclude" doc:"Fields that are never stored."`
	Overflow       string            `yaml:"overflow" doc:"A column that takes, as a JSON object, whatever has no column or does not fit its column."`
	Required       []string          `yaml:"required" doc:"Fields that every record must have. A record in which one is null or absent is refused."`
	NullValues     []string          `yaml:"null_values" is:"blank" doc:"Texts that mean null, in columns that do not hold text."`
	TimeFormats    []string          `yaml:"time_formats" doc:"Spellings of times in strptime's notation, such as %d/%m/%Y. They are tried first, in order."`
	Timezone       string            `yaml:"timezone" doc:"The IANA zone of text times that name none. Default: the zone that the column declares, else UTC."`
	OnOutOfRange   OutOfRange        `yaml:"on_out_of_range" default:"reject" enum:"reject,clamp" doc:"For a value outside its column's range: refuse the record, or store the nearest bound."`
	OnExcessDigits ExcessDigits      `yaml:"on_excess_digits" default:"reject" enum:"reject,round" doc:"For a number with more digits after the point than its column has: refuse the record, or round half away from zero."`
	OnBadText      BadText           `yaml:"on_bad_text" default:"reject" enum:"reject,replace" doc:"For text that is not UTF-8: refuse the record if the column needs UTF-8, or store U+FFFD for the bad bytes."`
	Columns        map[string]string `yaml:"columns" doc:"Column: type, overriding inference. Every sink takes ClickHouse's type names. For ClickHouse, DEFAULT and CODEC may follow the type."`
	Renames        map[string]string `yaml:"renames" doc:"Old name: new name, for fields that were renamed at the source."`
	EpochUnits     map[string]string `yaml:"epoch_units" enum:"s,ms,us,ns" doc:"Column: unit, for times sent as numbers. Otherwise the unit follows from the magnitude."`
	MaxColumns     int               `yaml:"max_columns" default:"1000" min:"1" doc:"No column is added to a table that has this many."`
	File           string            `yaml:"file" is:"file" doc:"An Avro schema or a .proto file, for records written with no registry."`
	Message        string            `yaml:"message" doc:"The name of the Protobuf message."`
	KeyColumn      string            `yaml:"key_column" doc:"A column that takes the record's Kafka key."`
	HeadersColumn  string            `yaml:"headers_column" doc:"A column that takes the record's Kafka headers."`
}

// Location returns the zone that Timezone names, which Load has checked. It is UTC when unset.
func (s Schema) Location() (*time.Location, error) { return time.LoadLocation(s.Timezone) }
