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
//	         template (may hold the captures of topic_pattern)
//
// A loaded Config holds only plain data, so reflect.DeepEqual tells whether a part has changed.
package config

import "time"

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

// Kafka says how to reach the cluster.
type Kafka struct {
	Brokers        []string      `yaml:"brokers" is:"required" doc:"Bootstrap brokers, as host:port. The port defaults to 9092."`
	ClientID       string        `yaml:"client_id" default:"sinkd" doc:"The name that brokers use in their logs and quotas."`
	SessionTimeout time.Duration `yaml:"session_timeout" default:"30s" min:"100ms" doc:"How long a silent instance keeps its partitions. The heartbeat interval follows from it."`
	InstanceID     string        `yaml:"instance_id" doc:"Turns on static group membership: a restart within session_timeout causes no rebalance. Must be stable, and differ between instances."`
	TLS            *TLS          `yaml:"tls" doc:"Turns on TLS; an empty mapping trusts the system's roots."`
	SASL           *SASL         `yaml:"sasl" doc:"Turns on SASL authentication."`
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The SASL mechanisms.
const (
	MechanismPlain       Mechanism = "plain"
	MechanismScramSHA256 Mechanism = "scram-sha-256"
	MechanismScramSHA512 Mechanism = "scram-sha-512"
	MechanismOAuthBearer Mechanism = "oauthbearer"
	MechanismAWSMSKIAM   Mechanism = "aws-msk-iam"
)

// SASL holds the credentials for Kafka.
type SASL struct {
	Mechanism        Mechanism         `yaml:"mechanism" is:"required" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam" doc:"With aws-msk-iam, credentials come from the AWS SDK's default chain."`
	Username         string            `yaml:"username" doc:"The user, for plain and scram."`
	Password         Secret            `yaml:"password" doc:"The password, for plain and scram."`
	PasswordFile     string            `yaml:"password_file" is:"file" doc:"A file that holds the password, read for each new connection."`
	Token            Secret            `yaml:"token" doc:"A fixed token, for oauthbearer."`
	TokenFile        string            `yaml:"token_file" is:"file" doc:"A file that holds the token, read for each new connection."`
	TokenURL         URL               `yaml:"token_url" doc:"An OAuth token endpoint, for oauthbearer with client credentials."`
	ClientID         string            `yaml:"client_id" doc:"The OAuth client, with token_url."`
	ClientSecret     Secret            `yaml:"client_secret" doc:"The OAuth client's secret."`
	ClientSecretFile string            `yaml:"client_secret_file" is:"file" doc:"A file that holds the client's secret, read for each new token."`
	Scopes           []string          `yaml:"scopes" doc:"OAuth scopes to ask for, with token_url."`
	Extensions       map[string]string `yaml:"extensions" doc:"SASL extensions for oauthbearer, such as logicalCluster."`
}

// SchemaRegistry says how to reach the registry.
type SchemaRegistry struct {
	URL          URL    `yaml:"url" is:"required" doc:"The registry's http:// or https:// address."`
	Username     string `yaml:"username" doc:"The user, for basic authentication."`
	Password     Secret `yaml:"password" doc:"The password, for basic authentication."`
	PasswordFile string `yaml:"password_file" is:"file" doc:"A file that holds the password."`
	Token        Secret `yaml:"token" doc:"A bearer token, in place of a user and password."`
	TokenFile    string `yaml:"token_file" is:"file" doc:"A file that holds the token."`
	TLS          *TLS   `yaml:"tls" doc:"Certificates for an https:// address."`
}
