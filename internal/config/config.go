// Package config reads sinkd's YAML configuration: defaults, then the file, then validation.
//
// The struct tags are the one description of each key. The decoder, the JSON Schema and the
// reference in docs/ all read them:
//
//	yaml     the key
//	doc      what it means
//	default  its value when absent, as it would be written
//	enum     the values it may take
//	min      the smallest value, as it would be written
//	is       required; file (must be readable) or dir, relative to the configuration's folder;
//	         template (may hold the captures of topic_pattern); blank (a list whose items may be empty)
//
// A loaded Config holds only plain data, so reflect.DeepEqual tells whether a part has changed.
package config

import (
	"time"
)

// Config is a whole configuration file.
type Config struct {
	Kafka           Kafka           `yaml:"kafka" is:"required" doc:"The Kafka cluster to read."`
	SchemaRegistry  *SchemaRegistry `yaml:"schema_registry" doc:"A Confluent-compatible schema registry."`
	HTTP            HTTP            `yaml:"http" doc:"The read-only port for metrics, health and status."`
	Log             Log             `yaml:"log" doc:"Logs, which go to standard error."`
	MemoryLimit     Size            `yaml:"memory_limit" min:"1MiB" doc:"Memory for all buffers together; fetching pauses when it is spent. Default: half the cgroup's limit, at most 512MiB."`
	ShutdownTimeout time.Duration   `yaml:"shutdown_timeout" default:"30s" min:"1ms" doc:"How long a shutdown may take to deliver what has been read."`
	Pipelines       []Pipeline      `yaml:"pipelines" is:"required" doc:"What to move where. Each pipeline has one sink and its own consumer group."`
}

// HTTP configures the admin server.
type HTTP struct {
	Listen string `yaml:"listen" default:"127.0.0.1:9480" doc:"Address to listen on; an empty string turns the port off. The variable SINKD_HTTP_LISTEN replaces the default."`
	Pprof  bool   `yaml:"pprof" doc:"Serve Go's profiles under /debug/pprof/."`
}

// Log configures logging.
type Log struct {
	Level  string `yaml:"level" default:"info" enum:"debug,info,warn,error" doc:"The least severe level that is logged."`
	Format string `yaml:"format" default:"auto" enum:"auto,json,console" doc:"With auto, console on a terminal and json elsewhere."`
}
