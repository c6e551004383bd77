package config

import "time"

// Schema says how fields become columns.
type Schema struct {
	NewFields     NewFields         `yaml:"new_fields" enum:"add,ignore,reject" doc:"What a field with no column does. Default: add, but ignore for plain events going into a table that sinkd did not create."`
	Fields        map[string]string `yaml:"fields" doc:"Column: field, for a column taken from a field of another name or depth, such as user_id: user.id."`
	Exclude       []string          `yaml:"exclude" doc:"Fields that are never stored."`
	Timezone      string            `yaml:"timezone" doc:"The IANA zone of text times that name none. Default: the zone that the column declares, else UTC."`
	OnOutOfRange  OutOfRange        `yaml:"on_out_of_range" default:"reject" enum:"reject,clamp" doc:"For a value outside its column's range: refuse the record, or store the nearest bound."`
	Columns       map[string]string `yaml:"columns" doc:"Column: type, overriding inference. Both sinks take ClickHouse's type names."`
	Renames       map[string]string `yaml:"renames" doc:"Old name: new name, for fields that were renamed at the source."`
	EpochUnits    map[string]string `yaml:"epoch_units" enum:"s,ms,us,ns" doc:"Column: unit, for times sent as numbers. Otherwise the unit follows from the magnitude."`
	MaxColumns    int               `yaml:"max_columns" default:"1000" min:"1" doc:"No column is added to a table that has this many."`
	File          string            `yaml:"file" is:"file" doc:"An Avro schema or a .proto file, for records written with no registry."`
	Message       string            `yaml:"message" doc:"The name of the Protobuf message."`
	KeyColumn     string            `yaml:"key_column" doc:"A column that takes the record's Kafka key."`
	HeadersColumn string            `yaml:"headers_column" doc:"A column that takes the record's Kafka headers."`
}

// Location returns the zone that Timezone names, which Load has checked. It is UTC when unset.
func (s Schema) Location() (*time.Location, error) { return time.LoadLocation(s.Timezone) }
