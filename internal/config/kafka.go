package config

import "time"

// Kafka says how to reach the cluster.
type Kafka struct {
	Brokers        []string      `yaml:"brokers" is:"required" doc:"Bootstrap brokers, as host:port. The port defaults to 9092."`
	ClientID       string        `yaml:"client_id" default:"sinkd" doc:"The name that brokers use in their logs and quotas."`
	SessionTimeout time.Duration `yaml:"session_timeout" default:"30s" min:"100ms" doc:"How long a silent instance keeps its partitions. The heartbeat interval follows from it."`
	InstanceID     string        `yaml:"instance_id" doc:"Turns on static group membership: a restart within session_timeout causes no rebalance. Must be stable, and differ between instances."`
	Rack           string        `yaml:"rack" doc:"This instance's rack or zone. Brokers that have a replica selector then serve it from a replica in the same one."`
	Isolation      Isolation     `yaml:"isolation" default:"read_committed" enum:"read_committed,read_uncommitted" doc:"With read_uncommitted, the records of open and aborted transactions are delivered too."`
	Fetch          Fetch         `yaml:"fetch" doc:"How records are asked for."`
	TLS            *TLS          `yaml:"tls" doc:"Turns on TLS; an empty mapping trusts the system's roots."`
	SASL           *SASL         `yaml:"sasl" doc:"Turns on SASL authentication."`
}

// Isolation says which records of transactions are read.
type Isolation string

// The isolation levels.
const (
	ReadCommitted   Isolation = "read_committed"
	ReadUncommitted Isolation = "read_uncommitted"
)

// Fetch bounds one request for records.
type Fetch struct {
	MaxWait  time.Duration `yaml:"max_wait" min:"10ms" doc:"How long a broker may take to find records, also in tiered storage. Default: 500ms, rising to 2s for 400 partitions on one broker."`
	MaxBytes Size          `yaml:"max_bytes" default:"4MiB" min:"1KiB" doc:"The most that one fetch asks for. It asks for less where memory_limit is too small for that."`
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
	MechanismGSSAPI      Mechanism = "gssapi"
)

// SASL holds the credentials for Kafka.
type SASL struct {
	Mechanism        Mechanism         `yaml:"mechanism" is:"required" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam,gssapi" doc:"gssapi is Kerberos. With aws-msk-iam, credentials come from the AWS SDK's default chain."`
	Username         string            `yaml:"username" doc:"The user, for plain and scram; for gssapi the principal, as name or name@REALM."`
	Password         Secret            `yaml:"password" doc:"The password, for plain, scram and gssapi."`
	PasswordFile     string            `yaml:"password_file" is:"file" doc:"A file that holds the password, read for each new connection."`
	Token            Secret            `yaml:"token" doc:"A fixed token, for oauthbearer."`
	TokenFile        string            `yaml:"token_file" is:"file" doc:"A file that holds the token, read for each new connection."`
	TokenURL         URL               `yaml:"token_url" doc:"An OAuth token endpoint, for oauthbearer with client credentials."`
	ClientID         string            `yaml:"client_id" doc:"The OAuth client, with token_url."`
	ClientSecret     Secret            `yaml:"client_secret" doc:"The OAuth client's secret."`
	ClientSecretFile string            `yaml:"client_secret_file" is:"file" doc:"A file that holds the client's secret, read for each new token."`
	Scopes           []string          `yaml:"scopes" doc:"OAuth scopes to ask for, with token_url."`
	Extensions       map[string]string `yaml:"extensions" doc:"SASL extensions for oauthbearer, such as logicalCluster."`
	KeytabFile       string            `yaml:"keytab_file" is:"file" doc:"A keytab that holds the principal's keys, for gssapi, read for each new connection."`
	TicketCacheFile  string            `yaml:"ticket_cache_file" is:"file" doc:"A ticket cache that kinit keeps fresh, for gssapi in place of a principal, read for each new connection."`
	Krb5ConfigFile   string            `yaml:"krb5_config_file" is:"file" doc:"The Kerberos configuration, for gssapi. Default: the file that KRB5_CONFIG names, or /etc/krb5.conf."`
	ServiceName      string            `yaml:"service_name" doc:"The first part of the brokers' principals, for gssapi. Default: kafka."`
}
