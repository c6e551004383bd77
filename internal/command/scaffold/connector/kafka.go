package connector

import (
	"regexp"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
)

const consumerPrefix = "consumer.override."

// Connection is what a connector overrides of its worker's way to Kafka. Its values are spelled for sinkd's configuration.
type Connection struct {
	Brokers                       []string
	TLS                           bool
	Mechanism, Username, Password string
}

var (
	jaasUsername = regexp.MustCompile(`\busername\s*=\s*(?:"([^"]*)"|'([^']*)')`)
	jaasPassword = regexp.MustCompile(`\bpassword\s*=\s*(?:"([^"]*)"|'([^']*)')`)
)

// Connection is mostly empty, as these settings are usually the worker's.
func (c *Connector) Connection() (to Connection) {
	to.Brokers = splitList(expandable(c.take(consumerPrefix+"bootstrap.servers")), ",")
	to.TLS = strings.HasSuffix(strings.ToUpper(c.take(consumerPrefix+"security.protocol")), "SSL")

	mechanism := strings.ReplaceAll(strings.ToLower(c.take(consumerPrefix+"sasl.mechanism")), "_", "-")
	jaas := c.take(consumerPrefix + "sasl.jaas.config")
	username := jaasUsername.FindStringSubmatch(jaas)

	password := jaasPassword.FindStringSubmatch(jaas)

	switch {
	case mechanism == string(config.MechanismAWSMSKIAM):
		to.Mechanism = mechanism
	case username != nil && password != nil:
		to.Mechanism = string(config.MechanismPlain)
		if strings.HasPrefix(mechanism, "scram") {
			to.Mechanism = mechanism
		}

		to.Username, to.Password = expandable(username[1]+username[2]), expandable(password[1]+password[2])
	case mechanism+jaas != "":
		c.note(consumerPrefix+"sasl.jaas.config", "not carried over; fill in kafka.sasl")
	}

	return to
}

// format tells the records' encoding from the converter.
func (c *Connector) format() config.Format {
	const key = "value.converter"

	switch lastSegment(c.take(key)) {
	case "AvroConverter":
		return config.FormatAvro
	case "ProtobufConverter":
		return config.FormatProtobuf
	case "JsonConverter", "JsonSchemaConverter", "ExtJsonConverter":
	case "":
		c.note(key, "it is the worker's, which this file does not show; JSON is assumed, so set format if that is wrong")
	default:
		c.note(key, "sinkd has no such format; JSON is assumed, so set format if that is wrong")
	}

	return config.FormatJSON
}

var apicurioAPI = regexp.MustCompile(`/apis/registry/v\d/?$`)

// writeRegistry leaves an address that the user gave.
func (c *Connector) writeRegistry(section *outline.Node, given string) (known bool) {
	const prefix = "value.converter."

	addresses := c.takeList(prefix + "schema.registry.url")
	if len(addresses) > 1 {
		c.note(prefix+"schema.registry.url", "only the first address is carried over")
	}

	if apicurio := c.take(prefix + "apicurio.registry.url"); apicurio != "" {
		addresses = []string{apicurioAPI.ReplaceAllString(apicurio, "/apis/ccompat/v7")}
		c.note(prefix+"apicurio.registry.url", "sinkd uses the registry's Confluent-compatible API; check that its ids are those in the records")
	}

	if given == "" && len(addresses) == 0 {
		return false
	}

	if given == "" {
		address := expandable(addresses[0])
		if !strings.Contains(address, "://") && !strings.HasPrefix(address, "${") {
			address = "http://" + address
		}

		c.secret = c.secret || config.Redact(address) != address
		section.Set("url", address)
	}

	c.take(prefix + "basic.auth.credentials.source")
	userInfo := c.takeSecret(prefix+"basic.auth.user.info", prefix+"schema.registry.basic.auth.user.info")

	username, password, found := strings.Cut(userInfo, ":")
	if found {
		section.Set("username", username)
		section.Set("password", password)
	} else if userInfo != "" {
		c.note(prefix+"basic.auth.user.info", "not carried over; set schema_registry.username and password")
	}

	return true
}
