package config

import "time"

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
