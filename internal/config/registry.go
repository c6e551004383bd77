package config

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
