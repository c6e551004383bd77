package config

import "time"

// ApicurioID says which of Apicurio's two numbers for a schema comes before a message.
type ApicurioID string

// The values of ApicurioID.
const (
	ApicurioIDAuto    ApicurioID = "auto"
	ApicurioIDGlobal  ApicurioID = "global"
	ApicurioIDContent ApicurioID = "content"
)

// SchemaRegistry says how to reach the registry.
type SchemaRegistry struct {
	URL              URL               `yaml:"url" is:"required" doc:"The registry's http:// or https:// address."`
	Username         string            `yaml:"username" doc:"The user, for basic authentication."`
	Password         Secret            `yaml:"password" doc:"The password, for basic authentication."`
	PasswordFile     string            `yaml:"password_file" is:"file" doc:"A file that holds the password."`
	Token            Secret            `yaml:"token" doc:"A bearer token, in place of a user and password."`
	TokenFile        string            `yaml:"token_file" is:"file" doc:"A file that holds the token."`
	TokenURL         URL               `yaml:"token_url" doc:"An OAuth token endpoint, to get tokens with client credentials."`
	ClientID         string            `yaml:"client_id" doc:"The OAuth client, with token_url."`
	ClientSecret     Secret            `yaml:"client_secret" doc:"The OAuth client's secret."`
	ClientSecretFile string            `yaml:"client_secret_file" is:"file" doc:"A file that holds the client's secret, read for each new token."`
	Scopes           []string          `yaml:"scopes" doc:"OAuth scopes to ask for, with token_url."`
	Headers          map[string]string `yaml:"headers" doc:"HTTP headers for every request, such as Confluent Cloud's target-sr-cluster."`
	MaxLag           time.Duration     `yaml:"max_lag" default:"15s" doc:"How long sinkd asks again for a schema that the registry says it lacks, before it refuses the record."`
	ApicurioID       ApicurioID        `yaml:"apicurio_id" default:"auto" enum:"auto,global,content" doc:"With Apicurio, the kind of id that comes before a message. With auto, 8 bytes are a global id and 4 a content id."`
	TLS              *TLS              `yaml:"tls" doc:"Certificates for an https:// address."`
}
