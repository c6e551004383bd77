package config

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// validate checks the rules between keys, and fills in the defaults that depend on other keys.
func (d *decoder) validate(cfg *Config) {
	d.validateBrokers(&cfg.Kafka)
	d.validateTLS(cfg.Kafka.TLS, "kafka.tls")
	d.validateSASL(&cfg.Kafka)
	d.validateRegistry(cfg.SchemaRegistry)
	d.validateHTTP(cfg.HTTP)

	names, groups := map[string]string{}, map[string]string{}
	for i := range cfg.Pipelines {
		p, path := &cfg.Pipelines[i], element("pipelines", i)
		d.validatePipeline(p, path, cfg.SchemaRegistry != nil)

		if other, taken := names[p.Name]; taken {
			d.add(path+".name", fmt.Sprintf("the pipeline on line %d is called %q too", d.lines[other], p.Name), "give each pipeline its own name")
		} else if other, taken := groups[p.Group]; taken {
			d.add(path+".group", fmt.Sprintf("the pipeline on line %d uses the group %q too", d.lines[other], p.Group),
				"give each pipeline its own group, or each would get only some records")
		}

		names[p.Name], groups[p.Group] = path, path
	}
}

func (d *decoder) validateBrokers(k *Kafka) {
	var brokers []string
	for i, entry := range k.Brokers {
		at := element("kafka.brokers", i)
		for broker := range strings.SplitSeq(entry, ",") {
			broker = strings.TrimSpace(broker)
			if strings.Contains(broker, "://") || strings.Contains(broker, "@") {
				d.add(at, fmt.Sprintf("%q is a URL", Redact(broker)), "write host:port; kafka.tls and kafka.sasl choose the protocol")
				continue
			}

			address := broker
			if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
				address += ":9092"
			}

			if host, port, ok := splitAddress(address); !ok || host == "" || port == 0 {
				d.add(at, fmt.Sprintf("%q is not a broker's address", broker), "write host:port, such as localhost:9092")
			}

			brokers = append(brokers, address)
		}
	}

	k.Brokers = brokers
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, " /;") {
		return "", 0, false
	}

	port, err = strconv.ParseUint(digits, 10, 16)

	return host, port, err == nil
}

func (d *decoder) validateHTTP(h HTTP) {
	if h.Listen == "" {
		if h.Pprof {
			d.add("http.pprof", "needs the HTTP port, which is off", "set http.listen, or remove pprof")
		}

		return
	}

	if _, _, ok := splitAddress(h.Listen); !ok {
		cause := fmt.Sprintf("%q is not an address", h.Listen)
		if !d.has("http.listen") {
			cause += " (it comes from " + ListenVariable + ")"
		}

		d.add("http.listen", cause, `write host:port such as 127.0.0.1:9480, ":9480" for all interfaces, or "" for none`)
	}
}

func (d *decoder) validateTLS(t *TLS, path string) {
	switch {
	case t == nil:
	case t.CertFile != "" && t.KeyFile == "":
		d.add(path+".cert_file", "has no key", "add key_file")
	case t.CertFile == "" && t.KeyFile != "":
		d.add(path+".key_file", "has no certificate", "add cert_file")
	case d.host.CheckPEM:
		if _, err := t.Build(); err != nil {
			d.addError(path, err, "check the file")
		}
	}
}

// secretGiven tells whether a secret or the file that stands for it is set, and reports it if both are.
func (d *decoder) secretGiven(secret Secret, file, path string) bool {
	if secret != "" && file != "" {
		name := path[strings.LastIndexByte(path, '.')+1:]
		d.add(path+"_file", "is set together with "+name, "keep one of them")
	}

	return secret != "" || file != ""
}

// refuse reports each of the keys under path that the file sets, because it would have no effect.
func (d *decoder) refuse(path, cause, remedy string, names ...string) {
	for _, name := range names {
		if at := child(path, name); d.has(at) {
			d.add(at, cause, remedy)
		}
	}
}

func (d *decoder) validateSASL(k *Kafka) {
	const path = "kafka.sasl"

	s := k.SASL
	if s == nil {
		return
	}

	passwordKeys := []string{"username", "password", "password_file"}
	oauthKeys := append([]string{"token", "token_file", "token_url", "extensions"}, oauthClientKeys...)

	unused, remove := "is not used by the mechanism "+string(s.Mechanism), "remove it, or change the mechanism"

	if s.Mechanism != MechanismGSSAPI {
		d.refuse(path, unused, remove, "keytab_file", "ticket_cache_file", "krb5_config_file", "service_name")
	}

	switch s.Mechanism {
	case MechanismGSSAPI:
		d.refuse(path, unused, remove, oauthKeys...)
		d.validateKerberos(s, path)
	case MechanismPlain, MechanismScramSHA256, MechanismScramSHA512:
		d.refuse(path, unused, remove, oauthKeys...)

		if s.Username == "" {
			d.add(path+".username", "is missing", "add the key username")
		}

		if !d.secretGiven(s.Password, s.PasswordFile, path+".password") {
			d.add(path+".password", "is missing or empty", "add password or password_file")
		}
	case MechanismOAuthBearer:
		d.refuse(path, unused, remove, passwordKeys...)

		hasToken, hasTokenURL := d.secretGiven(s.Token, s.TokenFile, path+".token"), s.TokenURL != ""
		if hasToken == hasTokenURL {
			d.add(path, "oauthbearer needs one source of tokens", "give one of token, token_file and token_url")
		} else {
			d.validateOAuthClient(path, s.TokenURL, s.ClientID, s.ClientSecret, s.ClientSecretFile)
		}
	case MechanismAWSMSKIAM:
		d.refuse(path, unused, "remove it; credentials come from the AWS environment", slices.Concat(passwordKeys, oauthKeys)...)
		if k.TLS == nil {
			d.add(path+".mechanism", "aws-msk-iam only works over TLS", "add tls: {} under kafka")
		}
	}
}

func (d *decoder) validateKerberos(s *SASL, path string) {
	if s.TicketCacheFile != "" {
		d.refuse(path, "is not used with ticket_cache_file", "keep one of them", "username", "password", "password_file", "keytab_file")
		return
	}

	if s.Username == "" {
		d.add(path+".username", "is missing", "add the principal as username, or give ticket_cache_file")
	}

	if d.secretGiven(s.Password, s.PasswordFile, path+".password") == (s.KeytabFile != "") {
		d.add(path, "gssapi needs one source of keys", "give one of keytab_file, password, password_file and ticket_cache_file")
	}
}

var oauthClientKeys = []string{"client_id", "client_secret", "client_secret_file", "scopes"}

// validateOAuthClient checks token_url under path, and the keys that go with it.
func (d *decoder) validateOAuthClient(path string, tokenURL URL, id string, secret Secret, secretFile string) {
	if tokenURL == "" {
		d.refuse(path, "is only used with token_url", "remove it", oauthClientKeys...)
		return
	}

	d.validateURL(tokenURL, path+".token_url", "https://host/oauth2/token", "http", "https")

	if !d.secretGiven(secret, secretFile, path+".client_secret") || id == "" {
		d.add(path+".token_url", "needs the client's credentials", "add client_id, and client_secret or client_secret_file")
	}
}

func (d *decoder) validateRegistry(r *SchemaRegistry) {
	const path = "schema_registry"

	if r == nil {
		return
	}

	scheme := d.validateURL(r.URL, path+".url", "http://localhost:8081", "http", "https")
	d.validateTLS(r.TLS, path+".tls")

	if r.TLS != nil && scheme == "http" {
		d.add(path+".tls", "has no effect on an http:// address", "write https:// in url, or remove tls")
	}

	d.validateOAuthClient(path, r.TokenURL, r.ClientID, r.ClientSecret, r.ClientSecretFile)

	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(r.Headers[name]) {
			d.add(child(path+".headers", name), "is not a valid HTTP header", "write a name with no space or colon, and a value on one line")
		}
	}

	password := d.secretGiven(r.Password, r.PasswordFile, path+".password")

	token := d.secretGiven(r.Token, r.TokenFile, path+".token")

	switch {
	case token && r.TokenURL != "":
		d.add(path, "has both a token and token_url", "keep one of them")
	case (token || r.TokenURL != "") && (password || r.Username != ""):
		d.add(path, "has both a token and a user", "keep one of them")
	case password && r.Username == "":
		d.add(path, "has a password but no user", "add username")
	}
}

// validateURL returns the scheme of a sound address. It does not pass on url.Parse's error, which
// quotes the password.
func (d *decoder) validateURL(address URL, path, example string, schemes ...string) string {
	scheme, rest, found := strings.Cut(address.Reveal(), "://")
	scheme = strings.ToLower(scheme)
	if !found || !slices.Contains(schemes, scheme) {
		d.add(path, fmt.Sprintf("%q does not start with %s://", address, strings.Join(schemes, ":// or ")), "write it like "+example)
		return ""
	}

	hostsEnd := strings.IndexAny(rest+"/", "/?#")
	hostsStart := strings.LastIndexByte(rest[:hostsEnd], '@') + 1

	user, hosts, tail := rest[:hostsStart], rest[hostsStart:hostsEnd], rest[hostsEnd:]

	// A ClickHouse DSN may list several hosts, which url.Parse does not take.
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse(scheme + "://" + user + host + tail)
		if err != nil || u.Hostname() == "" || u.Fragment != "" {
			d.add(path, fmt.Sprintf("%q is not a valid address", address),
				"write it like "+example+", with any of / ? # % in a password percent-encoded")
			return ""
		}
	}

	return scheme
}
